"""The compiled tree of level assignments, for a quadratic deviance.

A node holds the effects' estimates given the joins made so far, and the variance of each level's
difference from each group. Putting a level in a group conditions on one more equality and raises
the RSS by its Wald statistic; opening a new group raises only the penalty. Each node branches on the
level whose cheapest join is dearest, which fails soonest.

The covariance itself is never updated. It is the root's less a rank-one term for each join, and a
join needs only one difference of two of its columns.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.criterion import Objective, deviance_at
from ..._core.kernel import kernel
from ..._core.rules import ORDERED, RuleTable, admits, in_order

PAUSED, LEAF, DONE = 0, 1, 2
_SHARD_DEPTH = 24  # deep enough for many small subtrees, which balance


class Moments(NamedTuple):
    """Rows are by number of joins, except where they are by term of the covariance."""

    root: Floats  # the covariance before any join
    left: Floats  # by term: covariance = root - sum of outer(left, right)
    right: Floats
    n_terms: Ints
    effect: Floats
    null: Floats  # (joins, levels, directions) in which the effects are not identified
    nullity: Ints
    rss: Floats
    variance: Floats  # of differences: a table for each number of joins, with a row for each group
    table_at: Ints


class Branches(NamedTuple):
    """Where the depth-first search stands, so that it can pause and resume."""

    factor_of: Ints
    labels: Ints  # each level's group, named by its first member; -1 if unassigned
    n_groups: Ints  # by factor
    groups: Ints  # in order of opening: first member, factor's first level and size, start of row
    chosen: Ints  # by depth, the level being assigned
    option: Ints  # by depth, the groups left to try, the best last; -1 opens a new one
    option_cost: Floats
    n_options: Ints
    cursor: Ints  # depth, joins, whether the node is yet to be expanded, shard, shards


def new_tree(
    table: RuleTable,
    effect: Floats,
    covariance: Floats,
    null: Floats,
    rss: float,
    shard: int = 0,
    shards: int = 1,
) -> tuple[Moments, Branches]:
    """Several trees that differ only in `shard` share the work between them."""
    n, sizes = len(effect), np.diff(table.start)
    terms = n + null.shape[1]
    moments = Moments(
        covariance, np.empty((terms, n)), np.empty((terms, n)), np.zeros(n, np.int64), np.empty((n, n)),
        np.empty((n, *null.shape)), np.full(n, null.shape[1]), np.full(n, rss),
        np.empty((n + 2) ** 2 // 4 * sizes.max()), np.zeros(n, np.int64),
    )  # fmt: skip
    moments.effect[0], moments.null[0] = effect, null
    branches = Branches(
        np.repeat(np.arange(len(sizes)), sizes), np.full(n, -1), np.ones(len(sizes), np.int64),
        np.zeros((n + 1, 4), np.int64), np.zeros(n, np.int64), np.empty((n, sizes.max() + 1), np.int64),
        np.empty((n, sizes.max() + 1)), np.zeros(n, np.int64), np.array([0, 0, 1, shard, shards]),
    )  # fmt: skip
    for factor, (first, size) in enumerate(zip(table.start.tolist(), sizes.tolist(), strict=False)):
        # Each factor's first group is opened by its best determined level.
        own = covariance[first : first + size, first : first + size]
        anchor = first + int(np.argmin(own.diagonal() - 2 * own.mean(axis=1)))
        branches.labels[anchor] = anchor
        _open(moments, branches.groups, 0, factor, anchor, first, size)
    return moments, branches


@kernel
def _open(moments: Moments, groups: Ints, joins: int, number: int, level: int, first: int, size: int) -> None:
    """Make a level the first member of group `number`, and add that group's row of variances."""
    root, left, right, variance = moments.root, moments.left, moments.right, moments.variance
    groups[number, 0], groups[number, 1], groups[number, 2] = level, first, size
    groups[number + 1, 3] = groups[number, 3] + size
    row = np.uint64(moments.table_at[joins] + groups[number, 3] - first)
    for i in range(np.uint64(first), np.uint64(first + size)):
        variance[row + i] = root[i, i] + root[level, level] - 2 * root[level, i]
    for k in range(moments.n_terms[joins]):
        a, b = left[k, level], right[k, level]
        for i in range(np.uint64(first), np.uint64(first + size)):
            variance[row + i] -= (left[k, i] - a) * (right[k, i] - b)


