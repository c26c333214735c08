"""The best subset of terms of every size, for a quadratic deviance.

A node is a model with some terms still free to go, sorted by what dropping each would cost. Its
i-th child drops the i-th of them and keeps those before it for good, so every subset has one node,
and the largest subtrees lack the most important terms. Only the free terms' estimates and
covariance are carried down.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.candidate import Candidate
from ..._core.kernel import kernel
from ..._score.design import Layout
from ..._score.gram import Gram, cholesky
from ..outcome import Trial
from ..run import Run
from .levels import Tree

MOST_TERMS = 62  # sets of terms are bits of one integer
_MOST_COLUMNS = 500
_N_FREE, _NEXT_CHILD, _SIZE, _PRESENT, _NEEDED, _LEAST_SIZE = range(6)  # a node's frame


class Stack(NamedTuple):
    """By depth, a node's state; then the records by size. Sizes count optional columns."""

    moments: Floats  # (depth, columns + 1, columns + 1) covariance, bordered by the estimates
    term: Ints  # (depth, terms) the free terms, dearest first
    first: Ints  # (depth, terms) the first column of each
    cost: Floats  # (depth, terms)
    frame: Ints  # (depth, 6), in the columns named above
    rss: Floats
    best_rss: Floats
    best_terms: Ints
    cursor: Ints


def build_tree(run: Run) -> Tree | None:
    """The tree for a choice of terms alone, or None where a term's rank depends on its company."""
    space, design = run.space, run.score.design
    base = space.smallest.terms
    optional = sorted(space.terms - base, key=lambda term: len(space.needs[term]))
    if not 0 < len(optional) <= MOST_TERMS or design.width > _MOST_COLUMNS:
        return None
    order = np.concatenate(
        [np.arange(design.width)[design.span[term]] for term in [*sorted(base), *optional]]
    )
    gram = run.score.quadratic(run.largest)
    dense = Gram(np.empty(0), gram.dense()).reduce(Layout(np.argsort(order), 0, design.width))
    spread = dense.spread(gram.floor)
    owner = np.where(spread.solution.kept, design.term_of[order], -1)
    widths = np.array([np.count_nonzero(owner == term) for term in optional])
    for term, width in zip(optional, widths, strict=True):
        # Its kept columns must span the term in any company, so only its margins may alias the rest.
        if width < design.blocks[term].width:
            margins = base | space.needs[term]
            alone = run.score.rank(Candidate(margins | {term}, ())) - run.score.rank(Candidate(margins, ()))
            if alone != width or width == 0:
                return None
    columns = np.flatnonzero(np.isin(owner, optional))
    needs = np.array([sum(1 << optional.index(t) for t in space.needs[term] - base) for term in optional])
    reachable = np.zeros(len(columns) + 1, np.bool_)
    reachable[0] = True
    for width in widths:
        reachable[width:] |= reachable[:-width].copy()

    def explore(cutoff: float) -> Iterator[Trial | None]:
        n, m = len(optional), len(columns)
        stack = Stack(
            np.zeros((n + 1, m + 1, m + 1)), np.zeros((n + 1, n), np.int64), np.zeros((n + 1, n), np.int64),
            np.zeros((n + 1, n)), np.zeros((n + 1, 6), np.int64), np.full(n + 1, spread.solution.rss),
            np.where(reachable, np.inf, -np.inf), np.full(m + 1, -1), np.zeros(1, np.int64),
        )  # fmt: skip
        stack.moments[0, :m, :m], stack.moments[0, m, :m] = (
            spread.covariance(columns),
            spread.solution.coef[columns],
        )
        stack.term[0], stack.first[0] = np.arange(n), np.cumsum(widths) - widths
        stack.frame[0] = n, -1, m, (1 << n) - 1, 0, 0
        stack.best_rss[m], stack.best_terms[m] = spread.solution.rss, (1 << n) - 1
        tried, finished = {-1}, False
        while not finished:
            finished = _advance(stack, widths, needs, 20_000)
            for bits in stack.best_terms.tolist():
                if bits not in tried:
                    tried.add(bits)
                    terms = base | {term for k, term in enumerate(optional) if bits >> k & 1}
                    yield run.judge(run.score.fit(Candidate(terms, ())))
            if not finished:
                run.tick(20_000 * 500)
                yield None

    return explore


