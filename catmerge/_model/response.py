"""The response and its weights, on the rows used."""

from __future__ import annotations

import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from .._core.arrays import Bools, Floats, Ints
from ..errors import CatmergeError
from . import compat
from .source import Source

COUNTS = (families.Poisson, families.Binomial, families.NegativeBinomial)


@dataclass(frozen=True, eq=False)
class Response:
    """`y` is a proportion for binomial data. `offset` includes the logged exposure."""

    family: Any
    scale: Any
    y: Floats
    frequency: Floats
    precision: Floats
    trials: Floats
    offset: Floats | None
    clusters: Ints | None  # (ways, rows)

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

    @cached_property
    def is_binary(self) -> bool:
        """Single trials, whose variance cannot exceed the binomial's."""
        if not isinstance(self.family, families.Binomial):
            return False
        return bool(np.all(self.precision * self.trials == 1) and np.all(self.y * (1 - self.y) == 0))

    def measure(self, name: str) -> Floats | None:
        """Each row's "rows", "events", "exposure" or "share", where the model has such a thing."""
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
        return replace(self, **arrays)


def informative_rows(source: Source, endog: Floats, rows: Bools) -> Bools:
    """The rows, less those with a missing value or with no weight, exposure or trials."""
    rows = rows & ~np.isnan(endog).any(axis=1)
    for values in source.arrays.values():
        rows &= ~np.isnan(values)
    for name, values in source.arrays.items():
        nothing = values == (-np.inf if name == "offset" else 0)
        if name in ("offset", "exposure") and np.any(bad := rows & nothing & (endog[:, 0] != 0)):
            raise CatmergeError(
                f"{bad.sum():,} rows have no exposure, yet a response other than 0. Correct or drop them."
            )
        rows &= ~nothing
        if not np.isfinite(values[rows]).all() or (name != "offset" and np.any(values[rows] < 0)):
            raise CatmergeError(f"{name} has infinite or negative values. Correct or drop those rows.")
    return rows & (endog.sum(axis=1) != 0) if endog.shape[1] == 2 else rows


def read_response(source: Source, endog: Floats, rows: Ints, name: str) -> Response:
    family = copy.deepcopy(compat.family_of(source.kind, source.family))
    arrays = {key: values[rows] for key, values in source.arrays.items()}
    endog, ones = endog[rows], np.ones(len(rows))
    y, trials = endog[:, 0].copy(), ones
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

    offset = arrays.get("offset")
    if "exposure" in arrays:
        if not isinstance(family.link, families.links.Log):
            raise CatmergeError("exposure= needs a log link. Use offset= with other links.")
        offset = np.log(arrays["exposure"]) + (0 if offset is None else offset)
    clusters = None
    if str(source.fit_arguments.get("cov_type")).lower() == "cluster":
        groups = source.fit_arguments["cov_kwds"]["groups"][rows].reshape(len(rows), -1)
        clusters = np.array([pd.factorize(way)[0] for way in groups.T])
        if clusters.min() < 0:
            raise CatmergeError("cov_kwds['groups'] has missing values. Give each row a cluster.")
    precision = arrays.get("var_weights", arrays.get("weights", ones))
    scale = source.fit_arguments.get("scale")
    return Response(family, scale, y, arrays.get("freq_weights", ones), precision, trials, offset, clusters)


def _check_range(y: Floats, family: Any, name: str) -> None:
    low, high = y.min(), y.max()
    if not np.isfinite([low, high]).all():
        raise CatmergeError(
            f"The response {name} has infinite values, as the log of 0 gives. Correct or drop those rows."
        )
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
