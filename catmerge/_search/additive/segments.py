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

from ..._core.arrays import Bools, Floats, Ints
from ..._core.kernel import kernel
from ..._core.rules import ENOUGH, NOMINAL, ORDERED, Rules
from ..._core.turning import turning_point
from ..._score.contract import BINOMIAL, NEGATIVE_BINOMIAL
from .. import budgets

_MOST_CELLS = 50_000_000  # of the table of cuts


class Points(NamedTuple):
    weight: Floats
    mean: Floats
    variance: float = 0.0


class Segmentations(NamedTuple):
    """The best cuts of `sequence` into 1, 2, ... runs, and their deviances."""

    sequence: Ints
    cuts: np.ndarray  # (sizes, len(sequence) + 1) where the last run of each prefix begins
    costs: Floats
    complete: bool  # no further run could be worth its price

    def labels(self, n_groups: int, n_levels: int) -> Ints:
        """Levels outside the sequence are labelled -1."""
        labels, end = np.full(n_levels, -1), len(self.sequence)
        for group in reversed(range(n_groups)):
            begin = self.cuts[group, end]
            labels[self.sequence[begin:end]] = group
            end = begin
        return labels


def is_exact(rules: Rules) -> bool:
    """Whether `segment` finds the best admissible grouping of each size that could be optimal."""
    limited = bool(rules.sizes) or len(rules.apart) > 0
    if rules.shape == NOMINAL:
        return not limited
    return (
        rules.shape == ORDERED and not len(rules.special) and not (rules.monotone and (limited or rules.turn))
    )


def segment(rules: Rules, points: Points, price: Floats, tick: Callable[[float], None]) -> Segmentations:
    """Add runs while one could lower cost + price. `price[g - 1]` is in deviance units and never falls.

    O(K log K) for each number of runs of a nominal factor, and O(K^2) for an ordered one.
    """
    sequence = points.mean.argsort(kind="stable") if rules.order is None else rules.order
    if rules.parents is not None and rules.order is None:
        sequence = sequence[rules.parents[sequence].argsort(kind="stable")]
    if len(rules.alone):
        sequence = sequence[~np.isin(sequence, rules.alone)]
    weight, mean, n = points.weight[sequence], points.mean[sequence], len(sequence)
    earliest, latest = _run_limits(rules, sequence)
    if rules.monotone:
        latest[~_monotone_ends(rules, weight, mean)] = -1

    wanted = min(n, max(1, (rules.max_groups or rules.n_levels) - len(rules.alone)), len(price))
    most = min(wanted, _MOST_CELLS // n)
    row, cuts, costs = np.empty(n + 1), np.empty((0, n + 1), np.int32), np.empty(most)
    work = n * (np.log2(n) * 3 if rules.order is None else n / 2) * (1 if points.variance == 0 else 5)
    done = limit = 0
    while done == limit < most:
        limit = min(most, done + 1 + min(16 + done, int(budgets.BETWEEN_TICKS / (work + 1))))
        if limit > len(cuts):
            cuts = np.concatenate([cuts, np.empty((max(limit - len(cuts), done), n + 1), np.int32)])
        problem = weight, mean, points.variance, earliest, latest, rules.order is None
        before, done = done, _add_runs(*problem, price, row, cuts, costs, done, limit)
        tick(10_000 + work * (done - before))
    return Segmentations(sequence, cuts[:done], costs[:done], done < most or most == wanted)


def _monotone_ends(rules: Rules, weight: Floats, mean: Floats) -> Bools:
    """Where runs may end: the best monotone ones are unions of the isotonic fit's blocks."""
    turn, allowed = turning_point(rules, weight, mean), np.zeros(len(mean) + 1, np.bool_)
    for begin, end, sign in ((0, turn, rules.monotone), (turn, len(mean), -rules.monotone)):
        if begin < end:
            fit = isotonic_regression(
                mean[begin:end], weights=weight[begin:end] + 1e-300, increasing=sign > 0
            )
            allowed[begin + fit.blocks] = True
    return allowed


def _run_limits(rules: Rules, sequence: Ints) -> tuple[Ints, Ints]:
    """For each end of a run, the earliest and latest beginning that `apart`, parents and minimums allow."""
    n = len(sequence)
    earliest, latest = np.zeros(n + 1, np.int64), np.arange(-1, n)
    if len(rules.apart):
        position = np.full(rules.n_levels, -1)
        position[sequence] = np.arange(n)
        ends = np.sort(position[rules.apart], axis=1)
        np.maximum.at(earliest, ends[:, 1] + 1, ends[:, 0] + 1)
        earliest = np.maximum.accumulate(earliest)
    if rules.parents is not None:
        is_first = np.diff(rules.parents[sequence], prepend=-1) != 0
        earliest[1:] = np.maximum(earliest[1:], np.maximum.accumulate(np.arange(n) * is_first))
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
def _add_runs(
    weight: Floats,
    mean: Floats,
    variance: float,
    earliest: Ints,
    latest: Ints,
    is_sorted: bool,
    price: Floats,
    row: Floats,
    cuts: np.ndarray,
    costs: Floats,
    done: int,
    limit: int,
) -> int:
    """Go on from `done` runs to `limit`, or until none can pay. `row` holds each prefix's best cost.

    In a sorted sequence the best beginning of the last run never moves back as its end moves on, so
    ends are taken at halving strides, each searched only between its neighbours' answers.
    """
    n = len(weight)
    totals, sums, before = np.zeros(n + 1), np.zeros(n + 1), np.empty(n + 1)
    origin, saturated, widest, best_total = mean[n // 2] if variance == 0 else 0.0, 0.0, 1, np.inf
    for i in range(n):
        totals[i + 1], sums[i + 1] = totals[i] + weight[i], sums[i] + weight[i] * (mean[i] - origin)
        saturated += merit(weight[i], weight[i] * (mean[i] - origin), variance)
    while 2 * widest <= n:
        widest *= 2
    for size in range(limit):
        if size >= done:
            if price[size] >= best_total:
                return size
            for i in range(n + 1):
                before[i] = row[i] if size else np.inf if i else saturated
            row[0], cuts[size, 0], stride = np.inf, 0, widest
            while stride > 0:
                for end in range(stride, n + 1, 2 * stride):
                    low, high = earliest[end], latest[end]
                    if is_sorted:
                        low = max(low, cuts[size, end - stride])
                        if end + stride <= n and row[end + stride] < np.inf:
                            high = min(high, cuts[size, end + stride])
                    best, where = np.inf, low
                    for begin in range(low, high + 1):
                        if before[begin] < np.inf:
                            run = merit(totals[end] - totals[begin], sums[end] - sums[begin], variance)
                            if before[begin] - run < best:
                                best, where = before[begin] - run, begin
                    row[end], cuts[size, end] = best, where
                stride //= 2
            costs[size] = max(row[n], 0.0)
        best_total = min(best_total, costs[size] + price[size])
    return limit
