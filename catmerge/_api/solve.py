"""Running the chosen method on a problem."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from .._core.hurry import hurried_by
from .._families.information import build_criterion
from .._prepare.problem import Problem
from .._prepare.split import Splitter
from .._reference import closeness
from .._reference.closeness import closeness_to
from .._reference.reference import Reference
from .._refit.testing import Tester
from .._score.contract import RowScore, Score
from .._search.greedy import auto
from .._search.greedy.stepwise import Thresholds
from .._search.methods import METHODS, Request
from .._search.outcome import Outcome, Step
from .._search.run import OutOfTime, Run
from . import refusals
from .settings import Settings
from .watch import Watch


class Solved(NamedTuple):
    run: Run
    outcome: Outcome
    reference: Callable[[], Reference]  # fits once, on first use


def start_run(problem: Problem, settings: Settings) -> tuple[Run, Callable[[], Reference]]:
    space, rows = problem.space(), problem.score()
    reference = cache(partial(problem.reference, rows, space, settings.alpha))
    score: Score = rows
    largest = cache(lambda: score.fit(space.largest))
    if settings.criterion in closeness.NAMES:
        refusals.check_measurable(problem)
        score, criterion, space = closeness_to(settings.criterion, reference())
    else:
        criterion = build_criterion(
            settings.criterion, settings.k, settings.gamma, problem.response, rows, space, largest
        )
    final = (
        final_score(settings, score, rows, reference) if any(own.monotone for own in space.rules) else score
    )
    run = Run(
        score, rows, criterion, space, largest, None if final is score else final, seed=settings.random_state
    )
    return run, reference


def final_score(
    settings: Settings, score: Score, rows: RowScore, reference: Callable[[], Reference]
) -> Score:
    """The score whose fit gives the result its coefficients."""
    if not settings.shrink:
        return rows
    return score if settings.criterion == "predictive" else reference().aimed_at(reference().smooth_coef)


def solve(
    problem: Problem,
    settings: Settings,
    watch: Watch | None = None,
    trace: Callable[[Run, Tester | None, Outcome, list[Step]], None] | None = None,
    quick: bool = False,
) -> Solved:
    """`quick` restarts less, and skips a proof that the method can do without."""
    refusals.check_method(problem, settings)
    with hurried_by(watch.is_over) if watch else nullcontext():
        run, reference = start_run(problem, settings)
    run = replace(run, effort=0.4) if quick else run
    refusals.check_estimable(problem, settings, run)

    def folds(count: int) -> list[np.ndarray]:
        return Splitter(problem).folds(count, np.random.default_rng(settings.random_state))

    tester = thresholds = None
    if settings.alpha_enter is not None and settings.alpha_remove is not None:
        tester = Tester(run, problem.response, by_f=problem.response.is_linear)
        thresholds = Thresholds(settings.alpha_enter, settings.alpha_remove, tester)
    tracer = trace and partial(trace, run, tester)
    request = Request(folds, settings.direction or "backward", thresholds, tracer, quick)
    method = METHODS[settings.method]
    outcome = follow(run, method.search(run, request), watch)
    if watch is not None and watch.stopped and (method.is_walk or method.cross_validates) and run.space.rules:
        # These may hardly have left the unmerged model, which is slow to refit, or the empty one.
        outcome = outcome.offer(follow(run, auto.search(run), watch).best, "regroup")
    if not outcome.best.admissible:  # stopped early
        outcome = outcome.offer(run.visit(run.space.smallest), "start")
    refusals.check_outcome(run, outcome)
    return Solved(run, outcome, reference)


def timings_of(run: Run, started: float, searching: float) -> dict[str, float]:
    """Seconds by phase, for a search that has just ended."""
    proof = run.clock.proof_seconds
    return {"prepare": searching - started, "search": time.perf_counter() - searching - proof, "proof": proof}


def follow(run: Run, outcomes: Iterator[Outcome], watch: Watch | None) -> Outcome:
    """The last outcome that a search yields before it ends or is stopped. There is always a first."""
    outcome = next(outcomes)
    if watch is not None:
        watch.spare()  # the reference model may have taken all the time
    run.clock.watcher = None if watch is None else lambda: watch(run, outcome)
    with suppress(OutOfTime):
        for outcome in outcomes:  # noqa: B007  (the watcher sees it)
            pass
    run.clock.watcher = None
    return outcome
