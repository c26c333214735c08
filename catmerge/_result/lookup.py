"""A grouping as rules that a system without catmerge can follow.

The rules are not worked out a second time. `Grouping.recode` is asked about every level that it knows,
and about one value from each stretch between them.
"""

from __future__ import annotations

import ast
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import chain, pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._formula.column import Column, Level, find, read_column
from .._formula.grouping import Grouping
from .model import Variable

Group = int | None  # None where predict raises or gives NaN


@dataclass(frozen=True)
class Lookup:
    """A value's group, by the first of these rules that applies."""

    missing: Group
    levels: list[tuple[Level, Group]]
    up_to: list[tuple[Any, Group]]  # rising cuts, each with the group of values that are at most it
    otherwise: Group
    parents: list[tuple[Level, Group]] = field(default_factory=list)  # tried before `otherwise`


def lookup_of(variable: Variable, columns: list[str]) -> Lookup:
    grouping = variable.grouping
    assert grouping is not None
    grouping = replace(grouping, unseen="nan") if grouping.unseen == "error" else grouping
    if variable.parent is not None and grouping.typical is not None:
        default, by_parent = grouping.typical
        alone = lookup_of(
            replace(variable, grouping=replace(grouping, typical=(default, {})), parent=None), columns
        )
        return replace(alone, parents=[(key, find(grouping.index, own)) for key, own in by_parent.items()])
    if (declared := _declared(variable, columns)) is not None:
        return Lookup(_groups(grouping, [None])[0], _listed(grouping, declared), [], None)
    if (bands := grouping.bands) is not None:
        grouping = replace(grouping, bands=None, order=bands.labels)  # to ask about bands by their labels
        levels, cuts, stretches = list(bands.special), list(bands.cuts), bands.labels
    else:
        placed = grouping.typical[1] if grouping.typical else {}
        levels = _of_one_type([*chain.from_iterable(grouping.groups), *(grouping.order or ()), *placed])
        cuts, stretches = _stretches(grouping.order, levels)
    groups = _groups(grouping, stretches)
    up_to = [(cut, own) for cut, (own, above) in zip(cuts, pairwise(groups), strict=True) if own != above]
    return Lookup(_groups(grouping, [None])[0], _listed(grouping, levels), up_to, groups[-1])


def _groups(grouping: Grouping, levels: list[Level]) -> list[Group]:
    known = [level for level in levels if level is not None]
    codes = np.where([level is None for level in levels], -1, np.arange(len(levels))).astype(np.int32)
    recoded = grouping.recode(Column("the factor", codes, known, True, False, None))
    return [None if code < 0 else code for code in recoded.codes.tolist()]


def _listed(grouping: Grouping, levels: list[Level]) -> list[tuple[Level, Group]]:
    """A fraction is still recognised after a trip through single precision, so it is listed both ways."""
    singles = [np.float32(own) for own in levels if isinstance(own, float) and abs(own) < 1e7 and own % 1]
    twins = [twin for single in singles for twin in (float(single), float(str(single)))]
    levels = list(dict.fromkeys(levels + twins))
    return list(zip(levels, _groups(grouping, levels), strict=True))


def _declared(variable: Variable, columns: list[str]) -> list[Level] | None:
    """The levels of C(x, levels=...), which refuses all others whatever `unseen` says."""
    node = ast.parse(variable.code.strip(), mode="eval").body
    if not (isinstance(node, ast.Call) and getattr(node.func, "id", "") == "C"):
        return None
    if len(node.args) < 3 and all(keyword.arg != "levels" for keyword in node.keywords):
        return None
    box = variable.raw(pd.DataFrame({name: np.empty(0) for name in columns}))
    return None if box.levels is None else read_column(box).levels


def _of_one_type(levels: list[Level]) -> list[Level]:
    """Without None or repeats. Dates that came from a formula or from JSON are text until here."""
    levels = [level for level in levels if level is not None]
    example = next((level for level in levels if isinstance(level, date)), None)
    for i, level in enumerate(levels if example else ()):
        if isinstance(level, str):
            with suppress(ValueError):
                levels[i] = pd.Timestamp(level).date() if type(example) is date else pd.Timestamp(level)
    return list(dict.fromkeys(levels))


def _stretches(order: list[Level] | None, levels: list[Level]) -> tuple[list[Any], list[Level]]:
    """Cuts, and an unlisted value from below, between and above them. Without a scale, just one."""
    for kind in (Real, date):
        if order and all(isinstance(level, kind) and not isinstance(level, bool) for level in order):
            cuts: list[Any] = sorted(
                level for level in levels if isinstance(level, kind) and level not in (np.inf, -np.inf)
            )
            step: Any = pd.Timedelta(days=1) if kind is date else 1 + abs(cuts[0]) + abs(cuts[-1])
            between = [low + (high - low) / 2 for low, high in pairwise(cuts)]
            return cuts, [cuts[0] - step, *between, cuts[-1] + step]
    return [], [object()]
