"""Regrouping a factor of many levels that have several effects each, with all else held still.

No row has two levels of one factor. So with the other coefficients fixed, the deviance is a sum of
small quadratics, one for each level, and every shift and every cut of a sorted group is priced in one
pass. Fitting again can only lower the deviance further, so these prices never promise too much.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..._core.arrays import Floats, Ints
from ..._core.candidate import members
from ..._core.rules import ENOUGH, NOMINAL, Rules
from ..moves import Estimate, Move
from ..outcome import Trial
from ..run import Run

_MOST_KEYS = 4


def sort_keys(rules: Rules, pulls: Floats) -> np.ndarray:
    """What to sort levels by before cutting: their order, or else the residual effects that vary most."""
    if rules.order is not None:
        return np.argsort(rules.table.sequence)[None]
    return pulls.T[np.argsort(-pulls.std(axis=0))[:_MOST_KEYS]]


class Levels:
    """Moving a level's effects by d changes the deviance by `d' curvature d - 2 d' gradient`."""

    def __init__(self, run: Run, current: Trial, factor: int) -> None:
        design, model = run.score.design, current.candidate
        self.factor, self.rules, self.labels = factor, run.space.rules[factor], model.labels[factor]
        layout = design.layout(model.regroup({factor: np.arange(self.rules.n_levels)}))
        products, coef = run.score.quadratic(current.fit).reduce(layout), np.zeros(layout.width + 1)
        coef[layout.columns] = current.fit.coef
        columns = np.append(layout.columns, -1)[design.level_columns(factor, model)]
        has = columns >= 0
        level, a, b = np.nonzero(has[:, :, None] & has[:, None, :])
        self.curvature = np.zeros((*columns.shape, columns.shape[1]))
        self.curvature[level, a, b] = products.entries(columns[level, a], columns[level, b])
        self.gradient = np.append(products.gradient(coef[:-1]), 0)[columns]
        self.effects = np.zeros((model.n_groups[factor], columns.shape[1]))  # of each group
        level, a = np.nonzero(has)
        self.effects[self.labels[level], a] = coef[columns[level, a]]
        self._ridge = 100 * products.floor * np.eye(columns.shape[1])
        run.tick(1e6 + 10 * design.reducing_cost + self.curvature.size * (20 + columns.shape[1]))

    def shift_changes(self) -> Floats:
        """(levels, groups): the change in deviance as a level moves; infinite where it plainly may not."""
        steps = self.effects - self.effects[self.labels, None]
        changes = np.sum(steps * (steps @ self.curvature - 2 * self.gradient[:, None]), axis=2)
        allowed = np.full(changes.shape, self.rules.shape == NOMINAL)
        for one, other in (self.rules.links.T, self.rules.links.T[::-1]):
            allowed[one, self.labels[other]] = True
        allowed[self.rules.special] = True
        for one, other in (self.rules.apart.T, self.rules.apart.T[::-1]):
            allowed[one, self.labels[other]] = False
        parent, of_group = self.rules.table.parent, np.zeros(len(self.effects), np.int64)
        of_group[self.labels] = parent
        allowed &= (parent[:, None] == of_group) & (np.bincount(self.labels)[self.labels, None] > 1)
        allowed[np.arange(len(changes)), self.labels] = False
        return np.where(allowed, changes, np.inf)

    def shifts(self) -> Iterator[Move]:
        """Each level's best shift, the most promising first."""
        changes = self.shift_changes()
        least, targets = changes.min(axis=1), changes.argmin(axis=1).tolist()
        for level in np.argsort(least, kind="stable")[: np.isfinite(least).sum()].tolist():
            yield Move("shift", None, self.factor, np.array([level]), int(self.labels[level]), targets[level])

    def nearest(self) -> Ints:
        """The labels after every shift that helps, made at once."""
        changes = self.shift_changes()
        return np.where(changes.min(axis=1) < 0, changes.argmin(axis=1), self.labels)

    def splits(self) -> list[Estimate]:
        """The best cut of each group along each key, the most promising first."""
        found, squares = [], np.einsum("kii->ki", self.curvature)
        keys = sort_keys(self.rules, self.gradient / np.maximum(squares, 1e-300))
        for source, group in enumerate(members(self.labels)):
            for key in keys if len(group) > 1 else ():
                ranked = group[np.argsort(key[group], kind="stable")]
                gains = self._leading_gains(ranked) + self._leading_gains(ranked[::-1])[::-1]
                if np.isfinite(gains[cut := int(gains.argmax())]):
                    part = np.sort(ranked[: cut + 1])
                    found.append(Estimate(-gains[cut], Move("split", None, self.factor, part, source)))
        return sorted(found, key=lambda estimate: estimate.change)

    def _leading_gains(self, ranked: Ints) -> Floats:
        """What each leading run gains by effects of its own, if it is large enough to have them."""
        curvature, gradient, sizes = (
            np.cumsum(own[ranked[:-1]], axis=0)
            for own in (self.curvature, self.gradient, self.rules.table.sizes)
        )
        steps = np.linalg.solve(curvature + self._ridge, gradient[:, :, None])[:, :, 0]
        return np.where((sizes >= ENOUGH).all(axis=1), np.sum(steps * gradient, axis=1), -np.inf)
