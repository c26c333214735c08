"""Reading categorical data, in whatever form it is held, as integer codes and levels."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from patsy.categorical import C
from patsy.util import SortAnythingKey

from ..errors import CatmergeError, listing
from .crossing import cells_of

Level = Any  # None stands for missing values
_NATIVE: set[type] = {str, int, float}
_Box = type(C(()))


@dataclass(frozen=True)
class Column:
    """`codes` index `levels`, which are in patsy's order; -1 is missing."""

    name: str
    codes: np.ndarray
    levels: list[Level]
    declared: bool  # the levels, and their order, were given and not found
    ordered: bool
    contrast: Any

    def observed(self) -> list[Level]:
        """The levels that occur, then None if a value is missing."""
        counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)
        return [self.levels[i] for i in np.flatnonzero(counts[1:]).tolist()] + [None] * bool(counts[0])


def is_box(value: Any) -> bool:
    """Whether a value is what patsy's C() returns."""
    return isinstance(value, _Box)


def is_categorical(value: Any) -> bool:
    if is_box(value):
        return True
    if isinstance(value, pd.DataFrame):
        return False
    dtype = value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype
    return dtype.kind not in "iufc"


def is_cells(value: Any) -> bool:
    """Whether a value is a tuple of columns."""
    return isinstance(value, tuple) and bool(value) and all(is_box(own) or np.ndim(own) for own in value)


def _crossed(columns: list[Column]) -> tuple[pd.Categorical, str]:
    """The cells that occur, as tuples in their columns' order, and a name. A gap in any column is missing."""
    name = ":".join(own.name for own in columns)
    if len({len(own.codes) for own in columns}) > 1:
        raise CatmergeError(f"The columns of {name} differ in length. Make each a column of the data.")
    known = np.flatnonzero(np.all([own.codes >= 0 for own in columns], axis=0))
    codes = np.full(len(columns[0].codes), -1)
    codes[known], example = cells_of((own.codes[known] for own in columns), len(known))
    cells = zip(*([own.levels[code] for code in own.codes[known[example]]] for own in columns), strict=True)
    return pd.Categorical.from_codes(codes, pd.Index(list(cells), dtype=object, tupleize_cols=False)), name


def read_column(value: Any) -> Column:
    contrast, given = getattr(value, "contrast", None), None
    if is_box(value):
        value, given = value.data, value.levels
    if is_cells(value):
        cells, name = _crossed(list(map(read_column, value)))
        return replace(read_column(C(cells, contrast, given)), name=name, declared=given is not None)
    if not isinstance(value, pd.Series | pd.Categorical | pd.Index | np.ndarray):
        value = pd.Series(value)
    if value.ndim != 1:
        raise CatmergeError(f"A factor must be one column, but this has shape {value.shape}.")
    name = str(getattr(value, "name", None) or "the factor")
    if isinstance(value.dtype, pd.CategoricalDtype):
        array = value if isinstance(value, pd.Categorical) else value.array
        codes, found, declared, ordered = array.codes, array.categories.tolist(), True, bool(array.ordered)
        levels = found
    elif isinstance(value.dtype, np.dtype) and value.dtype.kind in "iuf":  # they may all differ
        codes, uniques = pd.factorize(value, sort=True)
        levels = found = uniques.tolist()
        declared = ordered = False
    else:
        codes, uniques = pd.factorize(value)
        found = _each(
            _plain,
            uniques.tolist() if uniques.dtype.kind not in "mM" else pd.Series(uniques).tolist(),
            _NATIVE,
        )
        declared, ordered = set(map(type, found)) == {bool}, False
        levels = [False, True] if declared else sort_levels(level for level in found if level == level)
    if given is not None:
        levels, declared = _each(_plain, list(given), _NATIVE), True
    if levels is not found:
        index = dict(zip(levels, range(len(levels)), strict=True)) if given is None else level_index(levels)
        place = find_all(index, found)
        if given is not None and (strays := [found[i] for i in np.unique(codes) if i >= 0 and place[i] < 0]):
            raise CatmergeError(f"{name} has {listing(strays)}, which levels= does not list. Add it there.")
        codes = np.array([*place, -1], np.int32)[codes]
    return Column(name, codes.astype(np.int32, copy=False), levels, declared, ordered, contrast)


def sort_levels(levels: Iterable[Level]) -> list[Level]:
    levels = list(levels)
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=SortAnythingKey)


def _each(convert: Callable[[Level], Level], levels: list[Level], plain: set[type]) -> list[Level]:
    """The `plain` types need no conversion, and they are what factors with many levels hold."""
    return levels if set(map(type, levels)) <= plain else list(map(convert, levels))


def _plain(level: Level) -> Level:
    return level.item() if isinstance(level, np.number | np.bool_ | np.str_) else level


def literal(level: Level) -> Level:
    """The level as Python or JSON can write it: dates, intervals and the like become their text."""
    if level is None or isinstance(level, str | int):
        return _plain(level)
    level = _plain(level)
    if isinstance(level, Real) and math.isfinite(level):
        return level if isinstance(level, int) else float(level)
    return None if pd.isna(level) is True else str(level)


def literals(levels: list[Level]) -> list[Level]:
    return _each(literal, levels, {str, int})


def level_index(levels: list[Level], numbers: Iterable[int] | None = None) -> dict[Level, int]:
    """From each level, and its literal, to its position or to the number given for it."""
    numbers = range(len(levels)) if numbers is None else list(numbers)
    index, written = dict(zip(levels, numbers, strict=True)), literals(levels)
    if written is levels:
        return index
    rounded = {(np.float32, _single(level)): n for level, n in index.items() if _single(level) is not None}
    return rounded | dict(zip(written, numbers, strict=True)) | index


def _single(level: Level) -> float | None:
    """A fraction in single precision, as it is after a trip through a float32 column."""
    return float(np.float32(level)) if isinstance(level, float) and abs(level) < 1e7 and level % 1 else None


def group_index(groups: list[list[Level]]) -> dict[Level, int]:
    """From each level to the number of its group."""
    numbers = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    return level_index(list(chain.from_iterable(groups)), numbers.tolist())


def find(index: dict[Level, int], level: Level) -> int:
    for key in (level, literal(level), (np.float32, level), _single(level) or level):
        if key in index:
            return index[key]
    return -1


def find_all(index: dict[Level, int], levels: list[Level]) -> list[int]:
    return [index[level] if level in index else find(index, level) for level in levels]
