"""The data sets of *An Introduction to Statistical Learning*.

By James, Witten, Hastie, Tibshirani and Taylor, from their ISLP package (BSD-3-Clause).
"""

from importlib.resources import files

import pandas as pd

from batten.errors import one_of

NAMES = ("Auto", "Bikeshare", "Boston", "College", "Default", "Wage")

_IN_ORDER_MET = ("mnth", "weathersit")  # every other factor's levels are in alphabetical order


def load(name: str) -> pd.DataFrame:
    """One of `NAMES` as a pandas frame, with factors as categoricals in the book's order."""
    one_of("data set", name, NAMES)
    with (files("batten.data") / "bundled" / f"{name}.csv.gz").open("rb") as file:
        frame = pd.read_csv(file, compression="gzip")
    for column in frame.select_dtypes(exclude="number"):
        levels = list(frame[column].unique()) if column in _IN_ORDER_MET else None
        frame[column] = pd.Categorical(frame[column], categories=levels)
    return frame
