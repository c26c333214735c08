"""Proposing a grouping for one factor, with every other effect held still."""

from collections.abc import Callable

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.candidate import renumber
from ..._core.rules import GRAPH, NOMINAL, Rules
from .. import budgets
from .segments import Points, is_long, segment
from .zones import agglomerate, move_borders

_FEW_PIECES = 16  # so few that cheap joins could use up those that a small group needs


def propose(
    rules: Rules,
    points: Points,
    price: Floats,
    tick: Callable[[float], None],
    n_groups: int | None = None,
    pieces: Ints | None = None,
    plain: Points | None = None,
) -> Ints | None:
    """Labels with a low cost + price, or with about `n_groups` groups. None if none is admissible.

    On a graph, groups are built up from `pieces`, by default the single levels. If the points are
    noisy, borders settle on the `plain` ones.
    """
    outside = rules.alone if rules.shape == NOMINAL else rules.special
    if len(outside) == rules.n_levels:
        return None
    cheap = float(price[-1] - price[max(len(price) - 2, 0)])
    if n_groups is not None and not is_long(rules):  # where a given number of runs is far dearer
        price = np.zeros(len(price))
        price[max(1, n_groups - len(rules.alone)) :] = 1e100
    if rules.shape == GRAPH:
        pieces = np.arange(rules.n_levels) if pieces is None else pieces.copy()
        pieces[rules.special] = -1
        pieces = renumber(pieces)
        labels, steps = agglomerate(rules.table, points, pieces, price, cheap * (pieces.max() >= _FEW_PIECES))
        tick(15 * steps)
        if labels.max() < 0:
            return None
        labels = renumber(labels)
        tick(10 * move_borders(rules.table, plain or points, labels, budgets.SWEEPS))
    else:
        runs = segment(rules, points, price, tick, only_best=True)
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
