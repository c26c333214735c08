"""The grouping that Merge's arguments describe, on a column's levels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from patsy.contrasts import ContrastMatrix, Poly, Sum, Treatment

from ..errors import CatmergeError, listing, suggest
from .bands import learn_bands
from .column import Column, Level, find, find_all, level_index, literals, sort_levels
from .grouping import Grouping
from .labels import is_interval
from .options import Options


def learn(
    column: Column, options: Options, keep_absent: bool = False, weight: np.ndarray | None = None
) -> Grouping:
    """`weight` says how many times each row counts in placing the cuts of bands."""
    bands = None
    if options.bins is not None:
        # Whatever the groups list that is not a band's label can only be a special code.
        listed_codes = [level for _, own in options.listed for level in own if not is_interval(str(level))]
        bands = learn_bands(
            column, options.bins, list(dict.fromkeys([*options.special, *listed_codes])), weight
        )
        column = bands.read(column)
    observed = column.observed()
    listed = [
        (name, [None if text is None else level for level, text in zip(own, literals(own), strict=True)])
        for name, own in options.listed
    ]
    has_missing = any(None in own for _, own in listed) or (
        options.missing != "drop" and None in observed[-1:]
    )
    if options.groups is None:
        levels = column.levels if bands is None else [level for level in observed if level is not None]
        groups: list[list[Level]] = [[level] for level in levels + [None] * has_missing]
        names: list[str | None] = [None] * len(groups)
    else:
        observed = [level for level in observed if level is not None or has_missing]
        groups, names = _arrange(column, listed, observed, keep_absent)
    as_given = options.groups is None and not has_missing and len(set(map(str, column.levels))) == len(groups)
    grouping = Grouping(groups, names, 0, options.unseen, options.missing, bands, as_given=as_given)
    if options.unseen in ("base", "typical"):
        grouping = replace(grouping, order=_order(column, options), typical=options.typical)
    return _with_contrast(grouping, column, options.base) if groups else grouping


def is_ordered(column: Column, options: Options) -> bool:
    return options.implies_order or (
        column.ordered and options.ordered is None and options.neighbors is None and options.within is None
    )


def _order(column: Column, options: Options) -> list[Level] | None:
    if options.bins is not None or not is_ordered(column, options):
        return None
    outside = level_index(list(options.special))
    return [level for level in column.levels if find(outside, level) < 0]


def _arrange(
    column: Column, listed: list[tuple[str | None, list[Level]]], observed: list[Level], keep_absent: bool
) -> tuple[list[list[Level]], list[str | None]]:
    known = level_index(column.levels)
    flat = [level for _, own in listed for level in own]
    place = find_all(known, flat)
    flat = [column.levels[i] if i >= 0 else level for level, i in zip(flat, place, strict=True)]
    taken = set(flat)
    if len(taken) < len(flat):
        twice = pd.Series(flat, dtype=object).loc[lambda levels: levels.duplicated()].unique()
        raise CatmergeError(
            f"groups lists {listing(twice)} of {column.name} twice. Give each level one group."
        )
    alone = [level for level in observed if level not in taken]
    absent = [level for level, i in zip(flat, place, strict=True) if i < 0 and level is not None]
    # Where every level in the data is listed, nothing can be misspelt: these data just lack some.
    if absent and alone and not keep_absent:
        raise CatmergeError(
            f"groups lists {absent[0]!r}, which is no level of {column.name}. {suggest(absent[0], alone)}"
        )

    # Sorted categories must order groups as plain values do: a fit and its reload may each see one of them.
    order = column.levels + absent
    if absent and column.levels == sort_levels(column.levels):
        order = sort_levels(order)
    position = {level: i for i, level in enumerate([*order, None])}
    levels, present = iter(flat), set(observed)
    entries = [(sorted((next(levels) for _ in own), key=position.__getitem__), name) for name, own in listed]
    entries = [entry for entry in entries if entry[0] and (keep_absent or not present.isdisjoint(entry[0]))]
    entries = sorted(entries + [([level], None) for level in alone], key=lambda entry: position[entry[0][0]])
    return [own for own, _ in entries], [name for _, name in entries]


def _with_contrast(grouping: Grouping, column: Column, base: Level) -> Grouping:
    """Choose the base group, and point a contrast that names levels at their groups."""
    contrast = column.contrast() if callable(column.contrast) else column.contrast

    def group_of(level: Level) -> int:
        level = grouping.level_of(level)
        if find(grouping.index, level) < 0 and find(level_index(column.levels), level) < 0:
            if not (isinstance(level, int) and -len(column.levels) <= level < len(column.levels)):
                raise CatmergeError(
                    f"{level!r} is no level of {column.name}. {suggest(level, column.levels)}"
                )
            level = column.levels[level]
        return max(0, find(grouping.index, level))

    if base == "largest":
        number = int(np.bincount(grouping.numbers(column)[column.codes] + 1, minlength=2)[1:].argmax())
    else:
        reference = base if base is not None else getattr(contrast, "reference", None)
        number = 0 if reference is None else group_of(reference)
    if contrast is None or isinstance(contrast, Treatment):
        contrast = Treatment(grouping.categories[number])
    elif isinstance(contrast, Sum) and contrast.omit is not None:
        contrast = Sum(grouping.categories[group_of(contrast.omit)])
    elif isinstance(contrast, Poly) and contrast.scores is not None:
        numbers = grouping.numbers(column)[:-1] + 1
        totals, counts = np.bincount(numbers, contrast.scores)[1:], np.bincount(numbers)[1:]
        contrast = Poly(totals / counts) if len(counts) == len(grouping.groups) else Poly()
    elif is_matrix(contrast) and len(grouping.groups) != len(column.levels):
        raise CatmergeError(matrix_refusal(column.name))
    return replace(grouping, base=number, contrast=contrast)


def is_matrix(contrast: Any) -> bool:
    return isinstance(contrast, ContrastMatrix | list | tuple | np.ndarray | pd.DataFrame)


def matrix_refusal(name: str) -> str:
    return (
        f"The contrast matrix of {name} has a row for each level, so it cannot code groups. "
        "Use Treatment, Sum, Helmert, Diff or Poly."
    )
