"""Variance beyond what the likelihood assumes. Left out of a criterion, it invents groups."""

import numpy as np
import pandas as pd

from .._core.candidate import Fit
from .._core.space import Space
from .._score.contract import RowScore
from ..errors import CatmergeError
from .response import Response

LEAST_DF = 5  # from which a design effect is estimated
TOO_FEW_CLUSTERS = (
    "This criterion allows for clustering, but too few clusters share a level to measure it. Choose one "
    "that treats rows as independent, such as criterion='bic'."
)


def pearson(score: RowScore, fit: Fit) -> float:
    weight, residual = score.residuals(fit.coef)
    return float(np.sum(residual**2 / np.maximum(weight, 1e-300)))


def estimate(response: Response, score: RowScore, largest: Fit, floor: float, user: str) -> float:
    """One dispersion for all candidates, from the largest model."""
    if largest.rank >= response.n_obs or not np.isfinite(largest.deviance):
        raise CatmergeError(
            f"The dispersion for {user} comes from the largest model, but that has {largest.rank} "
            f"parameters for {response.n_obs:g} rows, or does not converge. Narrow the scope, or join some "
            "levels with groups=."
        )
    total = largest.deviance if str(response.scale).lower() == "dev" else pearson(score, largest)
    return max(total, 1e4 * floor) / (response.n_obs - largest.rank)


def design_effect(response: Response, score: RowScore, space: Space, largest: Fit) -> float:
    """How many times clustering inflates the variance of the effects being searched, at least 1.

    For each term, residuals are summed within each cluster and cell, and the squares of those sums
    are compared with what independent rows would give. The largest ratio counts.
    """
    assert response.clusters is not None
    design, (weight, residual) = score.design, score.residuals(largest.coef)
    independent = pearson(score, largest) / max(response.n_obs - largest.rank, 1)
    effect = 1.0
    for term, block in enumerate(design.blocks):
        if term in space.locked and not block.levels:
            continue
        cell = design.codes[block.code_row]
        for clusters in response.clusters:
            unit, found = pd.factorize(clusters * block.n_cells + cell)
            observed = expected = 0.0
            for x in design.values[list(block.value_rows)]:
                held = np.bincount(unit, weight * x**2)
                total = np.maximum(np.bincount(found % block.n_cells, held), 1e-300)[found % block.n_cells]
                observed += np.sum(np.bincount(unit, residual * x) ** 2 / total)
                expected += np.sum(held / total * (1 - held / total))
            if len(found) - block.n_cells < LEAST_DF:
                raise CatmergeError(TOO_FEW_CLUSTERS)
            effect = max(effect, observed / max(expected * independent, 1e-300))
    return float(effect)
