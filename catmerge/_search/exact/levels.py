"""Branch and bound over the groupings of main effects, for a quadratic deviance.

A node holds the estimates and covariance of the effects, given the joins made so far. Putting a
level in a group conditions them on one more equality and raises the RSS by its Wald statistic;
opening a new group raises only the penalty. Each node branches on the level whose cheapest join is
dearest, which fails soonest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats, Ints, kernel
from ..._core.criterion import TIE, Tariff, deviance_at
from ..._core.rules import GRAPH, RuleTable, admits, in_order
from ..profile import Profile
from ..run import Run

MOST_LEVELS = 320  # the stack of covariances takes levels^3 / 3 numbers
_PAUSED, _LEAF, _DONE = 0, 1, 2


class Stack(NamedTuple):
    """The search's whole state, so that a kernel can pause and resume."""

    # By number of joins. Each join deletes the joining level's row and column.
    covariance: Floats  # matrices end to end
    offset: Ints
    effect: Floats
    null: Floats  # (joins, levels, directions) in which the effects are not identified
    nullity: Ints
    level_at: Ints
    rss: Floats
    # By depth.
    chosen: Ints  # the position of the level being assigned
    option: Ints  # the positions of the groups left to try, the best last; its own for a new group
    option_cost: Floats
    n_options: Ints
    joins: Ints
    # Of the current node.
    labels: Ints  # each level's group, named by its first member; -1 if unassigned
    n_groups: Ints
    cursor: Ints  # depth, and whether that node is still to be expanded


def new_stack(table: RuleTable, effect: Floats, covariance: Floats, null: Floats, rss: float) -> Stack:
    n = len(effect)
    offset = np.concatenate([[0], np.cumsum(np.arange(n, 0, -1) ** 2)])
    stack = Stack(
        np.empty(offset[-1]), offset, np.empty((n, n)), np.empty((n, *null.shape)), np.full(n, null.shape[1]),
        np.empty((n, n), np.int64), np.full(n, rss), np.zeros(n + 1, np.int64), np.empty((n + 1, n + 1), np.int64),
        np.empty((n + 1, n + 1)), np.zeros(n + 1, np.int64), np.zeros(n + 1, np.int64), np.full(n, -1),
        np.ones(len(table.shape), np.int64), np.array([0, 1]),
    )  # fmt: skip
    stack.covariance[: n * n], stack.effect[0], stack.null[0] = covariance.ravel(), effect, null
    stack.level_at[0] = np.arange(n)
    # Each factor's first group is opened by its best determined level.
    for first, last in zip(table.start, table.start[1:], strict=False):
        own = covariance[first:last, first:last]
        anchor = first + np.argmin(own.diagonal() - 2 * own.mean(axis=1))
        stack.labels[anchor] = anchor
    return stack


def leaves(
    run: Run, stack: Stack, table: RuleTable, tariff: Tariff, cutoff: Callable[[], float]
) -> Iterator[Ints | None]:
    """Each complete labelling whose tariff is under the cutoff, and None at each pause."""
    node_cost, batch = 300 + len(stack.labels) ** 2 / 12, 200
    while True:
        status, nodes = _advance(stack, table, tariff, cutoff(), batch)
        run.tick(10_000 + nodes * node_cost)
        if status == _DONE:
            return
        batch = min(2 * batch, int(2e7 / node_cost))
        yield stack.labels.copy() if status == _LEAF else None


def plant(run: Run, profile: Profile) -> Callable[[float], Iterator[None]] | None:
    """The tree for an additive problem, or None where this search does not apply."""
    n = profile.n_levels
    if n > MOST_LEVELS:
        return None
    spread = profile.gram.spread(profile.floor)
    null = unidentified(profile, spread.null)
    # Groups are counted in place of the rank. That is sound because redundant groups can always be
    # joined for free, unless a rule forbids it.
    if null.shape[1] and any(len(r.apart) or r.monotone or r.shape == GRAPH for r in profile.rules):
        return None
    tariff = run.criterion.tariff(profile.factors, profile.other_rank)
    moments = spread.solution.coef[:n], spread.covariance(np.arange(n)), null, spread.solution.rss

    def explore(cutoff: float) -> Iterator[None]:
        def under() -> float:
            return min(cutoff, run.value) - TIE - run.criterion.constant

        for labels in leaves(run, new_stack(profile.table, *moments), profile.table, tariff, under):
            if labels is not None:
                run.offer(run.visit(profile.candidate_of(labels)), "proof")
            yield

    return explore


