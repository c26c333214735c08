"""Branch and bound for any problem, with a real fit at each node.

A node has decided some terms and assigned some levels. Leaving every other term in and every other
level alone gives a model that contains all the node's completions, so its deviance bounds theirs.
The decided part alone bounds their penalty.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Ints
from ..._core.candidate import Candidate, Fit, renumber
from ..._core.criterion import TIE
from ..outcome import Trial
from ..run import Run


class Node(NamedTuple):
    kept: frozenset[int]
    labels: tuple[Ints, ...]  # -1 where unassigned
    relaxed: Fit
    deviance: float  # a lower bound


def explore(run: Run, cutoff: float, every_size: bool = False) -> Iterator[Trial | None]:
    """A tree, as levels.py defines it. With `every_size`, it tries all that could be best of their size."""
    space, root = run.space, run.largest
    unassigned = tuple(np.full(rules.n_levels, -1) for rules in space.rules)
    stack = [Node(space.smallest.terms, unassigned, root, root.deviance if root.converged else 0.0)]
    while stack:
        node = stack.pop()
        run.tick(30_000)
        if not _promising(run, node, cutoff, every_size):
            continue
        if undecided := node.relaxed.candidate.terms - node.kept:
            children = _decide_term(run, node, undecided)
        elif (choice := _farthest_level(run, node)) is not None:
            children = _assign(run, node, *choice, cutoff)
        else:
            yield (trial := run.judge(node.relaxed))
            cutoff = min(cutoff, trial.value) if trial.admissible else cutoff
            continue
        stack += children
        yield None


def _least_size(run: Run, node: Node) -> tuple[int, list[int]]:
    """Lower bounds on the rank and the numbers of groups of a node's completions."""
    design, space, relaxed = run.score.design, run.space, node.relaxed
    in_use = space.in_use(node.kept)
    n_groups = [max(1, int(labels.max()) + 1) if j in in_use else 1 for j, labels in enumerate(node.labels)]
    # A submodel cannot lose more rank to empty cells and collinearity than the relaxed model does.
    lost = design.nominal_rank(relaxed.candidate.terms, relaxed.candidate.n_groups) - relaxed.rank
    rank = design.nominal_rank(node.kept, n_groups) - lost
    if lost:
        rank = max(
            rank, run.score.rank(Candidate(node.kept, tuple(np.zeros_like(own) for own in node.labels)))
        )
    return max(rank, 0), n_groups


def _promising(run: Run, node: Node, cutoff: float, every_size: bool) -> bool:
    rank, n_groups = _least_size(run, node)
    misfit = run.criterion.misfit(node.deviance)
    if not every_size:
        return misfit + run.criterion.penalty(rank, n_groups) < cutoff - TIE
    return any(
        misfit + run.criterion.penalty(size, n_groups) < run.best_of_size(size) - TIE
        for size in range(rank, node.relaxed.rank + 1)
    )


def _child(run: Run, node: Node, candidate: Candidate, labels: tuple[Ints, ...]) -> Node:
    fit = run.fit(candidate, node.relaxed)
    return Node(node.kept, labels, fit, fit.deviance if fit.converged else node.deviance)


def _decide_term(run: Run, node: Node, undecided: frozenset[int]) -> list[Node]:
    """Branch on the weightiest term: leaving it out is then soonest ruled out."""
    space, model, coef = run.space, node.relaxed.candidate, node.relaxed.coef
    design, squares = run.score.design, run.score.quadratic(node.relaxed).squares
    weight = np.bincount(design.term_of, squares * coef**2)
    term = max(sorted(undecided), key=lambda t: weight[t])
    rest = frozenset(t for t in model.terms if t != term and term not in space.needs[t])
    without = _child(run, node, model.with_terms(rest), node.labels)
    return [without, node._replace(kept=space.closure(node.kept | {term}))]


def _farthest_level(run: Run, node: Node) -> tuple[int, int] | None:
    """The unassigned level that lies farthest from its factor's groups, in standard errors."""
    choice, greatest = None, -1.0
    for factor in run.space.in_use(node.kept):
        labels = node.labels[factor]
        if (free := np.flatnonzero(labels < 0)).size == 0:
            continue
        columns = run.score.design.level_columns(factor, node.relaxed.candidate)
        weight = np.append(run.score.quadratic(node.relaxed).squares, 0)[columns]
        effect = np.append(node.relaxed.coef, 0)[columns]
        if len(free) == len(labels):
            return factor, int(weight.sum(axis=1).argmax())
        anchors = np.unique(labels, return_index=True)[1][1:]
        distance = (weight[free, None] * (effect[free, None] - effect[anchors]) ** 2).sum(axis=2).min(axis=1)
        if distance.max() > greatest:
            choice, greatest = (factor, int(free[distance.argmax()])), distance.max()
    return choice


def _assign(run: Run, node: Node, factor: int, level: int, cutoff: float) -> list[Node]:
    """A level's children: each existing group, and a new one. The most promising comes last."""
    rules, model = run.space.rules[factor], node.relaxed.candidate
    n_groups = node.labels[factor].max() + 1
    joined, alone = [], []
    for group in range(n_groups + 1):
        own = node.labels[factor].copy()
        own[level] = group
        if not rules.admits(own):
            continue
        labels = (*node.labels[:factor], own, *node.labels[factor + 1 :])
        if group == n_groups:
            alone.append(node._replace(labels=labels))
        else:
            relaxed = renumber(np.where(own < 0, len(own) + np.arange(len(own)), own))
            joined.append(_child(run, node, model.regroup({factor: relaxed}), labels))
    return alone + sorted(joined, key=lambda child: -child.deviance)
