"""Cutting numbers and dates into bands, which then are the levels of an ordered factor.

A band is closed on the right and the outer two are open, so every value has one. Its level is its
label, such as "(25, 40]". Special codes stay levels of their own.
"""

from __future__ import annotations

from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import CatmergeError, listing
from .column import Column, Level, level_index

_CANDIDATES = 100
_LEAST_ROWS = 5  # in a candidate band, on average and in the tails


@dataclass(frozen=True)
class Bands:
    cuts: tuple[Any, ...]  # rising numbers, or Timestamps
    special: tuple[Level, ...] = ()

    @cached_property
    def labels(self) -> list[str]:
        ends = ["-inf", *map(str, self.written), "inf"]
        return [f"({low}, {high}{')' if high == 'inf' else ']'}" for low, high in pairwise(ends)]

    @property
    def written(self) -> list[Any]:
        """The cuts as Python and JSON can write them."""
        return [
            str(cut).removesuffix(" 00:00:00") if isinstance(cut, pd.Timestamp) else cut for cut in self.cuts
        ]

    def read(self, column: Column) -> Column:
        """A column of values as a column of bands."""
        code = _special_codes(list(self.special), column)
        values = _ordinary_values(column, code < 0)
        place = len(self.labels) + code
        place[code < 0] = self._place(values, column.name) if len(values) and self.cuts else 0
        codes = np.append(place, -1).astype(np.int32)[column.codes]
        return Column(column.name, codes, [*self.labels, *self.special], True, True, column.contrast)

    def ends(self, column: Column) -> dict[str, tuple[Any, Any]]:
        """By label, each band's ends. The outer ones stop at the column's last finite values."""
        values = _ordinary_values(column, _special_codes(list(self.special), column) < 0)
        values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
        ends = [min([values.min(), *self.cuts]), *self.cuts, max([values.max(), *self.cuts])]
        return dict(zip(self.labels, pairwise(ends), strict=True))

    def _place(self, values: pd.Index, name: str) -> np.ndarray:
        try:
            return pd.Index(self.cuts).searchsorted(values)
        except TypeError:
            raise CatmergeError(
                f"{name} has values such as {values[0]!r}, which cannot be compared with the cut "
                f"{self.cuts[0]!r}. Give the column the type that it had in the fit."
            ) from None


def learn_bands(column: Column, bins: Any, special: list[Level], weight: np.ndarray | None = None) -> Bands:
    """`bins` is True, a number of bands, or the cuts. `weight` says how many times each row counts."""
    special = [level for level in special if level is not None]
    counts = np.bincount(column.codes + 1, weight, len(column.levels) + 1)[1:]
    is_ordinary = (_special_codes(special, column) < 0) & (counts > 0)
    values = _ordinary_values(column, is_ordinary)
    if isinstance(bins, list):
        return Bands(_given_cuts(bins, values, column.name), tuple(special))
    order = values.argsort()
    values, held = values[order], np.cumsum(counts[is_ordinary][order])
    ends = _last_of_each_band(held, bins) if len(values) > 1 else []
    round_between = _round_date if isinstance(values, pd.DatetimeIndex) else _round_number
    return Bands(tuple(round_between(*values[end : end + 2].tolist()) for end in ends), tuple(special))


def _special_codes(special: list[Level], column: Column) -> np.ndarray:
    """Each level's place among the special codes, or -1."""
    if not special:
        return np.full(len(column.levels), -1)
    index = level_index(special)
    return np.array([index.get(level, -1) for level in column.levels], int)


def _ordinary_values(column: Column, wanted: np.ndarray) -> pd.Index:
    levels = column.levels if wanted.all() else [column.levels[i] for i in np.flatnonzero(wanted).tolist()]
    values = pd.Index(np.array(levels) if set(map(type, levels)) == {float} else levels)
    if values.inferred_type in ("date", "datetime"):
        return pd.DatetimeIndex(values)
    if values.inferred_type == "decimal":
        return values.astype(float)
    if len(values) and values.dtype.kind not in "iufM":
        others = [level for level in levels if not isinstance(level, Real) or isinstance(level, bool)]
        raise CatmergeError(
            f"bins= cuts numbers and dates, but {column.name} has {listing(others or levels, 3)}. Convert "
            "it with pd.to_numeric or pd.to_datetime, or list such codes in special=."
        )
    return values


def _given_cuts(cuts: list[Any], values: pd.Index, name: str) -> tuple[Any, ...]:
    try:
        if isinstance(values, pd.DatetimeIndex):
            dates = map(pd.Timestamp, cuts)
            cuts = [date.tz_convert(values.tz) if date.tz else date.tz_localize(values.tz) for date in dates]
        else:
            cuts = [cut for cut in pd.to_numeric(pd.Series(cuts, dtype=object)).tolist() if not np.isinf(cut)]
    except (TypeError, ValueError):
        raise CatmergeError(f"The cuts {listing(cuts, 3)} are not of the type of {name}.") from None
    if any(pd.isna(cuts)) or not all(low < high for low, high in pairwise(cuts)):
        raise CatmergeError(f"The cuts of {name} must rise, but they are {listing(cuts)}.")
    return tuple(
        int(cut) if isinstance(cut, float) and cut % 1 == 0 and abs(cut) < 1e15 else cut for cut in cuts
    )


def _last_of_each_band(held: np.ndarray, bins: bool | int) -> list[int]:
    """Positions among the sorted values, given how many rows there are up to each."""
    total = held[-1]
    count = int(np.clip(total / _LEAST_ROWS, 2, _CANDIDATES)) if bins is True else bins
    if len(held) <= count:
        return list(range(len(held) - 1))
    shares = np.arange(1, count) / count
    if bins is True:  # finer in the tails, where effects are steepest
        least = min(_LEAST_ROWS / total, 0.5)
        shares = np.clip((1 - np.cos(np.pi * shares)) / 2, least, 1 - least)
    above = np.searchsorted(held, shares * total * (1 - 1e-12))
    # A value that holds a band's worth of rows, such as 0 for "none", gets a band to itself.
    is_heavy = np.diff(held, prepend=0)[above] > total / count
    ends = np.concatenate([above, above[is_heavy] - 1]) if bins is True else np.minimum(above, len(held) - 2)
    return np.unique(ends[(ends >= 0) & (ends < len(held) - 1)]).tolist()


def _round_number(low: float, high: float) -> float:
    """The number with fewest digits that is at least `low` and less than `high`.

    >>> _round_number(24.3, 25.1), _round_number(0.123, 0.127), _round_number(-3, 8), _round_number(7, 8)
    (25, 0.123, 0, 7)
    """
    if low <= 0 < high:
        return 0
    if np.isinf(low):
        return _round_number(2 * high - 1, high)
    exact = Decimal(repr(low))
    for power in range(exact.adjusted() + 1, exact.adjusted() - 20, -1):
        cut = exact.quantize(Decimal(1).scaleb(power), ROUND_CEILING)
        number = int(cut) if abs(cut) < 2**63 and cut == int(cut) else float(cut)
        if number < high:
            return number
    return low


def _round_date(low: pd.Timestamp, high: pd.Timestamp) -> pd.Timestamp:
    day = low if low == low.normalize() else low.normalize() + pd.DateOffset(days=1)
    ends = [offset.rollforward(day) for offset in (pd.offsets.YearEnd(), pd.offsets.MonthEnd())]
    return next(cut for cut in (*ends, day, low) if cut < high)