def unidentified(profile: Profile, null: Floats) -> Floats:
    """An orthonormal basis of the null directions that change some difference between levels."""
    null = null[: profile.n_levels] / np.maximum(np.abs(null).max(axis=0, initial=0), 1e-300)
    centred = np.vstack([null[part] - null[part].mean(axis=0) for part in profile.parts])
    if not centred.size:
        return centred
    basis, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    return np.ascontiguousarray(basis[:, sizes > 1e-6])


@kernel
def _looseness(null: Floats, a: int, b: int) -> float:
    total = 0.0
    for k in range(null.shape[1]):
        total += (null[a, k] - null[b, k]) ** 2
    return total if total > 1e-12 else 0.0


@kernel
def _join(stack: Stack, joins: int, a: int, b: int, tie: Floats, share: Floats) -> None:
    """Condition on equal effects at positions a and b, and delete a, into the next state."""
    m = len(stack.labels) - joins
    old, new = stack.covariance[stack.offset[joins] :], stack.covariance[stack.offset[joins + 1] :]
    null, effect = stack.null[joins], stack.effect[joins]
    loose = _looseness(null, a, b) if stack.nullity[joins] else 0.0
    for i in range(m):
        tie[i] = old[a * m + i] - old[b * m + i]
    variance, gap = tie[a] - tie[b], effect[a] - effect[b]
    stack.nullity[joins + 1] = stack.nullity[joins] - (loose > 0)
    stack.rss[joins + 1] = stack.rss[joins] + (0.0 if loose else gap * gap / variance)
    for i in range(m - 1):
        source = i + (i >= a)
        tie[i], share[i] = tie[source], tie[source] / variance
        if loose:
            share[i] = 0.0
            for k in range(null.shape[1]):
                share[i] += null[source, k] * (null[a, k] - null[b, k]) / loose
        for k in range(null.shape[1] if stack.nullity[joins + 1] else 0):
            stack.null[joins + 1, i, k] = null[source, k] - (
                share[i] * (null[a, k] - null[b, k]) if loose else 0.0
            )
        stack.effect[joins + 1, i] = effect[source] - share[i] * gap
        stack.level_at[joins + 1, i] = stack.level_at[joins, source]
    for i in range(m - 1):
        read, write, factor = np.uint64((i + (i >= a)) * m), np.uint64(i * (m - 1)), share[i]
        for k in range(np.uint64(a)):
            new[write + k] = old[read + k] - factor * tie[k]
        for k in range(np.uint64(a), np.uint64(m - 1)):
            new[write + k] = old[read + k + np.uint64(1)] - factor * tie[k]
        for j in range(m - 1 if loose else 0):
            new[i * (m - 1) + j] -= (tie[i] - variance * factor) * share[j]


