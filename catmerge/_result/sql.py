"""The model as one SQL expression: the inverse link of a sum of CASEs and slopes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from functools import reduce
from typing import Any

import pandas as pd

from .._core.arrays import Floats
from ..errors import UnsupportedModelError
from .expression import Tree, is_column, tree_of
from .links import inverse_of, link_name
from .lookup import Group, Lookup, lookup_of
from .model import Key, Model, Variable
from .sql_syntax import Sql, Syntax

Branches = tuple[list[tuple[Sql, Group]], Group]  # tests in order, and the group where all fail
_MOST_LISTED = 1000  # in one IN; Oracle's limit


def to_sql(model: Model, dialect: str | None) -> str:
    columns, link = model.record.columns, model.record.family.link
    syntax, trees = Syntax(dialect, columns), [tree_of(own, columns) for own in model.variables]
    for variable, tree in zip(model.variables, trees, strict=True):
        if tree is None:
            raise UnsupportedModelError(
                f"SQL cannot express the term {variable.code}. Compute it as a column, or cut the number "
                "into bands with Merge(x, bins=True), and search again."
            )
    branches = {i: _variable_branches(syntax, model.variables[i], trees[i], columns) for i in model.groupings}
    # A null or an unknown level makes its term NULL, and with it the whole sum.
    eta = reduce(
        lambda total, term: syntax.exp.Add(this=total, expression=term),
        (_term(syntax, key, table, trees, branches) for key, table in model.tables.items()),
    )
    if (mean := inverse_of(link, eta)) is None:
        raise UnsupportedModelError(
            f"SQL cannot express the inverse of the {link_name(link)} link. Fit with another link, such as "
            "the logit, or take the linear predictor from rate_table() or to_json()."
        )
    return syntax.write(syntax.apart(syntax.number(mean)))


def _term(syntax: Syntax, key: Key, table: Floats, trees: list[Tree], branches: dict[int, Branches]) -> Sql:
    slopes = [i for i in key if i not in branches]
    table = table[tuple(0 if i in slopes else slice(None) for i in key)]
    effect = _cases(syntax, table, [branches[i] for i in key if i in branches])
    return syntax.number(reduce(lambda product, i: ["*", product, trees[i]], slopes, effect))


def _cases(syntax: Syntax, table: Floats, variables: list[Branches]) -> Sql:
    if not variables:
        return syntax.real(float(table))
    (tests, otherwise), *inner = variables

    def effect(group: Group) -> Sql:
        return syntax.exp.Null() if group is None else _cases(syntax, table[group], inner)

    return syntax.case(
        [(test.copy(), effect(group)) for test, group in tests],
        None if otherwise is None else effect(otherwise),
    )


def _variable_branches(syntax: Syntax, variable: Variable, tree: Tree, columns: dict[str, str]) -> Branches:
    lookup = lookup_of(variable, list(columns))
    tests, otherwise = _branches(syntax, tree, lookup)
    if variable.parent is not None:
        if (parent := tree_of(variable.parent, columns)) is None:
            raise UnsupportedModelError(
                f"SQL cannot express within={variable.parent.code}. Make it a column."
            )
        tests += _branches(syntax, parent, Lookup(otherwise, lookup.parents, [], otherwise))[0]
    return tests, otherwise


def _branches(syntax: Syntax, tree: Tree, lookup: Lookup) -> Branches:
    exp, is_raw = syntax.exp, is_column(tree)
    value = syntax.column(tree[1]) if is_raw else syntax.apart(syntax.number(tree))
    # As a double, so that a single-precision value on a cut falls where it does in pandas, and so that
    # numbers may share a text column with special codes.
    needs_cast = is_raw and bool(lookup.up_to) and syntax.columns[tree[1]] not in "iu"

    def beside(level: Any) -> Sql:
        is_number = not isinstance(level, str | date)
        return syntax.number(tree) if needs_cast and is_number else syntax.comparable(value.copy(), level)

    members: dict[tuple[bool, Group], list[Any]] = defaultdict(list)
    for level, group in lookup.levels:
        members[not isinstance(level, str), group].append(level)
    tests = [(exp.Is(this=value.copy(), expression=exp.Null()), lookup.missing)]
    for (_, group), levels in sorted(members.items(), key=lambda item: item[0][0]):  # text before any cast
        constants = [own for level in levels for own in _spellings(syntax, level, is_raw)]
        for start in range(0, len(constants), _MOST_LISTED):
            listed = constants[start : start + _MOST_LISTED]
            tests.append((exp.In(this=beside(levels[0]), expressions=listed), group))
    tests += [(syntax.test("<=", beside(cut), syntax.constant(cut)), group) for cut, group in lookup.up_to]
    return tests, lookup.otherwise


def _spellings(syntax: Syntax, level: Any, is_raw: bool) -> Iterator[Sql]:
    yield syntax.constant(int(level) if isinstance(level, bool) and not is_raw else level)
    if syntax.dialect is None and isinstance(level, date):
        stamp = pd.Timestamp(level)
        if stamp.tz is None and stamp == stamp.normalize():  # as text, a day may come without its time
            yield syntax.constant(str(stamp.date()))
