"""Exact prices for moving a set of levels out of their group, into another or a new one.

Giving the set a column z of its own lowers the RSS by r^2 / s, where r is z's residual sum and s
what is left of z'z after regression on the current columns. Tying that column to another group then
costs the usual Wald statistic. Both need only sums over the set, so all the leading and trailing
runs of a sorted group are priced in one sweep. The rules are checked from sums over the set too, on
the premise that the grouping meets them now.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.criterion import Objective, deviance_at, misfit
from ..._core.kernel import kernel
from ..._core.rules import ENOUGH, GRAPH, NOMINAL, ORDERED, RuleTable
from ..moves import NEW, Move
from .profile import Profile, State
from .zones import can_leave

_INLAND = 10  # times what a level gains with all else held still, which it may gain with the rest refitted


class Transfer(NamedTuple):
    """A priced move. Its levels and groups are numbered across the profile's factors."""

    gain: float  # fall in RSS beyond what the change of penalty asks for
    change: float  # in RSS
    move: Move


def best_transfers(
    profile: Profile, objective: Objective, state: State, slack: float = 0.0, blocks: bool = True
) -> list[Transfer]:
    """For each pair of groups the best admissible transfer that gains more than -slack, best first.

    Without `blocks`, only single levels enter existing groups, and no group vanishes.
    """
    table, n = profile.table, profile.n_levels
    key = _sort_key(table, state.gradient, profile.weight)
    order = np.lexsort((key, state.columns[:n]))
    reach = _regress(state.lower, state.cross)
    limits = _limits(table, objective, state.columns, state.rss)
    within = profile.products.within_factors()
    found = _price(*within, profile.floor, table, limits, order, reach, state, slack, blocks)
    sizes, transfers = np.bincount(state.columns).tolist(), []
    for gain, change, *numbers in sorted(found.tolist(), reverse=True):
        begin, end, source, target = map(int, numbers)
        kind = "split" if target == NEW else "join" if end - begin == sizes[source] else "shift"
        transfers.append(Transfer(gain, change, Move(kind, None, None, order[begin:end], source, target)))
    return transfers


@kernel
def _sort_key(table: RuleTable, gradient: Floats, weight: Floats) -> Floats:
    key = np.empty(len(weight))
    for factor in range(len(table.shape)):
        for position in range(table.start[factor], table.start[factor + 1]):
            level = table.sequence[position]
            key[level] = position if table.shape[factor] == ORDERED else gradient[level] / weight[level]
    return key


@kernel
def _regress(lower: Floats, cross: Floats) -> Floats:
    """H [C I]: each level's coefficients on the current columns, then their inverse Gram matrix H."""
    width, n = len(lower) - 1, cross.shape[1] - 1
    reach = np.zeros((width, n + width))
    for sweep in range(2 * width):
        forward = sweep < width
        g = sweep if forward else 2 * width - 1 - sweep
        if lower[g, g] == 0:
            continue
        row = reach[g]
        if forward:
            row[n + g] = 1.0
            for i in range(n):
                row[i] = cross[g, i]
        for h in range(0 if forward else g + 1, g if forward else width):
            if lower[h, h] > 0:
                factor, other = lower[g, h] if forward else lower[h, g], reach[h]
                for i in range(n + width):
                    row[i] -= factor * other[i]
        inverse = 1 / lower[g, g]
        for i in range(n + width):
            row[i] *= inverse
    return reach


@kernel
def count_groups(table: RuleTable, columns: Ints) -> Ints:
    counts = np.zeros(len(table.shape), np.int64)
    for factor in range(len(counts)):
        for level in range(table.start[factor], table.start[factor + 1]):
            counts[factor] = max(counts[factor], columns[level] - columns[table.start[factor]] + 1)
    return counts


@kernel
def _limits(table: RuleTable, objective: Objective, columns: Ints, rss: float) -> Floats:
    """Per factor, the change in RSS that just pays for one group fewer, and for one more."""
    counts, rank = count_groups(table, columns), 0
    for count in counts:
        rank += count - 1
    limits = np.empty((len(counts), 2))
    for factor in range(len(counts)):
        here = table.start[factor] + counts[factor] - 1
        for side in range(2):
            step = 2 * side - 1
            limits[factor, side] = -np.inf
            if 1 <= counts[factor] + step <= table.max_groups[factor] and objective.by_rank[rank] < np.inf:
                extra = objective.by_rank[rank + step] - objective.by_rank[rank]
                extra += objective.by_groups[here + step] - objective.by_groups[here]
                limits[factor, side] = deviance_at(objective, misfit(objective, rss) - extra) - rss
    return limits


