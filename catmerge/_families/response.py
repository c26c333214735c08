"""The response and its weights, on the rows used."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from .._core.arrays import Floats, Ints
from .fitting import Fitting
from .kind import Kind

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
    others: dict[str, np.ndarray] = field(default_factory=dict)  # per row, for the kind of model
    options: dict[str, Any] = field(default_factory=dict)  # of its constructor

    @property
    def scale(self) -> Any:
        return self.fitting.scale

    @property
    def clusters(self) -> Ints | None:
        return self.fitting.clusters

    @property
    def units(self) -> Ints | None:
        """(ways, rows): the sets of rows that are not independent, and that a split must keep whole."""
        groups = self.others.get("groups")
        return self.clusters if groups is None else pd.factorize(groups)[0][None]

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
        return self.kind.is_glm and isinstance(self.family, families.Gaussian) and is_identity

    @property
    def has_log_link(self) -> bool:
        return isinstance(self.family.link, families.links.Log)

    @property
    def ratio_name(self) -> str | None:
        return self.kind.ratio_name(self.family, self.options)

    @property
    def is_counts(self) -> bool:
        return self.kind.is_glm and isinstance(self.family, COUNTS)

    @property
    def is_binomial(self) -> bool:
        return self.kind.is_glm and isinstance(self.family, families.Binomial)

    @cached_property
    def tie(self) -> float:
        """Effects this close are equal, as far as fitting can tell."""
        if not self.kind.has_mean:
            return 1e-7
        mean = np.average(self.y, weights=self.prior)
        spread = np.sqrt(np.average((self.y - mean) ** 2, weights=self.prior))
        return float(
            (1e-12 if self.is_linear else 1e-7) * spread * abs(self.family.link.deriv(np.array([mean]))[0])
        )

    @cached_property
    def is_binary(self) -> bool:
        """Single trials, whose variance cannot exceed the binomial's."""
        if not self.is_binomial:
            return False
        return bool(np.all(self.precision * self.trials == 1) and np.all(self.y * (1 - self.y) == 0))

    def measure(self, name: str) -> Floats | None:
        """Each row's "rows", "trials", "events", "exposure", "weight" or "share", if the model has such."""
        if name == "trials":
            return self.frequency * self.trials if np.any(self.trials != 1) else None
        if name == "weight":
            return self.prior if np.any(self.precision != 1) else None
        if name == "events":
            is_counted = self.kind.has_mean and isinstance(self.family, COUNTS)
            return self.prior * self.y if is_counted else self.others.get("status")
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
        arrays = {own.name: getattr(self, own.name) for own in fields(self)}
        arrays = {
            name: own.take(rows, axis=-1) for name, own in arrays.items() if isinstance(own, np.ndarray)
        }
        others = {name: own[rows] for name, own in self.others.items()}
        if part.dtype != bool:
            arrays["frequency"] = np.round(arrays["frequency"] * part[rows])
        return replace(self, fitting=self.fitting.take(rows), others=others, **arrays)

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
