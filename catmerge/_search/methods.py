"""The methods: what each one needs, what it refuses, and the function that runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from . import budgets, lasso
from .additive.regroup import flanks
from .exact import single, subsets
from .exact.prove import prove
from .greedy import auto
from .greedy.joining import free_joins
from .greedy.stepwise import Thresholds, Tracer, stepwise
from .ordered import ordered_space
from .outcome import Outcome
from .run import Run


@dataclass(frozen=True)
class Request:
    """What a method may need beyond the run."""

    folds: Callable[[int], list[np.ndarray]]
    direction: str = "backward"
    thresholds: Thresholds | None = None
    trace: Tracer | None = None
    quick: bool = False  # a proof is not wanted, if the method can do without


@dataclass(frozen=True)
class Method:
    search: Callable[[Run, Request], Iterator[Outcome]]
    honours: Callable[[str], bool] = lambda rule: True
    groups_interactions: bool = True
    most_levels: float = np.inf
    most_columns: float = np.inf
    most_terms: float = np.inf  # optional ones
    takes_sparse: bool = False  # designs too large for a dense matrix
    is_walk: bool = False  # it goes one move at a time, so it takes a direction and p-values
    cross_validates: bool = False  # in place of a criterion


def _optimise(run: Run, request: Request, budget: float) -> Iterator[Outcome]:
    """The heuristic, and then a proof within a budget."""
    if (found := single.solve(run)) is not None:
        yield found
    else:
        every_size = budget == np.inf and not run.space.rules
        starts = [Outcome.starting(run.visit(run.space.smallest))] if every_size else auto.search(run)
        for found in starts:
            yield found
        assert found is not None
        if budget == np.inf or not request.quick:
            with run.clock.proving():
                found = yield from prove(run, found, budget, every_size)
    if run.space.is_additive and run.space.rules and found.best.admissible and not request.quick:
        for trial in flanks(run, found.best):
            yield (found := found.offer(trial, "regroup"))
    yield from _finish(run, found)


def _ordered(run: Run, request: Request) -> Iterator[Outcome]:
    if (found := single.solve(run)) is not None:
        yield found
        return
    is_whole = all(rules.order is not None or rules.n_levels < 3 for rules in run.space.rules)
    for found in _optimise(replace(run, space=ordered_space(run)), request, np.inf):
        yield found if is_whole else replace(found, bound=-np.inf)


def _stepwise(run: Run, request: Request) -> Iterator[Outcome]:
    for found in stepwise(run, request.direction, request.thresholds, request.trace):
        yield found
    yield from _finish(run, found)


def _lasso(run: Run, request: Request, cumulative: bool) -> Iterator[Outcome]:
    run = replace(run, space=ordered_space(run)) if cumulative else run
    for found in lasso.lasso(run, request.folds(lasso.N_FOLDS), cumulative):
        yield found
    yield from _finish(run, found)


def _finish(run: Run, found: Outcome) -> Iterator[Outcome]:
    """Look harder if no model so far meets the rules, and then drop needless columns."""
    if not found.best.admissible:
        found = yield from prove(run, found, budgets.RESCUE)
    for step in free_joins(run, found.best) if found.best.admissible else ():
        yield (found := found.then(step))


METHODS = {
    "auto": Method(partial(_optimise, budget=budgets.QUICK_PROOF), takes_sparse=True),
    "exhaustive": Method(partial(_optimise, budget=np.inf), most_terms=subsets.MOST_TERMS),
    "ordered": Method(_ordered, honours=lambda rule: rule != "neighbors", most_terms=subsets.MOST_TERMS),
    "stepwise": Method(_stepwise, most_levels=1000, is_walk=True),
    "lasso": Method(
        partial(_lasso, cumulative=False),
        honours=lambda rule: False,
        groups_interactions=False,
        most_levels=lasso.MOST_LEVELS,
        most_columns=lasso.MOST_COLUMNS,
        cross_validates=True,
    ),
    "ordered-lasso": Method(
        partial(_lasso, cumulative=True),
        honours=lambda rule: rule == "ordered",
        groups_interactions=False,
        most_columns=lasso.MOST_COLUMNS,
        cross_validates=True,
    ),
}
DEFAULT, DEFAULT_WALK = "auto", "stepwise"
