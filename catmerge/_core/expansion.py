"""A coupled likelihood around some linear predictors."""

from collections.abc import Callable
from typing import NamedTuple

from .arrays import Floats


class Columns(NamedTuple):
    """The design of one predictor."""

    dense: Floats  # (rows, columns)
    weighted: Callable[[Floats], Floats]  # X'WX from the rows' weights, by way of the integer codes


class Expansion(NamedTuple):
    deviance: float  # minus twice the log-likelihood, with all other parameters at their best
    weight: Floats  # roughly each row's information about its first predictor
    score: Floats  # (rows, predictors) slopes of the log-likelihood
    curvature: Floats | None  # the information in some columns' coefficients, predictor by predictor
    others: Floats  # those other parameters, as statsmodels orders them
