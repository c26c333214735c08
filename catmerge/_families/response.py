"""The response and its weights, on the rows used."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.genmod import families

from .._core.arrays import Floats, Ints
from ..errors import CatmergeError, check_magnitude
from .fitting import Fitting
from .kinds import Kind

COUNTS = (families.Poisson, families.Binomial, families.NegativeBinomial)


@dataclass(frozen=True, eq=False)
class Response:
    """`y` is a proportion for binomial data. `offset` includes the logged exposure."""

    kind: Kind
    family: Any
    fitting: Fitting
    y: Floats
    frequency: Floats
    precision: Floats
    trials: Floats
    offset: Floats | None

    @property
    def scale(self) -> Any:
        return self.fitting.scale

    @property
    def clusters(self) -> Ints | None:
        return self.fitting.clusters

    @cached_property
    def prior(self) -> Floats:
        return self.frequency * self.precision * self.trials

    @cached_property
    def n_obs(self) -> float:
        return float(self.frequency.sum())

    @property
    def is_linear(self) -> bool:
        link = self.family.link
        is_identity = isinstance(link, families.links.Power) and link.power == 1
        return isinstance(self.family, families.Gaussian) and is_identity

    @property
    def has_log_link(self) -> bool:
        return isinstance(self.family.link, families.links.Log)

    @property
    def ratio_name(self) -> str | None:
        """What the exponent of an effect is called, where it has a meaning."""
        is_logit = type(self.family.link) is families.links.Logit
        return "relativity" if self.has_log_link else "odds_ratio" if is_logit else None

    @property
    def is_counts(self) -> bool:
        return isinstance(self.family, COUNTS)

    @property
    def is_binomial(self) -> bool:
        return isinstance(self.family, families.Binomial)

    @cached_property
    def tie(self) -> float:
        """Effects this close are equal, as far as fitting can tell."""
        mean = np.average(self.y, weights=self.prior)
        spread = np.sqrt(np.average((self.y - mean) ** 2, weights=self.prior))
        return float(
            (1e-12 if self.is_linear else 1e-7) * spread * abs(self.family.link.deriv(np.array([mean]))[0])
        )

    @cached_property
    def is_binary(self) -> bool:
        """Single trials, whose variance cannot exceed the binomial's."""
        if not isinstance(self.family, families.Binomial):
            return False
        return bool(np.all(self.precision * self.trials == 1) and np.all(self.y * (1 - self.y) == 0))

    def measure(self, name: str) -> Floats | None:
        """Each row's "rows", "trials", "events", "exposure", "weight" or "share", if the model has such."""
        if name == "trials":
            return self.frequency * self.trials if np.any(self.trials != 1) else None
        if name == "weight":
            return self.prior if np.any(self.precision != 1) else None
        if name == "events":
            return self.prior * self.y if isinstance(self.family, COUNTS) else None
        if name == "exposure":
            return (
                self.frequency * np.exp(self.offset)
                if self.offset is not None and self.has_log_link
                else None
            )
        if name == "share":
            exposure = self.measure("exposure")
            size = self.prior if exposure is None else exposure
            return size / size.sum()
        return self.frequency

    def take(self, part: np.ndarray) -> Response:
        """`part` is each row's share in the result."""
        rows = np.flatnonzero(part)
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {
            name: own.take(rows, axis=-1) for name, own in arrays.items() if isinstance(own, np.ndarray)
        }
        if part.dtype != bool:
            arrays["frequency"] = np.round(arrays["frequency"] * part[rows])
        return replace(self, fitting=self.fitting.take(rows), **arrays)

    def model(self, exog: Floats) -> Any:
        """The statsmodels model of this response on some columns."""
        is_two_column = np.any(self.trials != 1)
        endog = np.column_stack([self.y, 1 - self.y]) * self.trials[:, None] if is_two_column else self.y
        arguments = self.kind.family_argument(self.family)
        weights = {"freq_weights": self.frequency, "var_weights" if arguments else "weights": self.precision}
        arguments |= {name: own for name, own in weights.items() if np.any(own != 1)}
        return self.kind.model(
            endog, exog, **arguments, **({} if self.offset is None else {"offset": self.offset})
        )


def read_endog(endog: Floats, family: Any, name: str) -> tuple[Floats, Floats]:
    """The response, and each row's number of trials."""
    y, trials = endog[:, 0].copy(), np.ones(len(endog))
    if isinstance(family, families.Binomial):
        family.n = 1  # trials count among the prior weights here
    if endog.shape[1] == 2 and isinstance(family, families.Binomial):
        trials = endog.sum(axis=1)
        y /= trials
    elif endog.shape[1] != 1:
        raise CatmergeError(
            f"The response {name} makes {endog.shape[1]} columns. Make it one numeric column."
        )
    _check_range(y, family, name)
    return y, trials


def _check_range(y: Floats, family: Any, name: str) -> None:
    low, high = y.min(), y.max()
    if not np.isfinite([low, high]).all():
        raise CatmergeError(
            f"The response {name} has infinite values, as the log of 0 gives. Correct or drop those rows."
        )
    check_magnitude(name, max(-low, high))
    power = getattr(family, "var_power", 1.5)
    if isinstance(family, families.Binomial):
        allowed = "from 0 to 1, or successes + failures" if low < 0 or high > 1 else None
    elif isinstance(family, families.Gamma | families.InverseGaussian) or power >= 2:
        allowed = "above 0" if low <= 0 else None
    else:
        allowed = (
            "of 0 or more" if low < 0 and not isinstance(family, families.Gaussian) and power > 0 else None
        )
    if allowed:
        raise CatmergeError(
            f"{name} runs from {low:g} to {high:g}, but the {type(family).__name__} family needs values "
            f"{allowed}."
        )
    if (
        low == high
        and (low == 0 or isinstance(family, families.Binomial))
        and not isinstance(family, families.Gaussian)
    ):
        raise CatmergeError(f"{name} is {low:g} in every row, so there is nothing to model.")
