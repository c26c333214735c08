"""Cox's proportional hazards, with Breslow's or Efron's ties, strata and late entry.

Each event has a slot, and slots are sorted by stratum and time, so a row is at risk in one stretch of
them. Sums over risk sets are then cumulative sums. Efron's method takes a rising share of the tied
rows out of each tied event's risk set, and Breslow's takes none.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from statsmodels.genmod import families

from .._core.arrays import Floats
from .._core.expansion import Columns, Expansion
from ..errors import CatmergeError
from .coupled import Coupled
from .fitting import Fitting
from .kind import Arguments
from .ranges import read_means

if TYPE_CHECKING:
    from .response import Response


class Cox(Coupled):
    has_constant = has_mean = fits_nothing = False

    def row_arguments(self, model: Any) -> dict[str, np.ndarray]:
        return {} if model.offset is None else {"offset": model.offset}

    def other_arrays(self, model: Any) -> dict[str, np.ndarray]:
        found = {"status": np.asarray(model.status, float), "entry": model.entry, "strata": model.strata}
        return {name: values for name, values in found.items() if values is not None}

    def building_arguments(self, model: Any) -> Arguments:
        return {"ties": model.ties}

    def read_endog(self, endog: Floats, family: Any, name: str) -> tuple[Floats, Floats]:
        return read_means(endog, families.Gaussian(), name)

    def ratio_name(self, family: Any, options: Arguments) -> str:
        return "hazard_ratio"

    def fit_arguments(self, result: Any) -> Arguments:
        groups = getattr(result, "groups", result.model.groups)
        return {} if groups is None else {"cov_type": "cluster", "cov_kwds": {"groups": groups}}

    def fit(self, model: Any, fitting: Fitting, way: Arguments) -> Any:
        if fitting.cov_type not in ("nonrobust", "cluster"):
            raise CatmergeError(f"A Cox model has no cov_type={fitting.cov_type!r}. Use 'cluster'.")
        return model.fit(groups=fitting.keywords.get("groups"), **way)

    def likelihood(self, response: Response) -> PartialLikelihood:
        return PartialLikelihood(response)


class PartialLikelihood:
    n_predictors, n_others, is_convex, is_like_poisson = 1, -1, True, True

    def __init__(self, response: Response) -> None:
        time, n = response.y, len(response.y)
        self.status, self.offset = (
            response.others["status"] == 1,
            0.0 if response.offset is None else response.offset,
        )
        self.n_obs = self.n_informative = float(self.status.sum())  # BIC counts events
        if not self.n_obs:
            raise CatmergeError("No row has an event, so there is nothing to model. Check status=.")
        # Times as ranks, so that one number can order by stratum and then by time.
        entry = response.others.get("entry", np.full(n, -np.inf))
        ranks = np.unique(np.concatenate([time, entry]), return_inverse=True)[1]
        stratum = pd.factorize(response.others.get("strata", np.zeros(n)))[0] * 2 * n
        exits, entries = stratum + ranks[:n], stratum + ranks[n:]
        slots = np.sort(exits[self.status])
        self.first, self.last = np.searchsorted(slots, entries), np.searchsorted(slots, exits, side="right")
        places = np.concatenate([self.last, self.first]), np.tile(np.arange(n), 2)
        self.changes = sparse.csr_array((np.repeat([1.0, -1.0], n), places), (len(slots) + 1, n))

        _, starts, self.tie, counts = np.unique(
            slots, return_index=True, return_inverse=True, return_counts=True
        )
        is_efron = response.options["ties"] == "efron"
        self.taken = is_efron * (np.arange(len(slots)) - starts[self.tie]) / counts[self.tie]
        events = np.flatnonzero(self.status)
        self.tied = sparse.csr_array(
            (np.ones(len(events)), (self.tie[self.last[events] - 1], events)), (len(counts), n)
        )

    def _risk_sums(self, values: Floats) -> Floats:
        """For each slot, the sum of each column over its risk set."""
        sums = np.cumsum((self.changes @ values)[:0:-1], axis=0)[::-1]
        return sums - self.taken[:, None] * (self.tied @ values)[self.tie] if self.taken.any() else sums

    def expand(self, eta: Floats, exog: Columns | None) -> Expansion:
        eta = eta[:, 0] + self.offset
        risk = np.exp(eta := eta - eta.max())
        totals = np.maximum(self._risk_sums(risk[:, None])[:, 0], 1e-300)
        hazard = np.append(0, np.cumsum(1 / totals))
        expected = risk * (
            hazard[self.last] - hazard[self.first] - np.bincount(self.tie, self.taken / totals) @ self.tied
        )
        curvature = None
        if exog is not None:
            means = self._risk_sums(risk[:, None] * exog.dense) / totals[:, None]
            curvature = exog.weighted(expected) - means.T @ means
        deviance = 2 * (np.log(totals).sum() - eta[self.status].sum())
        return Expansion(float(deviance), expected, (self.status - expected)[:, None], curvature, np.empty(0))
