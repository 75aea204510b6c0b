"""The record of an elastic net."""

from batten.methods.elastic_net.model import ElasticNetFit
from batten.model.records import fit_record, statistics_key
from batten.storage.schema import Tagged
from batten.storage.types import NOT_NEGATIVE

RECORDS = (
    fit_record(
        "elastic_net_model",
        ElasticNetFit,
        estimates=Tagged("linear_predictor"),
        alpha=NOT_NEGATIVE,
        statistics=statistics_key("deviance_explained", "df", "lam"),
    ),
)
