"""The models among which a search chooses."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .arrays import Ints
from .candidate import Candidate
from .rules import Rules


class Nesting(NamedTuple):
    """Two groupings of one variable: levels that share a group of `fine` must share one of `coarse`."""

    fine: int
    coarse: int
    level: Ints  # of `coarse`, for each level of `fine`

    def above(self, candidate: Candidate) -> Ints:
        """For each group of `fine`, the group of `coarse` that one of its levels is in."""
        above = np.zeros(candidate.n_groups[self.fine], np.int64)
        above[candidate.labels[self.fine]] = candidate.labels[self.coarse][self.level]
        return above

    def holds(self, candidate: Candidate) -> bool:
        fine, coarse = candidate.labels[self.fine], candidate.labels[self.coarse]
        return np.array_equal(self.above(candidate)[fine], coarse[self.level])


@dataclass(frozen=True, eq=False)
class Space:
    """Terms and searched factors are numbered; this says how they may be combined.

    A searched factor's main effect is usually locked, because fusing it to one group drops it.
    """

    start: frozenset[int]
    locked: frozenset[int]
    needs: tuple[frozenset[int], ...]  # per term, the terms that must be in with it
    factors_of: tuple[tuple[int, ...], ...]  # per term, its searched factors
    main_effect: tuple[int | None, ...]  # per factor, the term that is the factor alone
    names: tuple[str, ...]  # per factor, for messages
    rules: tuple[Rules, ...]
    coarse: tuple[Ints, ...]  # per factor, an admissible grouping with few groups
    absent: frozenset[int] = frozenset()  # factors that only the scope offers
    detachable: frozenset[int] = frozenset()  # locked main effects that a scope lets come and go whole
    nestings: tuple[Nesting, ...] = ()
    gated: frozenset[int] = frozenset()  # factors that a gate holds to their coarse number of groups

    @cached_property
    def terms(self) -> frozenset[int]:
        return frozenset(range(len(self.needs)))

    @cached_property
    def optional(self) -> list[int]:
        return sorted(self.terms - self.locked)

    @cached_property
    def terms_of(self) -> tuple[frozenset[int], ...]:
        factors = range(len(self.rules))
        return tuple(frozenset(t for t in self.terms if j in self.factors_of[t]) for j in factors)

    @cached_property
    def largest(self) -> Candidate:
        return Candidate(self.terms, tuple(np.arange(rules.n_levels) for rules in self.rules))

    @cached_property
    def smallest(self) -> Candidate:
        return Candidate(self.closure(self.locked), self.coarse)

    @cached_property
    def fused(self) -> Candidate:
        """The smallest model with every factor in one group, even where the rules forbid that."""
        return Candidate(self.smallest.terms, tuple(np.zeros_like(own) for own in self.coarse))

    def closure(self, terms: Iterable[int]) -> frozenset[int]:
        return frozenset(terms).union(*(self.needs[term] for term in terms))

    def can_add(self, terms: frozenset[int], term: int) -> bool:
        return term not in terms and self.needs[term] <= terms

    def can_drop(self, terms: frozenset[int], term: int) -> bool:
        return term in terms - self.locked and not any(term in self.needs[other] for other in terms)

    def in_use(self, terms: frozenset[int]) -> list[int]:
        """The factors that appear in these terms."""
        return [j for j, own in enumerate(self.terms_of) if not own.isdisjoint(terms)]

    def additive(self, terms: frozenset[int]) -> list[int]:
        """The factors that appear in these terms as a main effect, and bear on no other term."""
        tied = {own.fine for own in self.nested(terms)}
        return [
            j for j, own in enumerate(self.terms_of) if own & terms == {self.main_effect[j]} and j not in tied
        ]

    def nested(self, terms: frozenset[int]) -> list[Nesting]:
        """The nestings that bind these terms."""
        return [own for own in self.nestings if not self.terms_of[own.coarse].isdisjoint(terms)]

    def keeping_nested(self, candidate: Candidate, factor: int, pairs: Ints) -> Ints:
        """Those pairs of a factor's groups whose joining breaks no nesting."""
        for own in self.nested(candidate.terms):
            if own.fine == factor:
                pairs = pairs[np.equal(*own.above(candidate)[pairs].T)]
        return pairs

    @property
    def is_additive(self) -> bool:
        """Whether the groupings of main effects are all that there is to choose."""
        return not self.optional and len(self.additive(self.terms)) == len(self.rules)

    def n_groups(self, candidate: Candidate) -> list[int]:
        """Groups per factor; a factor in no term has one."""
        counts = zip(candidate.n_groups, self.terms_of, strict=True)
        return [1 if own.isdisjoint(candidate.terms) else count for count, own in counts]
