"""Where unseen="typical" sends a level that has no data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from .._formula.column import Level, find, group_index, literal
from .._formula.options import Options
from .._prepare.prepare import Prepared
from .._reference.reference import Reference
from .groups import Chosen


def typical_levels(
    prepared: Prepared, reference: Callable[[], Reference], code: str, chosen: Chosen
) -> tuple[Level, dict[Level, Level]] | None:
    """A seen level from the group nearest the reference's expectation: in general, and for known places."""
    catalogue, factor = prepared.catalogue, chosen.factor
    if code not in catalogue.searched or factor.grouping.bands is not None:
        return None
    number, fitted = catalogue.searched.index(code), reference()
    own = next((own for own in fitted.pooling.effects if own.rules and own.factors == (number,)), None)
    if own is None:
        return None
    effect, weight = fitted.smooth_coef[own.columns], fitted.smooth.products.squares[own.columns]
    group = chosen.group_of[prepared.present[number]]
    centres = np.bincount(group, weight * effect) / np.maximum(np.bincount(group, weight), 1e-300)
    stand_ins = [next((level for level in own if level is not None), None) for own in chosen.grouping.groups]
    centres[[level is None for level in stand_ins]] = np.inf  # a new level is not a missing one

    def nearest(value: float, among: Any = slice(None)) -> Level:
        groups = np.arange(len(centres))[among]
        return literal(stand_ins[groups[np.abs(centres[groups] - value).argmin()]])

    # The seen levels that speak for a place without data, or for a parent.
    options, levels, near = factor.options or Options(), prepared.levels(number), defaultdict(list)
    index = group_index(levels)
    for pair in options.neighbors or ():
        for place, other in (pair, pair[::-1]):
            if find(index, place) < 0 <= find(index, other):
                near[literal(place)].append(find(index, other))
    for level, values in enumerate(levels if factor.grouping.parent else ()):
        near[literal(options.within.get(values[0]))].append(level)
    near.pop(None, None)
    return nearest(effect.mean()), {key: nearest(effect[own].mean(), group[own]) for key, own in near.items()}
