"""Closing the gap between the best model found and a lower bound on all of them."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..profile import Profile
from ..run import Run
from . import general, levels, relaxation, subsets

Tree = Callable[[float], Iterator[None]]  # explores all models under a cutoff, pausing often

_FIRST_TRY = 3e8  # of work, on the whole gap at once
_WORTH_A_TRY = 22  # levels and terms, for a small budget and a fit at every node
_WORTH_A_TREE = 150  # levels, for a small budget and the compiled tree


def prove(run: Run, budget: float = np.inf, every_size: bool = False) -> None:
    """Raise `run.bound`, improving the best model on the way, until they meet or the budget is spent."""
    run.stage, limit = "proving", run.work + budget
    space, criterion = run.space, run.criterion
    fitting = partial(general.explore, run, every_size=every_size)
    if not run.score.is_convex:
        if budget == np.inf:
            _exhaust(run, fitting, np.inf, limit)
        return
    if run.largest.converged:
        least = criterion.penalty(0, [1] * len(space.rules))
        run.bound = max(run.bound, criterion.misfit(run.largest.deviance) + least)

    tree = None
    if run.score.is_quadratic and not criterion.leave_one_out:
        if space.is_additive and space.rules:
            tree = _additive_tree(run, limit)
        elif not space.rules:
            tree = subsets.plant(run)
    if tree is None:
        # An ordered level has at most two groups to join, so it weighs half.
        size = len(space.optional) + sum(
            own.n_levels / (1 if own.order is None else 2) for own in space.rules
        )
        if budget < _FIRST_TRY and size > _WORTH_A_TRY:
            return
        tree = fitting
    if every_size:
        if _exhaust(run, tree, np.inf, limit) and not run.doubtful:
            run.bound = run.value
    elif not run.proved:
        _climb(run, tree, limit)


def _additive_tree(run: Run, limit: float) -> Tree | None:
    """The compiled tree, after a short try with it and with the relaxation."""
    space, tree = run.space, None
    profile = Profile(run, run.score.quadratic(run.best.fit), space.largest, space.additive(space.terms))
    if limit - run.work > _FIRST_TRY or profile.n_levels <= _WORTH_A_TREE:
        # Threads would change how far a budget reaches, so only a search to the end has them.
        tree = levels.plant(run, profile, threaded=limit == np.inf)
    if tree is not None and _exhaust(run, tree, np.inf, min(limit, run.work + 1e4 * profile.n_levels)):
        run.bound = run.value
    else:
        relaxation.tighten(run, profile, limit)
    return tree


def _exhaust(run: Run, tree: Tree, cutoff: float, limit: float) -> bool:
    return all(run.work < limit for _ in tree(cutoff))


def _climb(run: Run, tree: Tree, limit: float) -> None:
    """Try the whole gap; failing that, rule out ever higher values, so that stopping leaves a bound."""
    cutoff, step, last_work = np.inf, (run.value - run.bound) / 16, 0.0
    finished = _exhaust(run, tree, cutoff, run.work + min(_FIRST_TRY, 0.6 * (limit - run.work)))
    while True:
        if finished and run.doubtful:
            return
        if finished:
            run.bound = max(run.bound, min(cutoff, run.value))
        if run.proved or run.work >= limit:
            return
        cutoff = run.bound + step if run.bound + 1.5 * step < run.value else np.inf
        before = run.work
        finished = _exhaust(run, tree, cutoff, limit)
        work = run.work - before + 1e6
        # Aim at five times the work a pass, so that all the earlier ones add a quarter.
        if last_work:
            step *= np.clip(np.log(5) / np.log(max(work / last_work, 1.01)), 0.3, 1.3)
        last_work = work
