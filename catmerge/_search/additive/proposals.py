"""Proposing a grouping for one factor, with every other effect held still."""

from collections.abc import Callable

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.candidate import renumber
from ..._core.kernel import kernel
from ..._core.rules import ENOUGH, GRAPH, NOMINAL, Rules
from .segments import Points, merit, segment


def propose(
    rules: Rules,
    points: Points,
    price: Floats,
    tick: Callable[[float], None],
    n_groups: int | None = None,
    pieces: Ints | None = None,
) -> Ints | None:
    """Labels with a low cost + price, or with about `n_groups` groups. None if none is admissible.

    On a graph, groups are built up from `pieces`, by default the single levels.
    """
    outside = rules.alone if rules.shape == NOMINAL else rules.special
    if len(outside) == rules.n_levels:
        return None
    cheap = float(price[-1] - price[max(len(price) - 2, 0)])
    if n_groups is not None:
        price = np.zeros(len(price))
        price[max(1, n_groups - len(rules.alone)) :] = 1e100
    if rules.shape == GRAPH:
        pieces = np.arange(rules.n_levels) if pieces is None else pieces.copy()
        pieces[rules.special] = -1
        table = rules.table
        limits = rules.links, rules.apart, table.sizes, int(table.max_groups[0])
        labels, rounds = _agglomerate(points, renumber(pieces), *limits, price, cheap)
        tick(rounds * (2 * rules.n_levels + 3 * len(rules.links)))
        if labels.max() < 0:
            return None
    else:
        runs = segment(rules, points, price, tick)
        totals = runs.costs + price[: len(runs.costs)]
        if totals[size := int(totals.argmin())] == np.inf:
            return None
        labels = runs.labels(size + 1, rules.n_levels)
    _place_special(rules, outside, points, labels)
    return labels if rules.admits(labels) else None


def _place_special(rules: Rules, special: Ints, points: Points, labels: Ints) -> None:
    """Put each special level in the nearest group that may have it, or else alone."""
    for level in special:
        weight = np.bincount(labels + 1, points.weight)[1:]
        centre = np.bincount(labels + 1, points.weight * points.mean)[1:] / np.maximum(weight, 1e-300)
        for group in [*np.argsort(np.abs(centre - points.mean[level])), len(centre)]:
            labels[level] = group
            if rules.admits(labels):
                break


@kernel
def _agglomerate(
    points: Points,
    labels: Ints,
    links: Ints,
    apart: Ints,
    sizes: Floats,
    max_groups: int,
    price: Floats,
    cheap: float,
) -> tuple[Ints, int]:
    """Join adjacent groups, cheapest first, down to the coarsest; return the best labels on the way.

    Mutual favourites that cost less than `cheap` join in the same round. After those, groups under
    a minimum size go first.
    """
    (weight, mean, variance), n = points, len(labels)
    held, total, size = np.zeros(n), np.zeros(n), np.zeros((n, sizes.shape[1]))
    favourite, cost, into = np.empty(n, np.int64), np.empty(n), np.empty(n, np.int64)
    best_labels, n_groups = np.empty(n, np.int64), 0
    for i in range(n):
        best_labels[i] = -1
        if labels[i] >= 0:
            n_groups = max(n_groups, labels[i] + 1)
            held[labels[i]] += weight[i]
            total[labels[i]] += weight[i] * mean[i]
            for k in range(sizes.shape[1]):
                size[labels[i], k] += sizes[i, k]
    alive, small = n_groups, np.zeros(n, np.bool_)
    spent, best, rounds = 0.0, np.inf, 0
    while True:
        rounds += 1
        n_small = 0
        for g in range(n_groups):
            favourite[g], cost[g], into[g], small[g] = -1, np.inf, g, False
            for k in range(sizes.shape[1]):
                small[g] |= size[g, k] < ENOUGH
            n_small += small[g]
        if n_small == 0 and alive <= max_groups and spent + price[alive - 1] < best:
            best = spent + price[alive - 1]
            for i in range(n):
                best_labels[i] = labels[i]

        first, urgency = -1, np.inf
        for e in range(len(links)):
            a, b = labels[links[e, 0]], labels[links[e, 1]]
            if a == b:
                continue
            rise = merit(held[a], total[a], variance) + merit(held[b], total[b], variance)
            rise -= merit(held[a] + held[b], total[a] + total[b], variance)
            for k in range(len(apart)):
                c, d = labels[apart[k, 0]], labels[apart[k, 1]]
                if (a == c and b == d) or (a == d and b == c):
                    rise = np.inf
            for g, other in ((a, b), (b, a)):
                if rise < cost[g]:
                    favourite[g], cost[g] = other, rise
                    if rise < urgency and (small[g] or n_small == 0):
                        first, urgency = g, rise
        if first < 0:
            return best_labels, rounds

        before = alive
        for turn in range(n_groups + 1):
            g = turn if turn < n_groups else first
            other = favourite[g]
            mutual = other > g and favourite[other] == g and cost[g] < cheap and before > 16
            if mutual if turn < n_groups else alive == before:
                into[other], alive, spent = g, alive - 1, spent + cost[g]
                held[g] += held[other]
                total[g] += total[other]
                for k in range(sizes.shape[1]):
                    size[g, k] += size[other, k]
                    size[other, k] = np.inf
        for i in range(n):
            if labels[i] >= 0:
                labels[i] = into[labels[i]]