@kernel
def _looseness(null: Floats, joins: int, a: int, b: int) -> float:
    """Positive if the difference of two effects is not identified, so that joining them is free."""
    total = 0.0
    for k in range(null.shape[2]):
        total += (null[joins, a, k] - null[joins, b, k]) ** 2
    return total if total > 1e-12 else 0.0


@kernel
def _join(moments: Moments, groups: Ints, n_open: int, joins: int, a: int, b: int) -> None:
    """Fill the next row of the moments, given that levels a and b have one effect."""
    root, left, right, n_terms, effect, null, nullity, rss, variance, table_at = moments
    n, term = len(root), np.uint64(n_terms[joins])
    for i in range(n):
        right[term, i] = root[a, i] - root[b, i]
    for k in range(term):
        weight = right[k, a] - right[k, b]
        for i in range(n):
            right[term, i] -= weight * left[k, i]
    own, gap = right[term, a] - right[term, b], effect[joins, a] - effect[joins, b]
    loose = _looseness(null, joins, a, b) if nullity[joins] else 0.0
    n_terms[joins + 1], nullity[joins + 1] = n_terms[joins] + 1 + (loose > 0), nullity[joins] - (loose > 0)
    rss[joins + 1] = rss[joins] + (0.0 if loose else gap * gap / own)
    inverse = 1 / own
    for i in range(n):
        left[term, i] = right[term, i] * inverse
    for i in range(n if nullity[joins] else 0):
        share = 0.0
        if loose:  # slide along a null direction, at no cost
            for k in range(null.shape[2]):
                share += null[joins, i, k] * (null[joins, a, k] - null[joins, b, k]) / loose
            after = n_terms[joins] + 1
            left[term, i], left[after, i], right[after, i] = share, right[term, i] - own * share, share
        for k in range(null.shape[2]):
            null[joins + 1, i, k] = null[joins, i, k] - share * (null[joins, a, k] - null[joins, b, k])
    for i in range(n):
        effect[joins + 1, i] = effect[joins, i] - left[term, i] * gap

    source = table_at[joins]
    table_at[joins + 1] = target = source + groups[n_open, 3]
    for k in range(term, np.uint64(n_terms[joins + 1])):
        for g in range(n_open):
            first, p, q = groups[g, 1], left[k, groups[g, 0]], right[k, groups[g, 0]]
            old, new = np.uint64(source + groups[g, 3] - first), np.uint64(target + groups[g, 3] - first)
            for i in range(np.uint64(first), np.uint64(first + groups[g, 2])):
                variance[new + i] = variance[old + i] - (left[k, i] - p) * (right[k, i] - q)
        source = target


@kernel
def _along_order(
    moments: Moments,
    branches: Branches,
    table: RuleTable,
    factor: int,
    joins: int,
    n_open: int,
    nearest: Floats,
) -> None:
    """An ordered level can join only the groups on either side of it, so its cheapest join is dearer.

    With the same group on both sides it has no choice, and goes first.
    """
    first, last, groups, effect = (
        table.start[factor],
        table.start[factor + 1],
        branches.groups,
        moments.effect,
    )
    if table.special[table.sequence[last - 1]]:
        return
    for level in range(first, last):
        nearest[level] = np.inf
    for side in range(2):
        anchor, row = -1, 0
        for step in range(last - first):
            level = table.sequence[last - 1 - step if side else first + step]
            if branches.labels[level] < 0 and anchor >= 0:
                cost = (effect[joins, level] - effect[joins, anchor]) ** 2 / moments.variance[row + level]
                nearest[level] = 1e9 * (1 + cost) if cost == nearest[level] else min(nearest[level], cost)
            elif branches.labels[level] != anchor:
                anchor = branches.labels[level]
                for g in range(n_open):
                    row = moments.table_at[joins] + groups[g, 3] - first if groups[g, 0] == anchor else row


