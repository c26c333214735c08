"""Checking that a model's frame still gives the arrays that it was built with."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from .._families import compat
from .._formula import syntax
from ..errors import CatmergeError
from .factors import Categorical, Evaluated, Numeric
from .source import EDITED, Source


def check_unedited(model: Any, source: Source, factors: dict[str, Evaluated], response: np.ndarray) -> None:
    """Refuse a model whose arrays are not what its frame now gives.

    Each block of the design is checked along one generic direction, which needs no second design.
    """
    spec, rows, rng = compat.design_info(model), source.usable, np.random.default_rng(0)
    stored = np.asarray(model.data.orig_endog, float).reshape(rows.sum(), -1)
    if stored.shape != response[rows].shape or not np.allclose(stored, response[rows], rtol=1e-9, atol=0):
        raise CatmergeError(EDITED.format("the response"))
    n_terms = sum(source.kind.has_constant or bool(term) for term in syntax.parse(source.formula.template)[1])
    if model.exog.shape[1] != len(spec.column_names) or len(spec.terms) != n_terms:
        raise CatmergeError(EDITED.format("its columns"))
    for term, subterms in spec.term_codings.items():
        directions, expected, size = [], np.zeros(rows.sum()), np.zeros(rows.sum())
        for subterm in subterms:
            product = np.ones(rows.sum())
            parts: list[Any] = []
            for own in subterm.factors:
                factor = factors[own.code]
                if isinstance(factor, Numeric):
                    matrix, index = factor.values, rows
                else:
                    matrix, index = subterm.contrast_matrices[own].matrix, factor.codes[rows]
                    if (index := _as_fitted(factor, spec.factor_infos[own].categories)[index]).min() < 0:
                        raise CatmergeError(EDITED.format(factor.name))
                parts.append(rng.uniform(1, 2, matrix.shape[1]))
                product *= (matrix @ parts[-1])[index]
            directions.append(reduce(np.kron, [np.ones(1), *reversed(parts)]))
            expected, size = expected + product, size + np.abs(product)
        found = model.exog[:, spec.term_slices[term]] @ np.concatenate([np.empty(0), *directions])
        if not (np.abs(found - expected) <= 1e-7 * size + 1e-12 * np.nanmean(size)).all():
            raise CatmergeError(EDITED.format(term.name()))


def _as_fitted(factor: Categorical, categories: tuple) -> np.ndarray:
    """Each group's place among the fitted categories, or -1; the last entry is for missing values."""
    fitted = pd.Index(categories, dtype=object, tupleize_cols=False)
    return np.append(fitted.get_indexer(factor.grouping.categories), -1)
