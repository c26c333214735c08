"""What each group does across the other variable of a two-way interaction, as curves to draw."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from .._formula import syntax
from .model import Model, Variable
from .record import Curves, FactorRecord, ModelRecord, Rows
from .sample import numeric_columns

_SHARES = np.linspace(0.01, 0.99, 41)  # of the rows, at which a numeric variable is evaluated


def interaction_curves(record: ModelRecord, factors: dict[str, FactorRecord], rows: Rows) -> list[Curves]:
    """Effects are against the base group, at the other variable's base group or median."""
    found = []
    for outcome, params in enumerate([record.params, *record.further]):
        model = Model.of(replace(record, params=params))
        for name, factor in factors.items():
            for own in (i for i, variable in enumerate(model.variables) if _is_of(variable, factor)):
                partners = [
                    i for key in model.tables if len(key) == 2 and own in key for i in key if i != own
                ]
                axes = {axis[0]: axis for other in partners for axis in _axis(model, other, rows)}
                found += [Curves(name, outcome, _effects(model, own, *axis)) for axis in axes.values()]
    return found


def _is_of(variable: Variable, factor: FactorRecord) -> bool:
    is_grouped = variable.grouping is not None and variable.code == factor.code
    return is_grouped and set(variable.labels) <= set(factor.grouping.labels)


def _axis(model: Model, other: int, rows: Rows) -> Iterator[tuple[str, list, int, dict[int, np.ndarray]]]:
    """Its name, its points, the one to measure from, and the variables' values at them, if it has an axis."""
    variable, frame = model.variables[other], rows.source.frame
    if variable.grouping is not None:
        yield variable.name, variable.labels, variable.grouping.base, {other: np.arange(variable.size)}
        return
    reads = [syntax.names_in(own.code) & model.record.columns.keys() for own in model.variables]
    is_of_one = len(reads[other]) == 1 and model.record.columns[min(reads[other])] in "iuf"
    if is_of_one or variable.size == 1:
        # Powers and splines of one column share its axis.
        alike = [i for i, own in enumerate(reads) if own == reads[other] and i not in model.groupings]
        values = {
            i: numeric_columns(model.variables[i].raw(frame), "") for i in (alike if is_of_one else [other])
        }
        name = min(reads[other]) if is_of_one else variable.name
        x = frame[name].to_numpy(float, na_value=np.nan) if is_of_one else values[other][:, 0]
        used = np.flatnonzero(rows.part)
        at = used[np.argsort(x[used])[np.round(_SHARES * (len(used) - 1)).astype(int)]]
        yield name, x[at].tolist(), len(at) // 2, {i: own[at] for i, own in values.items()}


def _effects(
    model: Model, own: int, name: str, points: list, origin: int, values: dict[int, np.ndarray]
) -> pd.DataFrame:
    tables = {key: table for key, table in model.tables.items() if set(key) <= {own, *values}}
    part, variable = replace(model, tables=tables), model.variables[own]
    effects = np.column_stack(
        [
            part.predictor(values | {own: np.full(len(points), group)}, len(points))
            for group in range(variable.size)
        ]
    )
    effects -= effects[origin, model.groupings[own].base]
    return pd.DataFrame(effects, pd.Index(points, name=name), variable.labels)
