"""The simulation in "Variable Selection and Variable Integration for Categorical Dummy Variables in
Regression Analysis" (Annals of Data Science, 2025), and the counts that it prints."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from catmerge import step_merge

EFFECTS = {27: [1, 2, 3, 4, 5], 28: [1, 2, 2, 3, 3], 29: [1, 1, 2, 2, 2]}  # by the paper's equation numbers
METHODS = {
    "AIC": {"method": "exhaustive", "criterion": "aic"},
    "BIC": {"method": "exhaustive", "criterion": "bic"},
    "lasso": {"method": "lasso"},
    "ordered AIC": {"method": "ordered", "criterion": "aic"},
    "ordered BIC": {"method": "ordered", "criterion": "bic"},
    "ordered lasso": {"method": "ordered-lasso"},
    "EBIC": {"criterion": "ebic"},
}
_ROWS = json.loads((Path(__file__).parent / "fixtures" / "paper_counts.json").read_text())
PRINTED = {tuple(row[:5]): np.array(row[5]) for row in _ROWS}  # (case, n, equation, alpha, method)


def counts(case, n, equation, alpha, method, runs, seed=0):
    """How many runs select 1, 2, 3, 4, and 5 or more columns. Every method sees the same samples."""
    # Case 2's printed cell sizes, N/3K and 2N/3K, do not sum to N. They are scaled so that they do.
    shares = np.array([1, 1, 1, 1, 1] if case == 1 else [1, 2, 1, 2, 1])
    level = np.repeat(
        np.arange(5), np.diff(np.round(n * np.r_[0, shares.cumsum()] / shares.sum())).astype(int)
    )
    rng, sizes = np.random.default_rng([seed, case, n, equation, int(10 * alpha)]), []
    for _ in range(runs):
        data = pd.DataFrame(
            {"g": level, "y": alpha * np.array(EFFECTS[equation])[level] + rng.normal(size=n)}
        )
        result = step_merge("y ~ Merge(g)", data, **METHODS[method])
        sizes.append(result.selection.n_columns or len(result.params))
    return np.bincount(np.minimum(sizes, 5), minlength=6)[1:]


def largest_z(ours, theirs):
    """The largest difference between two rows of shares, in Monte Carlo standard errors."""
    pooled = (ours + theirs + 1) / (ours.sum() + theirs.sum() + 2)
    error = np.sqrt(pooled * (1 - pooled) * (1 / ours.sum() + 1 / theirs.sum()))
    return float(np.max(np.abs(ours / ours.sum() - theirs / theirs.sum()) / error))
