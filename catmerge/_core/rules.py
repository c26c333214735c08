"""Which groupings of a factor are admissible."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .arrays import Bools, Floats, Ints
from .kernel import kernel

NOMINAL, ORDERED, GRAPH = 0, 1, 2
NEVER, AT_AN_END, ANYWHERE = 0, 1, 2  # where monotone effects may turn back
ENOUGH = 1 - 1e-9  # sizes are shares of their minimum; this forgives rounding in the sum


def _no_levels() -> Ints:
    return np.empty(0, np.int64)


def _no_pairs() -> Ints:
    return np.empty((0, 2), np.int64)


@dataclass(frozen=True, eq=False)
class Rules:
    """The rules of one factor, on level numbers.

    `order` lists the levels along which groups are runs, and `edges` the graph in which groups are
    connected; neither mentions `special` levels. `sizes` maps a rule's name to each level's share
    of that minimum. Effects move along the order in the direction `monotone` (1, -1, or 0 for any)
    until they `turn`, and two that differ by less than `tie` are level. The special levels that stay
    `alone` are also listed `apart` from all others.
    """

    n_levels: int
    order: Ints | None = None
    edges: Ints | None = None
    special: Ints = field(default_factory=_no_levels)
    apart: Ints = field(default_factory=_no_pairs)
    sizes: dict[str, Floats] = field(default_factory=dict)
    max_groups: int | None = None
    monotone: int = 0
    turn: int = NEVER
    tie: float = 0.0
    alone: Ints = field(default_factory=_no_levels)
    parents: Ints | None = None  # of each level, where only levels of one parent may join

    @cached_property
    def names(self) -> list[str]:
        """The rules in force, as the user spells them."""
        used = {
            "ordered": self.order is not None,
            "neighbors": self.edges is not None,
            "monotone": self.monotone != 0,
            "apart": len(self.apart) > len(self.alone) * (self.n_levels - 1),
            "missing='alone'": len(self.alone) > 0,
            "within": self.parents is not None,
            "max_groups": self.max_groups is not None,
        }
        return [name for name, is_used in used.items() if is_used] + list(self.sizes)

    @property
    def shape(self) -> int:
        return ORDERED if self.order is not None else GRAPH if self.edges is not None else NOMINAL

    @property
    def may_forbid_free_joins(self) -> bool:
        return bool(len(self.apart) or self.monotone or self.shape == GRAPH or self.parents is not None)

    @cached_property
    def links(self) -> Ints:
        """Pairs of adjacent levels, whether from the order or the graph."""
        if self.order is not None:
            return np.column_stack([self.order[:-1], self.order[1:]])
        return _no_pairs() if self.edges is None else self.edges

    @cached_property
    def table(self) -> RuleTable:
        return pack([self])

    def admits(self, labels: Ints) -> bool:
        """Whether the rules, `monotone` aside, can still hold. Unassigned levels are labelled -1."""
        return not self.names or admits(self.table, 0, labels)

    def in_order(self, labels: Ints, effects: Floats) -> bool:
        return not self.monotone or in_order(self.table, 0, labels, effects)


class RuleTable(NamedTuple):
    """The rules of several factors, end to end, for kernels. Levels are numbered across factors."""

    start: Ints  # (factors + 1,) first level of each factor
    shape: Ints
    ruled: Bools
    max_groups: Ints
    monotone: Ints
    turn: Ints
    tie: Floats
    sequence: Ints  # each factor's levels: ordinary ones in order, then special ones
    special: Bools
    parent: Ints
    sizes: Floats  # (levels, minimums)
    link_start: Ints  # adjacency, in compressed rows
    link: Ints
    apart_start: Ints
    apart: Ints


def pack(factors: Sequence[Rules]) -> RuleTable:
    start = np.cumsum([0, *(rules.n_levels for rules in factors)])
    sequence = np.arange(start[-1])
    special = np.zeros(start[-1], np.bool_)
    parent = np.zeros(start[-1], np.int64)
    sizes = np.ones((start[-1], max(len(rules.sizes) for rules in factors)))
    for first, rules in zip(start, factors, strict=False):
        own = slice(first, first + rules.n_levels)
        if rules.parents is not None:
            parent[own] = rules.parents
        if rules.shape != NOMINAL:
            special[first + rules.special] = True
            ordinary = np.flatnonzero(~special[own]) if rules.order is None else rules.order
            sequence[own] = first + np.concatenate([ordinary, rules.special])
        for column, shares in enumerate(rules.sizes.values()):
            sizes[own, column] = shares
    return RuleTable(
        start,
        np.array([rules.shape for rules in factors]),
        np.array([bool(rules.names) for rules in factors]),
        np.array([min(rules.max_groups or rules.n_levels, rules.n_levels) for rules in factors]),
        np.array([rules.monotone for rules in factors]),
        np.array([rules.turn for rules in factors]),
        np.array([rules.tie for rules in factors]),
        sequence,
        special,
        parent,
        sizes,
        *_adjacency([rules.links for rules in factors], start),
        *_adjacency([rules.apart for rules in factors], start),
    )


def _adjacency(pairs: list[Ints], start: Ints) -> tuple[Ints, Ints]:
    joined = np.concatenate([own + first for own, first in zip(pairs, start, strict=False)])
    source, target = joined.ravel(), joined[:, ::-1].ravel()
    order = np.argsort(source, kind="stable")
    return np.searchsorted(source[order], np.arange(start[-1] + 1)), target[order]


@kernel
def admits(table: RuleTable, factor: int, labels: Ints) -> bool:
    """Whether one factor's labels, where -1 is unassigned, can still meet every rule but `monotone`."""
    first, n = table.start[factor], len(labels)
    top = 0
    for label in labels:
        top = max(top, label)
    count, parent = np.zeros(top + 1, np.int64), np.empty(top + 1, np.int64)
    n_groups = 0
    for i in range(n):
        if labels[i] >= 0:
            if count[labels[i]] > 0 and parent[labels[i]] != table.parent[first + i]:
                return False
            parent[labels[i]] = table.parent[first + i]
            n_groups += count[labels[i]] == 0
            count[labels[i]] += 1
            for k in range(table.apart_start[first + i], table.apart_start[first + i + 1]):
                if labels[table.apart[k] - first] == labels[i]:
                    return False
    if n_groups > table.max_groups[factor]:
        return False

    for minimum in range(table.sizes.shape[1]):
        held = np.zeros(top + 2)  # the last entry collects the unassigned levels
        for i in range(n):
            held[labels[i]] += table.sizes[first + i, minimum]
        lacking = 0.0
        for group in range(top + 1):
            if count[group] > 0:
                lacking += max(0.0, ENOUGH - held[group])
        if lacking > held[top + 1]:
            return False

    if table.shape[factor] != NOMINAL:
        # Flood each group from its first level, through its own and unassigned levels.
        flooded_by = np.zeros(n, np.int64)
        stack = np.empty(n, np.int64)
        for seed in range(n):
            group = labels[seed]
            if group < 0 or table.special[first + seed] or flooded_by[seed] == group + 1:
                continue
            if count[group] == 0:
                return False
            count[group] = 0
            flooded_by[seed], stack[0], height = group + 1, seed, 1
            while height > 0:
                height -= 1
                level = first + stack[height]
                for k in range(table.link_start[level], table.link_start[level + 1]):
                    other = table.link[k] - first
                    if flooded_by[other] != group + 1 and (labels[other] == group or labels[other] < 0):
                        flooded_by[other], stack[height] = group + 1, other
                        height += 1
    return True


@kernel
def in_order(table: RuleTable, factor: int, labels: Ints, effects: Floats) -> bool:
    """Whether one factor's effects, given per level, follow its `monotone` rule."""
    first, turn = table.start[factor], table.turn[factor]
    has_gone, has_turned = False, False
    for position in range(first + 1, table.start[factor + 1]):
        if table.special[table.sequence[position]]:
            break
        low, high = table.sequence[position - 1] - first, table.sequence[position] - first
        step = table.monotone[factor] * (effects[high] - effects[low])
        if labels[low] == labels[high] or abs(step) <= table.tie[factor]:
            continue
        if has_turned if step > 0 else turn == NEVER or (turn == AT_AN_END and has_gone):
            return False
        has_gone, has_turned = has_gone or step > 0, step < 0
    return True
