"""Response distributions, one to a file. Those with a parameter to give are made here."""

from batten.families.beta import beta
from batten.families.family import Family
from batten.families.negative_binomial import negative_binomial
from batten.families.quantile import quantile
from batten.families.registry import resolve
from batten.families.student_t import student_t
from batten.families.tweedie import tweedie

__all__ = ["Family", "beta", "negative_binomial", "quantile", "resolve", "student_t", "tweedie"]
