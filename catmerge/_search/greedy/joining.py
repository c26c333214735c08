"""Joining two groups: which pairs may, what each costs, and the cheapest one after another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.candidate import Candidate, members
from ..._core.rules import ENOUGH, NOMINAL, Rules
from ..._core.turning import turning_point
from ..._score.joins import price_joins
from ..._score.quadratic import solving_cost
from ..moves import Estimate, Move, after, disjoint
from ..outcome import Step, Trial
from ..run import Run
from .shortlist import shortlist

_ONE_BY_ONE_UNDER = 24  # groups


def joinable(rules: Rules, labels: Ints) -> Ints:
    """The pairs of groups that order, graph, parents and `apart` allow to join."""
    n_groups = labels.max() + 1
    allowed = np.full((n_groups, n_groups), rules.shape == NOMINAL)
    if rules.shape != NOMINAL:
        ends = labels[rules.links]
        allowed[ends[:, 0], ends[:, 1]] = True
        allowed[np.setdiff1d(labels[rules.special], np.delete(labels, rules.special))] = True
        allowed |= allowed.T
    if rules.parents is not None:
        parent = np.zeros(n_groups, np.int64)
        parent[labels] = rules.parents
        allowed &= parent[:, None] == parent
    ends = labels[rules.apart]
    allowed[ends[:, 0], ends[:, 1]] = allowed[ends[:, 1], ends[:, 0]] = False
    return np.argwhere(np.triu(allowed, 1))


def priced_joins(
    run: Run, current: Trial, pairs: dict[int, Ints]
) -> Iterator[tuple[int, Iterator[Estimate]]]:
    """Per factor and fall in rank: that fall, and the joins from the cheapest up."""
    pairs = {factor: own for factor, own in pairs.items() if len(own)}
    if not pairs:
        return
    design, model = run.score.design, current.candidate
    run.tick(10 * solving_cost(design, current.fit.rank) + 100 * sum(map(len, pairs.values())))
    for factor, (rise, fall) in price_joins(design, run.score.quadratic(current.fit), model, pairs).items():
        groups = members(model.labels[factor])
        for df in np.unique(fall).tolist():
            yield df, _in_order(factor, groups, pairs[factor][fall == df], rise[fall == df])


def _in_order(factor: int, groups: list[Ints], pairs: Ints, rise: Floats) -> Iterator[Estimate]:
    for k in np.argsort(rise, kind="stable"):
        target, source = pairs[k].tolist()
        yield Estimate(rise[k], Move("join", None, factor, groups[source], source, target))


def all_pairs(run: Run, current: Trial, factors: Iterable[int]) -> dict[int, Ints]:
    space, model = run.space, current.candidate
    return {j: space.keeping_nested(model, j, joinable(space.rules[j], model.labels[j])) for j in factors}


def joins(
    run: Run, current: Trial, pairs: dict[int, Ints], least: int = 1, only_free: bool = False
) -> list[Step]:
    """The joins that could be the best, fitted. A free one lowers neither the fit nor the rank."""
    count = np.inf if only_free else sum(map(len, pairs.values()))
    classes = (ranked for df, ranked in priced_joins(run, current, pairs) if df == 0 or not only_free)
    return [step for ranked in classes for step in shortlist(run, current, ranked, count, least)]


def cheapest_joins(
    run: Run,
    current: Trial,
    offered: Callable[[Trial], dict[int, Ints]],
    only_free: bool = False,
    hasty: bool = False,
) -> Iterator[Step]:
    """Make the cheapest of the joins that are offered for a model, until none is.

    A `hasty` walk takes the quadratic's word, and while groups are many it makes several joins at once.
    """
    while True:
        pairs = offered(current)
        steps = _batch(run, current, pairs) if hasty else joins(run, current, pairs, 1, only_free)
        steps = [step for step in steps if step.trial.admissible or not only_free]
        if not steps:
            return
        yield (step := min(steps, key=lambda step: (step.trial.value, step.trial.fit.deviance)))
        current = step.trial


def _batch(run: Run, current: Trial, pairs: dict[int, Ints]) -> list[Step]:
    size = 1 + max(0, sum(current.candidate.n_groups[j] for j in pairs) - _ONE_BY_ONE_UNDER) // 4
    estimates = [
        Estimate(rise / max(df, 1), move)
        for df, ranked in priced_joins(run, current, pairs)
        for rise, move in islice(ranked, 8 * size)
    ]
    batch = list(islice(disjoint(move for _, move in sorted(estimates, key=lambda own: own.change)), size))
    return [Step(batch[0], run.visit(after(current.candidate, *batch), current.fit))] if batch else []


def free_joins(run: Run, start: Trial) -> Iterator[Step]:
    """The joins that cost nothing, so that the result has no needless column."""

    def offered(current: Trial) -> dict[int, Ints]:
        model = current.candidate
        is_redundant = (
            run.score.design.nominal_rank(model.terms, run.space.n_groups(model)) > current.fit.rank
        )
        return all_pairs(run, current, run.space.in_use(model.terms)) if is_redundant else {}

    return cheapest_joins(run, start, offered, only_free=True)


def mend(run: Run, current: Trial) -> Iterator[Step]:
    """From a model that breaks a rule, the cheapest joins that come closer to meeting it."""

    def offered(trial: Trial) -> dict[int, Ints]:
        factors = [] if trial.admissible else run.space.in_use(trial.candidate.terms)
        return {j: _mending_pairs(run, trial, j) for j in factors}

    for step in cheapest_joins(run, current, offered):
        yield step
        current = step.trial
    if not current.admissible:
        yield Step(Move("start"), run.visit(Candidate(current.candidate.terms, run.space.coarse)))


def _mending_pairs(run: Run, current: Trial, factor: int) -> Ints:
    rules, labels = run.space.rules[factor], current.candidate.labels[factor]
    pairs = all_pairs(run, current, [factor])[factor]
    small = np.zeros(labels.max() + 1, np.bool_)
    for shares in rules.sizes.values():
        small |= np.bincount(labels, shares) < ENOUGH
    mends = small[pairs].any(axis=1)
    if rules.monotone:
        span = run.effect_span(factor)
        fit = run.final.fit(current.candidate, current.fit) if run.final else current.fit
        weight = run.score.quadratic(current.fit).squares[span][rules.order]
        for effects in (current.fit.coef[span][rules.order], fit.coef[span][rules.order]):
            sign = np.where(np.arange(1, len(effects)) < turning_point(rules, weight, effects), 1, -1)
            wrong = np.sort(
                labels[rules.links[rules.monotone * sign * np.diff(effects) < -rules.tie]], axis=1
            )
            mends |= np.isin(pairs @ [len(small), 1], wrong @ [len(small), 1])
    return pairs if not mends.any() and len(small) > (rules.max_groups or np.inf) else pairs[mends]
