"""Which columns a call reads, and whether its terms and arguments can be taken from a Dask frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Floats
from .._families.cells import absorbs_offset
from .._formula import syntax
from .._formula.formula import as_numbers, raw_value
from .._formula.options import Options
from .._prepare.read_response import informative_rows
from .._prepare.source import ROW_ARGUMENTS, Source, read_source
from ..errors import CatmergeError, UnsupportedModelError, suggest


def refusal(what: str, remedy: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"{what} is not available with a Dask frame. {remedy}")


@dataclass(frozen=True, eq=False)
class Plan:
    source: Source  # on a placeholder row
    response: str
    factors: dict[str, Options]  # by column

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([self.response, *self.factors, *self.source.array_columns.values()]))

    def usable(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Floats, dict[str, Floats]]:
        """A partition's usable rows: their factors, their response, and their weights and offsets."""
        y = _numbers(frame[self.response])
        arrays = {name: _numbers(frame[column]) for name, column in self.source.array_columns.items()}
        complete = np.ones(len(frame), np.bool_)
        for column, options in self.factors.items():
            if options.missing == "drop" and not any(None in levels for _, levels in options.listed):
                complete &= frame[column].notna().to_numpy()
        rows = informative_rows(replace(self.source, arrays=arrays), y[:, None], complete)
        return frame.loc[rows, list(self.factors)], y[rows], {name: own[rows] for name, own in arrays.items()}


def _numbers(column: pd.Series) -> Floats:
    return np.asarray(as_numbers(column), float)


def read_plan(formula: Any, data: Any, arguments: dict[str, Any], namespace: Mapping[str, Any]) -> Plan:
    """Refuses what it cannot take before any row is read."""
    if not isinstance(formula, str):
        raise refusal("A model in place of a formula", "Pass the formula.")
    arguments = {name: value for name, value in arguments.items() if value is not None}
    for name, value in arguments.items():
        if name not in ("family", *ROW_ARGUMENTS):
            raise refusal(f"{name}=", "Leave it out.")
        if name != "family" and not isinstance(value, str):
            raise refusal(f"{name}= as values", "Make them a column, and give its name.")
    placeholder = pd.DataFrame(1.0, [0], data.columns)
    source, _ = read_source(formula, placeholder, arguments)
    _check_offset(source)
    left, right = syntax.parse(source.formula.template)
    if len(left) != 1 or len(left[0]) != 1 or left[0][0].startswith("C("):
        raise refusal(
            "A response other than one numeric column",
            "For successes and failures, give the proportion, with the trials as var_weights=.",
        )
    if () not in right:
        raise refusal("A formula without an intercept", "Leave 0 and -1 out.")
    source = source.knowing([code for term in right for code in term], namespace)
    response = _column(left[0][0], data)
    for column in (response, *source.array_columns.values()):
        if data.dtypes[column].kind not in "iuf":
            raise refusal(f"{column}, of type {data.dtypes[column]},", "Convert it to numbers with astype.")

    factors: dict[str, Options] = {}
    for term in filter(None, right):
        if len(term) > 1:
            raise refusal(f"The interaction {':'.join(term)}", "Make its cells a column, and merge that.")
        column, options = _factor(term[0], source, data)
        if column in (response, *factors):
            raise refusal(f"A second term in {column}", "Copy the column under another name.")
        factors[column] = options
    return Plan(source, response, factors)


def _column(code: str, data: Any) -> str:
    name = syntax.variable_name(code)
    if name in data.columns:
        return name
    if name.isidentifier():
        raise CatmergeError(f"{name!r} is no column of the data. {suggest(name, data.columns)}")
    raise refusal(f"The expression {name}", "Make it a column with assign.")


def _factor(written: str, source: Source, data: Any) -> tuple[str, Options]:
    code, arguments = syntax.split_merge(written, source.formula.env) or (written, "")
    column = _column(code, data)
    kind = data.dtypes[column].kind
    if syntax.data_code(written) == written == code and kind in "iuf":
        raise refusal(
            f"The numeric term {written}", f"Its rows form no cells. Write Merge({written}, bins=True)."
        )
    env = source.formula.env | {"_options": Options.of}
    options = raw_value(f"_options({arguments})", env, source.frame, written)
    if options.within is not None:
        raise refusal(f"within= for {column}", "Leave it out.")
    if options.bins is not None and kind not in "iufM":
        raise refusal(
            f"bins= for {column}, of type {data.dtypes[column]},", "Convert it to numbers or dates."
        )
    return column, options


def _check_offset(source: Source) -> None:
    """Rows with different offsets make one cell only where the offset can go into response and weight."""
    family = source.kind.family(source.family)
    if not absorbs_offset(family):
        for name in source.arrays.keys() & {"offset", "exposure"}:
            raise refusal(
                f"{name}= for the {type(family).__name__} family with the {type(family.link).__name__} link",
                "It needs a linear model, or a log link with Poisson, Gamma, Tweedie, InverseGaussian or "
                "Gaussian.",
            )
