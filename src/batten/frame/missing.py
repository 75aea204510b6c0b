"""The policy for rows with a missing value: `missing=` is "warn", "drop" or "raise"."""

from collections.abc import Mapping

from batten.errors import BattenError, MissingValues, one_of, warn

_FILL = "Fill them in (a Workflow does so by .imputed())"


def require_policy(missing: str) -> None:
    one_of("value of missing=", missing, ("warn", "drop", "raise"))


def report_incomplete(missing: str, lost: int, total: int, causes: Mapping[str, int]) -> None:
    """Warn of the `lost` rows, or refuse them. `causes` counts the gaps in each column."""
    listed = ", ".join(f"{label}: {count:,}" for label, count in causes.items() if count)
    problem = f"{lost:,} of {total:,} rows have missing or undefined values ({listed})"
    if lost == total:
        raise BattenError(f"No row is complete: {problem}. {_FILL}, or leave out a column.")
    if missing == "raise":
        raise MissingValues(problem, f"{_FILL}, or pass missing='drop'.")
    if missing == "warn":
        warn(f"{problem}, and were dropped.")
