"""Models that are searched through their estimates and covariance, for want of a usable likelihood.

The unmerged model is fitted once. A candidate's deviance is then its Wald distance from those estimates,
and the chosen one is fitted again. That proves nothing about any likelihood.
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Floats
from ..errors import CatmergeError, UnsupportedModelError
from . import compat
from .fitting import Fitting
from .kind import Arguments, Kind

if TYPE_CHECKING:
    from .response import Response


class Estimated(Kind):
    is_glm = has_likelihood = False
    remedy = "Set min_rows, or drop a sparse interaction."

    def row_arguments(self, model: Any) -> dict[str, np.ndarray]:
        return {}

    def fit(self, model: Any, fitting: Fitting, way: Arguments) -> Any:
        if fitting.cov_type != "nonrobust":
            raise CatmergeError(f"{self.name} has its own standard errors, so leave cov_type out.")
        return model.fit(**fitting.arguments.get("own", {}))

    def ways_to_fit(self, start: Arguments, fitting: Fitting, in_haste: bool) -> list[Arguments]:
        return [{}]

    def set_covariance(self, inner: Any, covariance: Floats, cov_type: str, keywords: Arguments) -> None:
        super().set_covariance(inner, covariance, cov_type, keywords)
        # These results would look it up in covariances of their own.
        inner._cache["bse"] = np.sqrt(covariance.diagonal())

    def estimates(self, response: Response, exog: Floats) -> tuple[Floats, Floats]:
        """The coefficients on independent columns, and their covariance."""
        arguments = response.options | response.others | self.family_argument(response.family)
        arguments |= {} if response.offset is None else {"offset": response.offset}
        arguments.pop("re_names", None)
        result = self.fit(self.model(response.y, exog, **copy.deepcopy(arguments)), response.fitting, {})
        size = exog.shape[1]
        return np.asarray(result.params)[:size], np.asarray(result.cov_params())[:size, :size]


class Robust(Estimated):
    def building_arguments(self, model: Any) -> Arguments:
        return {"M": model.M}

    def fit_arguments(self, result: Any) -> Arguments:
        return {"own": {name: result.fit_options[name] for name in ("cov", "scale_est", "conv")}}


class Quantile(Estimated):
    def fit_arguments(self, result: Any) -> Arguments:
        return {"own": {"q": result.q}}


class Mixed(Estimated):
    def other_arrays(self, model: Any) -> dict[str, np.ndarray]:
        if model.k_vc:
            raise UnsupportedModelError(
                "catmerge cannot search a mixed model with vc_formula=. Use re_formula=."
            )
        return {"groups": model.groups, "exog_re": model.exog_re}

    def building_arguments(self, model: Any) -> Arguments:
        return {"re_names": list(model.data.exog_re_names)}

    def fit_arguments(self, result: Any) -> Arguments:
        return {"own": {"reml": result.reml}}

    def build(self, formula: str, frame: Any, arguments: Arguments) -> Any:
        return compat.mixed_model(formula, frame, **arguments)


class EstimatingEquations(Estimated):
    _SPARE_CLUSTERS = 5

    def family(self, given: Any) -> Any:
        return copy.deepcopy(given)

    def family_argument(self, family: Any) -> Arguments:
        return {"family": self.family(family)}

    def row_arguments(self, model: Any) -> dict[str, np.ndarray]:
        return Kind.row_arguments(self, model)

    def other_arrays(self, model: Any) -> dict[str, np.ndarray]:
        if model.constraint is not None:
            raise UnsupportedModelError("catmerge cannot search a GEE with constraint=. Leave it out.")
        found = {name: getattr(model, name) for name in ("groups", "weights", "dep_data")}
        found["time"] = np.empty((len(model.endog), model.time_li[0].shape[1]), model.time_li[0].dtype)
        for label, times in zip(model.group_labels, model.time_li, strict=True):
            found["time"][model.group_indices[label]] = times
        return {name: values for name, values in found.items() if values is not None}

    def building_arguments(self, model: Any) -> Arguments:
        structure = copy.copy(model.cov_struct)
        vars(structure).pop("model", None)
        return {"cov_struct": structure, "update_dep": model.update_dep}

    def fit_arguments(self, result: Any) -> Arguments:
        return {"own": {"cov_type": result.cov_kwds.get("conditional_type", result.cov_type)}}

    def estimates(self, response: Response, exog: Floats) -> tuple[Floats, Floats]:
        """A sandwich from few clusters is too small, and its inverse wild. Each costs Hotelling's factor."""
        n_clusters, size = len(np.unique(response.others["groups"])), exog.shape[1]
        if n_clusters < size + self._SPARE_CLUSTERS:
            raise CatmergeError(
                f"The unmerged model has {size} parameters, and GEE cannot judge them from {n_clusters} "
                "clusters. Join some levels with groups=."
            )
        params, covariance = super().estimates(response, exog)
        return params, covariance * (n_clusters / (n_clusters - size)) ** 2
