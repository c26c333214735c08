"""How a fit's standard errors are computed: the `cov_type` and its keywords."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Ints
from ..errors import CatmergeError, listing

ROW_KEYWORDS = ("groups", "time")  # of cov_kwds
_CLUSTERED = ("cluster", "cluster-jk", "cluster-crv3")
_MODEL_BASED = ("nonrobust", "eim", "fixed scale", "fixed_scale")
_ROBUST = (
    "hc0",
    "hc1",
    "hc2",
    "hc3",
    "hac",
    "hac-panel",
    "nw-panel",
    "hac-groupsum",
    "nw-groupsum",
    *_CLUSTERED,
)


@dataclass(frozen=True, eq=False)
class Fitting:
    """Arguments of statsmodels' `fit`. The keywords that have a value for each row hold arrays."""

    arguments: dict[str, Any]

    @property
    def cov_type(self) -> str:
        return str(self.arguments.get("cov_type", "nonrobust")).lower()

    @property
    def keywords(self) -> dict[str, Any]:
        return self.arguments.get("cov_kwds", {})

    @property
    def is_robust(self) -> bool:
        return self.cov_type in _ROBUST

    @property
    def scale(self) -> Any:
        """A fixed scale, how to estimate one, or None."""
        is_fixed = self.cov_type.startswith("fixed")
        return float(self.keywords.get("scale", 1.0)) if is_fixed else self.arguments.get("scale")

    @property
    def model_based(self) -> Fitting:
        dropped = ("cov_type", "cov_kwds") if self.is_robust else ()
        return Fitting({name: value for name, value in self.arguments.items() if name not in dropped})

    def check(self) -> None:
        if self.cov_type not in (*_MODEL_BASED, *_ROBUST):
            valid = ["nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC", *_ROBUST[5:]]
            raise CatmergeError(
                f"cov_type={self.arguments['cov_type']!r} is not known. Use {listing(valid, 20)}."
            )
        scale = self.scale
        if not (
            scale is None
            or str(scale).lower() in ("x2", "dev")
            or (isinstance(scale, Real) and float(scale) > 0)
        ):
            raise CatmergeError(f"scale={scale!r} is not known. Use 'X2', 'dev' or a positive number.")
        needed = "groups" if self.cov_type in _CLUSTERED else "maxlags" if "hac" in self.cov_type else None
        if needed and needed not in self.keywords:
            raise CatmergeError(
                f"cov_type={self.arguments['cov_type']!r} needs cov_kwds={{{needed!r}: ...}}."
            )

    def take(self, rows: Ints) -> Fitting:
        if not self.keywords:
            return self
        own = {key: _taken(key, value, rows) for key, value in self.keywords.items()}
        return replace(self, arguments=self.arguments | {"cov_kwds": own})

    @cached_property
    def clusters(self) -> Ints | None:
        """(ways, rows): each row's cluster, where errors are clustered."""
        if self.cov_type not in _CLUSTERED:
            return None
        groups = self.keywords["groups"]
        return np.array([pd.factorize(way)[0] for way in groups.reshape(len(groups), -1).T])

    @cached_property
    def panels(self) -> Ints | None:
        """Each row's panel, where errors are correlated in time within one."""
        if not self.cov_type.endswith("-panel"):
            return None
        marks = self.keywords["groups" if "groups" in self.keywords else "time"]
        is_new = marks[1:] != marks[:-1] if "groups" in self.keywords else marks[1:] < marks[:-1]
        return np.append(0, np.cumsum(is_new))


def _taken(key: str, values: Any, rows: Ints) -> Any:
    if key not in ROW_KEYWORDS:
        return values
    values = values[rows]
    if key != "groups" or values.dtype.kind in "iu":
        return values
    codes = np.column_stack([pd.factorize(way)[0] for way in values.reshape(len(values), -1).T])
    if codes.min(initial=0) < 0:
        raise CatmergeError("cov_kwds['groups'] has missing values. Give each row a cluster.")
    return codes.reshape(values.shape)
