"""The unmerged model, and its predictions for new rows.

It may have thousands of columns, so it is fitted on the search's integer codes and not by statsmodels.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from patsy import PatsyError

from .._core.arrays import Floats
from .._core.candidate import Fit
from .._families import dispersion
from .._families.cells import without_offset
from .._families.response import Response
from .._formula import syntax
from .._formula.column import read_column
from .._formula.formula import Factor
from .._prepare.encode import Coding, build_design
from .._prepare.factors import Evaluated, Numeric
from .._prepare.prepare import Prepared, prepare
from .._prepare.problem import Problem
from .._score.contract import RowScore
from .._score.linear import LinearScore
from .._score.rows import predict
from .._score.sparse import fits_densely
from ..errors import CatmergeError, listing
from .record import Rows
from .sample import Sample, numeric_columns

_MOST_WORK = 2e10  # products, in factorising the columns beside the largest factor


def prepare_unmerged(rows: Rows) -> Prepared:
    source = replace(rows.source.restricted(rows.part), formula=rows.unmerged)
    return prepare(source, None, {}, {"lower": "~ ."}, "none", "marked")


def has_errors(problem: Problem) -> bool:
    """Whether the unmerged model's covariance takes seconds and not hours."""
    design = problem.design
    return design.width * (design.width - design.n_wide) ** 2 < _MOST_WORK and fits_densely(
        design.n_wide, design.width
    )


def plain_score(problem: Problem) -> RowScore:
    """A score whose coefficients are the whole fit, where a linear search keeps part of it by row."""
    if not (response := problem.response).is_linear:
        return problem.score()
    return LinearScore(problem.design, *without_offset(response))


def scale_of(response: Response, score: RowScore, fit: Fit, merged_scale: float) -> float:
    """The unmerged model's own scale, if the chosen model estimates one."""
    if merged_scale == 1 or response.scale is not None or fit.rank >= response.n_obs:
        return merged_scale
    return dispersion.pearson(score, fit) / (response.n_obs - fit.rank)


def unmerged_predictor(fitted: Rows, frame: pd.DataFrame, sample: Sample) -> Floats:
    """Without the offset. A row in a level or cell that had no rows keeps the chosen model's.

    The fitted rows and the new ones share one design, in which the new ones have no weight.
    """
    prepared = prepare_unmerged(fitted)
    problem, n_fitted = prepared.problem, len(prepared.rows)
    factors: dict[str, Evaluated] = {}
    is_known = np.ones(len(sample.rows), np.bool_)
    for code, factor in prepared.catalogue.factors.items():
        new = _evaluate(factor, prepared, frame)[sample.rows]
        if isinstance(factor, Numeric):
            factors[code] = replace(factor, values=np.vstack([factor.values[prepared.rows], new]))
        else:
            factors[code] = replace(factor, codes=np.append(factor.codes[prepared.rows], new))
            is_known &= np.isin(new, factor.codes[prepared.rows])

    catalogue, known = replace(prepared.catalogue, factors=factors), np.flatnonzero(is_known)
    coding = Coding(catalogue, np.append(np.arange(n_fitted), n_fitted + known))
    weight = np.append(problem.response.prior, np.zeros(len(known)))
    design = build_design(catalogue, coding, problem.bare_space, weight)
    problem = replace(problem, design=design.take(np.arange(n_fitted)))
    coef = plain_score(problem).fit(problem.bare_space.largest).coef
    has_cell = np.all([np.isin(own[n_fitted:], own[:n_fitted]) for own in design.codes], axis=0)
    eta = sample.eta.copy()
    eta[known[has_cell]] = predict(design, coef)[n_fitted:][has_cell]
    return eta


def _evaluate(factor: Evaluated, prepared: Prepared, frame: pd.DataFrame) -> np.ndarray:
    source = prepared.source
    if lacking := [n for n in sorted(syntax.names_in(factor.code)) if n in source.frame and n not in frame]:
        raise CatmergeError(f"the data lack {listing(lacking)}")
    try:
        value = Factor(factor.code, source.formula.env).raw(frame, source.frame)
    except PatsyError as error:
        raise CatmergeError(f"{factor.code} cannot be evaluated on these rows") from error
    if isinstance(factor, Numeric):
        return numeric_columns(value, factor.name)
    column = factor.grouping.read(read_column(value))
    return factor.grouping.numbers(column)[column.codes]
