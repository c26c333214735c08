"""What a search may ask of a score, and what a GLM's score asks of its likelihood."""

from typing import Protocol, Self

import numpy as np

from .._core.arrays import Floats
from .._core.candidate import Candidate, Fit
from .design import Design
from .products import CrossProducts

# Variance functions with a closed-form deviance for a group: mean ** power, or one of these two.
BINOMIAL, NEGATIVE_BINOMIAL = -1.0, -2.0


class Score(Protocol):
    design: Design
    is_quadratic: bool  # the quadratic is the deviance itself
    is_convex: bool  # a converged fit is the global minimum, so bounds hold
    is_increasing: bool  # the mean rises with the linear predictor

    def fit(self, candidate: Candidate, near: Fit | None = None) -> Fit:
        """Minimise the deviance, starting if it helps from a similar model."""

    def deviance(self, coef: Floats) -> float: ...

    def rank(self, candidate: Candidate) -> int: ...

    def quadratic(self, fit: Fit) -> CrossProducts:
        """A least-squares problem on all design columns that matches the deviance around a fit."""

    def expansion(self, coef: Floats) -> CrossProducts:
        """The same around any coefficients."""

    def level_means(self, fit: Fit, term: int) -> tuple[Floats, Floats, float, bool]:
        """A main effect's levels as weights and means, with the other terms held as they are.

        Also gives the variance function, and whether the summary is exact were there no other terms.
        """

    def cost(self, fit: Fit) -> float:
        """Roughly the nanoseconds that one such fit takes, counted from sizes so that runs repeat."""


class RowScore(Score, Protocol):
    """A score that has the rows behind it."""

    is_separable: bool  # the deviance is a sum over rows, so that its curvature is X'WX

    def residuals(self, coef: Floats) -> tuple[Floats, Floats]:
        """Each row's working weight, and that weight times its working residual."""

    def start(self) -> Floats:
        """Coefficients that give about the mean response."""

    def predictor(self, coef: Floats) -> Floats:
        """Each row's linear predictor, without the offset."""

    def level_deviance(self, eta: Floats, weight: Floats, score: Floats, shifts: Floats) -> Floats:
        """As the likelihood's."""

    def take(self, part: np.ndarray) -> Self:
        """The same score on part of the data, given as each row's share in it."""


class Likelihood(Protocol):
    """A GLM's rows. Linear predictors exclude the offset."""

    prior: Floats  # all prior weights, multiplied
    is_convex: bool
    is_increasing: bool
    variance: float
    pools: bool  # a group's best fit is its pooled mean, where there are no other terms

    def evaluate(self, eta: Floats) -> tuple[float, Floats, Floats]:
        """The deviance (infinite outside the domain), working weights, and weighted working residuals."""

    def starts(self) -> tuple[Floats, Floats]:
        """Two predictors to start from: one near the responses, and the constant mean."""

    def as_means(self, eta: Floats, weight: Floats, score: Floats) -> tuple[Floats, Floats]:
        """Prior weights and responses that have this weight and score at these predictors."""

    def level_deviance(self, eta: Floats, weight: Floats, score: Floats, shifts: Floats) -> Floats:
        """(levels, shifts): the deviance of such rows as each one's predictor moves by its shifts."""

    def take(self, part: np.ndarray) -> Self: ...
