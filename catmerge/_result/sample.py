"""Rows, fitted or new, as the chosen model sees them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Floats, Ints
from .._families.kinds import kind_for
from .._families.response import Response
from .._formula import syntax
from .._formula.column import read_column
from .._formula.formula import Factor, as_numbers, raw_value
from .._prepare.read_response import informative_rows, read_response
from .._prepare.source import ROW_ARGUMENTS, Source, row_values
from ..errors import CatmergeError, listing, suggest
from .model import Key, Model
from .record import ModelRecord, Population, Rows

_SCORE_BANDS = 10


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of a frame that have a response, a weight and a prediction."""

    rows: Ints
    response: Response
    values: list[np.ndarray]  # of each variable: group numbers, or (rows, columns)
    eta: Floats  # without the offset

    @property
    def weight(self) -> Floats:
        """All weights multiplied, and the exposure if there is one."""
        response = self.response
        has_exposure = response.offset is not None and response.has_log_link
        return response.prior * np.exp(self.offset) if has_exposure else response.prior

    @property
    def offset(self) -> Floats:
        return np.zeros(len(self.rows)) if self.response.offset is None else self.response.offset

    @property
    def actual(self) -> Floats:
        return self.response.prior * self.response.y


def new_source(record: ModelRecord, frame: pd.DataFrame, given: dict[str, Any]) -> Source:
    """New rows, with the weights, offset and exposure that the fit had."""
    for name in given.keys() - ROW_ARGUMENTS:
        raise CatmergeError(f"validate has no argument {name!r}. {suggest(name, ['by', *ROW_ARGUMENTS])}")
    if lacking := [name for name in record.columns if name not in frame.columns]:
        raise CatmergeError(f"The data lack {listing(lacking)}, which the model needs. Add or rename it.")
    given = {name: value for name, value in given.items() if value is not None}
    for name, column in record.row_arguments.items():
        if name not in given and (column is None or column not in frame.columns):
            cause = "as values and not by name" if column is None else f"as {column!r}, which these data lack"
            raise CatmergeError(
                f"The fit was given {name} {cause}. Pass validate(data, {name}=...): a column's name, the "
                f"values, or {int(name != 'offset')} if these rows have none."
            )
    arrays = {
        name: row_values(name, own, frame, float) for name, own in (record.row_arguments | given).items()
    }
    kind = kind_for(record.family, False)
    return Source(record.formula, frame, kind, record.family, arrays, np.ones(len(frame), np.bool_), {})


def read_sample(model: Model, source: Source, fitted: Rows | None) -> Sample:
    endog = _endog(model.record, source.frame, fitted)
    rows = np.flatnonzero(informative_rows(source, endog, source.usable))
    values, is_complete = [], np.ones(len(rows), np.bool_)
    for variable in model.variables if len(rows) else ():
        if variable.grouping is None:
            own = numeric_columns(variable.raw(source.frame), variable.name)[rows]
            is_complete &= np.isfinite(own).all(axis=1)
        else:
            own = np.asarray(variable.groups(source.frame.iloc[rows]).codes, np.int64)
            is_complete &= own >= 0
        values.append(own)
    rows, values = rows[is_complete], [own[is_complete] for own in values]
    if not len(rows):
        raise CatmergeError("No row has a response, a weight and a prediction. Look for missing values.")
    response = read_response(source, endog, rows, " + ".join(model.record.response))
    return Sample(rows, response, values, model.predictor(dict(enumerate(values)), len(rows)))


def numeric_columns(value: Any, name: str) -> Floats:
    try:
        numbers = np.asarray(as_numbers(value), float)
    except (TypeError, ValueError):
        raise CatmergeError(f"{name} was numeric in the fit. Convert it with pd.to_numeric.") from None
    return numbers[:, None] if numbers.ndim == 1 else numbers


def _endog(record: ModelRecord, frame: pd.DataFrame, fitted: Rows | None) -> Floats:
    """The response, coded as it was in the fit."""
    parts, env = [], record.formula.env
    for code, grouping in record.response.items():
        if not (factor := Factor(code, env)).memorize_passes_needed({}, None):
            value = raw_value(code, env, frame)
        elif fitted is not None:
            value = factor.raw(frame, fitted.source.frame)
        else:
            raise CatmergeError(f"The response {code} depends on rows that remove_data() removed. Fit again.")
        if grouping is None:
            parts.append(numeric_columns(value, code))
        else:
            column = replace(read_column(value), name=syntax.variable_name(code))
            parts.append(np.vstack([np.eye(2), [np.nan, np.nan]])[grouping.recode(column).codes])
    return np.hstack(parts)


def population_of(model: Model, fitted: Rows) -> Population:
    source = fitted.source.restricted(fitted.part)
    sample, groupings = read_sample(model, replace(source, fit_arguments={}), fitted), model.groupings
    weight = sample.weight

    def totals(key: Key, values: Floats) -> np.ndarray:
        shape = [model.variables[i].size for i in key]
        cells = np.ravel_multi_index([sample.values[i] for i in key], shape) if key else 0 * sample.rows
        return np.bincount(cells, values, int(np.prod(shape)))

    keys = {key for key in model.tables if groupings.keys() >= set(key)} | {(i,) for i in groupings}
    # Cuts lie halfway between predictions, so that rounding cannot move a row across one.
    scores, rank = np.unique(sample.eta, return_inverse=True)
    held = np.bincount(rank, weight).cumsum() / weight.sum()
    ends = np.unique(np.searchsorted(held, np.arange(1, _SCORE_BANDS) / _SCORE_BANDS - 1e-12))
    cuts = (scores[:-1] + np.diff(scores) / 2)[
        np.unique(np.minimum(ends, len(scores) - 2))[: len(scores) - 1]
    ]
    return Population(
        n_rows=sample.response.n_obs,
        weight={key: totals(key, weight) for key in sorted(keys)},
        actual={key: totals(key, sample.actual) for key in sorted(keys)},
        score_cuts=cuts,
        score_weight=np.bincount(np.searchsorted(cuts, sample.eta), weight, len(cuts) + 1),
    )
