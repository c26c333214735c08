"""Connected groups on a map, with every other effect held still.

Adjacent groups are joined cheapest first, from a heap. Greedy joins leave borders where they first
happened to fall, so levels on a border then change sides while that lowers the deviance. Both cost
about O(K log K).
"""

import heapq

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.feasible import components
from ..._core.kernel import kernel
from ..._core.rules import ENOUGH, GRAPH, Rules, RuleTable
from .. import budgets
from .segments import Points, merit

_FARTHEST = budgets.DETOUR


def is_large_map(rules: Rules) -> bool:
    return rules.shape == GRAPH and rules.n_levels > budgets.LARGE_MAP


def contours(rules: Rules, mean: Floats, n_bands: float, offset: float) -> Ints:
    """The connected pieces between evenly spaced contour lines. Good zones often follow such lines."""
    band = np.floor(offset + n_bands * (mean - mean.min()) / max(np.ptp(mean), 1e-300))
    ends = band[rules.links]
    return components(rules.n_levels, rules.links[ends[:, 0] == ends[:, 1]])


@kernel
def _totals(table: RuleTable, points: Points, labels: Ints) -> tuple[Floats, Floats, Floats]:
    """Each group's weight, weighted sum, and shares of the minimum sizes."""
    n = len(labels)
    held, total, size = np.zeros(n), np.zeros(n), np.zeros((n, table.sizes.shape[1]))
    for i in range(n):
        if labels[i] >= 0:
            held[labels[i]] += points.weight[i]
            total[labels[i]] += points.weight[i] * points.mean[i]
            for k in range(size.shape[1]):
                size[labels[i], k] += table.sizes[i, k]
    return held, total, size


@kernel
def _is_small(size: Floats, group: int) -> bool:
    small = False
    for k in range(size.shape[1]):
        small |= size[group, k] < ENOUGH
    return small


@kernel
def _root(into: Ints, group: int) -> int:
    while into[group] != group:
        into[group] = into[into[group]]
        group = into[group]
    return group


@kernel
def agglomerate(
    table: RuleTable, points: Points, labels: Ints, price: Floats, cheap: float
) -> tuple[Ints, int]:
    """Join adjacent groups down to the coarsest; return the best labels on the way, and the steps taken.

    Joins that cost less than `cheap` go first, and then those of groups under a minimum size. Each
    group has only its best join on the heap, and looks again if its partner has changed since.
    """
    (held, total, size), n, n_links = _totals(table, points, labels), len(labels), len(table.link)
    # Each group has a chain of its neighbours, followed in `other` by those that it must stay apart from.
    other, following = (
        np.empty(n_links + len(table.apart), np.int64),
        np.empty(n_links + len(table.apart), np.int64),
    )
    head, tail, n_groups = np.full(n, -1), np.full(n, -1), 0
    for i in range(n):
        g = labels[i]
        n_groups = max(n_groups, g + 1)
        for starts, ends, shift in (
            (table.link_start, table.link, 0),
            (table.apart_start, table.apart, n_links),
        ):
            for k in range(starts[i], starts[i + 1]):
                if g >= 0 and labels[ends[k]] >= 0 and labels[ends[k]] != g:
                    other[k + shift], following[k + shift] = labels[ends[k]], head[g]
                    tail[g], head[g] = tail[g] if head[g] >= 0 else k + shift, k + shift
    into, partner, joins = np.arange(n), np.full(n, -1), np.empty((n, 2), np.int64)
    looked, changed, met, barred = np.full(n, 0), np.full(n, 0), np.full(n, 0), np.full(n, 0)
    n_small = 0
    for g in range(n_groups):
        n_small += _is_small(size, g)
    heap = [(-1, 0.0, g) for g in range(n_groups)]
    n_joins, best_joins, spent, best, clock, steps = 0, -1, 0.0, np.inf, 0, 0
    while True:
        alive = n_groups - n_joins
        if n_small == 0 and alive <= table.max_groups[0] and spent + price[alive - 1] < best:
            best, best_joins = spent + price[alive - 1], n_joins
        if not heap:
            break
        _, rise, g = heapq.heappop(heap)
        if into[g] != g:
            continue
        clock, h = clock + 1, partner[g]
        if h >= 0 and changed[h] < looked[g]:
            n_small -= int(_is_small(size, g)) + int(_is_small(size, h))
            into[h], changed[g], changed[h], spent = g, clock, clock, spent + rise
            joins[n_joins, 0], joins[n_joins, 1], n_joins = g, h, n_joins + 1
            held[g] += held[h]
            total[g] += total[h]
            for k in range(size.shape[1]):
                size[g, k] += size[h, k]
            n_small += _is_small(size, g)
            following[tail[g]], tail[g] = head[h], tail[h]
        clock += 1
        # Drop the links that now lead back to the group, or to a neighbour already met.
        k, head[g], met[g], barred[g] = head[g], -1, clock, clock
        while k >= 0:
            h, after, marks = _root(into, other[k]), following[k], met if k < n_links else barred
            if marks[h] != clock:
                marks[h], other[k], following[k] = clock, h, head[g]
                tail[g], head[g] = tail[g] if head[g] >= 0 else k, k
            k, steps = after, steps + 1
        k, partner[g], looked[g], urgency = head[g], -1, clock, (3, np.inf)
        own, is_small = merit(held[g], total[g], points.variance), _is_small(size, g)
        while k >= 0:
            h, k = other[k], following[k]
            if barred[h] != clock:
                rise = own + merit(held[h], total[h], points.variance)
                rise -= merit(held[g] + held[h], total[g] + total[h], points.variance)
                offer = (0 if rise < cheap else 1 if is_small else 2, rise)
                if offer < urgency:
                    urgency, partner[g] = offer, h
        if partner[g] >= 0:
            heapq.heappush(heap, (urgency[0], urgency[1], g))

    into, result = np.arange(n), np.full(n, -1)
    for k in range(best_joins):
        into[joins[k, 1]] = joins[k, 0]
    for i in range(n):
        if labels[i] >= 0 and best_joins >= 0:
            result[i] = _root(into, labels[i])
    return result, steps + 10 * clock