@kernel
def _advance(
    stack: Stack, table: RuleTable, tariff: Tariff, cutoff: float, most_nodes: int
) -> tuple[int, int]:
    n, n_factors = len(stack.labels), len(table.shape)
    labels, n_groups = stack.labels, stack.n_groups
    factor_of = np.empty(n, np.int64)
    for factor in range(n_factors):
        for level in range(table.start[factor], table.start[factor + 1]):
            factor_of[level] = factor
    tie, share, nearest, variances = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    depth, fresh = stack.cursor[0], stack.cursor[1]
    status, nodes = _PAUSED, 0
    while nodes < most_nodes:
        joins = stack.joins[depth]
        m, level_at, effect = n - joins, stack.level_at[joins], stack.effect[joins]
        if not fresh:
            level = level_at[stack.chosen[depth]]
            n_groups[factor_of[level]] -= labels[level] == level
            labels[level] = -1
        rank, extra = 0, 0.0
        for factor in range(n_factors):
            rank += n_groups[factor] - 1
            extra += tariff.by_groups[table.start[factor] + n_groups[factor] - 1]
        room = deviance_at(tariff, cutoff - extra - tariff.by_rank[rank]) - stack.rss[joins]

        if fresh:
            fresh, nodes = 0, nodes + 1
            stack.n_options[depth] = 0
            if depth == n - n_factors:
                depth -= 1
                if room > 0 and _is_monotone(table, labels, level_at[:m], effect, tie, share):
                    status = _LEAF if depth >= 0 else _DONE
                    break
                if depth < 0:
                    status = _DONE
                    break
                continue
            covariance = stack.covariance[stack.offset[joins] :]
            for i in range(m):
                nearest[i], variances[i] = np.inf, covariance[i * m + i]
            begin, choice, dearest, may_open = 0, 0, -1.0, False
            for factor in range(n_factors):
                end = begin
                while end < m and factor_of[level_at[end]] == factor:
                    end += 1
                for g in range(begin, end):
                    if labels[level_at[g]] >= 0:
                        row, own, centre = np.uint64(g * m), variances[g], effect[g]
                        for i in range(np.uint64(begin), np.uint64(end)):
                            cost = (effect[i] - centre) ** 2 / (variances[i] + own - 2 * covariance[row + i])
                            nearest[i] = cost if cost < nearest[i] else nearest[i]
                        for i in range(begin, end if stack.nullity[joins] else begin):
                            if _looseness(stack.null[joins], i, g):
                                nearest[i] = 0.0
                here, opens = table.start[factor] + n_groups[factor] - 1, False
                if n_groups[factor] < table.max_groups[factor]:
                    more = tariff.by_groups[here + 1] - tariff.by_groups[here] + tariff.by_rank[rank + 1]
                    opens = deviance_at(tariff, cutoff - extra - more) > stack.rss[joins]
                for i in range(begin, end):
                    urgency = nearest[i] if opens or nearest[i] < room else np.inf
                    if labels[level_at[i]] < 0 and urgency > dearest:
                        choice, dearest, may_open = i, urgency, opens
                begin = end

            stack.chosen[depth], count = choice, 0
            for g in range(m if room > 0 else 0):
                if g == choice and may_open:
                    cost = np.inf
                elif labels[level_at[g]] >= 0 and factor_of[level_at[g]] == factor_of[level_at[choice]]:
                    variance = variances[choice] + variances[g] - 2 * covariance[g * m + choice]
                    loose = stack.nullity[joins] and _looseness(stack.null[joins], choice, g)
                    cost = 0.0 if loose else (effect[choice] - effect[g]) ** 2 / variance
                    if not cost < room:
                        continue
                else:
                    continue
                slot = count
                while slot > 0 and stack.option_cost[depth, slot - 1] < cost:
                    stack.option[depth, slot] = stack.option[depth, slot - 1]
                    stack.option_cost[depth, slot] = stack.option_cost[depth, slot - 1]
                    slot -= 1
                stack.option[depth, slot], stack.option_cost[depth, slot], count = g, cost, count + 1
            stack.n_options[depth] = count

        if stack.n_options[depth] == 0:
            depth -= 1
            if depth < 0:
                status = _DONE
                break
            continue
        stack.n_options[depth] -= 1
        a, b = stack.chosen[depth], stack.option[depth, stack.n_options[depth]]
        level = level_at[a]
        factor = factor_of[level]
        labels[level] = level_at[b]
        n_groups[factor] += a == b
        if table.ruled[factor]:
            first, last = table.start[factor], table.start[factor + 1]
            if not admits(table, factor, labels[first:last]):
                continue
        if a != b:
            _join(stack, joins, a, b, tie, share)
        depth, fresh = depth + 1, 1
        stack.joins[depth] = joins + (a != b)
    stack.cursor[0], stack.cursor[1] = depth, fresh
    return status, nodes


@kernel
def _is_monotone(
    table: RuleTable, labels: Ints, level_at: Ints, effect: Floats, of_group: Floats, of_level: Floats
) -> bool:
    for i in range(len(level_at)):
        of_group[level_at[i]] = effect[i]
    for level in range(len(labels)):
        of_level[level] = of_group[labels[level]]
    for factor in range(len(table.shape)):
        first, last = table.start[factor], table.start[factor + 1]
        if table.monotone[factor] and not in_order(table, factor, labels[first:last], of_level[first:last]):
            return False
    return True
