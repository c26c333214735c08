"""Tests of a model against one nested in it, for add1, drop1 and the search by p-values."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg, stats

from .._core.arrays import Floats
from .._core.candidate import Fit
from .._families.response import Response
from .._score.rows import cross_products, predict
from .._search.outcome import Trial
from .._search.run import Run
from ..errors import CatmergeError
from .converge import least_squares, reach, target_of


class Tester:
    """Partial F or likelihood-ratio tests; where the fit has robust errors, Wald tests with those."""

    def __init__(self, run: Run, response: Response, by_f: bool) -> None:
        self.run, self.response, self.by_f = run, response, by_f
        self._fits: dict[Any, Any] = {}

    @property
    def headings(self) -> tuple[str, str]:
        if self.by_f:
            return "F value", "Pr(>F)"
        return (
            "Wald" if self.response.fitting.is_robust or not self.response.kind.has_likelihood else "LRT",
            "Pr(>Chi)",
        )

    def __call__(self, one: Trial, other: Trial) -> tuple[float, float]:
        """The statistic and its p-value."""
        small, large = sorted((one.fit, other.fit), key=lambda fit: fit.rank)
        criterion, df, spare = self.run.criterion, large.rank - small.rank, self.response.n_obs - large.rank
        if df == 0 or (self.by_f and spare <= 0):
            return np.nan, np.nan
        if self.response.fitting.is_robust:
            return self._wald(small, large)
        if not self.by_f:
            statistic = max(0.0, criterion.misfit(small.deviance) - criterion.misfit(large.deviance))
            return statistic, float(stats.chi2.sf(statistic, df))
        ratio = max(small.deviance, criterion.floor) / max(large.deviance, criterion.floor)
        statistic = max(0.0, ratio - 1) * spare / df
        return statistic, float(stats.f.sf(statistic, df, spare))

    def _wald(self, small: Fit, large: Fit) -> tuple[float, float]:
        if not self.response.kind.is_glm:
            raise CatmergeError(
                f"Single terms of a {self.response.kind.name} cannot be tested with robust errors."
            )
        if large.candidate.key not in self._fits:
            target = target_of(self.run.rows, large, self.run.criterion.slope(large.deviance))
            model = self.response.model(self._exog(large))
            self._fits = {large.candidate.key: reach(model, self.response, target)}
        if (result := self._fits[large.candidate.key]) is None:
            return np.nan, np.nan
        inside = least_squares(result.model.exog, self._exog(small))
        restriction = linalg.null_space(inside.T).T if small.rank else np.eye(large.rank)
        gap, df = restriction @ result.params, len(restriction)
        statistic = float(gap @ np.linalg.pinv(restriction @ result.cov_params() @ restriction.T) @ gap)
        spare = getattr(result, "df_resid_inference", result.df_resid)
        p = stats.f.sf(statistic / df, df, spare) if result.use_t else stats.chi2.sf(statistic, df)
        return statistic / df if self.by_f else statistic, float(p)

    def _exog(self, fit: Fit) -> Floats:
        """Independent columns that span a model."""
        design = self.run.score.design
        layout = design.layout(fit.candidate)
        ones = np.ones(design.n_rows)
        kept = np.flatnonzero(cross_products(design, layout, ones, ones, 0.0).solve().kept)
        columns = [predict(design, 1.0 * (layout.columns == column)) for column in kept]
        return np.reshape(columns, (len(kept), design.n_rows)).T
