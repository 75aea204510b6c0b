"""Tests between nested fits."""

import numpy as np

from batten.arrays import Array
from batten.inference.distributions import chi_squared_p
from batten.tables import Columns

_SAME_DF = 1e-9  # fits whose degrees of freedom differ by less have no test between them


def changes(
    df_residual: Array, deviance: Array, scale: float, test_df: float, least_df: float = 0.0
) -> Columns:
    """Each fit against the one before. There is no test where the larger one fits worse.

    A test has at least `least_df` degrees of freedom. A smooth that was shrunk to nearly nothing
    gains nearly nothing, and the ratio of the two is no evidence.
    """
    df = -np.diff(df_residual, prepend=np.nan)
    change = -np.diff(deviance, prepend=np.nan)
    testable = (abs(df) > _SAME_DF) & (df * change >= 0)
    chi = np.where(testable, abs(change) / scale, np.nan)
    rank = np.maximum(abs(df), least_df)
    return {
        "df_residual": df_residual,
        "deviance": deviance,
        "df": df,
        "deviance_change": change,
        "statistic": chi if np.isinf(test_df) else chi / rank,
        "p_value": chi_squared_p(chi, rank, test_df),
    }
