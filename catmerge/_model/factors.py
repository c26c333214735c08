"""Evaluating a formula's factors on the whole frame, before any row is dropped."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from patsy import PatsyError

from .._formula import syntax
from .._formula.column import Column, is_categorical, read_column
from .._formula.formula import Factor, as_numbers
from .._formula.grouping import Grouping, learn
from .._formula.options import Options
from ..errors import CatmergeError, suggest
from .source import Source

_LONGEST_NAME = 36


@dataclass(frozen=True, eq=False)
class Numeric:
    code: str
    name: str
    values: np.ndarray  # (rows, columns)

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values).any(axis=1)


@dataclass(frozen=True, eq=False)
class Categorical:
    """`options` is None unless the factor is a Merge; `code` is then the code inside it."""

    code: str
    name: str
    column: Column
    options: Options | None
    grouping: Grouping  # as the formula gives it
    codes: np.ndarray  # each row's group, or -1

    @property
    def missing(self) -> np.ndarray:
        return self.codes < 0

    @property
    def variable(self) -> str:
        return self.column.name

    @property
    def is_ordered(self) -> bool:
        options = self.options or Options()
        by_default = self.column.ordered and options.ordered is None and options.neighbors is None
        return bool(options.ordered or options.monotone or by_default)

    def wrapped(self) -> Categorical:
        return replace(self, name=_merge_name(self.code), options=Options())


Evaluated = Numeric | Categorical


def _merge_name(code: str) -> str:
    name = f"Merge({code})"
    return (
        name
        if len(name) <= _LONGEST_NAME or not code.startswith("C(")
        else f"Merge(C({syntax.data_code(code)}))"
    )


def evaluate(code: str, source: Source) -> Evaluated:
    env, name = source.formula.env, source.formula.names.get(code, code)
    options = None
    if merge := syntax.split_merge(code, env):
        code, arguments = merge
        name = _merge_name(code)
        options = Options()
        if arguments:
            shown = f"Merge({code}, {arguments})"
            options = raw_value(f"_options({arguments})", source, shown, _options=Options.of)
    value = raw_value(code, source)
    if options is None and not is_categorical(value):
        values = np.asarray(as_numbers(value), float)
        _check_length(name, values, source)
        return Numeric(code, name, values.reshape(len(values), -1))
    column = replace(read_column(value), name=syntax.variable_name(code))
    _check_length(name, column.codes, source)
    grouping = learn(column, options or Options())
    return Categorical(code, name, column, options, grouping, grouping.numbers(column)[column.codes])


def raw_value(code: str, source: Source, shown: str | None = None, **helpers: Any) -> Any:
    """`shown` is the code as the user wrote it, for errors."""
    env, frame, shown = source.formula.env | helpers, source.frame, shown or code
    try:
        return Factor(code, env).raw(frame)
    except PatsyError as error:
        cause = error.__cause__ or error
        if isinstance(cause, CatmergeError):
            raise cause from None
        if isinstance(cause, NameError) and cause.name:
            hint = "Import NumPy as np." if cause.name == "np" else suggest(cause.name, frame.columns)
            raise CatmergeError(
                f"{cause.name!r}, in {shown}, is neither a column nor a variable. {hint}"
            ) from cause
        if name := min(syntax.called_in(code).intersection(frame.columns), default=None):
            remedy = ", or write Merge(x) for Merge(C(x))" if name == "C" else ""
            raise CatmergeError(
                f"The column {name!r} hides the function {name}() in {shown}. Rename the column{remedy}."
            ) from cause
        raise CatmergeError(f"{shown} cannot be evaluated: {type(cause).__name__}: {cause}") from cause


def _check_length(name: str, values: np.ndarray, source: Source) -> None:
    if values.shape[:1] != (len(source.frame),):
        raise CatmergeError(
            f"{name} has {values.size:,} values for {len(source.frame):,} rows. Make it a column."
        )


def event_of(left: dict[str, Evaluated]) -> str | None:
    """What a boolean or text response makes the event. In statsmodels that is its first level."""
    first = next(iter(left.values()))
    return f"{first.name} == {first.grouping.groups[0][0]!r}" if isinstance(first, Categorical) else None


def response_matrix(left: tuple[syntax.TermCodes, ...], factors: dict[str, Evaluated]) -> np.ndarray:
    """The left-hand side as patsy codes it: a categorical one has a column for each level."""
    parts = []
    for term in left:
        if len(term) != 1:
            raise CatmergeError("The response must be one column, or successes + failures.")
        factor = factors[term[0]]
        if isinstance(factor, Numeric):
            parts.append(factor.values)
        elif len(factor.grouping.groups) == 2:
            parts.append(np.vstack([np.eye(2), [np.nan, np.nan]])[factor.codes])
        else:
            raise CatmergeError(
                f"The response {factor.name} is categorical, and not with two levels. Make it numeric."
            )
    return np.hstack(parts)