@kernel
def advance(
    moments: Moments,
    branches: Branches,
    table: RuleTable,
    objective: Objective,
    cutoff: float,
    most_nodes: int,
) -> tuple[int, int]:
    """Search on until a complete labelling is under the cutoff. Returns a status and the nodes used."""
    factor_of, labels, n_groups, groups, chosen, option, option_cost, n_options, cursor = branches
    effect, variance, null, start = moments.effect, moments.variance, moments.null, table.start
    by_rank, by_groups, n, n_factors = objective.by_rank, objective.by_groups, len(labels), len(n_groups)
    nearest = np.empty(n)
    depth, joins, fresh = cursor[0], cursor[1], cursor[2]
    status, nodes = PAUSED, 0
    while status == PAUSED and nodes < most_nodes:
        if not fresh:  # undo the last choice at this depth
            if depth < 0:
                status = DONE
                break
            level = chosen[depth]
            n_groups[factor_of[level]] -= labels[level] == level
            joins -= labels[level] != level
            labels[level] = -1
        n_open = n_factors + depth - joins

        if fresh:
            fresh, nodes, extra = 0, nodes + 1, 0.0
            for factor in range(n_factors):
                extra += by_groups[start[factor] + n_groups[factor] - 1]
            room = deviance_at(objective, cutoff - extra - by_rank[depth - joins]) - moments.rss[joins]
            if depth == min(_SHARD_DEPTH, (n - n_factors) // 2):
                signature = 0
                for i in range(n):
                    signature = (31 * signature + labels[i]) % 1_000_003
                room = room if signature % cursor[4] == cursor[3] else 0.0
            if depth == n - n_factors or not room > 0:
                status = LEAF if room > 0 else PAUSED
                for factor in range(n_factors if room > 0 else 0):
                    own = slice(start[factor], start[factor + 1])
                    if table.monotone[factor] and not in_order(
                        table, factor, labels[own], effect[joins, own]
                    ):
                        status = PAUSED
                depth -= 1
                continue

            for i in range(n):
                nearest[i] = np.inf
            for g in range(n_open):
                first, centre = groups[g, 1], effect[joins, groups[g, 0]]
                row = np.uint64(moments.table_at[joins] + groups[g, 3] - first)
                for i in range(np.uint64(first), np.uint64(first + groups[g, 2])):
                    cost = (effect[joins, i] - centre) ** 2 / variance[row + i]
                    nearest[i] = cost if cost < nearest[i] else nearest[i]
                for j in range(first, first + groups[g, 2] if moments.nullity[joins] else first):
                    nearest[j] = 0.0 if _looseness(null, joins, j, groups[g, 0]) else nearest[j]
            for factor in range(n_factors):
                if table.shape[factor] == ORDERED and not moments.nullity[joins]:
                    _along_order(moments, branches, table, factor, joins, n_open, nearest)
            level, dearest = 0, -np.inf
            for i in range(n):
                if labels[i] < 0 and nearest[i] > dearest:
                    level, dearest = i, nearest[i]

            chosen[depth], factor, count = level, factor_of[level], 0
            if n_groups[factor] < table.max_groups[factor]:
                here = start[factor] + n_groups[factor] - 1
                more = by_groups[here + 1] - by_groups[here] + by_rank[depth - joins + 1]
                if deviance_at(objective, cutoff - extra - more) > moments.rss[joins]:
                    option[depth, 0], option_cost[depth, 0], count = -1, np.inf, 1
            for g in range(n_open):
                if groups[g, 1] == start[factor]:
                    anchor, cell = groups[g, 0], moments.table_at[joins] + groups[g, 3] + level - groups[g, 1]
                    cost = (effect[joins, level] - effect[joins, anchor]) ** 2 / variance[cell]
                    if moments.nullity[joins] and _looseness(null, joins, level, anchor):
                        cost = 0.0
                    if cost < room:
                        slot, count = count, count + 1
                        while slot > 0 and option_cost[depth, slot - 1] < cost:
                            option[depth, slot] = option[depth, slot - 1]
                            option_cost[depth, slot] = option_cost[depth, slot - 1]
                            slot -= 1
                        option[depth, slot], option_cost[depth, slot] = anchor, cost
            n_options[depth] = count

        if n_options[depth] == 0:
            depth -= 1
            continue
        n_options[depth] -= 1
        level, anchor = chosen[depth], option[depth, n_options[depth]]
        factor = factor_of[level]
        labels[level] = level if anchor < 0 else anchor
        n_groups[factor] += anchor < 0
        joins += anchor >= 0
        if table.ruled[factor] and not admits(table, factor, labels[start[factor] : start[factor + 1]]):
            continue
        if anchor < 0:
            _open(moments, groups, joins, n_open, level, start[factor], start[factor + 1] - start[factor])
        else:
            _join(moments, groups, n_open, joins - 1, level, anchor)
        depth, fresh = depth + 1, 1
    cursor[0], cursor[1], cursor[2] = depth, joins, fresh
    return status, nodes
