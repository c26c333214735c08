"""The best grouping of one factor's levels on their own, by dynamic programming.

Levels are points with a weight and a mean, and a group costs its deviance about the pooled mean.
Among nominal levels the best groups are runs of the sorted means, so both nominal and ordered
factors come down to cutting a sequence.

Along an order the best cut can be anywhere, but few places need trying. Cutting a run never raises its
deviance. So the best cost up to the end of a block of places, plus that of one run from there on, is
a lower bound for every cut in the block, and most blocks are passed over whole.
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


class Line(NamedTuple):
    """Points in sequence. Each array has an entry for every prefix."""

    totals: Floats  # of weights
    sums: Floats  # of weighted means
    variance: float
    saturated: float  # the merit of all points apart
    earliest: Ints  # beginning of a run that ends here
    latest: Ints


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


def segment(
    rules: Rules, points: Points, price: Floats, tick: Callable[[float], None], only_best: bool = False
) -> Segmentations:
    """Add runs while one could lower cost + price. `price[g - 1]` is in deviance units and never falls.

    O(K log K) for each number of runs of a nominal factor. For an ordered one it is about O(K^1.5), and
    O(K^2) at worst. With `only_best`, the other numbers of runs may be given an infinite cost.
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
    line = _line(weight, mean, float(points.variance), earliest, latest)
    dearness = 2 if points.variance == 0 else 10

    wanted = min(n, max(1, (rules.max_groups or rules.n_levels) - len(rules.alone)), len(price))
    if is_long(rules) and wanted > 1 and (charge := float(np.diff(price[:wanted]).min())) > 0:
        # No run costs less than this charge, so more runs than are best at that charge cannot pay.
        row, begins, tried = _at_a_charge(line, charge)
        tick(dearness * tried)
        count, end = 0, n if row[n] < np.inf else 0
        while end > 0:
            count, end = count + 1, begins[end]
        if only_best and 0 < count <= wanted and np.allclose(np.diff(price[:count]), charge):
            costs = np.append(np.full(count - 1, np.inf), row[n] - count * charge)
            return Segmentations(sequence, np.broadcast_to(begins, (count, n + 1)), costs, True)
        wanted = min(wanted, max(count, 1))

    most = min(wanted, _MOST_CELLS // n)
    row, cuts, costs = np.empty(n + 1), np.empty((0, n + 1), np.int32), np.empty(most)
    work = n * (np.log2(n) * 3 if rules.order is None else n / 2) * dearness / 2  # of one pass, at most
    done = limit = 0
    while done == limit < most:
        limit = min(most, done + 1 + min(16 + done, int(budgets.BETWEEN_TICKS / (work + 1))))
        if limit > len(cuts):
            cuts = np.concatenate([cuts, np.empty((max(limit - len(cuts), done), n + 1), np.int32)])
        before = done
        done, tried = _add_runs(line, rules.order is None, price, row, cuts, costs, done, limit)
        tick(10_000 + (dearness * tried if is_long(rules) else work * (done - before)))
    return Segmentations(sequence, cuts[:done], costs[:done], done < most or most == wanted)


def least_cost(weight: Floats, mean: Floats, charge: float) -> float:
    """The least sum of squares about the runs' means, plus a charge for each cut."""
    n = len(weight)
    line = _line(weight, mean, 0.0, np.zeros(n + 1, np.int64), np.arange(-1, n))
    return float(_at_a_charge(line, charge)[0][n] - charge)


def _at_a_charge(line: Line, charge: float) -> tuple[Floats, np.ndarray, int]:
    """Each prefix's best cost in any number of runs, where its last run begins, and the cuts tried."""
    row, begins = np.empty(len(line.totals)), np.empty(len(line.totals), np.int32)
    row[0] = line.saturated
    return row, begins, _scan(line, row, charge, row, begins)


def is_long(rules: Rules) -> bool:
    return rules.order is not None and len(rules.order) > budgets.LONG_ORDER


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
def _line(weight: Floats, mean: Floats, variance: float, earliest: Ints, latest: Ints) -> Line:
    n = len(weight)
    totals, sums = np.zeros(n + 1), np.zeros(n + 1)
    origin, saturated = mean[n // 2] if variance == 0 else 0.0, 0.0
    for i in range(n):
        totals[i + 1], sums[i + 1] = totals[i] + weight[i], sums[i] + weight[i] * (mean[i] - origin)
        saturated += merit(weight[i], weight[i] * (mean[i] - origin), variance)
    return Line(totals, sums, variance, saturated, earliest, latest)


@kernel
def _add_runs(
    line: Line,
    is_sorted: bool,
    price: Floats,
    row: Floats,
    cuts: np.ndarray,
    costs: Floats,
    done: int,
    limit: int,
) -> tuple[int, int]:
    """Go on from `done` runs to `limit`, or until none can pay. `row` holds each prefix's best cost.

    Returns the number of runs reached, and of cuts tried along an order.
    """
    before, best_total, tried = np.empty(len(row)), np.inf, 0
    for size in range(limit):
        if size >= done:
            if price[size] >= best_total:
                return size, tried
            for i in range(len(row)):
                before[i] = row[i] if size else np.inf if i else line.saturated
            row[0], cuts[size, 0] = np.inf, 0
            if is_sorted:
                _bisect(line, before, row, cuts[size])
            else:
                tried += _scan(line, before, 0.0, row, cuts[size])
            costs[size] = max(row[-1], 0.0)
        best_total = min(best_total, costs[size] + price[size])
    return limit, tried


@kernel
def _bisect(line: Line, before: Floats, row: Floats, begins: np.ndarray) -> None:
    """Add a run to each prefix of a sorted sequence.

    The best beginning of the last run never moves back as its end moves on, so ends are taken at
    halving strides, each searched only between its neighbours' answers.
    """
    totals, sums, variance, _, earliest, latest = line
    n, stride = len(row) - 1, 1
    while 2 * stride <= n:
        stride *= 2
    while stride > 0:
        for end in range(stride, n + 1, 2 * stride):
            low, high = max(earliest[end], begins[end - stride]), latest[end]
            if end + stride <= n and row[end + stride] < np.inf:
                high = min(high, begins[end + stride])
            best, where = np.inf, low
            for begin in range(low, high + 1):
                if before[begin] < np.inf:
                    run = merit(totals[end] - totals[begin], sums[end] - sums[begin], variance)
                    if before[begin] - run < best:
                        best, where = before[begin] - run, begin
            row[end], begins[end] = best, where
        stride //= 2


@kernel
def _scan(line: Line, before: Floats, charge: float, row: Floats, begins: np.ndarray) -> int:
    """Add a run, at a charge, to each prefix of any sequence. Returns the number of cuts tried.

    If `before` is `row` itself, the number of runs is free.
    """
    totals, sums, variance, _, earliest, latest = line
    n, tried, where = len(row) - 1, 0, 0
    width = max(int(math.sqrt(n) / 2), 4)
    floors = np.full(n // width + 1, np.inf)  # by block, the least cost of a run from it to its end
    for end in range(1, n + 1):
        weight, total = totals[end], sums[end]
        for begin in range(end - width, end if end % width == 0 else end - width):
            own = before[begin] - merit(weight - totals[begin], total - sums[begin], variance)
            floors[begin // width] = min(floors[begin // width], own)
        low, high, best = earliest[end], latest[end], np.inf
        if low <= high:  # the last answer is a good guess, and so prunes from the start
            where = max(min(where, high), low)
            best = before[where] - merit(weight - totals[where], total - sums[where], variance)
        for block in range(low // width, high // width + 1):
            stop, tried = (block + 1) * width, tried + 1
            if (
                stop < end
                and floors[block] - merit(weight - totals[stop], total - sums[stop], variance) >= best
            ):
                continue
            tried += width
            for begin in range(max(low, stop - width), min(high + 1, stop)):
                own = before[begin] - merit(weight - totals[begin], total - sums[begin], variance)
                if own < best:
                    best, where = own, begin
        row[end], begins[end] = best + charge, where
    return tried
