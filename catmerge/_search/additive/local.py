"""Iterated local search for the groupings of main effects, on a quadratic deviance.

Two kinds of step alternate. A proposal regroups a whole factor with the other effects held still, which
goes far but is blind to confounding. A transfer moves a few levels, priced with every other effect
re-estimated. Where neither helps, a kick regroups a factor on noisy estimates and the descent starts again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.candidate import renumber
from ..._core.criterion import TIE, Objective, misfit
from ..._core.kernel import kernel
from ..._core.rules import GRAPH, RuleTable, admits, in_order
from .. import budgets
from ..moves import disjoint, moved
from ..run import Run
from .profile import Profile, State
from .proposals import propose
from .segments import Points, is_long
from .transfers import Transfer, best_transfers, count_groups
from .zones import contours, is_large_map, move_borders

_SINGLE_TRIES = 8
_MANY_LEVELS = 500  # past which pricing all moves takes milliseconds


class Scored(NamedTuple):
    """A fitted grouping and its objective."""

    value: float  # infinite if a rule is broken
    state: State


class LocalSearch:
    def __init__(self, run: Run, profile: Profile, linear_at: float | None = None) -> None:
        self.run, self.profile = run, profile
        self.objective = run.criterion.objective(profile.factors, profile.other_rank, linear_at)
        self.by_size: dict[int, tuple[float, Ints]] = {}
        self.best: Scored | None = None
        self._least_gain = run.criterion.resolution if profile.n_levels > _MANY_LEVELS else TIE
        self._leads_to: dict[bytes, Scored] = {}
        self._by_rank, self._finite_ranks = (
            np.minimum(self.objective.by_rank, 1e100),
            np.isfinite(self.objective.by_rank).sum(),
        )
        self._factor_of = np.repeat(np.arange(len(profile.parts)), np.diff(profile.table.start))
        self._factor_at = self._factor_of[np.argsort(profile.visiting_rank)]
        self._factor_order = list(dict.fromkeys(self._factor_at.tolist()))

    def load(self, columns: Ints) -> Scored:
        state = self.profile.load(renumber(columns))
        value = _value(self.profile.table, self.objective, state.columns, state.rss, state.coef)
        size = len(state.coef)
        self.run.tick(15_000 + self.profile.products.n_entries + size**3 / 10)
        if value < self.by_size.get(size, (np.inf,))[0]:
            self.by_size[size] = value, state.columns
        point = Scored(value, state)
        if self.best is None or value < self.best.value - TIE:
            self.best = point
        return point

    def slope(self, state: State) -> float:
        return (
            self.objective.weight / max(state.rss, self.objective.floor)
            if self.objective.logarithmic
            else self.objective.weight
        )

    def price(self, state: State, factor: int) -> Floats:
        """What each number of groups of one factor costs, in units of deviance."""
        part = self.profile.parts[factor]
        counts = count_groups(self.profile.table, state.columns).tolist()
        others = min(sum(counts) - len(counts) - counts[factor] + 1, self._finite_ranks // 2)
        return (
            self._by_rank[others : others + part.stop - part.start] + self.objective.by_groups[part]
        ) / self.slope(state)

    def backfit(self, near: State, columns: Ints) -> Scored:
        """Regroup each factor in turn on its partial residuals, starting from the effects in `near`."""
        profile, columns = self.profile, columns.copy()
        effects, gradient = near.coef[near.columns], near.gradient
        for factor in self._factor_order:
            part = profile.parts[factor]
            points = Points(profile.weight[part], effects[part] + gradient[part] / profile.weight[part])
            labels = propose(profile.rules[factor], points, self.price(near, factor), self.run.tick)
            if labels is not None:
                columns[part] = len(columns) + part.start + labels
                held = np.maximum(np.bincount(labels, points.weight), 1e-300)
                effects[part] = (np.bincount(labels, points.weight * points.mean) / held)[labels]
                gradient = profile.products.gradient(effects)
        return self.load(columns)

    def settle(self, point: Scored) -> Scored:
        """Alternate proposals and exact moves until neither helps."""
        while True:
            while (proposed := self.backfit(point.state, point.state.columns)).value < point.value - TIE:
                slight, point = proposed.value > point.value - 1, proposed
                if slight:
                    break
            before, point = point, self.descend(point)
            if not point.value < before.value - self._least_gain:
                return point

    def transfers(self, state: State, slack: float = 0.0) -> list[Transfer]:
        if (work := pricing_cost(state)) > budgets.DEAREST_PRICING:
            return []
        self.run.tick(40_000 + work + 10 * len(self.profile.table.link))
        return best_transfers(self.profile, self.objective, state, slack / self.slope(state))

    def descend(self, point: Scored) -> Scored:
        """Make improving transfers, together where they touch different groups, to a local optimum."""
        passed = []
        while (key := point.state.columns.tobytes()) not in self._leads_to:
            passed.append(key)
            moves = [transfer.move for transfer in self.transfers(point.state)]
            batch, singles = list(disjoint(moves)), [[move] for move in moves[:_SINGLE_TRIES]]
            for attempt in [batch, *singles] if len(batch) > 1 else singles:
                other = self.load(moved(point.state.columns, attempt))
                if other.value < point.value - self._least_gain:
                    point = self._redrawn(other)
                    break
            else:
                self._leads_to[key] = point
        self._leads_to |= dict.fromkeys(passed, self._leads_to[key])
        return self._leads_to[key]

    def _redrawn(self, point: Scored) -> Scored:
        """With the borders of large maps settled. Transfers would take a pricing for every few levels."""
        profile, state = self.profile, point.state
        columns = state.columns.copy()
        for rules, part in zip(profile.rules, profile.parts, strict=True):
            if is_large_map(rules):
                labels, weight = renumber(columns[part]), profile.weight[part]
                points = Points(weight, state.coef[columns[part]] + state.gradient[part] / weight)
                self.run.tick(10 * move_borders(rules.table, points, labels, budgets.SWEEPS))
                columns[part] = len(columns) + part.start + labels
        if np.array_equal(columns, state.columns):
            return point
        return min(point, self.load(columns), key=lambda own: own.value)

    @property
    def optima(self) -> list[Scored]:
        """The local optima found, best first."""
        return sorted(
            {id(point): point for point in self._leads_to.values()}.values(), key=lambda point: point.value
        )

    def wander(self, point: Scored, patience: int, budget: float, rng: np.random.Generator) -> None:
        """Kick and descend, until `patience` kicks in a row find nothing better or the budget is spent."""
        limit, idle = self.run.work + budget, 0
        while pricing_cost(point.state) < budget and idle < patience and self.run.work < limit:
            record = self.best
            landed = self.descend(self._kick(point.state, rng))
            # Taking slightly worse optima lets several kicks add up to a way out.
            if landed.value < point.value + rng.exponential(1.0):
                point = landed
            idle = idle + 1 if self.best is record else 0

    def _kick(self, state: State, rng: np.random.Generator) -> Scored:
        """Regroup a factor or two on noisy estimates, into one group more or fewer."""
        profile, columns = self.profile, state.columns.copy()
        counts = count_groups(profile.table, columns)
        noise, loudness = rng.standard_normal(profile.n_levels)[profile.visiting_rank], rng.uniform(0, 3.0)
        noise *= loudness
        kicked = dict.fromkeys(self._factor_at[rng.integers(profile.n_levels, size=2)].tolist())
        for factor in kicked:
            part, rules = profile.parts[factor], profile.rules[factor]
            weight, own = profile.weight[part], state.columns[part]
            plain = Points(weight, state.coef[own] + state.gradient[part] / weight)
            noisy = Points(weight, plain.mean + noise[part] / np.sqrt(weight * self.slope(state)))
            n_groups = max(1, counts[factor] + rng.integers(-1, 2))
            pieces = None
            if is_large_map(rules) and rng.random() < 0.5:
                pieces = contours(rules, plain.mean, rng.uniform(2, 2 * n_groups + 2), rng.random())
                noisy = plain
            elif rules.shape == GRAPH:
                # Dissolve the groups of the two noisiest levels and one neighbour of theirs.
                loose = np.isin(own, own[np.argsort(noise[part])[-1:]])
                border = rules.links[loose[rules.links].sum(axis=1) == 1].ravel()
                loose |= np.isin(own, own[border[np.argsort(noise[part][border])[:2]]])
                pieces = np.where(loose, len(columns) + np.arange(len(own)), own)
            # A long order is cut at a price and not into `n_groups`, and noise must not buy many cuts.
            price = self.price(state, factor) * (1 + loudness**2 / 2 * is_long(rules))
            labels = propose(rules, noisy, price, self.run.tick, n_groups, pieces, plain)
            if labels is not None:
                columns[part] = len(columns) + part.start + labels
        landed = self.load(columns)
        if len(kicked) == len(profile.parts) or landed.state.columns.tobytes() in self._leads_to:
            return landed
        # The other factors adapt first, or the very next move would undo the kick.
        moves = (transfer.move for transfer in self.transfers(landed.state))
        others = [move for move in moves if self._factor_of[move.levels][0] not in kicked]
        return self.load(moved(landed.state.columns, disjoint(others))) if others else landed


def pricing_cost(state: State) -> float:
    return len(state.columns) * (100 + len(state.coef) * (len(state.coef) / 5 + 6))


@kernel
def _value(table: RuleTable, objective: Objective, columns: Ints, rss: float, coef: Floats) -> float:
    counts = count_groups(table, columns)
    value, rank = misfit(objective, rss), 0
    for factor in range(len(counts)):
        own = columns[table.start[factor] : table.start[factor + 1]]
        if table.ruled[factor]:
            effects = np.empty(len(own))
            for i in range(len(own)):
                effects[i] = coef[own[i]]
            if not (admits(table, factor, own) and in_order(table, factor, own, effects)):
                return np.inf
        rank += counts[factor] - 1
        value += objective.by_groups[table.start[factor] + counts[factor] - 1]
    return value + objective.by_rank[rank]
