"""Reading categorical data, in whatever form it is held, as integer codes and levels."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from patsy.categorical import C
from patsy.util import SortAnythingKey

from ..errors import CatmergeError, listing

Level = Any  # None stands for missing values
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

    def observed(self, rows: Any = slice(None)) -> list[Level]:
        """The levels present in some rows, then None if a value is missing there."""
        counts = np.bincount(self.codes[rows] + 1, minlength=len(self.levels) + 1)
        return [self.levels[i] for i in np.flatnonzero(counts[1:])] + [None] * bool(counts[0])


def is_categorical(value: Any) -> bool:
    if isinstance(value, _Box):
        return True
    if isinstance(value, pd.DataFrame):
        return False
    dtype = value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype
    return dtype.kind not in "iufc"


def read_column(value: Any) -> Column:
    contrast, given = getattr(value, "contrast", None), None
    if isinstance(value, _Box):
        value, given = value.data, value.levels
    if not isinstance(value, pd.Series | pd.Categorical | pd.Index | np.ndarray):
        value = pd.Series(value)
    if value.ndim != 1:
        raise CatmergeError(f"A factor must be one column, but this has shape {value.shape}.")
    name = str(getattr(value, "name", None) or "the factor")
    if isinstance(value.dtype, pd.CategoricalDtype):
        array = value if isinstance(value, pd.Categorical) else value.array
        codes, found, declared, ordered = array.codes, array.categories.tolist(), True, bool(array.ordered)
        levels = found
    else:
        codes, uniques = pd.factorize(value)
        found = [_plain(level) for level in pd.Series(uniques).tolist()]
        declared = bool(found) and all(isinstance(level, bool) for level in found)
        levels, ordered = (
            [False, True] if declared else sort_levels(level for level in found if level == level),
            False,
        )
    if given is not None:
        levels, declared = [_plain(level) for level in given], True
    index = level_index(levels)
    place = [find(index, level) for level in found]
    if given is not None and (strays := [found[i] for i in np.unique(codes) if i >= 0 and place[i] < 0]):
        raise CatmergeError(f"{name} has {listing(strays)}, which levels= does not list. Add it there.")
    return Column(name, np.array([*place, -1], np.int32)[codes], levels, declared, ordered, contrast)


def sort_levels(levels: Iterable[Level]) -> list[Level]:
    levels = list(levels)
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=SortAnythingKey)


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


def level_index(levels: Iterable[Level], numbers: Iterable[int] | None = None) -> dict[Level, int]:
    """From each level, and its literal, to its position or to the number given for it."""
    levels = list(levels)
    numbers = range(len(levels)) if numbers is None else list(numbers)
    return dict(zip(map(literal, levels), numbers, strict=True)) | dict(zip(levels, numbers, strict=True))


def find(index: dict[Level, int], level: Level) -> int:
    return index[level] if level in index else index.get(literal(level), -1)
