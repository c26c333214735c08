"""The kinds of statsmodels model that can be searched."""

from __future__ import annotations

from typing import Any

from statsmodels.discrete.discrete_model import Logit, MNLogit, NegativeBinomial, Poisson, Probit
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.genmod import families
from statsmodels.genmod.generalized_estimating_equations import GEE
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.linear_model import OLS, WLS
from statsmodels.regression.mixed_linear_model import MixedLM
from statsmodels.regression.quantile_regression import QuantReg
from statsmodels.robust.robust_linear_model import RLM

from ..errors import UnsupportedModelError
from .classes import Multinomial, Ordinal
from .cox import Cox
from .estimated import EstimatingEquations, Mixed, Quantile, Robust
from .glm_kinds import Generalised, LeastSquares
from .kind import Kind
from .overdispersed import Overdispersed

KINDS = {
    kind.name: kind
    for kind in (
        LeastSquares(OLS),
        LeastSquares(WLS),
        Generalised(GLM),
        Kind(Logit, lambda: families.Binomial(families.links.Logit())),
        Kind(Probit, lambda: families.Binomial(families.links.Probit())),
        Kind(Poisson, families.Poisson),
        Cox(PHReg, families.Poisson),
        Overdispersed(NegativeBinomial, families.Poisson),
        Multinomial(MNLogit, families.Binomial),
        Ordinal(OrderedModel),
        EstimatingEquations(GEE),
        Mixed(MixedLM),
        Robust(RLM),
        Quantile(QuantReg),
    )
}


def kind_of(model: Any) -> Kind:
    kind = KINDS.get(type(model).__name__)
    if kind is None or type(model) is not kind.model:
        raise UnsupportedModelError(
            f"catmerge cannot search a {type(model).__name__}. Give it a formula with data, or a statsmodels "
            f"formula model of one of these kinds: {', '.join(KINDS)}."
        )
    return kind


def kind_for(family: Any, has_weights: bool) -> Kind:
    """The kind that a formula with these arguments means."""
    return KINDS[(GLM if family is not None else WLS if has_weights else OLS).__name__]
