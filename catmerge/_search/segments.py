"""The best grouping of one factor's levels on their own, by dynamic programming.

Levels are points with a weight and a mean, and a group costs its deviance about the pooled mean.
Among nominal levels the best groups are runs of the sorted means, so both nominal and ordered
factors come down to cutting a sequence.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from .._core.arrays import Bools, Floats, Ints, kernel
from .._core.rules import ENOUGH, NOMINAL, ORDERED, Rules
from .._score.contract import BINOMIAL, NEGATIVE_BINOMIAL

_MOST_CELLS = 50_000_000  # of the table of cuts


class Points(NamedTuple):
    weight: Floats
    mean: Floats
    variance: float = 0.0


class Ladder(NamedTuple):
    """The best cuts of `sequence` into 1, 2, ... runs, and their deviances."""

    sequence: Ints
    cuts: list[np.ndarray]
    costs: Floats
    complete: bool  # no further rung could be worth its price

    def labels(self, n_groups: int, n_levels: int) -> Ints:
        """Levels outside the sequence are labelled -1."""
        labels, end = np.full(n_levels, -1), len(self.sequence)
        for group in reversed(range(n_groups)):
            begin = self.cuts[group][end]
            labels[self.sequence[begin:end]] = group
            end = begin
        return labels


def is_exact(rules: Rules) -> bool:
    """Whether the ladder holds the best admissible grouping of each size that could be optimal."""
    limited = bool(rules.sizes) or len(rules.apart) > 0
    if rules.shape == NOMINAL:
        return not limited
    return rules.shape == ORDERED and not len(rules.special) and not (rules.monotone and limited)


def climb_ladder(rules: Rules, points: Points, price: Floats, tick: Callable[[float], None]) -> Ladder:
    """Add rungs while one could lower cost + price. `price[g - 1]` is in deviance units and never falls.

    O(K log K) a rung for a nominal factor, and O(K^2) for an ordered one.
    """
    sequence = np.argsort(points.mean, kind="stable") if rules.order is None else rules.order
    weight, mean, n = points.weight[sequence], points.mean[sequence], len(sequence)
    if points.variance == 0:
        mean = mean - mean[n // 2]
    totals, sums, saturated = _running_sums(weight, mean, points.variance)
    earliest, latest = _run_limits(rules, sequence)
    cuttable = np.ones(n + 1, np.bool_)
    if rules.monotone:
        cuttable[:] = False
        cuttable[isotonic_regression(mean, weights=weight + 1e-300, increasing=rules.monotone > 0).blocks] = (
            True
        )

    row = np.full(n + 1, np.inf)
    row[0] = saturated
    cuts: list[np.ndarray] = []
    costs, best = [], np.inf
    for groups in range(min(n, rules.max_groups or n, len(price))):
        if price[groups] >= best:
            break
        if groups * n > _MOST_CELLS:
            return Ladder(sequence, cuts, np.array(costs), False)
        row, cut = _next_rung(
            row, totals, sums, points.variance, earliest, latest, cuttable, rules.order is None
        )
        cuts.append(cut)
        costs.append(max(row[n], 0.0))
        best = min(best, costs[-1] + price[groups])
        tick(3000 + n * (40 if rules.order is None else n / 2) * (1 if points.variance == 0 else 5))
    return Ladder(sequence, cuts, np.array(costs), True)


def _run_limits(rules: Rules, sequence: Ints) -> tuple[Ints, Ints]:
    """For each end of a run, the earliest and latest beginning that `apart` and the minimums allow."""
    n = len(sequence)
    earliest, latest = np.zeros(n + 1, np.int64), np.arange(-1, n)
    if len(rules.apart):
        position = np.full(rules.n_levels, -1)
        position[sequence] = np.arange(n)
        ends = np.sort(position[rules.apart], axis=1)
        np.maximum.at(earliest, ends[:, 1] + 1, ends[:, 0] + 1)
        earliest = np.maximum.accumulate(earliest)
    for shares in rules.sizes.values():
        held = np.concatenate([[0], np.cumsum(shares[sequence])])
        latest = np.minimum(latest, np.searchsorted(held, held - ENOUGH, side="right") - 1)
    return earliest, latest


@kernel
def merit(weight: float, total: float, variance: float) -> float:
    """Minus a group's deviance at its pooled mean, less the terms that no grouping changes."""
    if weight <= 0:
        return 0.0
    mean = total / weight
    if variance == 0:
        return total * mean
    if mean <= 0:
        return 0.0
    if variance == 1:
        return 2 * total * math.log(mean)
    if variance == BINOMIAL:
        return 2 * (total * math.log(mean) + (weight - total) * math.log1p(-mean)) if mean < 1 else 0.0
    if variance == NEGATIVE_BINOMIAL:
        return 2 * (total * math.log(mean) - (weight + total) * math.log1p(mean))
    if variance == 2:
        return -2 * weight * math.log(mean)
    return 2 * weight * mean ** (2 - variance) / ((1 - variance) * (2 - variance))


@kernel
def _running_sums(weight: Floats, mean: Floats, variance: float) -> tuple[Floats, Floats, float]:
    totals, sums, saturated = np.zeros(len(weight) + 1), np.zeros(len(weight) + 1), 0.0
    for i in range(len(weight)):
        totals[i + 1], sums[i + 1] = totals[i] + weight[i], sums[i] + weight[i] * mean[i]
        saturated += merit(weight[i], weight[i] * mean[i], variance)
    return totals, sums, saturated


@kernel
def _next_rung(
    before: Floats,
    totals: Floats,
    sums: Floats,
    variance: float,
    earliest: Ints,
    latest: Ints,
    cuttable: Bools,
    is_sorted: bool,
) -> tuple[Floats, np.ndarray]:
    """The best cost of each prefix with one more run, and where that run begins.

    In a sorted sequence the best beginning never moves back as the end moves on, so ends are taken
    at halving strides, each searched only between its neighbours' answers.
    """
    n = len(before) - 1
    after, cut = np.empty(n + 1), np.zeros(n + 1, np.int32)
    after[0], stride = np.inf, 1
    while 2 * stride <= n:
        stride *= 2
    while stride > 0:
        for end in range(stride, n + 1, 2 * stride):
            low, high = earliest[end], latest[end]
            if is_sorted:
                low = max(low, cut[end - stride])
                if end + stride <= n and after[end + stride] < np.inf:
                    high = min(high, cut[end + stride])
            best, where = np.inf, low
            for begin in range(low, high + 1 if cuttable[end] else low):
                if before[begin] < np.inf:
                    weight, total = totals[end] - totals[begin], sums[end] - sums[begin]
                    cost = before[begin] - merit(weight, total, variance)
                    if cost < best:
                        best, where = cost, begin
            after[end], cut[end] = best, where
        stride //= 2
    return after, cut