@kernel
def _price(
    diagonal: Floats,
    body: Floats,
    floor: float,
    table: RuleTable,
    limits: Floats,
    order: Ints,
    reach: Floats,
    state: State,
    slack: float,
    blocks: bool,
) -> Floats:
    """Rows of (gain, change, begin, end, source, target), for the levels order[begin:end]."""
    columns, rss, coef, gradient, cross, _ = state
    n, n_wide, width = len(columns), len(diagonal), len(coef)
    found, n_found = np.empty((width * width + width, 6)), 0
    set_cross, set_reach = np.empty(width), np.empty(width)
    entry, touches = np.empty(width + 1, np.int64), np.zeros(width + 1, np.bool_)
    parent_of, n_ordinary = np.zeros(width + 1, np.int64), np.zeros(width + 1, np.int64)
    barred, seen, queue = np.zeros(width + 1, np.bool_), np.zeros(n, np.int64), np.empty(n, np.int64)
    held, set_held = np.zeros((width, table.sizes.shape[1])), np.empty(table.sizes.shape[1])
    for i in range(len(order)):
        parent_of[columns[i]] = table.parent[i]
        n_ordinary[columns[i]] += not table.special[i]
        for k in range(len(set_held)):
            held[columns[i], k] += table.sizes[i, k]
    for factor in range(len(table.shape)):
        first, last = table.start[factor], table.start[factor + 1]
        low, high = columns[first], columns[order[last - 1]] + 1
        stop = first
        for source in range(low, high):
            begin = stop
            while stop < last and columns[order[stop]] == source:
                stop += 1
            size = stop - begin
            for h in range(low, high + 1):
                entry[h] = -1
            a, b, square, pull, is_special = 0, 0, 0.0, 0.0, True
            # Three sweeps: growing from the front, growing from the back, and single levels.
            for turn in range(3 * size):
                sweep, count = divmod(turn, size)
                if (sweep > 0 and count == size - 1) or (sweep == 2 and count == 0):
                    continue
                position = stop - 1 - count if sweep == 1 else begin + count
                level = order[position]
                if table.shape[factor] == GRAPH and sweep > 0:
                    if sweep == 1 and count > 0:
                        continue
                    is_inland = table.link_start[level] < table.link_start[level + 1]
                    for k in range(table.link_start[level], table.link_start[level + 1]):
                        is_inland &= columns[table.link[k]] == source
                    # Such a level can only stand alone, and most gain far too little for that.
                    own = diagonal[level] if level < n_wide else body[level, level - n_wide]
                    if is_inland and _INLAND * gradient[level] ** 2 < -own * (limits[factor, 1] + slack):
                        continue
                if sweep == 2 or count == 0:
                    a, b, square, pull, is_special = position, position, 0.0, 0.0, True
                    for k in range(len(set_held)):
                        set_held[k] = 0.0
                    for g in range(width):
                        set_cross[g], set_reach[g] = 0.0, 0.0
                        touches[g], barred[g] = table.shape[factor] == NOMINAL, False
                if level < n_wide:
                    square += diagonal[level]
                else:
                    square += body[level, level - n_wide]
                    for k in range(a, b):
                        square += 2 * body[order[k], level - n_wide]
                a, b, pull = min(a, position), max(b, position + 1), pull + gradient[level]
                left = square
                for g in range(width):
                    set_cross[g] += cross[g, level]
                    set_reach[g] += reach[g, level]
                    left -= set_cross[g] * set_reach[g]
                for k in range(table.link_start[level], table.link_start[level + 1]):
                    touches[columns[table.link[k]]] = True
                for k in range(table.apart_start[level], table.apart_start[level + 1]):
                    barred[columns[table.apart[k]]] = True
                is_special &= table.special[level]
                whole, leaves_enough, is_enough = b - a == size, True, True
                for k in range(len(set_held)):
                    set_held[k] += table.sizes[level, k]
                    leaves_enough &= held[source, k] - set_held[k] >= ENOUGH
                    is_enough &= set_held[k] >= ENOUGH
                is_inner = table.shape[factor] == ORDERED and begin < a and b < begin + n_ordinary[source]
                if is_inner or not (whole or leaves_enough):
                    continue
                if (whole and not blocks) or (not whole and left <= floor):
                    continue
                if table.shape[factor] == GRAPH and 1 < b - a < size:
                    continue  # levels that are alike are seldom connected; proposals do this job

                for h in range(low, high + 1):
                    if h == high:
                        if whole or not is_enough:
                            continue
                        change = -pull * pull / left
                        gain = limits[factor, 1] - change
                    elif (
                        h == source
                        or parent_of[h] != parent_of[source]
                        or barred[h]
                        or not (touches[h] or is_special or n_ordinary[h] == 0)
                        or not (blocks or b - a == 1)
                    ):
                        continue
                    else:
                        gap = coef[source] - coef[h]
                        variance = reach[source, n + source] + reach[h, n + h] - 2 * reach[source, n + h]
                        if whole:
                            change = gap * gap / variance if variance > 0 else 0.0
                            gain = limits[factor, 0] - change
                        else:
                            own = 1 - set_reach[source] + set_reach[h]
                            gap += own * pull / left
                            change = gap * gap / (variance + own * own / left) - pull * pull / left
                            gain = -change
                    if not gain > (found[entry[h], 0] if entry[h] >= 0 else 1e-12 * abs(rss) - slack):
                        continue
                    if table.shape[factor] == GRAPH and not (
                        whole or can_leave(table, columns, level, seen, queue)
                    ):
                        break
                    if entry[h] < 0:
                        entry[h], n_found = n_found, n_found + 1
                    row = found[entry[h]]
                    row[0], row[1], row[2], row[3] = gain, change, a, b
                    row[4], row[5] = source, h if h < high else NEW
    return found[:n_found]
