"""A factor's effects, relative to its base group, and their variances."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Bools, Floats, Ints
from .._families import compat

_INFINITE = 30  # a standard error on the scale of a log or logit, which only separation gives


class Coded(NamedTuple):
    """A factor's effects in a statsmodels fit, by category."""

    categories: list
    effects: Floats
    covariance: Floats
    null: Floats  # (categories, directions) in which the effects can move without changing the fit

    def against(self, weight: Floats) -> tuple[Floats, Floats]:
        """As `against`, with NaN where the data do not determine the difference."""
        base, lost = reference(weight, self.null)
        with np.errstate(invalid="ignore"):  # a saturated fit has no scale
            effect, error = against(self.effects, self.covariance.diagonal(), self.covariance @ base, base)
        return np.where(lost, np.nan, effect), np.where(lost, np.nan, error)


def coded_effects(inner: Any, name: str, places: Ints, covariance: Floats | None = None) -> Coded | None:
    """From the main effect, or else from the slopes on one other column. None if there is neither.

    `places` are those of the design's coefficients among the parameters.
    """
    spec, params = compat.design_info(inner.model), np.ravel(inner.params, order="F")
    for term, subterms in sorted(spec.term_codings.items(), key=lambda item: len(item[0].factors)):
        factor = next((factor for factor in term.factors if factor.name() == name), None)
        if factor is None or len(subterms) > 1:
            continue
        coding, columns = subterms[0].contrast_matrices[factor].matrix, spec.term_slices[term]
        if coding.shape[1] == subterms[0].num_columns:
            with np.errstate(invalid="ignore"):
                covariance = inner.cov_params() if covariance is None else covariance
                covariance = (
                    coding @ np.asarray(covariance)[np.ix_(places[columns], places[columns])] @ coding.T
                )
            categories = list(spec.factor_infos[factor].categories)
            return Coded(
                categories, coding @ params[places[columns]], covariance, coding @ _null(inner, columns)
            )
    return None


def _null(inner: Any, columns: slice) -> Floats:
    """These columns' part of the design's null space, along which statsmodels' estimates are arbitrary."""
    exog = inner.model.exog
    if round(getattr(inner.model, "wnobs", len(exog)) - inner.df_resid) >= np.size(inner.params):
        return np.zeros((exog.shape[1], 0))[columns]
    gram = exog.T @ exog
    size = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(gram / np.outer(size, size))
    return vectors[columns, values < 1e-11] * (size[columns].max(initial=0) / size[columns, None])


def reference(weight: Floats, null: Floats) -> tuple[Floats, Bools]:
    """The levels' shares in the base, and which levels the data cannot compare with it.

    `weight` is positive in the base group. Only those comparable with its heaviest level get a share.
    """
    lost = np.abs(null - null[weight.argmax()]).max(axis=1, initial=0) > 1e-6
    return weight * ~lost / weight[~lost].sum(), lost


def against(effects: Floats, variances: Floats, with_base: Floats, base: Floats) -> tuple[Floats, Floats]:
    """Effects less their mean under the weights `base`, and the standard errors of those differences.

    `with_base` is the effects' covariance times `base`.
    """
    return effects - base @ effects, np.sqrt(np.maximum(variances - 2 * with_base + base @ with_base, 0))


def merged_effects(
    inner: Any, places: Ints, name: str, labels: list[str], base: int, diverging: bool
) -> tuple[Floats, Floats]:
    """Per group; NaN where the fit has none."""
    if len(labels) == 1:
        return np.zeros(1), np.zeros(1)
    effect, error = np.full((2, len(labels)), np.nan)
    if (coded := coded_effects(inner, name, places)) is not None:
        number = {label: group for group, label in enumerate(labels)}
        groups = np.array([number[category] for category in coded.categories])
        in_base = 1.0 * (groups == (base if base in groups else groups[0]))
        effect[groups], error[groups] = coded.against(in_base)
        if diverging and (plain := coded_effects(inner, name, places, inner.normalized_cov_params)):
            # Residuals vanish as an estimate goes to infinity, and a sandwich with them.
            error[groups[plain.against(in_base)[1] > _INFINITE]] = np.inf
    return effect, error
