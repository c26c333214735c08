"""A move from one model to another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._core.arrays import Ints
from .._core.candidate import Candidate

NEW = -1  # the target of a split


class Move(NamedTuple):
    """A term's "add" or "drop", or a "join", "split" or "shift" of levels from one group to another.

    Groups are numbered as they were before the move. Other kinds name a jump, such as "regroup".
    """

    kind: str
    term: int | None = None
    factor: int | None = None
    levels: Ints | None = None
    source: int = NEW
    target: int = NEW

    def partners(self, labels: Ints) -> Ints:
        """The levels that the moving ones join, or in a split leave."""
        if self.target != NEW:
            return np.flatnonzero(labels == self.target)
        assert self.levels is not None
        return np.setdiff1d(np.flatnonzero(labels == self.source), self.levels)


class Estimate(NamedTuple):
    change: float  # in deviance, by the quadratic
    move: Move


def moved(labels: Ints, moves: Iterable[Move]) -> Ints:
    """The labels, not yet renumbered, after moves that share no group."""
    labels = labels.copy()
    for move in moves:
        labels[move.levels] = len(labels) + move.source if move.target == NEW else move.target
    return labels


def after(model: Candidate, *moves: Move) -> Candidate:
    """The candidate after moves of levels that share no group."""
    factors = {move.factor for move in moves if move.factor is not None}
    return model.regroup(
        {j: moved(model.labels[j], (move for move in moves if move.factor == j)) for j in factors}
    )


def disjoint(moves: Iterable[Move]) -> Iterator[Move]:
    """Each move that shares no group with one taken before it."""
    touched: set[tuple[int | None, int]] = set()
    for move in moves:
        if (move.factor, move.source) not in touched and (move.factor, move.target) not in touched:
            touched.update((move.factor, group) for group in (move.source, move.target) if group != NEW)
            yield move
