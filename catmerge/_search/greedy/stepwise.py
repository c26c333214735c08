"""Greedy search, one move at a time, by a criterion or by p-values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..._core.candidate import Candidate
from ..._core.criterion import TIE
from ..outcome import Outcome, Step, Trial
from ..run import Run
from .joining import all_pairs, joins, mend
from .neighbours import rearrangements, term_moves

Tracer = Callable[[Outcome, list[Step]], None]
_TRACED = 5  # level moves of each kind that a trace shows


Test = Callable[[Trial, Trial], tuple[float, float]]  # the statistic and p-value that compare nested fits


@dataclass(frozen=True)
class Thresholds:
    enter: float
    remove: float
    test: Test


def stepwise(
    run: Run, direction: str, thresholds: Thresholds | None = None, trace: Tracer | None = None
) -> Iterator[Outcome]:
    space = run.space
    coarse = space.absent | (set(space.in_use(space.start)) if direction == "forward" else set())
    start = Candidate(space.start, space.largest.labels).regroup({j: space.coarse[j] for j in coarse})
    yield (found := Outcome.starting(run.visit(start)))
    for step in mend(run, found.best):
        yield (found := found.then(step))
    seen = {found.best.candidate.key}
    while True:
        current = found.best
        options = _options(run, current, direction, thresholds is not None, trace is not None)
        chosen = _redundant(current, options)
        if chosen is None:
            if trace is not None:
                trace(found, options)
            fresh = [
                option
                for option in options
                if option.trial.candidate.key not in seen
                and (option.move.kind != "add" or option.trial.fit.rank > current.fit.rank)
            ]
            chosen = _lowest(current, fresh) if thresholds is None else _tested(current, fresh, thresholds)
        if chosen is None:
            return
        seen.add(chosen.trial.candidate.key)
        yield (found := found.then(chosen))


def _options(run: Run, current: Trial, direction: str, by_tests: bool, tracing: bool) -> list[Step]:
    factors, least = run.space.in_use(current.candidate.terms), _TRACED if tracing else 1
    kinds = {"backward": ["drop"], "forward": ["add"], "both": ["drop", "add"]}[direction]
    options = term_moves(run, current, kinds, fit_all=by_tests or tracing)
    if "drop" in kinds:
        options += joins(run, current, all_pairs(run, current, factors), least)
    if "add" in kinds and factors:
        # Moving a level changes no degrees of freedom, so there is no test for it.
        options += rearrangements(run, current, factors, direction == "both" and not by_tests, least)
    return [option for option in options if option.trial.admissible]


def _redundant(current: Trial, options: list[Step]) -> Step | None:
    """As in R, the last term that adds no rank goes before anything is compared."""
    free = [option for option in options if option.trial.fit.rank == current.fit.rank]
    dropped = [option for option in free if option.move.kind == "drop"]
    joined = [option for option in free if option.move.kind == "join"]
    return dropped[-1] if dropped else joined[0] if joined else None


def _lowest(current: Trial, options: list[Step]) -> Step | None:
    """The move with the lowest value, if that improves; of tied moves, the first."""
    lowest = min((trial.value for _, trial in options), default=np.inf)
    if not lowest < current.value - TIE:
        return None
    return next(option for option in options if option.trial.value <= lowest + TIE / 100)


def _tested(current: Trial, options: list[Step], thresholds: Thresholds) -> Step | None:
    """The least significant removal if any qualifies, else the most significant entry."""
    removals, entries = [], []
    for place, (_, trial) in enumerate(options):
        statistic, p = thresholds.test(current, trial)
        if trial.fit.rank < current.fit.rank and p > thresholds.remove:
            removals.append((-p, statistic, place))
        elif trial.fit.rank > current.fit.rank and p < thresholds.enter:
            entries.append((p, -statistic, place))
    qualified = removals or entries
    return options[min(qualified)[-1]] if qualified else None
