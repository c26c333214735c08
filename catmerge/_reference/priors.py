"""Which effects are pooled, and toward what.

Every prior here says that some differences are small, so all of them are springs on the edges of one
graph. Nominal levels are tied to zero, or to their parent; ordered ones to the next level, which is a
random walk; places to their neighbours. The edges of one prior share a strength, which is estimated.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._core.arrays import Floats, Ints
from .._core.feasible import components
from .._core.rules import NOMINAL, Rules
from .._core.space import Space
from .._score.design import Block, Design

GROUND = -1  # the end of an edge that is held at zero


@dataclass(frozen=True, eq=False)
class Effects:
    """The columns of a term that has searched factors: its cells, times one of its numeric columns."""

    term: int
    columns: Ints
    code_row: int
    value_row: int
    factors: tuple[int, ...]
    rules: Rules | None  # if the cells are one factor's levels

    @property
    def shape(self) -> int:
        return NOMINAL if self.rules is None else self.rules.shape


@dataclass(frozen=True, eq=False)
class Pooling:
    """Coefficients are for the design's columns and then for `extra` ones, which are sums of those.

    An extra column is a parent's effect, or the common effect of levels where no term stands for it.
    """

    effects: list[Effects]
    extra: sparse.csr_array | None  # (design columns, extra columns)
    edges: Ints  # (edges, 2)
    prior: Ints  # of each edge
    ranks: Floats  # by prior, the number of differences that it governs
    owners: Ints  # by prior, its place in `effects`
    anchors: Ints  # columns held near zero only because their neighbours leave a constant free
    width: int
    is_coupled: bool  # every column has a cross-product with every other

    @cached_property
    def is_dense(self) -> bool:
        """Whether factorising beats iterating, which is quickest where one factor has most of the columns."""
        if self.is_coupled:
            return True
        widest = max((len(own.columns) for own in self.effects), default=0)
        most = 1200 if len(self.effects) < 50 else 4000  # each term takes several solves
        return self.width <= 300 or not self.effects or (self.width <= most and self.width - widest > 150)

    def on_design(self, coef: Floats) -> Floats:
        if self.extra is None:
            return coef
        n_design = self.extra.shape[0]
        return coef[:n_design] + self.extra @ coef[n_design:]

    def extended(self, rows: Any) -> Any:
        """A vector or matrix with a row for each design column, given rows for the extra ones too."""
        if self.extra is None:
            return rows
        parts = [rows, self.extra.T @ rows]
        return sparse.vstack(parts, format="csr") if sparse.issparse(rows) else np.concatenate(parts)

    def prior_between(self, a: int, b: int) -> int:
        return int(self.prior[np.flatnonzero((self.edges == (a, b)).all(axis=1))[0]])

    def differences(self, coef: Floats) -> Floats:
        padded = np.concatenate([coef, np.zeros((1, *coef.shape[1:]))])
        return padded[self.edges[:, 0]] - padded[self.edges[:, 1]]


def pooling_of(design: Design, space: Space) -> Pooling:
    effects = [
        Effects(
            term,
            np.arange(block.n_cells) + design.span[term].start + number * block.n_cells,
            block.code_row,
            value_row,
            tuple(block.levels),
            space.rules[next(iter(block.levels))]
            if len(block.levels) == 1 and not block.other_sizes
            else None,
        )
        for term, block in enumerate(design.blocks)
        for number, value_row in enumerate(block.value_rows if block.levels else ())
    ]
    sums: list[tuple[Ints, Ints]] = []  # design columns, and the extra column that each is part of
    priors: list[tuple[Ints, int, int]] = []  # edges, rank and owner
    anchors, width = [], design.width
    for owner, own in enumerate(effects):
        block, rules = design.blocks[own.term], own.rules
        if not any(_is_margin(other, block) for other in design.blocks):
            sums.append((own.columns, width + block.others))
            width += int(block.others.max()) + 1
        if rules is not None and rules.parents is not None:
            sums.append((own.columns, width + rules.parents))
            priors.append((*_grounded(width + np.arange(rules.parents.max() + 1)), owner))
            width += int(rules.parents.max()) + 1
        if rules is None or rules.shape == NOMINAL or not len(rules.links):
            priors.append((*_grounded(own.columns), owner))
            continue
        sizes = design.sizes(own.term)
        linked = np.unique(rules.links)
        anchors.append(anchor := own.columns[linked[sizes[linked].argmax()]])
        rank = len(linked) - len(np.unique(components(rules.n_levels, rules.links)[linked]))
        priors.append((own.columns[rules.links], rank, owner))
        if len(loose := np.delete(own.columns, linked)):  # special levels and islands
            priors.append((np.column_stack([loose, np.full(len(loose), anchor)]), len(loose), owner))
    extra = None
    if sums:
        rows, columns = map(np.concatenate, zip(*sums, strict=True))
        shape = design.width, width - design.width
        extra = sparse.csr_array((np.ones(len(rows)), (rows, columns - design.width)), shape=shape)
    return Pooling(
        effects,
        extra,
        np.concatenate([np.empty((0, 2), np.int64), *(own[0] for own in priors)]),
        np.repeat(np.arange(len(priors)), [len(own[0]) for own in priors]),
        np.array([own[1] for own in priors], float),
        np.array([own[2] for own in priors], np.int64),
        np.array(anchors, np.int64),
        width,
        design.is_dense,
    )


def _grounded(columns: Ints) -> tuple[Ints, int]:
    return np.column_stack([columns, np.full(len(columns), GROUND)]), len(columns)


def _is_margin(other: Block, block: Block) -> bool:
    """Whether `other` spans what is left of a term once its searched factors are fused away."""
    has_cells = other.other_sizes.keys() >= block.other_sizes.keys()
    return not other.levels and other.numerics == block.numerics and has_cells
