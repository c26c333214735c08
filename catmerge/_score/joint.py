"""The score of several models that share their groupings.

The models' terms stand side by side in one design, which has no rows. Its deviance is the sum of the
models' misfits, each in its criterion's units and less that of its largest model, so that families and
scales may differ. Its quadratic is block diagonal. A level then has an effect in each model, as it has
in an interaction, and the searches that handle interactions need to know no more.

Which columns add rank is judged against the heaviest column, and one model's units may dwarf another's.
So each model's coefficients are scaled to give its heaviest column a weight of 1.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from .._core.arrays import Floats, Ints
from .._core.candidate import Candidate, Fit, renumber
from .._core.criterion import Criterion
from .contract import Score
from .design import Block, Design
from .gram import Gram
from .products import CrossProducts


@dataclass(frozen=True, eq=False)
class Member:
    """One of the models."""

    score: Score
    criterion: Criterion
    largest: Fit
    factors: list[tuple[int, Ints]]  # per searched factor: its joint number, and its levels' joint numbers

    def candidate(self, joint: Candidate) -> Candidate:
        labels = tuple(renumber(joint.labels[j][levels]) for j, levels in self.factors)
        return Candidate(self.largest.candidate.terms, labels)

    def excess(self, deviance: float) -> float:
        return self.criterion.misfit(deviance) - self.criterion.misfit(self.largest.deviance)

    def blocks(self, tag: str) -> list[Block]:
        """The tag keeps a term apart from its like in other models, and lets it lack some levels."""
        return [
            replace(
                block,
                levels={self.factors[j][0]: self.factors[j][1][own] for j, own in block.levels.items()},
                other_sizes=block.other_sizes | {tag: 1},
                numerics=block.numerics | {tag},
            )
            for block in self.score.design.blocks
        ]


@dataclass(frozen=True, eq=False)
class JointFit(Fit):
    parts: tuple[Fit, ...] = ()


class JointScore:
    is_increasing = True

    def __init__(self, members: list[Member]) -> None:
        self.members = members
        self.is_convex = all(own.score.is_convex for own in members)
        self.is_quadratic = all(own.score.is_quadratic and not own.criterion.logarithmic for own in members)
        blocks: list[Block] = []
        self._columns, self._scales, first = [], [], 0
        for number, own in enumerate(members):
            blocks += own.blocks(f"model {number}")
            design = own.score.design
            # A model has its widest term first, and the joint design has all terms in order.
            self._columns.append(first + np.argsort(np.argsort(design.term_of, kind="stable")))
            weight = own.criterion.slope(own.largest.deviance) * own.score.quadratic(own.largest).squares
            self._scales.append(float(np.sqrt(weight.max())) or 1.0)
            first += design.width
        self.design = Design(blocks, np.empty((1, 0), np.int32), np.empty((1, 0)), is_dense=True)
        self._around = lru_cache(maxsize=1)(self._quadratic)  # a search asks about one fit many times

    def fit(self, candidate: Candidate, near: Fit | None = None) -> JointFit:
        nearby = near.parts if isinstance(near, JointFit) else [None] * len(self.members)
        parts = tuple(
            own.score.fit(own.candidate(candidate), start)
            for own, start in zip(self.members, nearby, strict=True)
        )
        coef = np.zeros(self.design.width)
        for part, columns, scale in zip(parts, self._columns, self._scales, strict=True):
            coef[columns] = scale * part.coef
        return JointFit(
            candidate,
            sum(own.excess(part.deviance) for own, part in zip(self.members, parts, strict=True)),
            sum(part.rank for part in parts),
            coef,
            all(part.converged for part in parts),
            any(part.diverging for part in parts),
            parts,
        )

    def _split(self, coef: Floats) -> list[tuple[Member, Floats]]:
        each = zip(self.members, self._columns, self._scales, strict=True)
        return [(own, coef[columns] / scale) for own, columns, scale in each]

    def deviance(self, coef: Floats) -> float:
        return sum(own.excess(own.score.deviance(part)) for own, part in self._split(coef))

    def rank(self, candidate: Candidate) -> int:
        return sum(own.score.rank(own.candidate(candidate)) for own in self.members)

    def quadratic(self, fit: Fit) -> Gram:
        return self._around(fit)

    def _quadratic(self, fit: JointFit) -> Gram:
        each = zip(self.members, fit.parts, strict=True)
        return self._stacked([(own.score.quadratic(part), part.coef, part.deviance) for own, part in each])

    def expansion(self, coef: Floats) -> Gram:
        return self._stacked(
            [(own.score.expansion(part), part, own.score.deviance(part)) for own, part in self._split(coef)]
        )

    def _stacked(self, parts: list[tuple[CrossProducts, Floats, float]]) -> Gram:
        """From each model's quadratic, and the coefficients and deviance at which it was taken."""
        body = np.zeros((self.design.width + 1, self.design.width + 1))
        for own, columns, scale, (products, coef, deviance) in zip(
            self.members, self._columns, self._scales, parts, strict=True
        ):
            slope, places = own.criterion.slope(deviance), np.append(columns, -1)
            units = np.append(np.full(len(columns), 1 / scale), 1.0)
            body[np.ix_(places, places)] += slope * products.dense() * units * units[:, None]
            body[-1, -1] += own.excess(deviance) - slope * products.rss(coef)
        return Gram(np.empty(0), body)

    def level_means(self, fit: Fit, term: int) -> tuple[Floats, Floats, float, bool]:
        raise NotImplementedError("A shared factor has no one main effect, so no search asks for this.")

    def cost(self, fit: Fit) -> float:
        assert isinstance(fit, JointFit)
        return sum(own.score.cost(part) for own, part in zip(self.members, fit.parts, strict=True))
