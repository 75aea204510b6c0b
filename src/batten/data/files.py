"""Files as pandas frames."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from batten.errors import BattenError


def read_file(path: str | os.PathLike[str], wanted: Sequence[str] = ()) -> pd.DataFrame:
    """Read a CSV or Parquet file."""
    file = Path(path)
    try:
        if file.suffix == ".parquet":
            return pd.read_parquet(file)
        return pd.read_csv(file, keep_default_na=False, na_values=["", "NA", "N/A", "NaN"])
    except (OSError, ValueError) as error:
        raise BattenError(f"Cannot read {str(file)!r}: {error}") from error
