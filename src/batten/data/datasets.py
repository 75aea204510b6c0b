"""The data sets of *An Introduction to Statistical Learning*.

By James, Witten, Hastie, Tibshirani and Taylor, from their ISLP package (BSD-3-Clause).
"""

from importlib.resources import files

import pandas as pd

from batten.errors import one_of

NAMES = ("Auto", "Bikeshare", "Boston", "College", "Default", "Wage")

# Every other factor's levels are in alphabetical order.
_LEVELS = {
    "mnth": [
        "Jan",
        "Feb",
        "March",
        "April",
        "May",
        "June",
        "July",
        "Aug",
        "Sept",
        "Oct",
        "Nov",
        "Dec",
    ],
    "weathersit": ["clear", "cloudy/misty", "light rain/snow", "heavy rain/snow"],
}


def load(name: str) -> pd.DataFrame:
    """One of `NAMES` as a pandas frame, with factors as categoricals in the book's order."""
    one_of("data set", name, NAMES)
    with (files("batten.data") / "bundled" / f"{name}.csv.gz").open("rb") as file:
        frame = pd.read_csv(file, compression="gzip")
    for column in frame.select_dtypes(exclude="number"):
        frame[column] = pd.Categorical(frame[column], categories=_LEVELS.get(column))
    return frame
