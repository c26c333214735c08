"""The data frame that statsmodels is given for the final fit."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from .._core.arrays import Ints
from .._formula import syntax
from .._formula.column import Column, read_column
from .._formula.formula import as_numbers, raw_value
from .._prepare.factors import Categorical, Evaluated, Numeric
from .._prepare.prepare import Prepared
from .._prepare.source import Source
from ..errors import CatmergeError

_WORTH_PRECODING = 2000  # rows


def frame_for(prepared: Prepared, codes: set[str], rows: Ints) -> tuple[pd.DataFrame, Ints]:
    """A frame on which statsmodels uses exactly these rows, and the rows of the source that it holds.

    Cutting the frame would change `center(x)`, splines and the like, which learn from every row. Then
    the other rows stay, with the response blanked.
    """
    source, frame = prepared.source, prepared.source.frame
    if len(rows) == len(frame):
        return frame, rows
    cut = replace(source, frame=frame.iloc[rows])
    factors = [*prepared.left.values(), *(prepared.catalogue.factors[code] for code in codes)]
    if all(_is_unchanged(factor, cut, rows, slice(None)) for factor in factors):
        return cut.frame, rows

    used = np.zeros(len(frame), np.bool_)
    used[rows] = True
    blanked = {
        name for factor in prepared.left.values() for name in syntax.names_in(factor.code) if name in frame
    }
    changes = {name: frame[name].where(used) for name in blanked}
    categorical = [(syntax.plain_columns(f.code), f) for f in factors if isinstance(f, Categorical)]
    for columns, factor in sorted(categorical, key=lambda own: len(own[0])):
        # A level that only excluded rows have must not become a column. Changing one column of a cell
        # could make a new cell, so cells come last and are changed in every excluded row.
        is_stray = ~np.isin(factor.codes, factor.codes[rows]) & ~factor.missing
        if (strays := ~used & (is_stray | (len(columns) > 1))).any():
            for name in set(columns).intersection(frame.columns) - blanked:
                changes[name] = frame[name].array[np.where(strays, rows[0], np.arange(len(frame)))]
    whole = replace(source, frame=frame.assign(**changes))
    if not all(_is_unchanged(own, whole, rows, rows) for own in prepared.left.values()):
        raise CatmergeError(
            "The response depends on rows that the fit must leave out. Compute it as a column first."
        )
    return whole.frame, np.arange(len(frame))


def _is_unchanged(factor: Evaluated, source: Source, rows: Ints, own_rows: Ints | slice) -> bool:
    """Whether a factor has, on `own_rows` of another frame, the values that it had on `rows`."""
    if syntax.data_code(factor.code).isidentifier():
        return True
    try:
        value = raw_value(factor.code, source.formula.env, source.frame)
    except CatmergeError:
        return False
    if isinstance(factor, Numeric):
        values = np.asarray(as_numbers(value), float)
        return np.array_equal(factor.values[rows], values.reshape(len(values), -1)[own_rows])
    column = factor.grouping.read(read_column(value))
    return np.array_equal(factor.codes[rows], factor.grouping.numbers(column)[column.codes[own_rows]])


def without_unused_categories(prepared: Prepared, codes: set[str], frame: pd.DataFrame) -> pd.DataFrame:
    """Patsy would give each of them a column of zeros."""
    for factor in (prepared.catalogue.factors[code] for code in codes):
        if not isinstance(factor, Categorical) or factor.options or factor.column.contrast is not None:
            continue
        if factor.variable in frame and (column := frame[factor.variable]).dtype == "category":
            frame = frame.copy(deep=False)
            frame[factor.variable] = column.cat.remove_unused_categories()
    return frame


def precoded(
    prepared: Prepared, codes: set[str], frame: pd.DataFrame, rows: Ints, kept: Ints
) -> pd.DataFrame:
    """The frame with factor columns as Categoricals, since patsy reads each several times."""
    if len(rows) < _WORTH_PRECODING or len(kept) > len(rows):
        return frame
    factors = [*prepared.left.values(), *(prepared.catalogue.factors[code] for code in codes)]
    plain = [
        f for f in factors if isinstance(f, Categorical) and f.column.name in frame and not f.values.declared
    ]
    otherwise_used = set().union(
        *(syntax.names_in(f.code) for f in factors if not any(f is own for own in plain))
    )
    frame = frame.copy(deep=False)
    uses = Counter(f.column.name for f in plain)
    for factor in (f for f in plain if f.column.name not in otherwise_used):
        column = _one_value_a_band(factor) if uses[factor.column.name] == 1 else factor.values
        own = column.codes if len(rows) == len(column.codes) else column.codes[rows]
        levels = pd.Index(column.levels, dtype=object, tupleize_cols=False)
        coded = pd.Categorical.from_codes(own, levels, validate=False)
        is_whole = np.bincount(own + 1, minlength=len(levels) + 1)[1:].all()
        frame[column.name] = coded if is_whole else coded.remove_unused_categories()
    return frame


def _one_value_a_band(factor: Categorical) -> Column:
    """A banded column may have as many values as rows, and any value in a band stands for it."""
    values, band = factor.values, factor.column.codes
    if factor.grouping.bands is None:
        return values
    example = np.full(len(factor.column.levels) + 1, -1)
    example[band] = values.codes
    used = np.unique(example[example >= 0])
    codes = np.where(example < 0, -1, np.searchsorted(used, example))[band]
    return replace(values, codes=codes, levels=[values.levels[code] for code in used])
