"""Greedy search, one move at a time, by a criterion or by p-values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from .._core.candidate import Candidate
from .._core.criterion import TIE
from .._core.rules import ENOUGH
from . import moves
from .moves import Option
from .run import Move, Run, Trial

Tracer = Callable[[Trial, list[Option]], None]
_TRACED = 5  # level moves of each kind that a trace shows


@dataclass(frozen=True)
class Thresholds:
    """Partial F tests where `n_obs` is given, and likelihood-ratio tests otherwise."""

    enter: float
    remove: float
    n_obs: float | None


def significance(run: Run, one: Trial, other: Trial, n_obs: float | None) -> tuple[float, float]:
    """The statistic and p-value that compare two nested fits."""
    small, large = sorted((one.fit, other.fit), key=lambda fit: fit.rank)
    df, floor = large.rank - small.rank, run.criterion.floor
    if df == 0 or (n_obs is not None and n_obs <= large.rank):
        return np.nan, np.nan
    if n_obs is None:
        statistic = max(0.0, run.criterion.misfit(small.deviance) - run.criterion.misfit(large.deviance))
        return statistic, float(stats.chi2.sf(statistic, df))
    statistic = (
        max(0.0, max(small.deviance, floor) / max(large.deviance, floor) - 1) * (n_obs - large.rank) / df
    )
    return statistic, float(stats.f.sf(statistic, df, n_obs - large.rank))


def stepwise(
    run: Run, direction: str, thresholds: Thresholds | None = None, trace: Tracer | None = None
) -> None:
    space = run.space
    coarse = space.absent | (set(space.in_use(space.start)) if direction == "forward" else set())
    start = Candidate(space.start, space.largest.labels).regroup({j: space.coarse[j] for j in coarse})
    run.path.append((Move("start"), run.visit(start)))
    mend(run, run.path)
    seen = {run.best.candidate.key}
    while True:
        current = run.best
        options = _options(run, current, direction, thresholds is not None, trace is not None)
        chosen = _redundant(current, options)
        if chosen is None:
            if trace is not None:
                trace(current, options)
            fresh = [option for option in options if option[1].candidate.key not in seen]
            fresh = [
                (move, trial)
                for move, trial in fresh
                if move.kind != "add" or trial.fit.rank > current.fit.rank
            ]
            chosen = (
                _lowest(current, fresh) if thresholds is None else _tested(run, current, fresh, thresholds)
            )
        if chosen is None:
            return
        seen.add(chosen[1].candidate.key)
        run.path.append(chosen)


def _options(run: Run, current: Trial, direction: str, by_tests: bool, tracing: bool) -> list[Option]:
    factors, least = run.space.in_use(current.candidate.terms), _TRACED if tracing else 1
    kinds = {"backward": ["drop"], "forward": ["add"], "both": ["drop", "add"]}[direction]
    options = moves.term_moves(run, current, kinds, fit_all=by_tests or tracing)
    if "drop" in kinds:
        options += moves.joins(run, current, factors, least)
    if "add" in kinds and factors:
        # Moving a level changes no degrees of freedom, so there is no test for it.
        options += moves.rearrangements(run, current, factors, direction == "both" and not by_tests, least)
    return [option for option in options if option[1].admissible]


def _redundant(current: Trial, options: list[Option]) -> Option | None:
    """As in R, the last term that adds no rank goes before anything is compared."""
    free = [(move, trial) for move, trial in options if trial.fit.rank == current.fit.rank]
    dropped = [option for option in free if option[0].kind == "drop"]
    joined = [option for option in free if option[0].kind == "join"]
    return dropped[-1] if dropped else joined[0] if joined else None


def _lowest(current: Trial, options: list[Option]) -> Option | None:
    """The move with the lowest value, if that improves; of tied moves, the first."""
    lowest = min((trial.value for _, trial in options), default=np.inf)
    if not lowest < current.value - TIE:
        return None
    return next(option for option in options if option[1].value <= lowest + TIE / 100)


def _tested(run: Run, current: Trial, options: list[Option], thresholds: Thresholds) -> Option | None:
    """The least significant removal if any qualifies, else the most significant entry."""
    removals, entries = [], []
    for place, (_, trial) in enumerate(options):
        statistic, p = significance(run, current, trial, thresholds.n_obs)
        if trial.fit.rank < current.fit.rank and p > thresholds.remove:
            removals.append((-p, statistic, place))
        elif trial.fit.rank > current.fit.rank and p < thresholds.enter:
            entries.append((p, -statistic, place))
    qualified = removals or entries
    return options[min(qualified)[-1]] if qualified else None


def mend(run: Run, path: list[Option]) -> None:
    """Extend a path that ends on a broken rule by the cheapest joins that come closer to meeting it."""
    while not (current := path[-1][1]).admissible:
        pairs = {j: _mending_joins(run, current, j) for j in run.space.in_use(current.candidate.terms)}
        count = sum(map(len, pairs.values()))
        classes = moves.priced_joins(run, current, pairs)
        options = [
            option for _, ranked in classes for option in moves.shortlist(run, current, ranked, count, 1)
        ]
        if not options:
            path.append((Move("start"), run.visit(Candidate(current.candidate.terms, run.space.coarse))))
            return
        path.append(min(options, key=lambda option: (option[1].value, option[1].fit.deviance)))


def _mending_joins(run: Run, current: Trial, factor: int) -> np.ndarray:
    rules, labels = run.space.rules[factor], current.candidate.labels[factor]
    pairs = moves.joinable(rules, labels)
    small = np.zeros(labels.max() + 1, np.bool_)
    for shares in rules.sizes.values():
        small |= np.bincount(labels, shares) < ENOUGH
    mends = small[pairs].any(axis=1)
    if rules.monotone:
        ends = rules.links[
            rules.monotone * np.diff(current.fit.coef[run.effect_span(factor)][rules.links])[:, 0] < 0
        ]
        wrong = np.sort(labels[ends], axis=1)
        mends |= np.isin(pairs @ [len(small), 1], wrong @ [len(small), 1])
    return pairs if not mends.any() and len(small) > (rules.max_groups or np.inf) else pairs[mends]
