"""A candidate model: which terms are in, and how each searched factor is grouped."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Floats, Ints
from .kernel import kernel


@kernel
def renumber(labels: Ints) -> Ints:
    """Number groups 0, 1, ... by first appearance, so that equal partitions have equal labels.

    Negative labels, which mean "none", stay -1.
    """
    top = 0
    for label in labels:
        top = max(top, label)
    number = np.zeros(top + 1, np.int64)
    result = np.empty(len(labels), np.int64)
    count = 0
    for i, label in enumerate(labels):
        if label >= 0 and number[label] == 0:
            count += 1
            number[label] = count
        result[i] = number[label] - 1 if label >= 0 else -1
    return result


def members(labels: Ints) -> list[Ints]:
    """The levels of each group, in order."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


@dataclass(frozen=True, eq=False)
class Candidate:
    """Term numbers, and for each searched factor the group of each level."""

    terms: frozenset[int]
    labels: tuple[Ints, ...]

    @cached_property
    def key(self) -> tuple[frozenset[int], bytes]:
        return self.terms, b"".join(labels.tobytes() for labels in self.labels)

    @cached_property
    def n_groups(self) -> tuple[int, ...]:
        return tuple(int(labels.max()) + 1 for labels in self.labels)

    def regroup(self, changes: dict[int, Ints]) -> Candidate:
        labels = (renumber(changes[j]) if j in changes else old for j, old in enumerate(self.labels))
        return Candidate(self.terms, tuple(labels))

    def with_terms(self, terms: frozenset[int]) -> Candidate:
        return Candidate(terms, self.labels)


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted candidate. `coef` has one entry per design column, equal within groups."""

    candidate: Candidate
    deviance: float
    rank: int
    coef: Floats
    converged: bool = True
    diverging: bool = False  # the deviance has converged, but some estimate is on its way to infinity
