"""Giving a fit of cells the scale, deviance and likelihood of the rows behind them.

Cells have the rows' estimates, but not the variation within them. statsmodels computes these figures
lazily and derives the rest from them, so they are put where it would have kept its own.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Floats
from .._families.glm_kinds import Generalised, LeastSquares
from .._families.kind import Kind
from .._score.design import Design, Layout
from .._score.products import expand
from .._score.rows import cross_products, predict
from .part import Part, Pass
from .problem import PartitionedProblem


class _Restating(Kind):
    restate: Callable[[Any], None]

    def complete(self, inner: Any) -> None:
        super().complete(inner)
        self.restate(inner)


class _RestatingLeastSquares(_Restating, LeastSquares):
    pass


class _RestatingGeneralised(_Restating, Generalised):
    def is_in_haste(self, model: Any) -> bool:
        """A model may well fit its cells exactly, which IRLS would report as separation."""
        return True


def restating(kind: Kind, problem: PartitionedProblem, cells: Design, layout: Layout) -> Kind:
    """The kind, with results that are restated before any covariance is built on them."""
    own = (_RestatingLeastSquares if isinstance(kind, LeastSquares) else _RestatingGeneralised)(kind.model)
    own.restate = partial(_restate, problem, cells, layout, isinstance(kind, LeastSquares))
    return own


def _restate(problem: PartitionedProblem, cells: Design, layout: Layout, is_plain: bool, inner: Any) -> None:
    model, response, parts = inner.model, problem.response, problem.parts
    solution = cross_products(cells, layout, cells.values[0], model.exog @ inner.params, 0.0).solve()
    coef, n_obs = expand(solution.coef, layout), response.n_obs
    mean = np.average(
        model.endog, weights=model.weights if is_plain else model.freq_weights * model.var_weights
    )
    null = float(response.family.link(np.array([mean]))[0])

    deviance, null_deviance, pearson = parts.total(partial(_misfits, coef, null))
    df = n_obs - solution.kept.sum()
    scale = 1.0 if response.is_counts else pearson / df
    at = deviance / n_obs if response.is_linear else scale
    llf, llnull = parts.total(partial(_likelihoods, coef, null, at, scale))

    model.holds_cells, inner.df_resid, inner.scale = True, df, scale
    if is_plain:
        model.df_resid = df
        inner._cache.update(nobs=n_obs, ssr=deviance, centered_tss=null_deviance, llf=llf)
    else:
        inner.nobs = problem.survey.n_rows
        inner._cache.update(
            deviance=deviance, null_deviance=null_deviance, pearson_chi2=pearson, llf=llf, llnull=llnull
        )


def _means(coef: Floats, null: float, part: Part) -> list[Floats]:
    """Under the chosen model, and under a constant."""
    eta = predict(Pass(part).design, coef)
    link, offset = part.response.family.link, part.likelihood.offset
    return [link.inverse(own + offset) for own in (eta, np.full(len(eta), null))]


def _misfits(coef: Floats, null: float, part: Part) -> tuple[float, ...]:
    response, eta = part.response, predict(Pass(part).design, coef)
    deviance, weight, score = part.likelihood.evaluate(eta)
    null_deviance = part.likelihood.evaluate(np.full(len(response.y), null))[0]
    return deviance, null_deviance, float(np.sum(score**2 / np.maximum(weight, 1e-300)))


def _likelihoods(coef: Floats, null: float, scale: float, null_scale: float, part: Part) -> list[float]:
    own, found = part.response, zip(_means(coef, null, part), (scale, null_scale), strict=True)
    with np.errstate(all="ignore"):
        return [own.family.loglike(own.y, mean, own.precision, own.frequency, at) for mean, at in found]
