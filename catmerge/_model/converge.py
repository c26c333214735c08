"""Getting statsmodels to the optimum that the search has already found.

Its IRLS and Newton methods take full steps, so under separation or near a link's boundary they can
leave even the exact solution for nonsense, and report that they converged.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Floats
from ..errors import CatmergeError


class Target(NamedTuple):
    eta: Floats  # the linear predictor, without the offset
    excess: Callable[[Floats], float]  # how much worse another predictor is, in units of the criterion


def reach(model: Any, fitting: dict[str, Any], target: Target) -> Any:
    """The first of several ways to fit that is as good as the target. Only its warnings are shown."""
    start = {"start_params": _least_squares(model.exog, target.eta)}
    ways: list[dict[str, Any]]
    if type(model).__name__ == "GLM":
        ways = [
            start,
            start | {"tol": 1e-3},
            {},
            start | {"method": "bfgs", "max_start_irls": 0, "optim_hessian": "eim"},
        ]
    else:
        ways = [way | {"disp": False} for way in (start, {}, start | {"method": "bfgs"})]
    for way in ways:
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            try:
                result = model.fit(**fitting, **way)
            except ValueError:  # which a singular Hessian raises too
                continue
        inner = result._results
        if inner.normalized_cov_params is not None and target.excess(model.exog @ inner.params) < 1e-3:
            for own in {str(warning.message): warning for warning in raised}.values():
                warnings.warn_explicit(own.message, own.category, own.filename, own.lineno)
            return result
    name = type(model).__name__
    remedy = "Set min_events or min_rows, drop a sparse interaction, or use the family's default link."
    raise CatmergeError(
        f"statsmodels' {name} cannot fit the chosen model, which has empty cells, infinite estimates, or "
        "fitted values at the edge of their range. "
        f"{remedy if name == 'GLM' else 'Use smf.glm with the same family, which can.'}"
    )


def _least_squares(exog: Floats, eta: Floats) -> Floats:
    gram = exog.T @ exog
    scale = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    return np.linalg.lstsq(gram / np.outer(scale, scale), exog.T @ eta / scale, rcond=1e-13)[0] / scale
