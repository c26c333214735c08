"""A grouping of levels, and recoding data by it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._storage import stored
from .._storage.migrations import Record
from ..errors import CatmergeError, listing, suggest
from .bands import Bands
from .column import (
    Column,
    Level,
    find,
    find_all,
    group_index,
    literal,
    read_column,
)
from .labels import WIDTH, distinct, group_label


@dataclass(frozen=True)
class Grouping:
    """Groups in their final order, and what to do with a value that is in none of them.

    This is the one recoder: fits, predictions, `transform` and LevelMerger all go through `recode`.
    """

    groups: list[list[Level]]
    names: Sequence[str | None]  # labels, where they are given and not made from the levels
    base: int = 0
    unseen: str = "error"
    missing: str = "drop"
    bands: Bands | None = None
    order: list[Level] | None = None  # of the ordinary levels, for placing unseen ones
    typical: tuple[Level, dict[Level, Level]] | None = None  # stand-ins: for any new level, and for some
    parent: str | None = None  # the code of a column of parents, for which those stand-ins are
    contrast: Any = None
    as_given: bool = False  # nothing is grouped, so the levels keep their own values

    @cached_property
    def index(self) -> dict[Level, int]:
        return group_index(self.groups)

    @cached_property
    def labels(self) -> list[str]:
        return distinct([name or _label(group) for name, group in zip(self.names, self.groups, strict=True)])

    @cached_property
    def categories(self) -> pd.Index:
        levels = [group[0] for group in self.groups] if self.as_given else self.labels
        return pd.Index(levels, dtype=object, tupleize_cols=False)

    def numbers(self, column: Column) -> np.ndarray:
        """The group of each level, then of missing values; -1 where there is none."""
        return np.array([*find_all(self.index, column.levels), self.index.get(None, -1)], np.int32)

    def read(self, column: Column) -> Column:
        """The column in terms of this grouping's levels."""
        return column if self.bands is None else self.bands.read(column)

    def level_of(self, value: Level) -> Level:
        """A value's band, if there are bands, so that rules may name a band by a value in it."""
        if self.bands is None or value is None or value in self.bands.labels:
            return value
        is_date = any(isinstance(cut, pd.Timestamp) for cut in self.bands.cuts)
        column = self.bands.read(read_column([pd.Timestamp(value) if is_date else value]))
        return column.levels[column.codes[0]]

    def recode(self, column: Column, parents: Any = None) -> pd.Categorical:
        column = self.read(column)
        numbers = self.numbers(column)
        if (numbers[: len(numbers) - (self.missing == "drop")] < 0).any():
            occurs = np.roll(np.bincount(column.codes + 1, minlength=len(numbers)), -1) > 0
            occurs[-1] &= self.missing != "drop"
            if strays := np.flatnonzero(occurs & (numbers < 0)).tolist():
                levels = [*column.levels, None]
                new = [levels[code] for code in strays]
                keys = new if parents is None else list(map(parent_of(column, parents).get, new))
                numbers[strays] = self._place(new, keys, column.name)
        recoded = pd.Categorical.from_codes(numbers[column.codes], self.categories, validate=False)
        recoded.contrast = self.contrast  # patsy reads this attribute from any object
        recoded.grouping = self
        return recoded

    def labelled(self, column: Column, parents: Any = None) -> pd.Categorical:
        """Each row's label."""
        return pd.Categorical.from_codes(np.asarray(self.recode(column, parents).codes), self.labels)

    def _place(self, levels: list[Level], keys: list[Level], name: str) -> list[int]:
        """The groups of levels that the fit never saw."""
        known = [level for group in self.groups for level in group]
        _check_type(levels, known, name)
        default, nearest = self.typical or (self.groups[self.base][0], {})
        stand_ins = [
            nearest.get(literal(key), self._band_of(level)) for level, key in zip(levels, keys, strict=True)
        ]
        lacking = [level for level, own in zip(levels, stand_ins, strict=True) if own is None]
        if lacking and self.unseen == "error":
            what = "missing values" if lacking[0] is None else f"the level {listing(lacking)}"
            raise CatmergeError(
                f"{name} has {what}, which the fit never saw. {suggest(lacking[0], known)} To predict new "
                "levels, fit with Merge(..., unseen='typical'), 'base' or 'nan'."
            )
        otherwise = -1 if self.unseen == "nan" else find(self.index, default)
        return [otherwise if own is None else find(self.index, own) for own in stand_ins]

    def _band_of(self, level: Level) -> Level:
        """Along an order, the seen level whose band an unseen one falls in. Bands are closed on the right."""
        order: Any = self.order if self.bands is None else self.bands.labels
        if not order or level is None:
            return None
        if level in order:
            place = order.index(level)
        elif self.bands is None and isinstance(level, Real | date) and isinstance(order[0], Real | date):
            place = bisect_left(order, level) if order[0] <= order[-1] else sum(own > level for own in order)
        else:
            return None
        return next((own for own in chain(order[place:], order[:place][::-1]) if own in self.index), None)

    def to_record(self) -> Record:
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "bands": None if self.bands is None else {"cuts": self.bands.cuts, "special": self.bands.special},
            # Patsy's contrasts refuse to be pickled.
            "contrast": (type(self.contrast), vars(self.contrast))
            if hasattr(self.contrast, "__dict__") and not isinstance(self.contrast, pd.DataFrame)
            else (None, self.contrast),
        }

    @classmethod
    def from_record(cls, record: Record) -> Grouping:
        bands, (kind, contrast) = record.get("bands"), record.get("contrast", (None, None))
        if kind is not None:
            contrast, attributes = kind.__new__(kind), contrast
            vars(contrast).update(attributes)
        return replace(cls(**record), bands=bands and Bands(**bands), contrast=contrast)

    def __reduce__(self) -> tuple:
        return stored("grouping", self.to_record())


def parent_of(column: Column, parents: Any) -> dict[Level, Level]:
    """Each level's parent, from a column of them or a dict. Rows that lack one are passed over."""
    if isinstance(parents, Mapping):
        return dict(parents)
    above = read_column(parents)
    if len(above.codes) != len(column.codes):
        raise CatmergeError(f"within= needs one parent for each row of {column.name}.")
    known = (column.codes >= 0) & (above.codes >= 0)
    pairs = pd.unique(column.codes[known].astype(np.int64) * len(above.levels) + above.codes[known])
    found: dict[Level, Level] = {}
    for child, parent in zip(*np.divmod(pairs, max(len(above.levels), 1)), strict=True):
        level, own = column.levels[child], above.levels[parent]
        if found.setdefault(level, own) != own:
            raise CatmergeError(
                f"{level!r} of {column.name} is within both {found[level]!r} and {own!r}. Give each "
                "level one parent, or join the two columns into one."
            )
    return found


def _check_type(unseen: list[Level], known: list[Level], name: str) -> None:
    """Codes read as text on one side and as numbers on the other would all pass for new levels."""
    if len({isinstance(level, str) for level in known if level is not None}) != 1:
        return
    by_text = {str(level).removesuffix(".0"): level for level in known if level is not None}
    for level in unseen:
        twin = by_text.get(str(level).removesuffix(".0"), level)
        if level is not None and isinstance(twin, str) != isinstance(level, str):
            raise CatmergeError(
                f"{name} has {level!r} where the fit had {twin!r}. Give the column the type that it had then."
            )


def _label(group: list[Level]) -> str:
    return group_label(group, WIDTH if len(group) > 1 else 10**6)
