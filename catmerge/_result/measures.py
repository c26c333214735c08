"""The Gini coefficient, weight of evidence and population stability, on weighted rows."""

from __future__ import annotations

import numpy as np

from .._core.arrays import Floats


def lorenz(prediction: Floats, weight: Floats, actual: Floats) -> tuple[Floats, Floats]:
    """Running totals of weight and of the response, from 0, by rising prediction. Ties make one step."""
    rank = np.unique(prediction, return_inverse=True)[1]
    held, found = (np.append(0, np.bincount(rank, own).cumsum()) for own in (weight, actual))
    return held, found


def gini(prediction: Floats, weight: Floats, actual: Floats, is_binomial: bool) -> float:
    """The area between the Lorenz curve and its chord, over that of a perfect ranking.

    For binomial rows a perfect ranking is of single trials, which makes this 2 AUC - 1.

    >>> gini(np.array([1, 2, 3, 4.0]), np.ones(4), np.array([0, 1, 0, 1.0]), True)
    0.5
    """

    def area(order: Floats) -> float:
        held, found = lorenz(order, weight, actual)
        return float(held[-1] * found[-1] - np.diff(held) @ (found[1:] + found[:-1]))

    if is_binomial:
        best = float(actual.sum() * (weight - actual).sum())
    else:
        best = area(actual / weight) if np.ptp(actual / weight) else 0.0
    return area(prediction) / best if best > 0 and not np.isnan(prediction).any() else np.nan


def divergence(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """For two distributions over groups: each group's log ratio, and its part of their divergence.

    Of non-events and events these are the weight of evidence and the information value. Of new and
    fitted rows, the parts add up to the population stability index.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = np.log(first / second)
        return log_ratio, np.where(first == second, 0.0, (first - second) * log_ratio)


def stability(new: np.ndarray, n_new: float, fitted: Floats, n_fitted: float) -> Floats:
    """Each group's part of the index. A group that one side lacks counts there as half a row."""
    is_used = (new > 0) | (fitted > 0)
    shares = (np.where(own > 0, own / own.sum(), 0.5 / n) for own, n in ((new, n_new), (fitted, n_fitted)))
    return divergence(*shares)[1] * is_used
