"""Closing the gap between the best model found and a lower bound on all of them.

A tree is given a cutoff, and tries every model that could be under it, lowering the cutoff as it meets
better ones. Once it has finished, the cutoff or the best model is a bound.
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from functools import partial

import numpy as np

from .. import budgets
from ..additive.profile import Profile
from ..outcome import Outcome, Proof
from ..run import Run
from . import general, levels, relaxation, subsets
from .levels import Tree


def prove(run: Run, found: Outcome, budget: float = np.inf, every_size: bool = False) -> Proof:
    """Raise the bound, improving the best model on the way, until they meet or the budget is spent."""
    space, criterion, limit = run.space, run.criterion, run.work + budget
    fitting = partial(general.explore, run, every_size=every_size)
    if not run.score.is_convex:
        return (yield from _explore(run, found, fitting, np.inf, limit)) if budget == np.inf else found
    if run.score.quadratic(found.best.fit).spread_cost > min(budgets.LARGEST_FIT + budget, 1e300):
        return found
    if run.largest.converged:
        least = criterion.value(run.largest.deviance, run.score.rank(space.fused), [1] * len(space.rules))
        yield (found := found.bounded(least))

    tree = None
    if run.score.is_quadratic and not criterion.leave_one_out:
        if space.is_additive and space.rules:
            found, tree = yield from _additive_tree(run, found, limit)
        elif not space.rules:
            tree = subsets.build_tree(run)
    if tree is None:
        # An ordered level has at most two groups to join, so it weighs half.
        size = len(space.optional) + sum(
            own.n_levels / (1 if own.order is None else 2) for own in space.rules
        )
        if budget < budgets.WHOLE_GAP and size > budgets.WORTH_FITTING:
            return found
        tree = fitting
    if every_size:
        return (yield from _explore(run, found, tree, np.inf, limit))
    return found if found.proved else (yield from _in_passes(run, found, tree, limit))


def _additive_tree(
    run: Run, found: Outcome, limit: float
) -> Generator[Outcome, None, tuple[Outcome, Tree | None]]:
    """The compiled tree, after a short try with it and with the relaxation."""
    space, tree, quadratic = run.space, None, run.score.quadratic(found.best.fit)
    if run.work + quadratic.spread_cost / 10 > limit:
        return found, None
    profile = Profile(run, quadratic, space.largest, space.additive(space.terms))
    if limit - run.work > budgets.WHOLE_GAP or profile.n_levels <= budgets.WORTH_COMPILED:
        # Threads would change how far a budget reaches, so only a search to the end has them.
        tree = levels.build_tree(run, profile, threaded=limit == np.inf)
    if tree is not None:
        found = yield from _explore(run, found, tree, np.inf, min(limit, run.work + 1e4 * profile.n_levels))
    if not found.proved:
        found = yield from relaxation.tighten(run, found, profile, limit)
    return found, tree


def _explore(run: Run, found: Outcome, tree: Tree, cutoff: float, limit: float) -> Proof:
    """One pass through a tree. It raises the bound only if it ends within the limit on work."""
    for trial in tree(min(cutoff, found.value)):
        if trial is not None:
            found = found.offer(trial, "proof")
            yield (found := found if trial.fit.converged else replace(found, doubtful=True))
        if run.work >= limit:
            return found
    if run.score.is_convex and not found.doubtful:
        yield (found := found.bounded(cutoff))
    return found


def _in_passes(run: Run, found: Outcome, tree: Tree, limit: float) -> Proof:
    """Try the whole gap; failing that, rule out ever higher values, so that stopping leaves a bound."""
    step, last_work = (found.value - found.bound) / 16, 0.0
    pass_limit = run.work + min(budgets.WHOLE_GAP, 0.6 * (limit - run.work))
    found = yield from _explore(run, found, tree, np.inf, pass_limit)
    while not (found.proved or run.work >= limit or (found.doubtful and run.work < pass_limit)):
        cutoff = (
            found.bound + step if not found.doubtful and found.bound + 1.5 * step < found.value else np.inf
        )
        before, pass_limit = run.work, limit
        found = yield from _explore(run, found, tree, cutoff, limit)
        work = run.work - before + 1e6
        # Aim at five times the work a pass, so that all the earlier ones add a quarter.
        if last_work:
            step *= np.clip(np.log(5) / np.log(max(work / last_work, 1.01)), 0.3, 1.3)
        last_work = work
    return found
