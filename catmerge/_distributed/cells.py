"""The chosen model's cells, which are all that statsmodels is given."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from .._core.arrays import Floats, Ints
from .._core.candidate import Candidate
from .._families.cells import without_offset
from .._families.fitting import Fitting
from .._families.glm_kinds import LeastSquares
from .._families.kinds import KINDS
from .._formula.crossing import cells_of
from .._prepare.factors import Categorical, Numeric
from .._prepare.prepare import Prepared
from .._score.design import Design
from ..errors import CatmergeError
from .figures import restating
from .part import Part
from .problem import PartitionedProblem
from .sketch import factors_by_row

_MOST_ENTRIES = 20_000_000  # of statsmodels' design, of which its fit holds about ten copies

Table = tuple[Ints, Floats]  # (code rows, cells) of groups; (3, cells) of rows, weight and weighted response


def on_cells(sketch: Prepared, problem: PartitionedProblem, candidate: Candidate, rank: int) -> Prepared:
    """The problem on a candidate's cells, in each of which one level stands for its group."""
    design, factors = sketch.problem.design, factors_by_row(sketch)
    labels = [np.arange(own.max() + 1) for own in design.codes]
    for block in design.blocks:
        for factor in block.levels:
            labels[block.code_row] = candidate.labels[factor]
    most = _MOST_ENTRIES // rank
    groups, sums = problem.parts.total(partial(_table, labels, most), partial(_joined, most))
    if groups.shape[1] == 1:  # statsmodels needs two rows
        groups, sums = groups.repeat(2, axis=1), sums.repeat(2, axis=1) / 2
    count, weight, y = sums[0], sums[1], sums[2] / sums[1]

    frame, evaluated, codes = {}, dict(sketch.catalogue.factors), np.zeros(groups.shape, np.int32)
    for row, (code, own) in factors.items():
        examples = np.unique(labels[row][design.codes[row]], return_index=True)[1][groups[row]]
        frame[own.variable] = sketch.source.frame[own.variable].array[examples]
        evaluated[code], codes[row] = _taken(own, examples), design.codes[row, examples]
    ((code, left),) = sketch.left.items()
    (name,) = set(sketch.source.frame) - set(frame)

    is_plain = isinstance(sketch.source.kind, LeastSquares)
    source = replace(
        sketch.source,
        frame=pd.DataFrame(frame | {name: y}),
        kind=KINDS["WLS" if is_plain else "GLM"],
        arrays={"weights": weight} if is_plain else {"freq_weights": count, "var_weights": weight / count},
        usable=np.ones(len(y), np.bool_),
        array_columns={},
    )
    design = Design(design.blocks, codes, np.ones((1, len(y))))
    response = replace(
        problem.response,
        kind=restating(source.kind, problem, design, design.layout(candidate)),
        fitting=Fitting({} if is_plain else {"scale": 1.0}),  # cells may leave nothing to estimate it from
        y=y,
        frequency=count,
        precision=weight / count,
        trials=np.ones(len(y)),
        offset=None,
    )
    level_codes = [codes[block.code_row] for block in design.blocks if block.levels]
    return replace(
        sketch,
        problem=replace(sketch.problem, design=design, response=response, level_codes=level_codes),
        source=source,
        catalogue=replace(sketch.catalogue, factors=evaluated),
        left={code: Numeric(code, left.name, y[:, None])},
        endog=y[:, None],
        rows=np.arange(len(y)),
        n_dropped=problem.survey.n_read - problem.survey.n_rows,
        holds_cells=True,
    )


def _taken(factor: Categorical, rows: Ints) -> Categorical:
    column, values = (replace(own, codes=own.codes[rows]) for own in (factor.column, factor.values))
    return replace(factor, column=column, values=values, codes=factor.codes[rows])


def _table(labels: list[Ints], most: int, part: Part) -> Table:
    response, (y, weight) = part.response, without_offset(part.response)
    groups = np.array([own.astype(np.int32)[codes] for own, codes in zip(labels, part.codes, strict=True)])
    return _collapsed(groups, np.array([response.frequency, weight, weight * y]), most)


def _joined(most: int, one: Table, other: Table) -> Table:
    return _collapsed(np.hstack([one[0], other[0]]), np.hstack([one[1], other[1]]), most)


def _collapsed(groups: Ints, sums: Floats, most: int) -> Table:
    cell, example = cells_of(groups, groups.shape[1])
    if len(example) > most:
        raise CatmergeError(
            f"The chosen model has more than {most:,} cells, which is too many for statsmodels to fit in one "
            "process. Set max_groups on the finest factors, or leave a factor out."
        )
    return groups[:, example], np.array([np.bincount(cell, own) for own in sums])