@kernel
def can_leave(table: RuleTable, labels: Ints, level: int, seen: Ints, queue: Ints) -> bool:
    """Whether a level's neighbours in its group still reach one another without it, by a short detour.

    `seen` and `queue` are scratch space, and `seen` is all zeros before and after.
    """
    missing, length, place = 0, 0, 0
    for k in range(table.link_start[level], table.link_start[level + 1]):
        if labels[table.link[k]] == labels[level]:
            seen[table.link[k]], queue[0], length, missing = -1, table.link[k], 1, missing + 1
    if length:
        seen[queue[0]], missing = 1, missing - 1
    while missing and place < min(length, _FARTHEST):
        for k in range(table.link_start[queue[place]], table.link_start[queue[place] + 1]):
            other = table.link[k]
            if other != level and labels[other] == labels[level] and seen[other] <= 0:
                missing += seen[other]
                seen[other], queue[length], length = 1, other, length + 1
        place += 1
    for k in range(length):
        seen[queue[k]] = 0
    for k in range(table.link_start[level], table.link_start[level + 1]):
        seen[table.link[k]] = 0
    return missing == 0


@kernel
def move_borders(table: RuleTable, points: Points, labels: Ints, most_sweeps: int) -> int:
    """Move single levels to adjacent groups while that helps, in place. Returns the steps taken."""
    (held, total, size), n, variance = _totals(table, points, labels), len(labels), points.variance
    seen, queue, count = np.zeros(n, np.int64), np.empty(n, np.int64), np.zeros(n + 1, np.int64)
    for label in labels:
        count[label] += 1
    # In the order of their means, which no renaming changes, and to and fro, so that a border can travel.
    sequence, steps = np.argsort(points.mean), 0
    for sweep in range(most_sweeps):
        n_moved, steps = 0, steps + n
        for place in range(n):
            i = sequence[n - 1 - place if sweep % 2 else place]
            g, weight, pull = labels[i], points.weight[i], points.weight[i] * points.mean[i]
            best, target = 0.0, -1
            for k in range(table.link_start[i], table.link_start[i + 1]):
                h = labels[table.link[k]]
                if h != g and h != target and count[g] > 1:
                    now = merit(held[g], total[g], variance) + merit(held[h], total[h], variance)
                    gain = merit(held[g] - weight, total[g] - pull, variance) - now - 1e-12 * abs(now)
                    gain += merit(held[h] + weight, total[h] + pull, variance)
                    for j in range(size.shape[1]):
                        gain = gain if size[g, j] - table.sizes[i, j] >= ENOUGH else 0.0
                    for j in range(table.apart_start[i], table.apart_start[i + 1]):
                        gain = gain if labels[table.apart[j]] != h else 0.0
                    if gain > best:
                        best, target = gain, h
            steps += 20 * (target >= 0)
            if target >= 0 and can_leave(table, labels, i, seen, queue):
                labels[i], n_moved = target, n_moved + 1
                for group, sign in ((g, -1), (target, 1)):
                    count[group] += sign
                    held[group] += sign * weight
                    total[group] += sign * pull
                    for j in range(size.shape[1]):
                        size[group, j] += sign * table.sizes[i, j]
        if n_moved == 0:
            break
    return steps
