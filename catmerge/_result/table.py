"""The table of levels, with intervals."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import stats


def with_intervals(levels: pd.DataFrame, df: float, alpha: float) -> pd.DataFrame:
    """Limits in place of each `<name>_error` column, and ratios where the link gives them a meaning."""
    critical = stats.t.isf(alpha / 2, df)
    columns: dict[str, pd.Series] = {}
    for name, values in levels.reset_index(drop=True).items():
        if name.endswith("_error"):
            name = name.removesuffix("_error")
            columns[f"{name}_low"] = columns[name] - critical * values
            columns[f"{name}_high"] = columns[name] + critical * values
        elif name != "ratio":
            columns[name] = values
    if ratio := levels["ratio"].iloc[0]:
        with np.errstate(over="ignore"):
            columns |= {ratio + end: np.exp(columns["effect" + end]) for end in ("", "_low", "_high")}
    return pd.DataFrame(columns)
