"""Running the chosen method on a problem."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from .._model.criteria import build_criterion
from .._model.problem import Problem
from .._model.split import Splitter
from .._search import auto, lasso
from .._search.exact import single
from .._search.exact.prove import prove
from .._search.moves import Option
from .._search.ordered import ordered_space
from .._search.run import Run, Trial
from .._search.stepwise import Thresholds, stepwise
from . import refusals
from .settings import Settings
from .watch import Watch

PROOF_BUDGET = 5e7  # of work, for method="auto"
_RESCUE_BUDGET = 2e10


@dataclass
class Outcome:
    run: Run
    proof_seconds: float = 0.0
    n_columns: int | None = None
    is_bounded: bool = True  # the run's bound holds for all admissible models


def start_run(problem: Problem, settings: Settings) -> Run:
    space, score = problem.space(), problem.score()
    largest = cache(lambda: score.fit(space.largest))
    criterion = build_criterion(
        settings.criterion, settings.k, settings.gamma, problem.response, score, space, largest
    )
    return Run(score, criterion, space, largest, settings.random_state)


def solve(
    problem: Problem,
    settings: Settings,
    watch: Watch | None = None,
    deadline: float = np.inf,
    trace: Callable[[Run, Trial, list[Option]], None] | None = None,
    quick: bool = False,
) -> Outcome:
    """`quick` makes "auto" restart less and skip its attempt at a proof."""
    refusals.check_method(problem, settings)
    run = start_run(problem, settings)
    run.deadline, run.report, run.effort = deadline, watch, 0.4 if quick else 1.0
    refusals.check_estimable(problem, settings, run)
    outcome = Outcome(run)
    with nullcontext() if watch is None else watch.guarding():
        if settings.method == "stepwise":
            tracer = partial(trace, run) if trace else None
            stepwise(run, settings.direction or "backward", _thresholds(problem, settings), tracer)
        elif "lasso" in settings.method:
            if cumulative := settings.method == "ordered-lasso":
                run.space = ordered_space(run, problem.variables)
            folds = Splitter(problem).folds(lasso.N_FOLDS, np.random.default_rng(settings.random_state))
            outcome.n_columns = lasso.lasso(run, folds, cumulative)
        elif not single.solve(run):
            _optimise(outcome, problem, settings, quick)
        if not run.best.admissible:
            prove(run, _RESCUE_BUDGET)
        if run.best.admissible:
            auto.tidy(run)
    if not run.best.admissible:  # stopped early
        run.deadline, run.report = np.inf, None
        run.offer(run.visit(run.space.smallest), "start")
    refusals.check_outcome(problem, run)
    return outcome


def _thresholds(problem: Problem, settings: Settings) -> Thresholds | None:
    if settings.alpha_enter is None or settings.alpha_remove is None:
        return None
    n_obs = problem.response.n_obs if problem.response.is_linear else None
    return Thresholds(settings.alpha_enter, settings.alpha_remove, n_obs)


def _optimise(outcome: Outcome, problem: Problem, settings: Settings, quick: bool) -> None:
    run = outcome.run
    if settings.method == "ordered":
        outcome.is_bounded = all(rules.order is not None or rules.n_levels < 3 for rules in run.space.rules)
        run.space = ordered_space(run, problem.variables)
    every_size = settings.method != "auto" and not run.space.rules
    if every_size:
        run.offer(run.visit(run.space.smallest), "start")
    else:
        auto.search(run)
    started = time.perf_counter()
    try:
        if settings.method != "auto" or not quick:
            prove(run, PROOF_BUDGET if settings.method == "auto" else np.inf, every_size)
    finally:
        outcome.proof_seconds = time.perf_counter() - started
