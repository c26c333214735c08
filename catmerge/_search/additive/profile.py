"""The deviance as a quadratic in the level effects of factors that are main effects only."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.candidate import Candidate, renumber
from ..._core.kernel import kernel
from ..._core.rules import pack
from ..._score.gram import back_substitute, cholesky
from ..._score.products import CrossProducts
from ..moves import NEW, Move
from ..run import Run


class State(NamedTuple):
    """A grouping, fitted. `columns` gives each level's group, numbered across the factors."""

    columns: Ints
    rss: float
    coef: Floats  # per group
    gradient: Floats  # per level, its sum of weighted residuals
    cross: Floats  # (groups + 1, levels + 1) cross-products; the response is last
    lower: Floats  # Cholesky factor of the groups' cross-products


class Profile:
    """Level columns come first, factor by factor, and the other terms are profiled out.

    Where profiling would fill memory, the other terms stay, as extra columns that are always groups
    of their own.
    """

    def __init__(self, run: Run, quadratic: CrossProducts, candidate: Candidate, factors: list[int]) -> None:
        design, space = run.score.design, run.space
        self.candidate = candidate
        self.factors = sorted(factors, key=lambda j: space.main_effect[j] != design.wide)
        self.rules = [space.rules[j] for j in self.factors]
        self.table = pack(self.rules) if len(factors) > 1 else self.rules[0].table
        start = self.table.start.tolist()
        self.parts = [slice(*ends) for ends in pairwise(start)]
        self.n_levels = start[-1]

        layout = design.layout(candidate.regroup({j: space.largest.labels[j] for j in factors}))
        gram = quadratic.reduce(layout)
        levels = np.concatenate([layout.columns[run.effect_span(j)] for j in self.factors])
        others = np.setdiff1d(np.arange(layout.width), levels, assume_unique=True)
        self.weight, self.floor = np.maximum(gram.squares[levels], 1e-300), gram.floor
        self.products = gram.profiled(levels, others)
        fused = candidate.regroup({j: np.zeros_like(candidate.labels[j]) for j in factors})
        self.other_rank = run.score.rank(fused)

    @cached_property
    def visiting_rank(self) -> Ints:
        """A numbering of the levels that depends on their data alone, not on names or term order."""
        pull = self.load(self.columns([np.zeros(rules.n_levels, np.int64) for rules in self.rules])).gradient
        own = np.zeros(len(pull))
        own[: self.n_levels] = pull[: self.n_levels] / self.weight
        signature = own[: self.n_levels] + self.products.times(own)[: self.n_levels] / self.weight / np.pi
        return np.argsort(np.argsort(signature, kind="stable"))

    def columns(self, labels: list[Ints]) -> Ints:
        shifted = [own + part.start for own, part in zip(labels, self.parts, strict=True)]
        return renumber(np.concatenate([*shifted, np.arange(self.n_levels, len(self.products.squares))]))

    def columns_of(self, candidate: Candidate) -> Ints:
        return self.columns([candidate.labels[j] for j in self.factors])

    def candidate_of(self, columns: Ints) -> Candidate:
        return self.candidate.regroup(
            {j: columns[part] for j, part in zip(self.factors, self.parts, strict=True)}
        )

    def in_factor(self, move: Move, state: State) -> Move:
        """A move with its levels and groups numbered within their own factor."""
        assert move.levels is not None
        place = int(np.searchsorted(self.table.start, move.levels[0], side="right")) - 1
        first = self.parts[place].start
        lowest = int(state.columns[first])
        source, target = move.source - lowest, NEW if move.target == NEW else move.target - lowest
        return Move(move.kind, None, self.factors[place], np.sort(move.levels) - first, source, target)

    def load(self, columns: Ints) -> State:
        return State(columns, *_fit_groups(self.products.by_group(columns), self.floor, columns))

    def unmerged(self) -> State:
        """The fit with every level alone. It serves as a starting point, and cannot price moves."""
        solution, none = self.products.solve(floor=self.floor), np.empty((0, 0))
        coef = solution.coef
        return State(np.arange(len(coef)), solution.rss, coef, self.products.gradient(coef), none, none)

    def centred(self, effects: Floats) -> Floats:
        """Level effects less each factor's weighted mean."""
        weight = self.weight
        return np.concatenate(
            [effects[part] - weight[part] @ effects[part] / weight[part].sum() for part in self.parts]
        )

    def coupling(self, state: State, unmerged: State) -> float:
        """The mean squared shift in a level's own estimate that grouping all the others has caused."""
        n = self.n_levels
        shift = self.centred(
            state.coef[state.columns[:n]] + state.gradient[:n] / self.weight - unmerged.coef[:n]
        )
        return float(self.weight @ shift**2) / n


@kernel
def _fit_groups(cross: Floats, floor: float, columns: Ints) -> tuple[float, Floats, Floats, Floats, Floats]:
    n, width = len(columns), len(cross) - 1
    lower, floors = np.zeros((width + 1, width + 1)), np.empty(width)
    for i in range(n + 1):
        column = columns[i] if i < n else width
        for g in range(column, width + 1):
            lower[g, column] += cross[g, i]
    for g in range(width):
        floors[g] = floor
    cholesky(lower, floors)
    coef = back_substitute(lower)
    gradient = np.empty(n)
    for i in range(n):
        gradient[i] = cross[width, i]
    for g in range(width):
        for i in range(n):
            gradient[i] -= coef[g] * cross[g, i]
    return lower[width, width], coef, gradient, cross, lower
