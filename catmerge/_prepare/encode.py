"""From evaluated factors to the coded design."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._core.arrays import Floats, Ints
from .._core.space import Space
from .._formula.learning import is_matrix, matrix_refusal
from .._score.design import Block, Design
from .._score.sparse import MOST_CARRIED, MOST_ENTRIES, MOST_NARROW, fits_densely
from ..errors import CatmergeError, check_magnitude
from .factors import Categorical, Numeric
from .terms import Catalogue

MOST_COLUMNS = 500_000  # of the design, where only main effects are searched


class Coding:
    """The factors on the rows used: categorical ones as numbers of the groups present."""

    def __init__(self, catalogue: Catalogue, rows: Ints) -> None:
        self.codes: dict[str, np.ndarray] = {}
        self.present: dict[str, Ints] = {}
        self.values: dict[str, Floats] = {}
        # Only a main effect that must stay can be relied on to span the untreated cells.
        staying = [term for t, term in enumerate(catalogue.terms) if len(term) > 1 or t in catalogue.lower]
        treatments = catalogue.treatments(staying)
        for code in dict.fromkeys(code for term in catalogue.terms for code in term):
            factor = catalogue.factors[code]
            if isinstance(factor, Numeric):
                self.values[code] = factor.values.T.take(rows, axis=1)
                if np.isinf(self.values[code]).any():
                    raise CatmergeError(
                        f"{factor.name} has infinite values, as the log of 0 gives. Correct or drop those "
                        "rows."
                    )
                check_magnitude(factor.name, np.abs(self.values[code]).max(initial=0))
            elif (matrix := _reduced_contrast(factor, code in catalogue.searched)) is not None:
                self.values[code] = matrix.T.take(factor.codes[rows], axis=1)
            elif code in treatments and len(arms := np.unique(factor.codes[rows])) > 1:
                self.values[code] = 1.0 * (arms[1:, None] == factor.codes[rows])
            else:
                own = factor.codes.take(rows)
                seen = np.bincount(own) > 0
                self.present[code] = np.flatnonzero(seen)
                self.codes[code] = own if seen.all() else (np.cumsum(seen, dtype=np.int32) - 1)[own]


def _reduced_contrast(factor: Categorical, searched: bool) -> Floats | None:
    """A contrast matrix with too few columns to span the levels acts as numeric scores."""
    contrast = factor.column.contrast
    if not is_matrix(contrast):
        return None
    if searched:
        raise CatmergeError(matrix_refusal(factor.variable))
    matrix = np.asarray(getattr(contrast, "matrix", contrast), float)
    return matrix if matrix.shape[1] < len(matrix) - 1 else None


def build_design(catalogue: Catalogue, coding: Coding, space: Space, weight: Floats) -> Design:
    n_rows = len(weight)
    cells = [frozenset(code for code in term if code in coding.codes) for term in catalogue.terms]
    code_rows: list[np.ndarray] = [np.zeros(n_rows, np.int32)]
    tables: dict[frozenset[str], tuple[int, dict[str, Ints]]] = {frozenset(): (0, {})}
    for own in dict.fromkeys(filter(None, cells)):
        row, levels = _cross([code for code in coding.codes if code in own], coding)
        tables[own] = len(code_rows), levels
        code_rows.append(row)
    _check_size(catalogue, coding, [len(next(iter(tables[own][1].values()), [0])) for own in cells])

    value_rows, blocks = [np.ones(n_rows)], []
    for number, (term, own) in enumerate(zip(catalogue.terms, cells, strict=True)):
        numerics = [code for code in term if code not in own]
        first = len(value_rows)
        if numerics:
            product = coding.values[numerics[0]]
            for code in numerics[1:]:
                product = (product[:, None] * coding.values[code]).reshape(-1, n_rows)
            # Centring is harmless only where every model with this term also has its cells.
            company = space.locked | {
                u for u in space.needs[number] if u in space.start or number not in space.start
            }
            centre = any(cells[u] >= own and len(cells[u]) == len(catalogue.terms[u]) for u in company)
            value_rows += [standardise(column, weight, centre) for column in product]
        code_row, levels = tables[own]
        n_cells = len(next(iter(levels.values()), [0]))
        others = np.zeros(n_cells, np.int64)
        sizes = {code: len(coding.present[code]) for code in levels if code not in catalogue.searched}
        for code, size in sizes.items():
            others = pd.factorize(others * size + levels[code])[0]
        searched = {catalogue.searched.index(code): levels[code] for code in levels if code not in sizes}
        rows = tuple(range(first, len(value_rows))) or (0,)
        blocks.append(Block(n_cells, code_row, rows, searched, others, sizes, frozenset(numerics)))
    return Design(blocks, np.array(code_rows, np.int32), np.array(value_rows))


def _cross(codes: list[str], coding: Coding) -> tuple[np.ndarray, dict[str, Ints]]:
    """Each row's cell among those that occur, and each factor's level in each cell."""
    cell, levels = coding.codes[codes[0]], {codes[0]: np.arange(len(coding.present[codes[0]]))}
    for code in codes[1:]:
        size = len(coding.present[code])
        cell, found = pd.factorize(cell.astype(np.int64) * size + coding.codes[code], sort=True)
        levels = {other: own[found // size] for other, own in levels.items()} | {code: found % size}
    return cell, levels


def standardise(column: Floats, weight: Floats, centre: bool) -> Floats:
    """Scaled to mean square 1, since cross-products square the condition number."""
    total, size = weight.sum(), np.abs(column).max()
    column = column / (size or 1.0) if not 1e-100 < size < 1e100 else column
    if centre:
        column = column - np.einsum("i,i", weight, column) / total
    spread = np.sqrt(np.einsum("i,i,i", weight, column, column) / total)
    return (
        column / spread
        if spread > 1e-14 * (size if 1e-100 < size < 1e100 else 1.0)
        else np.zeros(len(column))
    )


def _check_size(catalogue: Catalogue, coding: Coding, n_cells: list[int]) -> None:
    """Main effects may be many and large. All else has to fit in a dense matrix, or in statsmodels."""
    widths, is_simple = [], []
    interacting = {code for term in catalogue.terms if len(term) > 1 for code in term}
    for term, count in zip(catalogue.terms, n_cells, strict=True):
        numerics = [len(coding.values[code]) for code in term if code in coding.values]
        widths.append((count * int(np.prod(numerics)), not numerics, catalogue.name(term)))
        is_simple.append(len(term) == 1 and term[0] in catalogue.searched and term[0] not in interacting)
    if interacting.isdisjoint(catalogue.searched) and sum(own[0] for own in widths) <= MOST_COLUMNS:
        rest = [own for own, simple in zip(widths, is_simple, strict=True) if not simple]
        widths = rest if sum(own[0] for own in rest) <= MOST_CARRIED else widths
    width, wide = sum(own[0] for own in widths), max((own[0] for own in widths if own[1]), default=0)
    if not fits_densely(wide, width):
        largest = ", ".join(f"{name} ({count:,})" for count, _, name in sorted(widths, reverse=True)[:3])
        raise CatmergeError(
            f"The largest model has {width:,} columns, and beside a factor of {wide:,} levels the limit is "
            f"{min(MOST_NARROW, MOST_ENTRIES // width):,} more, unless nearly all are main effects of Merge "
            f"factors. Narrow the scope or coarsen a factor. The widest terms are {largest}."
        )
