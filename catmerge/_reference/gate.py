"""Whether a factor's levels differ at all. One that fails this test is never split.

A search takes the best of very many groupings, so some split of pure noise always looks real. Two score
tests share the error rate: one for many small differences, and one for a single level far from the
rest. Along an order a third looks for a step. All allow for the other effects being estimated.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtri, stdtr

from .._core.arrays import Bools, Floats, Ints
from .noise import LevelNoise

_N_STEPS = 9  # places along an order at which a step is tried; the tests at all places would be too alike
_FEW_EVENTS = 4.0  # below this expected number, a normal approximation overstates a step


class Evidence(NamedTuple):
    """The levels' scores with their effects held at zero. Their covariance is diag(weight) - root root'."""

    score: Floats
    weight: Floats
    root: Floats
    deviance: Floats  # of each level, by the family's own likelihood
    noise: LevelNoise

    @property
    def variance(self) -> Floats:
        return np.maximum(self.weight - np.einsum("ij,ij->i", self.root, self.root), 0)


def p_value(evidence: Evidence, order: Ints | None, is_counts: bool) -> float:
    """The tests' least p-value, times their number."""
    is_free = evidence.variance > 1e-7 * evidence.weight + 1e-300
    if not is_free.any():
        return 1.0
    if is_free.sum() == 2:  # both tests are then the same
        return _single_level(evidence, is_free) / 2
    tests = [_single_level(evidence, is_free), _all_levels(evidence, is_free, is_counts)]
    if order is not None and len(order) > 2:
        tests.append(_step(evidence, order, is_counts))
    return min(tests) * len(tests)


def _tail(square: Floats, df: Floats | float) -> Floats:
    """The two-sided p-value of a squared t statistic."""
    return 2 * stdtr(np.minimum(df, 1e7), -np.sqrt(np.maximum(square, 0)))


def _single_level(evidence: Evidence, is_free: Bools) -> float:
    _, weight, _, deviance, noise = evidence
    square = (deviance * weight / noise.dispersion)[is_free] / evidence.variance[is_free]
    return float(_tail(square, noise.df[is_free]).min() * is_free.sum())


def _all_levels(evidence: Evidence, is_free: Bools, is_counts: bool) -> float:
    """Pearson's statistic, referred to the F distribution with its mean and variance."""
    noise, variance = evidence.noise, evidence.variance[is_free]
    weight, root, dispersion = evidence.weight[is_free], evidence.root[is_free], noise.dispersion[is_free]
    square = evidence.score[is_free] ** 2 / (dispersion * variance)
    if np.any(noise.df < noise.pooled_df):  # as normal scores, where levels have variances of their own
        square = ndtri(np.maximum(_tail(square, noise.df[is_free]), 1e-300) / 2) ** 2
    # Where few events are expected the square is wild, so it counts for less.
    kurtosis = dispersion / weight if is_counts else np.zeros(len(weight))
    counts_for = 1 / (weight * (1 + kurtosis / 2))
    mean, explained = counts_for @ variance, weight - variance
    overlap = np.sum((root.T @ (counts_for[:, None] * root)) ** 2)
    spread = 2 * (counts_for**2 @ (weight * (weight - 2 * explained)) + overlap)
    spread += (counts_for * variance) ** 2 @ kurtosis
    statistic = (counts_for * variance) @ square / mean
    return float(fdtrc(2 * mean**2 / max(spread, 1e-9 * mean**2), min(noise.pooled_df, 1e7), statistic))


def _step(evidence: Evidence, order: Ints, is_counts: bool) -> float:
    weight, noise = evidence.weight[order], evidence.noise
    held, varied = np.cumsum(weight), np.cumsum(weight * noise.dispersion[order])
    ends = np.unique(np.searchsorted(held, held[-1] * np.arange(1, _N_STEPS + 1) / (_N_STEPS + 1)))
    ends = ends[ends < len(order) - 1]
    part = held[ends] / held[-1]
    dispersion = ((1 - part) ** 2 * varied[ends] + part**2 * (varied[-1] - varied[ends])) / (
        held[ends] * (1 - part) + 1e-300
    )
    score, root = np.cumsum(evidence.score[order]), np.cumsum(evidence.root[order], axis=0)
    # Against the other ordered levels only, since special ones may differ for their own reasons.
    score, root = score[ends] - part * score[-1], root[ends] - part[:, None] * root[-1]
    plain = held[ends] * (1 - part)
    variance = plain - np.einsum("ij,ij->i", root, root)
    usable = (variance > 1e-7 * plain) & ((plain > _FEW_EVENTS * dispersion) | (not is_counts))
    square = score[usable] ** 2 / (variance * dispersion)[usable]
    return float(_tail(square, noise.pooled_df).min(initial=1) * max(usable.sum(), 1))
