"""A candidate's groupings, in the user's levels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._core.arrays import Ints
from .._core.candidate import Candidate, members
from .._formula.bands import Bands
from .._formula.column import Level, find, group_index, level_index
from .._formula.grouping import Grouping
from .._formula.labels import WIDTH, as_range, distinct, group_label
from .._formula.options import Options
from .._formula.syntax import TermCodes
from .._prepare.factors import Categorical
from .._prepare.prepare import Prepared
from .._prepare.terms import Catalogue

_NAME_WIDTH = 70  # of a coefficient's name, which keeps summary() within 140 columns


class Chosen(NamedTuple):
    """One Merge factor's grouping, and the levels that were searched in each group.

    They differ for bands, where a group's candidate bands become one.
    """

    factor: Categorical
    grouping: Grouping
    levels: list[list[Level]]
    group_of: Ints  # for each of the formula's own groups


def choose_groups(
    prepared: Prepared, candidate: Candidate, terms: list[TermCodes], typical: Typical
) -> dict[str, Chosen]:
    """By code, for every Merge factor, searched or fixed. One that is in no term has one group."""
    catalogue, chosen = prepared.catalogue, {}
    for code in dict.fromkeys(code for term in catalogue.terms for code in term):
        factor = catalogue.factors[code]
        if not (isinstance(factor, Categorical) and factor.options):
            continue
        if code in catalogue.searched:
            number = catalogue.searched.index(code)
            present, labels = prepared.present[number], candidate.labels[number]
            if factor.shared is not None:
                present, labels = _with_absent(factor.shared, present, labels)
        else:
            present = np.unique(factor.codes[prepared.rows])
            labels = np.arange(len(present))
        own_terms = [term for term in terms if code in term]
        width = _label_width(catalogue, own_terms)
        chosen[code] = _choose(prepared, factor, present, labels * bool(own_terms), width)
        if factor.options.unseen == "typical" and own_terms:
            grouping = chosen[code].grouping
            chosen[code] = chosen[code]._replace(
                grouping=replace(grouping, typical=typical(code, chosen[code]))
            )
    return chosen


Typical = Callable[[str, Chosen], tuple[Level, dict[Level, Level]] | None]  # as a Grouping holds it


def _with_absent(shared: Ints, present: Ints, labels: Ints) -> tuple[Ints, Ints]:
    """A level that only other models have belongs to its shared group, if this model has rows of that."""
    own = np.full(shared.max() + 2, -1)
    own[shared[present]] = labels
    return np.flatnonzero(own[shared] >= 0), own[shared][own[shared] >= 0]


def _choose(prepared: Prepared, factor: Categorical, present: Ints, labels: Ints, width: int) -> Chosen:
    given, options = factor.grouping, factor.options or Options()
    parts = [present[own].tolist() for own in members(labels)]
    levels = [[level for part in own for level in given.groups[part]] for own in parts]
    if options.groups is not None:
        position = level_index([*factor.column.levels, None])
        levels = [
            sorted(own, key=lambda level: find(position, level) % (len(position) + 1)) for own in levels
        ]
    bands, groups = (None, levels) if given.bands is None else _joined_bands(given.bands, levels)

    if any(given.names):
        pieces = [[name] if name else group for name, group in zip(given.names, given.groups, strict=True)]
        texts = [[piece for part in own for piece in pieces[part]] for own in parts]
    elif factor.is_ordered:
        outside = level_index([*options.special, None])
        texts = [as_range(group, outside) for group in groups]
    else:
        texts = groups
    names = distinct([group_label(own, width if bands is None else 10**6) for own in texts])

    group_of = np.zeros(len(given.groups), np.int64)
    group_of[present] = labels
    base = group_of[given.base]
    if options.base == "largest":
        share = prepared.problem.response.measure("share")
        base = np.bincount(group_of[factor.codes[prepared.rows]], share).argmax()
    grouping = replace(
        given, groups=groups, names=names, base=int(base), bands=bands, contrast=None, as_given=False
    )
    return Chosen(factor, grouping, levels, group_of)


def _joined_bands(fine: Bands, levels: list[list[Level]]) -> tuple[Bands, list[list[Level]]]:
    """Only the cuts between two groups, and the groups in terms of the bands that those make."""
    group_of = group_index(levels)
    seen = [(place, group_of[label]) for place, label in enumerate(fine.labels) if label in group_of]
    lasts = [
        (place, group) for (place, group), (_, following) in pairwise([*seen, (0, -1)]) if group != following
    ]
    bands, ordinary = (
        Bands(tuple(fine.cuts[place] for place, _ in lasts[:-1]), fine.special),
        set(fine.labels),
    )
    groups: list[list[Level]] = [[] for _ in levels]
    for label, (_, group) in zip(bands.labels, lasts, strict=False):
        groups[group].append(label)
    return bands, [
        own + [x for x in old if x not in ordinary] for own, old in zip(groups, levels, strict=True)
    ]


def _label_width(catalogue: Catalogue, terms: list[TermCodes]) -> int:
    """An equal part of the room that the longest of a factor's terms leaves for labels."""
    width = WIDTH
    for term in terms:
        room, shares = _NAME_WIDTH - len(catalogue.name(term)), 0
        for factor in (catalogue.factors[other] for other in term):
            if isinstance(factor, Categorical):
                shares += factor.options is not None
                room -= 4 if factor.options else 4 + max(map(len, factor.grouping.labels))
        width = min(width, room // shares - 2)
    return max(width, 10)
