"""From format 1 to format 2, on plain data.

Format 1 named the classes and fields of the source of its day, and left unsaid the order of the
coefficients and the scale of each family's parameters. Those rules are copied here and frozen: this
file imports nothing of batten, and what it takes a format 1 file to mean must never change.
"""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Fields: TypeAlias = dict[str, Any]

_LEAST_GROUPED = 80

_TAGS = {
    "LikelihoodModel": "likelihood_model",
    "BackfitModel": "backfit_model",
    "BoostedModel": "boosted_model",
    "RobustModel": "robust_model",
    "ElasticNetModel": "elastic_net_model",
    "NonlinearModel": "nonlinear_model",
    "SplineModel": "spline_model",
    "LoessModel": "loess_model",
    "TreeModel": "tree_model",
    "Learnt": "workflow",
    "Imputer": "imputer",
    "Filler": "imputed_column",
    "Squares": "sums_of_squares",
    "TreePredictor": "tree_predictor",
    "Feature": "tree_feature",
    "Trees": "trees",
    "LinearPredictor": "linear_predictor",
    "FormulaPredictor": "formula_predictor",
    "PenalisedFit": "penalised_fit",
    "Aliasing": "aliasing",
    "Backfit": "backfit",
    "Bend": "backfit_curve",
    "Learner": "learner",
    "Path": "boosting_path",
    "SplineCurve": "smoothing_spline",
    "LoessSurface": "loess",
    "Tree": "kd_tree",
    "Cloud": "loess_points",
    "Neighbourhoods": "neighbourhoods",
    "LocalFits": "local_fits",
    "Goodness": "goodness",
    "ResponseSummary": "response_summary",
    "Arrow": "arrow",
    "Dense": "dense",
    "LowRank": "low_rank",
    "Design": "design",
    "Whitening": "whitening",
    "Term": "term",
    "Smooth": "smooth",
    "Indicator": "indicator",
    "Values": "values",
    "Expansion": "expansion",
    "Frame": "frame",
    "Variable": "variable",
    "Domain": "domain",
    "Factor": "factor",
    "Field": "column",
    "Constant": "constant",
    "Apply": "call",
    "Expanded": "expanded",
    "Coded": "coded",
    "Relevel": "relevel",
    "Interaction": "interaction",
    "ToText": "to_text",
    "ToNumbers": "to_numbers",
    "Spline": "spline",
    "Radial": "thin_plate",
    "Polynomial": "polynomial",
    "Coordinates": "coordinates",
    "Bins": "bins",
    "Tuning": "quantile_tuning",
}
_FAMILIES = {
    "Gaussian": "gaussian",
    "Binomial": "binomial",
    "Poisson": "poisson",
    "Gamma": "gamma",
    "InverseGaussian": "inverse_gaussian",
    "QuasiPoisson": "quasipoisson",
    "QuasiBinomial": "quasibinomial",
    "NegativeBinomial": "negative_binomial",
    "Tweedie": "tweedie",
    "Beta": "beta",
    "StudentT": "student_t",
    "Ordinal": "ordinal",
    "Multinomial": "multinomial",
    "GaussianLocationScale": "gaussian_ls",
    "Quantile": "quantile",
}
# Each family's parameters, in the order of its `theta`, and their values from the working ones.
_PARAMETERS: dict[str, dict[str, Callable[[float], float]]] = {
    "NegativeBinomial": {"theta": np.exp},
    "Beta": {"theta": np.exp},
    "Tweedie": {"p": lambda working: 1 + 1 / (1 + math.exp(-working))},
    "StudentT": {"df": np.exp, "sigma": np.exp},
}
_RENAMED_IN_MODELS = {"kind": "tables", "values": "statistics"}
_RENAMED = {
    "PenalisedFit": {"beta": "coefficients", "inverse": "covariance", "gram": "information"},
    "LinearPredictor": {"beta": "coefficients", "inverse": "covariance"},
    "Backfit": {
        "beta": "coefficients",
        "gram": "information",
        "bends": "curves",
        "betas": "history",
    },
}
# The fields that follow the order of the coefficients of their record's `design`.
_VECTORS = {
    "PenalisedFit": ("beta", "lost_edf"),
    "LinearPredictor": ("beta", "means"),
    "Backfit": ("beta", "betas"),
    "Aliasing": ("probe",),
    "BoostedModel": ("means",),
}
_MATRICES = {
    "PenalisedFit": ("inverse", "gram"),
    "LinearPredictor": ("inverse",),
    "Backfit": ("gram",),
}


