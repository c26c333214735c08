"""add1 and drop1."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from .._core.candidate import Candidate
from .._formula import syntax
from .._prepare.prepare import prepare
from .._prepare.source import read_source
from .._prepare.terms import scope_terms
from .._reference import closeness
from .._refit.testing import Tester
from ..errors import CatmergeError, check_choice, suggest
from .settings import read_settings
from .solve import start_run
from .step import caller_namespace
from .trace import move_table
from .watch import interruptible


def add1(
    model: Any,
    scope: Any,
    test: str | None = None,
    k: float | None = None,
    *,
    data: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """R's table of every single term that the scope and the hierarchy allow to be added.

    Parameters
    ----------
    model
        A formula model, fitted or not, or a formula with ``data=``. Groupings stay as they are.
    scope : str or list of str
        An upper formula, or terms. Rows with a missing value anywhere in it are left out throughout.
    test : {"F", "Chisq"}, optional
        Adds a partial F test or a likelihood-ratio test; with robust errors, a Wald test that uses them.
    k, criterion, hierarchy
        As for `step`.
    """
    if scope is None:
        raise CatmergeError("add1 needs a scope: the terms to try, such as '~ . + x + z'.")
    return _table(model, data, scope, None, test, caller_namespace(), k=k, **options)


def drop1(
    model: Any,
    scope: Any = None,
    test: str | None = None,
    k: float | None = None,
    *,
    data: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """R's table of every single term that the hierarchy allows to be dropped.

    `scope` names the terms to try instead, whatever the hierarchy. The rest is as for `add1`.
    """
    return _table(model, data, None, scope, test, caller_namespace(), k=k, **options)


@interruptible()
def _table(
    model: Any,
    data: Any,
    upper: Any,
    to_drop: Any,
    test: str | None,
    namespace: Mapping[str, Any],
    **options: Any,
) -> pd.DataFrame:
    check_choice("test", test, ["F", "Chisq", None])
    settings, arguments = read_settings("none", "aic", **options)
    if settings.criterion in closeness.NAMES:
        raise CatmergeError(
            f"add1 and drop1 compare fits, which criterion={settings.criterion!r} does not. Use 'aic'."
        )
    prepared = prepare(*read_source(model, data, arguments), namespace, upper, settings.hierarchy, "none")
    run, catalogue = start_run(prepared.problem, settings)[0], prepared.catalogue
    space, names = run.space, list(map(catalogue.name, catalogue.terms))
    if upper is not None:
        changed = [term for term in sorted(space.terms) if space.can_add(space.start, term)]
    elif to_drop is None:
        changed = [term for term in sorted(space.terms) if space.can_drop(space.start, term)]
    else:
        numbers = {frozenset(term): number for number, term in enumerate(catalogue.terms)}
        changed = []
        for term in scope_terms(to_drop, list(syntax.parse(prepared.source.formula.template)[1])):
            text = ":".join(term)
            if frozenset(term) not in numbers and text not in names:
                raise CatmergeError(f"{text} is not a term of the model. {suggest(text, names)}")
            changed.append(numbers[frozenset(term)] if frozenset(term) in numbers else names.index(text))
    current = run.visit(Candidate(space.start, ()))
    rows = {names[term]: run.visit(Candidate(space.start ^ {term}, ()), current.fit) for term in changed}
    return move_table(
        run, current, rows, Tester(run, prepared.problem.response, test == "F") if test else None
    )
