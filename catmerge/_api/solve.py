"""Running the chosen method on a problem."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from .._core.rules import NOMINAL
from .._model.criteria import build_criterion
from .._model.problem import Problem
from .._model.split import Splitter
from .._search import auto, lasso
from .._search.exact import single, subsets
from .._search.exact.prove import prove
from .._search.moves import Option
from .._search.ordered import ordered_space
from .._search.run import Run, Trial
from .._search.stepwise import Thresholds, stepwise
from ..errors import CatmergeError, RuleError
from .settings import Settings
from .watch import Watch

PROOF_BUDGET = 5e7  # of work, for method="auto"
_RESCUE_BUDGET = 2e10
_MOST_STEPWISE_LEVELS = 1000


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
    _check_method(problem, settings)
    run = start_run(problem, settings)
    run.deadline, run.report, run.effort = deadline, watch, 0.4 if quick else 1.0
    _check_estimable(problem, settings, run)
    outcome = Outcome(run)
    with nullcontext() if watch is None else watch.guarding():
        if settings.method == "stepwise":
            n_obs = problem.response.n_obs if problem.response.is_linear else None
            thresholds = (
                Thresholds(settings.alpha_enter, settings.alpha_remove, n_obs)
                if settings.alpha_enter and settings.alpha_remove
                else None
            )
            stepwise(
                run, settings.direction or "backward", thresholds, partial(trace, run) if trace else None
            )
        elif "lasso" in settings.method:
            if cumulative := settings.method == "ordered-lasso":
                run.space = ordered_space(run, problem.variables)
            folds = Splitter(problem).places(np.random.default_rng(settings.random_state)) % lasso.N_FOLDS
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
    _check_outcome(problem, run)
    return outcome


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


def _check_method(problem: Problem, settings: Settings) -> None:
    """Refuse, before computing, what the method cannot do."""
    space, method = problem.outline, settings.method
    for variable, rules, minimums, terms, main in zip(
        problem.variables, space.rules, problem.minimums, space.terms_of, space.main_effect, strict=True
    ):
        special = ["special"] * (rules.shape != NOMINAL and len(rules.special) > 0)
        in_force = [*rules.names, *minimums, *special]
        honoured = {
            "ordered": set(in_force) - {"neighbors"},
            "lasso": set(),
            "ordered-lasso": {"ordered"},
        }.get(method, in_force)
        if refused := [rule for rule in in_force if rule not in honoured]:
            raise RuleError(
                f"method={method!r} cannot honour {' or '.join(refused)} for {variable}. Use 'auto', "
                "'exhaustive' or 'stepwise'."
            )
        if "lasso" in method and terms != {main}:
            raise CatmergeError(
                f"method={method!r} cannot group {variable} in an interaction. Use method='auto'."
            )
        most = {"lasso": lasso.MOST_LEVELS, "stepwise": _MOST_STEPWISE_LEVELS}.get(method, np.inf)
        if rules.n_levels > most:
            raise CatmergeError(
                f"method={method!r} takes up to {most:,} levels, and {variable} has {rules.n_levels:,}. Use "
                "method='auto'."
            )
    if "lasso" in method and problem.design.width > lasso.MOST_COLUMNS:
        raise CatmergeError(
            f"method={method!r} takes up to {lasso.MOST_COLUMNS:,} columns, not {problem.design.width:,}. "
            "Use method='auto'."
        )
    if method in ("exhaustive", "ordered") and len(space.optional) > subsets.MOST_TERMS:
        raise CatmergeError(
            f"method={method!r} takes up to {subsets.MOST_TERMS} optional terms, not {len(space.optional)}. "
            "Narrow the scope, or use method='stepwise'."
        )
    if not space.rules and not space.optional and settings.merging == "all":
        raise CatmergeError(
            "There is nothing to search: the formula has no categorical factor that may change. Write "
            "Merge(x), or give a scope."
        )
    if settings.direction == "forward" and not space.rules and space.start == space.terms:
        raise CatmergeError(
            "A forward search has no move here: the model already has every term on offer, and no Merge "
            "factor to split. Start from a smaller model and give the larger one as scope=."
        )


def _check_estimable(problem: Problem, settings: Settings, run: Run) -> None:
    """With as many parameters as rows, merging levels would be decided by rounding noise."""
    space, n_obs = run.space, problem.response.n_obs
    if not run.criterion.logarithmic or run.score.design.width < n_obs or settings.direction == "forward":
        return
    start = space.largest.with_terms(space.start).regroup({j: space.coarse[j] for j in space.absent})
    if (rank := run.score.rank(start)) >= n_obs:
        raise CatmergeError(
            f"The starting model has {rank} parameters for {n_obs:g} rows, so it fits exactly and leaves "
            "nothing to judge a smaller one by. Join levels with groups=, drop terms, or use "
            "direction='forward'."
        )


def _check_outcome(problem: Problem, run: Run) -> None:
    if not run.best.admissible:
        ruled = zip(problem.variables, run.space.rules, strict=True)
        named = "; ".join(
            f"{' and '.join(rules.names)} for {variable}" for variable, rules in ruled if rules.monotone
        )
        raise RuleError(
            f"No grouping {'can meet' if run.bound == np.inf else 'was found that meets'} {named} together. "
            "Relax a rule."
        )
    if not np.isfinite(run.value):
        raise CatmergeError(
            f"criterion={run.criterion.name!r} is not finite for any model tried: there are too few rows, a "
            "row is fitted by itself alone, or no fit stays within the family's range. Try a smaller model "
            "or another link."
        )
