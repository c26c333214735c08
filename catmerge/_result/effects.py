"""A factor's effects, relative to its base group, and their variances."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.arrays import Floats
from .._model import compat


def coded_effects(result: Any, name: str) -> tuple[list, Floats, Floats] | None:
    """A factor's categories in a statsmodels fit, with their effects and the covariance of those.

    They come from its main effect, or else from its slopes on one numeric column. None if it has neither.
    """
    inner = result._results
    spec = compat.design_info(inner.model)
    for term, subterms in sorted(spec.term_codings.items(), key=lambda item: len(item[0].factors)):
        factor = next((factor for factor in term.factors if factor.name() == name), None)
        others = [spec.factor_infos[other] for other in term.factors if other != factor]
        if factor is not None and len(subterms) == 1 and all(info.num_columns == 1 for info in others):
            coding, columns = subterms[0].contrast_matrices[factor].matrix, spec.term_slices[term]
            covariance = coding @ inner.cov_params()[columns, columns] @ coding.T
            return list(spec.factor_infos[factor].categories), coding @ inner.params[columns], covariance
    return None


def against(effects: Floats, variances: Floats, with_base: Floats, base: Floats) -> tuple[Floats, Floats]:
    """Effects less their mean under the weights `base`, and the standard errors of those differences.

    `with_base` is the effects' covariance times `base`.
    """
    return effects - base @ effects, np.sqrt(np.maximum(variances - 2 * with_base + base @ with_base, 0))


def merged_effects(result: Any, name: str, labels: list[str], base: int) -> tuple[Floats, Floats]:
    """Per group; NaN where the fit has none."""
    if len(labels) == 1:
        return np.zeros(1), np.zeros(1)
    effect, error = np.full((2, len(labels)), np.nan)
    if (found := coded_effects(result, name)) is not None:
        categories, effects, covariance = found
        number = {label: group for group, label in enumerate(labels)}
        groups = np.array([number[category] for category in categories])
        weights = (groups == (base if base in groups else groups[0])).astype(float)
        effect[groups], error[groups] = against(effects, covariance.diagonal(), covariance @ weights, weights)
    return effect, error