@kernel
def _advance(stack: Stack, widths: Ints, needs: Ints, most_nodes: int) -> bool:
    """Expand some nodes, and say whether the tree is finished."""
    depth, edge = stack.cursor[0], stack.moments.shape[1] - 1
    source, best_rss = np.empty(edge + 1, np.int64), stack.best_rss
    for _ in range(most_nodes):
        moments, frame = stack.moments[depth], stack.frame[depth]
        term, first, cost = stack.term[depth], stack.first[depth], stack.cost[depth]
        n_free, size, present = frame[_N_FREE], frame[_SIZE], frame[_PRESENT]
        if frame[_NEXT_CHILD] < 0:
            for i in range(n_free):
                own, at = term[i], first[i]
                rise = (
                    moments[edge, at] ** 2 / moments[at, at]
                    if widths[own] == 1
                    else _drop_cost(moments, at, widths[own])
                )
                smaller, left = size - widths[own], present ^ (1 << own)
                if stack.rss[depth] + rise < best_rss[smaller]:
                    closed = True
                    for other in range(len(needs)):
                        closed &= not (left >> other & 1) or needs[other] & ~left == 0
                    if closed:
                        best_rss[smaller], stack.best_terms[smaller] = stack.rss[depth] + rise, left
                slot = i
                while slot > 0 and cost[slot - 1] < rise:
                    term[slot], first[slot], cost[slot] = term[slot - 1], first[slot - 1], cost[slot - 1]
                    slot -= 1
                term[slot], first[slot], cost[slot] = own, at, rise
            frame[_NEXT_CHILD], frame[_LEAST_SIZE] = n_free - 1, size - widths[term[n_free - 1]]

        # Children go from the cheapest drop up, which sets good records early. The last has no subtree.
        child, needed = -1, 0
        while frame[_NEXT_CHILD] > 0 and child < 0:
            frame[_NEXT_CHILD] -= 1
            i = frame[_NEXT_CHILD]
            frame[_LEAST_SIZE] -= widths[term[i]]
            hopeful, rss = False, stack.rss[depth] + cost[i]
            for smaller in range(frame[_LEAST_SIZE], size - widths[term[i]]):
                hopeful |= rss < best_rss[smaller]
            if hopeful:
                needed = frame[_NEEDED]
                for k in range(i):
                    needed |= needs[term[k]]
                child = i if needed & ~(present ^ (1 << term[i])) == 0 else -1
        if child < 0:
            depth -= 1
            if depth < 0:
                return True
            continue

        count, width = 0, widths[term[child]]
        for k in range(n_free - child):
            own = child + 1 + k if k < n_free - child - 1 else child
            stack.term[depth + 1, k], stack.first[depth + 1, k] = term[own], count
            for column in range(widths[term[own]]):
                source[count] = first[own] + column
                count += 1
        following = stack.moments[depth + 1]
        for a in range(count):
            following[edge, a] = moments[edge, source[a]]
            for b in range(a + 1):
                following[a, b] = moments[max(source[a], source[b]), min(source[a], source[b])]
        for pivot in range(count - 1, count - 1 - width, -1):
            for a in range(pivot):
                share = following[pivot, a] / following[pivot, pivot]
                following[edge, a] -= share * following[edge, pivot]
                for b in range(a + 1):
                    following[a, b] -= share * following[pivot, b]
        stack.rss[depth + 1] = stack.rss[depth] + cost[child]
        depth += 1
        after = stack.frame[depth]
        after[_N_FREE], after[_NEXT_CHILD], after[_SIZE] = n_free - child - 1, -1, size - width
        after[_PRESENT], after[_NEEDED] = present ^ (1 << term[child]), needed
    stack.cursor[0] = depth
    return False


@kernel
def _drop_cost(moments: Floats, first: int, width: int) -> float:
    edge = len(moments) - 1
    block = np.zeros((width + 1, width + 1))
    for a in range(width):
        block[width, a] = moments[edge, first + a]
        for b in range(a + 1):
            block[a, b] = moments[first + a, first + b]
    cholesky(block, np.zeros(width))
    return -block[width, width]
