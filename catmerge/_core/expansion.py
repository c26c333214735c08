"""A coupled likelihood around some linear predictors."""

from typing import NamedTuple

from .arrays import Floats


class Expansion(NamedTuple):
    deviance: float  # minus twice the log-likelihood, with all other parameters at their best
    weight: Floats  # roughly each row's information about its first predictor
    score: Floats  # (rows, predictors) slopes of the log-likelihood
    curvature: Floats | None  # the information in some columns' coefficients, predictor by predictor
    others: Floats  # those other parameters, as statsmodels orders them
