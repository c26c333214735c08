"""Models whose likelihood is not a sum of one term for each row's linear predictor.

Each such kind supplies its likelihood as a function of the predictors alone. Other parameters, such as a
baseline hazard or thresholds, are profiled out, which ties every row to the others.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import compat
from .fitting import Fitting
from .kind import Arguments, Kind

if TYPE_CHECKING:
    from .response import Response


class Coupled(Kind):
    is_glm = False
    remedy = "Set min_rows or min_events, or drop a sparse interaction."

    def likelihood(self, response: Response) -> Any:
        """A `CoupledLikelihood`, as _score/coupled.py defines it."""
        raise NotImplementedError

    def ways_to_fit(self, start: Arguments, fitting: Fitting, in_haste: bool) -> list[Arguments]:
        ways = [start | {"method": "newton", "tol": 1e-5}, start | {"method": "bfgs"}]
        return [way | {"disp": False} for way in ways]

    def fit(self, model: Any, fitting: Fitting, way: Arguments) -> Any:
        inner = compat.inner_of(result := super().fit(model, fitting, way))
        if inner.normalized_cov_params is None:  # an empty cell; a GLM takes the same way out
            information = -model.hessian(np.ravel(inner.params, order="F"))
            if np.isfinite(information).all():
                inner.normalized_cov_params = np.linalg.pinv(information, 1e-11, hermitian=True)
        return result

    def rank(self, model: Any) -> int:
        return super().rank(model) + (not self.has_constant) if model.exog.size else 1
