"""Branch and bound over the groupings of main effects, for a quadratic deviance."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.criterion import TIE, Objective
from ..._core.rules import RuleTable
from ..._core.threads import n_threads, side_by_side
from .. import budgets
from ..additive.profile import Profile
from ..outcome import Trial
from ..run import Run
from .assignments import DONE, LEAF, advance, new_tree

Tree = Callable[[float], Iterator[Trial | None]]  # tries each model that may be under a cutoff; None pauses

MOST_LEVELS = 520  # a tree may hold levels^3 / 4 variances


def leaves(
    run: Run,
    table: RuleTable,
    objective: Objective,
    moments: tuple[Floats, Floats, Floats, float],
    cutoff: Callable[[], float],
    shards: int = 1,
) -> Iterator[Ints | None]:
    """Each complete labelling whose objective is under the cutoff, and None at each pause.

    `moments` are the unmerged effects, their covariance, its null directions, and the RSS.
    """
    trees = [new_tree(table, *moments, shard, shards) for shard in range(shards)]
    node_cost, batch = 150 + 6 * table.start[-1] + table.ruled.any() * (200 + 10 * len(table.link)), 500

    def step(under: float, nodes: int, tree: tuple) -> tuple[int, int]:
        return advance(tree[0], tree[1], table, objective, under, nodes)

    while trees:
        outcomes = side_by_side(partial(step, cutoff(), batch), trees)
        run.tick(10_000 + node_cost * sum(nodes for _, nodes in outcomes))
        batch = min(2 * batch, int(budgets.BETWEEN_TICKS / (10 if shards == 1 else 1) / node_cost))
        for (_, branches), (status, _) in zip(trees, outcomes, strict=True):
            if status != DONE:
                yield branches.labels.copy() if status == LEAF else None
        trees = [tree for tree, (status, _) in zip(trees, outcomes, strict=True) if status != DONE]


def build_tree(run: Run, profile: Profile, threaded: bool = False) -> Tree | None:
    """The tree for an additive problem, or None where this search does not apply."""
    n = profile.n_levels
    if n > MOST_LEVELS:
        return None
    spread = profile.products.spread(profile.floor)
    null = unidentified(profile, spread.null)
    # Groups are counted in place of the rank. That is sound because redundant groups can always be
    # joined for free, unless a rule forbids it.
    if null.shape[1] and any(r.may_forbid_free_joins for r in profile.rules):
        return None
    objective = run.criterion.objective(profile.factors, profile.other_rank)
    moments = spread.solution.coef[:n], spread.covariance(np.arange(n)), null, spread.solution.rss

    def explore(cutoff: float) -> Iterator[Trial | None]:
        def under() -> float:
            return cutoff - TIE - run.criterion.constant

        shards = n_threads() if threaded and run.work > budgets.BEFORE_THREADS else 1
        for labels in leaves(run, profile.table, objective, moments, under, shards):
            trial = None if labels is None else run.visit(profile.candidate_of(labels))
            if trial is not None and trial.admissible:
                cutoff = min(cutoff, trial.value)
            yield trial

    return explore


def unidentified(profile: Profile, null: Floats) -> Floats:
    """An orthonormal basis of the null directions that change some difference between levels."""
    null = null[: profile.n_levels] / np.maximum(np.abs(null).max(axis=0, initial=0), 1e-300)
    centred = np.vstack([null[part] - null[part].mean(axis=0) for part in profile.parts])
    if not centred.size:
        return centred
    basis, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    return np.ascontiguousarray(basis[:, sizes > 1e-6])
