"""Where unseen="typical" sends a level that has no data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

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

    def nearest(value: float) -> Level:
        return literal(stand_ins[int(np.abs(centres - value).argmin())])

    index, around = group_index(prepared.levels(number)), defaultdict(list)
    for pair in (factor.options or Options()).neighbors or ():
        for place, other in (pair, pair[::-1]):
            if find(index, place) < 0 <= find(index, other):
                around[literal(place)].append(effect[find(index, other)])
    return nearest(effect.mean()), {place: nearest(float(np.mean(near))) for place, near in around.items()}
