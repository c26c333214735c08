"""Evaluating a formula's factors on the whole frame, before any row is dropped."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from patsy import PatsyError

from .._formula import syntax
from .._formula.column import Column, Level, is_box, is_categorical, is_cells, read_column
from .._formula.formula import Factor, as_numbers, raw_value
from .._formula.grouping import Grouping, parent_of
from .._formula.learning import is_ordered, learn
from .._formula.options import Options
from ..errors import CatmergeError
from .source import Source, check_aligned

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
    """`options` is None unless the factor is a Merge; `code` is then the code inside it.

    `column` holds the levels, which for bands are not the `values`.
    """

    code: str
    name: str
    column: Column
    options: Options | None
    grouping: Grouping  # as the formula gives it
    codes: np.ndarray  # each row's group, or -1
    values: Column
    shared: np.ndarray | None = None  # where a list of models chose together, the label of each group

    @classmethod
    def of(
        cls, code: str, name: str, values: Column, options: Options | None, weight: np.ndarray | None = None
    ) -> Categorical:
        grouping = learn(values, options or Options(), weight=weight)
        column = grouping.read(values)
        if options is not None and grouping.bands is not None and grouping.bands.special:
            options = replace(options, special=list(grouping.bands.special))
        return cls(code, name, column, options, grouping, grouping.numbers(column)[column.codes], values)

    def joined(self, present: np.ndarray, labels: np.ndarray) -> Categorical:
        """With the groups `present` joined as labelled, as if the formula had given them so."""
        given, number = self.grouping, np.full(len(self.grouping.groups) + 1, -1, np.int32)
        number[present] = labels
        groups: list[list[Level]] = [[] for _ in range(labels.max() + 1)]
        for part, label in zip(present.tolist(), labels.tolist(), strict=True):
            groups[label] += given.groups[part]
        grouping = replace(given, groups=groups, names=[None] * len(groups), base=max(number[given.base], 0))
        options = replace(self.options or Options(), bins=given.bands and list(given.bands.cuts))
        return replace(self, options=options, grouping=grouping, codes=number[self.codes])

    def within(self, parents: Any, code: str | None) -> Categorical:
        """With its levels' parents, and the code that gives them for new rows."""
        options = replace(self.options or Options(), within=parent_of(self.column, parents))
        is_needed = options.unseen == "typical" and not isinstance(parents, Mapping)
        return replace(
            self, options=options, grouping=replace(self.grouping, parent=code if is_needed else None)
        )

    def cut_on(self, weight: np.ndarray) -> Categorical:
        """With any cuts placed by rows that count this many times each."""
        is_learnt = self.options is not None and not isinstance(self.options.bins, list | None)
        return Categorical.of(self.code, self.name, self.values, self.options, weight) if is_learnt else self

    @property
    def missing(self) -> np.ndarray:
        return self.codes < 0

    @property
    def variable(self) -> str:
        """What the selection calls it. The data call it `column.name`."""
        return (self.options and self.options.name) or self.column.name

    @property
    def has_arguments(self) -> bool:
        return self.options is not None and bool(self.options.given().keys() - {"name"})

    @property
    def is_ordered(self) -> bool:
        return is_ordered(self.column, self.options or Options())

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
    options, written = None, code
    if merge := syntax.split_merge(code, env):
        code, arguments = merge
        name = _merge_name(code)
        options = Options()
        if arguments:
            shown = f"Merge({code}, {arguments})"
            options = raw_value(f"_options({arguments})", env | {"_options": Options.of}, source.frame, shown)
            name = name if options.name is None else f"{name[:-1]}, name={options.name!r})"
    value = raw_value(code, env, source.frame)
    if options is None and not is_categorical(value):
        values = np.asarray(as_numbers(value), float)
        _check_length(name, values, source)
        check_aligned(name, value, source.frame)
        return Numeric(code, name, values.reshape(len(values), -1))
    column = replace(read_column(value), name=syntax.variable_name(code))
    _check_length(name, column.codes, source)
    data = value.data if is_box(value) else value
    for part in data if is_cells(data) else [data]:
        check_aligned(name, part.data if is_box(part) else part, source.frame)
    if options is None and not is_box(value) and not column.declared:
        _check_not_numbers(column)
    if options is None or options.within is None:
        return Categorical.of(code, name, column, options)
    parents, parent = options.within, syntax.keyword_code(written, "within")
    if isinstance(parents, str):
        parents = raw_value(parent := f"Q({parents!r})", env, source.frame)
    check_aligned(f"within= of {name}", parents, source.frame)
    return Categorical.of(code, name, column, options).within(parents, parent)


def _check_not_numbers(column: Column) -> None:
    """Patsy would make a factor of numbers held as objects. A few whole ones may be meant as such."""
    kind = pd.api.types.infer_dtype(column.levels)
    if kind in ("floating", "mixed-integer-float", "decimal") or (
        kind == "integer" and len(column.levels) > 20
    ):
        raise CatmergeError(
            f"{column.name} holds numbers as Python objects, so it would be taken for a factor. Convert it "
            f"with pd.to_numeric, or write C({column.name})."
        )


def check_row_by_row(factor: Categorical, source: Source) -> None:
    """Refuse levels that depend on the other rows, as pd.qcut's do: predictions would then vary too."""
    if syntax.plain_columns(factor.code):
        return
    values, evaluator = factor.values, Factor(factor.code, source.formula.env)
    codes, first_rows = np.unique(values.codes, return_index=True)
    for row in {*first_rows[codes >= 0][:2].tolist(), *first_rows[codes >= 0][-1:].tolist()}:
        try:
            alone = read_column(evaluator.raw(source.frame.iloc[[row]], source.frame))
        except PatsyError:
            alone = None
        if alone is None or (
            len(alone.codes) == 1 and alone.observed() != [values.levels[values.codes[row]]]
        ):
            raise CatmergeError(
                f"The level that {factor.column.name} gives a row depends on the other rows, so new data "
                "would be cut differently. Write Merge(x, bins=...) to cut a number, or make this a column."
            )


def _check_length(name: str, values: np.ndarray, source: Source) -> None:
    if values.shape[:1] != (len(source.frame),):
        raise CatmergeError(
            f"{name} has {values.size:,} values for {len(source.frame):,} rows. Make it a column."
        )


def event_of(left: dict[str, Evaluated]) -> str | None:
    """What a boolean or text response makes the event. In statsmodels that is its first level."""
    first = next(iter(left.values()))
    return (
        f"{first.name} == {first.grouping.groups[0][0]!r}"
        if isinstance(first, Categorical) and len(first.grouping.groups) == 2
        else None
    )


def response_matrix(left: tuple[syntax.TermCodes, ...], factors: dict[str, Evaluated]) -> np.ndarray:
    """The left-hand side as patsy codes it: a categorical one has a column for each level."""
    parts = []
    for term in left:
        if len(term) != 1:
            raise CatmergeError("The response must be one column, or successes + failures.")
        factor = factors[term[0]]
        if isinstance(factor, Numeric):
            parts.append(factor.values)
        elif 2 <= (count := len(factor.grouping.groups)) <= 100:
            parts.append(np.vstack([np.eye(count), np.full(count, np.nan)])[factor.codes])
        else:
            raise CatmergeError(
                f"The response {factor.name} is categorical, with {count:,} levels. Make it numeric."
            )
    return np.hstack(parts)
