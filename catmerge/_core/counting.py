"""How many groupings a factor has: what the extended BIC charges for."""

from functools import lru_cache

import numpy as np
from scipy.special import gammaln

from .arrays import Floats
from .rules import GRAPH, NOMINAL, Rules

_EXACT_UP_TO = 400


def log_choices(rules: Rules) -> Floats:
    """log max over g <= G of N(K, g), indexed by G = 0, ..., K."""
    counts = log_stirling(rules.n_levels)
    n_ordinary = rules.n_levels - len(rules.special)
    if rules.shape != NOMINAL and n_ordinary > 0:
        groups = np.arange(1, rules.n_levels + 1)
        ordinary = _log_binomial(len(rules.links), n_ordinary - groups)
        if rules.shape == GRAPH:
            ordinary[:n_ordinary] = np.minimum(ordinary[:n_ordinary], log_stirling(n_ordinary))
        counts = np.minimum(counts, np.maximum.accumulate(ordinary) + len(rules.special) * np.log(groups))
    return np.maximum.accumulate(np.concatenate([[0.0], counts]))


def _log_binomial(n: int, k: np.ndarray) -> Floats:
    inside = np.clip(k, 0, n)
    return np.where(k == inside, gammaln(n + 1) - gammaln(inside + 1) - gammaln(n - inside + 1), -np.inf)


@lru_cache(maxsize=256)
def log_stirling(n: int) -> Floats:
    """log S(n, g) for g = 1, ..., n.

    >>> np.exp(log_stirling(5)).round()
    array([ 1., 15., 25., 10.,  1.])
    """
    if n > _EXACT_UP_TO:
        return np.concatenate([[0.0], _saddle_point(n), [0.0]])
    row, log_groups = np.zeros(n), np.log(np.arange(1, n + 1))
    for size in range(2, n):
        row[1:size] = np.logaddexp(log_groups[1:size] + row[1:size], row[: size - 1])
    return row


def _saddle_point(n: int) -> Floats:
    """log S(n, g) for 1 < g < n in linear time, within 1e-5 up to the largest of them.

    S(n, g) g! / n! is the coefficient of x^n in (e^x - 1)^g. Choosing x so that g zero-truncated
    Poisson variables have mean sum n turns that into a central probability, which Edgeworth gives.
    """
    groups = np.arange(2, n)
    mean = n / groups
    x = mean.copy()
    for _ in range(40):
        x -= (x + mean * np.expm1(-x)) / (1 - mean * np.exp(-x))
    gap = x - mean
    second = mean * (1 + gap)
    third = second * (1 + gap) + mean * (x - second)
    fourth = third * (1 + gap) + 2 * second * (x - second) + mean * (x - third)
    correction = (fourth / (8 * second**2) - 5 * third**2 / (24 * second**3)) / groups
    central = np.log1p(correction) - 0.5 * np.log(2 * np.pi * groups * second)
    return (
        gammaln(n + 1) - gammaln(groups + 1) + groups * (x + np.log(-np.expm1(-x))) - n * np.log(x) + central
    )