def upgrade(node: Any) -> Any:
    """The format 2 tree for a format 1 tree, which is left as it was."""
    if isinstance(node, list):
        return node if set(map(type, node)) <= {str} else [upgrade(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "dict" in node:
        return {"dict": {key: upgrade(value) for key, value in node["dict"].items()}}
    name = node["class"]
    if name in _FAMILIES:
        return {"tag": _FAMILIES[name], **_family(name, node["fields"])}
    fields = _fields(name, node["fields"])
    renamed = _RENAMED_IN_MODELS if name.endswith("Model") else _RENAMED.get(name, {})
    return {"tag": _TAGS[name], **{renamed.get(key, key): value for key, value in fields.items()}}


def _family(name: str, old: Fields) -> Fields:
    """Parameters on their natural scale. `nudge` served only while fitting."""
    new = {key: upgrade(old[key]) for key in old if key not in ("theta", "free", "nudge")}
    if name == "Ordinal":
        cuts = np.cumsum([-1.0, *np.exp(old["theta"])])
        return new | {"cuts": cuts.tolist(), "estimated": bool(old["free"])}
    parameters = _PARAMETERS.get(name, {})
    for (key, natural), working in zip(parameters.items(), old["theta"], strict=True):
        new[key] = float(natural(working))
    if parameters:
        new["estimated"] = [list(parameters)[j] for j in old["free"]]
    return new


def _fields(name: str, old: Fields) -> Fields:
    """A record's fields in their new form, under their old names."""
    if name == "SplineCurve":
        new = {key: old[key] for key in old if key != "cells"}
        return new | {"knots": old["cells"]["fields"]["knots"]}
    new = {key: upgrade(value) for key, value in old.items()}
    if name == "Design":
        new["blocked"] = _grouped(_each(old["terms"]))
    if name == "Term":
        parts = zip(new.pop("sp_labels"), new["penalties"], new.pop("sp"), strict=True)
        new["penalties"] = [
            {"tag": "penalty", "label": label, "values": diagonal, "axes": None, "sp": sp}
            for label, diagonal, sp in parts
        ]
    if name == "LinearPredictor":
        del new["muted"]  # null in every fitted model
    if name == "PenalisedFit" and isinstance(old["lost_edf"], float):
        new["lost_edf"] = None  # it was 0.0 where no smooth had a shape
    if name == "PenalisedFit":
        new["convergence"] = _convergence(new.pop("converged"), new.pop("iterations"))
    if name == "LikelihoodModel":
        new["convergence"] = new["fit"]["convergence"]
    elif name.endswith("Model"):
        statistics = old["values"]["dict"] if "values" in old else {}
        new["convergence"] = _convergence(statistics.get("converged", True), 0)
    if name in _VECTORS:
        _place_by_term(name, new, _slots(old["design"]["fields"]))
    return new


def _convergence(converged: bool, iterations: int) -> Fields:
    unknown = {"reason": "the file does not say", "gradient": math.nan}
    return {"tag": "convergence", "converged": converged, "iterations": iterations, **unknown}


def _place_by_term(name: str, new: Fields, slots: list[Any]) -> None:
    order = np.concatenate(slots)
    for key in _VECTORS[name]:
        if new[key] is not None:
            if new[key].shape[-1] != len(order):
                raise ValueError("the terms and coefficients differ in number")
            new[key] = [new[key][..., positions] for positions in slots]
    for key in _MATRICES.get(name, ()):
        if new[key] is not None:
            new[key] = {"index": slots, "matrix": new[key]}
    if name == "BoostedModel":
        in_term_order = np.argsort(order)
        for learner in new["learners"]:
            learner["columns"] = in_term_order[learner["columns"]]
        new["path"]["columns"] = [in_term_order[columns] for columns in new["path"]["columns"]]


def _each(records: list[Fields]) -> list[Fields]:
    return [record["fields"] for record in records]


def _margin_size(margin: Fields) -> int:
    sized = margin["basis"]["fields"] if "basis" in margin else margin
    if "matrix" in sized:
        return sized["matrix"].shape[1]
    return len(sized["scales"]) if "scales" in sized else sized["size"]


def _term_size(term: Fields) -> int:
    product = math.prod(map(_margin_size, _each(term["margins"])))
    if term["transform"] is None:
        return product
    return product // term["transform"].shape[0] * term["transform"].shape[1]


def _grouped(terms: list[Fields]) -> list[int]:
    """The terms of the largest random effect, if it had enough coefficients to go in blocks."""
    sizes: Counter[tuple[str, int]] = Counter()
    owners = {}
    for i, term in enumerate(terms):
        if not term["smooths"] or not len(term["penalties"]):
            continue
        smooth = term["smooths"][0]["fields"]
        whole = len(term["selection"]) == _term_size(term) and 0 not in term["sp"]
        if smooth["group"] and whole and smooth["level"] is None:
            owners[i] = (smooth["group"], term["predictor"])
            sizes[owners[i]] += _term_size(term)
    largest = [owner for owner, size in sizes.most_common(1) if size >= _LEAST_GROUPED]
    return [i for i, owner in owners.items() if owner in largest]


def _slots(design: Fields) -> list[Any]:
    """The positions of each term's coefficients.

    For each linear predictor came its whitened terms and then its others; last, level by level,
    came the grouped terms.
    """
    terms = _each(design["terms"])
    whitened = [whitening["terms"] for whitening in _each(design["whitening"])]
    grouped = _grouped(terms)
    placed = {*grouped, *(i for chosen in whitened for i in chosen)}
    counts = [len(term["selection"]) for term in terms]
    slots = {}
    start = 0
    for predictor, chosen in enumerate(whitened):
        others = (i for i, term in enumerate(terms) if term["predictor"] == predictor)
        for i in (*chosen, *(i for i in others if i not in placed)):
            slots[i] = np.arange(start, start + counts[i])
            start += counts[i]
    if grouped:
        levels = _margin_size(terms[grouped[0]]["margins"][0]["fields"])
        positions = np.arange(start, sum(counts)).reshape(levels, -1)
        ends = np.cumsum([counts[i] // levels for i in grouped])
        parts = np.split(positions, ends[:-1], axis=1)
        slots |= {i: part.ravel() for i, part in zip(grouped, parts, strict=True)}
    return [slots[i] for i in range(len(terms))]
