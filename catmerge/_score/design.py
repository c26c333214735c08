"""The largest model's design, held as integer codes.

Patsy codes each term so that the model spans all of the term's cells, times its numeric columns. So
one indicator per cell gives the same span, with redundant columns that the rank discounts. Every
candidate is then a map from these columns to fewer: joined levels share a column, a dropped term
has none, and a factor fused to one group turns into the constant with no special case.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._core.arrays import Floats, Ints
from .._core.candidate import Candidate, renumber


@dataclass(frozen=True, eq=False)
class Block:
    """One term's columns: each of its cells, times each of its numeric columns."""

    n_cells: int
    code_row: int  # in Design.codes
    value_rows: tuple[int, ...]  # in Design.values; row 0 is all ones
    levels: dict[int, Ints]  # per searched factor, its level in each cell
    others: Ints  # per cell, a code for the levels of the other factors
    other_sizes: dict[str, int]  # levels of each other factor
    numerics: frozenset[str]

    @property
    def width(self) -> int:
        return self.n_cells * len(self.value_rows)

    @property
    def is_constant(self) -> bool:
        return not (self.levels or self.other_sizes or self.numerics)

    def is_within(self, other: Block) -> bool:
        """Whether each of this term's factors is also the other's."""
        has_cells = (
            self.levels.keys() <= other.levels.keys() and self.other_sizes.keys() <= other.other_sizes.keys()
        )
        return has_cells and self.numerics <= other.numerics

    def cell_groups(self, labels: Sequence[Ints], without: int | None = None) -> Ints:
        """Numbers below `n_cells`, equal for the cells that these groupings join."""
        groups = self.others
        alone = len(self.levels) == 1 and not self.other_sizes
        for factor, levels in self.levels.items():
            if factor != without:
                own = labels[factor][levels]
                groups = (
                    own if alone else np.unique(groups * len(labels[factor]) + own, return_inverse=True)[1]
                )
        return groups


class Layout(NamedTuple):
    """Where a candidate puts each design column; -1 leaves it out."""

    columns: Ints
    n_wide: int
    width: int


class Design:
    """Blocks of columns over `codes` (code rows x rows) and `values` (value rows x rows).

    The categorical term with most cells is the *wide* one. Its columns come first, and their
    cross-products are stored as a diagonal, so that thousands of levels cost linear space. A
    likelihood that couples its rows has no such block, and needs a design that `is_dense`.
    """

    def __init__(
        self, blocks: Sequence[Block], codes: np.ndarray, values: Floats, is_dense: bool = False
    ) -> None:
        self.blocks, self.codes, self.values, self.is_dense = tuple(blocks), codes, values, is_dense
        self.n_rows = codes.shape[1]
        categorical = [t for t, block in enumerate(blocks) if not block.numerics and not is_dense]
        self.wide = max(categorical, key=lambda t: blocks[t].n_cells, default=None)
        self.n_wide = 0 if self.wide is None else blocks[self.wide].n_cells
        order = sorted(range(len(blocks)), key=lambda t: t != self.wide)
        widths = [blocks[t].width for t in order]
        self.width = sum(widths)
        ends = np.cumsum(widths).tolist()
        self.span = {t: slice(end - blocks[t].width, end) for t, end in zip(order, ends, strict=True)}
        self.term_of = np.repeat(np.array(order, np.int64), widths)
        slots = [
            (self.span[t].start + i * blocks[t].n_cells, blocks[t].code_row, row)
            for t in order
            for i, row in enumerate(blocks[t].value_rows)
        ]
        self.slots = np.array(slots, np.int64).reshape(-1, 3)  # first column, code row, value row
        self._searched = [t for t in order if blocks[t].levels]

    def layout(self, candidate: Candidate) -> Layout:
        present = np.zeros(len(self.blocks), np.bool_)
        present[list(candidate.terms)] = True
        columns = np.where(present[self.term_of], np.arange(self.width), -1)
        for term in self._searched:
            if term in candidate.terms:
                block, span = self.blocks[term], self.span[term]
                groups = block.cell_groups(candidate.labels)
                for first in range(span.start, span.stop, block.n_cells):
                    columns[first : first + block.n_cells] = first + groups
        columns = renumber(columns)
        return Layout(
            columns, int(columns[: self.n_wide].max(initial=-1)) + 1, int(columns.max(initial=-1)) + 1
        )

    @property
    def whole(self) -> Layout:
        return Layout(np.arange(self.width), self.n_wide, self.width)

    def level_columns(self, factor: int, candidate: Candidate) -> Ints:
        """(levels, effects): the design column of each effect that a level has, or -1 for an empty cell.

        Two levels are joined by equating their effects. Cells that the other factors' groupings
        already tie are one effect, given by any of their columns.
        """
        parts = []
        for term in self._searched:
            block, span = self.blocks[term], self.span[term]
            if term in candidate.terms and factor in block.levels:
                rest = block.cell_groups(candidate.labels, without=factor)
                for first in range(span.start, span.stop, block.n_cells):
                    part = np.full((len(candidate.labels[factor]), rest.max() + 1), -1)
                    part[block.levels[factor], rest] = first + np.arange(block.n_cells)
                    parts.append(part)
        return np.hstack(parts)

    def nominal_rank(self, terms: frozenset[int], n_groups: Sequence[int]) -> int:
        """The rank that a candidate would have with no empty cell and no collinearity."""
        pieces = {}
        for term in terms:
            block = self.blocks[term]
            sizes = [*((j, n_groups[j]) for j in block.levels), *block.other_sizes.items()]
            for degree in range(len(sizes) + 1):
                for part in combinations(sizes, degree):
                    contrasts = math.prod(size - 1 for _, size in part)
                    pieces[block.numerics, frozenset(part)] = contrasts * len(block.value_rows)
        return sum(pieces.values())

    @cached_property
    def reducing_cost(self) -> float:
        """Roughly the nanoseconds of one pass over the cross-products, dense or sparse."""
        return min(
            self.width * (self.width - self.n_wide), 3 * self.n_rows * len(self.slots) ** 2 + self.width
        )

    def sizes(self, term: int) -> Ints:
        """How many rows each of a term's cells has."""
        return np.bincount(self.codes[self.blocks[term].code_row], minlength=self.blocks[term].n_cells)

    def take(self, rows: Ints) -> Design:
        return Design(
            self.blocks, self.codes.take(rows, axis=1), self.values.take(rows, axis=1), self.is_dense
        )


def rest_of(part: np.ndarray) -> np.ndarray:
    """The complement of a part, which gives each row's share in it as a truth value or a fraction."""
    return ~part if part.dtype == bool else 1 - part
