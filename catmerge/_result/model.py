"""The chosen model as tables of effects, free of its contrasts.

A sealed formula rebuilds its design without rows. Multiplying each term's coefficients by its contrasts
then gives one effect for each cell, and the linear predictor is a sum of look-ups in those tables.
The rate table, the scorecard, the SQL, the JSON and validation all read the model in this form.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from patsy import DesignInfo, EvalEnvironment, EvalFactor, PatsyError, Term, design_matrix_builders

from .._core.arrays import Floats
from .._formula import syntax
from .._formula.column import read_column
from .._formula.grouping import Grouping
from ..errors import CatmergeError
from .record import ModelRecord

Key = tuple[int, ...]  # a term, as the rising numbers of its variables


@dataclass(frozen=True, eq=False)
class Variable:
    """One factor of the design: categorical if it has a grouping, else numeric."""

    name: str
    code: str  # that gives its values, without any Merge around it
    state: dict[str, Any]  # patsy's, for that code
    grouping: Grouping | None
    size: int  # groups, or columns
    parent: Variable | None = None  # by which new levels are placed

    def raw(self, frame: pd.DataFrame) -> Any:
        try:
            return EvalFactor(self.code).eval(self.state, frame)
        except PatsyError as error:
            raise CatmergeError(
                f"{self.code} cannot be evaluated on these rows: {error.__cause__ or error}"
            ) from error

    def groups(self, frame: pd.DataFrame) -> pd.Categorical:
        assert self.grouping is not None
        column = replace(read_column(self.raw(frame)), name=self.name)
        return self.grouping.labelled(column, self.parent and self.parent.raw(frame))

    @property
    def labels(self) -> list[str]:
        if self.grouping is not None:
            return self.grouping.labels
        return [self.name] if self.size == 1 else [f"{self.name}[{i}]" for i in range(self.size)]


@dataclass(frozen=True, eq=False)
class Model:
    """Each table has an axis for each variable of its term. The first term, (), is the base."""

    record: ModelRecord
    variables: list[Variable]
    tables: dict[Key, Floats]

    @classmethod
    def of(cls, record: ModelRecord) -> Model:
        scope = EvalEnvironment([])
        terms = record.formula.__patsy_get_model_desc__(scope).rhs_termlist
        (design,) = design_matrix_builders([terms], lambda: iter([None]), scope)
        terms = [term for term in terms if design.term_slices[term].start < design.term_slices[term].stop]
        factors = list(dict.fromkeys(factor for term in terms for factor in term.factors))
        variables = [_variable(design.factor_infos[factor]) for factor in factors]
        uses = Counter(own.name for own in variables)
        variables = [
            own if uses[own.name] == 1 else replace(own, name=factor.name())
            for own, factor in zip(variables, factors, strict=True)
        ]
        tables: dict[Key, Floats] = {(): np.zeros(())}
        for term in sorted(terms, key=lambda term: len(term.factors)):
            key = tuple(sorted(map(factors.index, term.factors)))
            axes = {factors[i]: variables[i].size for i in key}
            tables[key] = _table(design, term, record.params, axes)
        _rebase(tables, variables)
        return cls(record, variables, tables)

    def name(self, key: Key) -> str:
        return ":".join(self.variables[i].name for i in key) or "base"

    @property
    def groupings(self) -> dict[int, Grouping]:
        return {i: own.grouping for i, own in enumerate(self.variables) if own.grouping is not None}

    def predictor(self, values: Mapping[int, np.ndarray], n_rows: int) -> Floats:
        """Without any offset. `values` has each variable's group numbers, or its (rows, columns)."""
        eta, groupings = np.zeros(n_rows), self.groupings
        for key, table in self.tables.items():
            numeric = [i for i in key if i not in groupings]
            for columns in np.ndindex(*(self.variables[i].size for i in numeric)):
                at = dict(zip(numeric, columns, strict=True))
                effect = table[tuple(at.get(i, values[i]) for i in key)]
                eta += effect * np.prod([values[i][:, column] for i, column in at.items()], axis=0)
        return eta


def _variable(info: Any) -> Variable:
    code, state, grouping = info.factor.code, info.state, info.state["grouping"]
    parent = None
    if merge := syntax.split_merge(code, info.factor.env):
        if within := syntax.keyword_code(code, "within"):
            own = state | {"eval_code": syntax.keyword_code(state["eval_code"], "within")}
            parent = Variable(syntax.variable_name(within), within, own, None, 0)
        # In eval_code, center() and the like already refer to what they learnt from the fitted rows.
        call: Any = ast.parse(state["eval_code"], mode="eval").body
        code, state = merge[0], state | {"eval_code": ast.unparse(call.args[0])}
    size = info.num_columns if grouping is None else len(grouping.groups)
    return Variable(syntax.variable_name(code), code, state, grouping, size, parent)


def _table(design: DesignInfo, term: Term, params: Floats, axes: dict[Any, int]) -> Floats:
    """Patsy codes a term as a sum of subterms, each on some of its factors, the first varying fastest."""
    table, start = np.zeros(tuple(axes.values())), design.term_slices[term].start
    for subterm in design.term_codings[term]:
        codings = [
            subterm.contrast_matrices[own].matrix if own in subterm.contrast_matrices else np.eye(axes[own])
            for own in subterm.factors
        ]
        part = params[start : start + subterm.num_columns].reshape([c.shape[1] for c in codings], order="F")
        start += subterm.num_columns
        for coding in codings:  # each turn uses up the first axis and adds a last one
            part = np.tensordot(part, coding, (0, 1))
        part = part.transpose([subterm.factors.index(own) for own in axes if own in subterm.factors])
        table += part.reshape([size if own in subterm.factors else 1 for own, size in axes.items()])
    return table


def _rebase(tables: dict[Key, Floats], variables: list[Variable]) -> None:
    """Move what a term says about base groups into its margins, so that base groups have no effect."""
    for key in sorted(tables, key=len, reverse=True):
        bases = {i: grouping.base for i in key if (grouping := variables[i].grouping) is not None}
        for count in range(1, len(bases) + 1):
            for held in combinations(bases, count):
                if (margin := tuple(i for i in key if i not in held)) in tables:
                    part = tables[key]
                    for i in held:
                        part = part.take([bases[i]], axis=key.index(i))
                    tables[margin] = tables[margin] + part.reshape(tables[margin].shape)
                    tables[key] = tables[key] - part
