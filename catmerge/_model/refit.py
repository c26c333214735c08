"""The one statsmodels fit of the chosen model."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import pandas as pd

from .._formula.formula import Formula
from . import compat
from .converge import Target, reach
from .frames import frame_for, precoded, without_unused_categories
from .problem import Prepared
from .source import ROW_KEYWORDS


def refit(
    prepared: Prepared, formula: Formula, codes: set[str], part: np.ndarray, target: Target | None = None
) -> Any:
    """Fit on each frame row's share in a part. `codes` are the factors in use."""
    source, rows = prepared.source.restricted(part), np.flatnonzero(part)
    frame, kept = frame_for(prepared, codes, rows)
    frame = without_unused_categories(prepared, codes, frame)
    arguments: dict[str, Any] = {
        name: np.where(source.usable, values, 1.0)[kept] for name, values in source.arrays.items()
    }
    if source.kind == "GLM":
        arguments["family"] = copy.deepcopy(source.family)
    model = compat.MODELS[source.kind].from_formula(
        formula, precoded(prepared, codes, frame, rows, kept), **arguments
    )
    model.data.frame = frame

    fitting = dict(source.fit_arguments)
    if "cov_kwds" in fitting:
        fitting["cov_kwds"] = {
            key: _codes(key, value[rows]) if key in ROW_KEYWORDS else value
            for key, value in fitting["cov_kwds"].items()
        }
    return model.fit(**fitting) if target is None else reach(model, fitting, target)


def _codes(key: str, values: np.ndarray) -> np.ndarray:
    if key != "groups" or values.dtype.kind in "iu":
        return values
    codes = np.column_stack([pd.factorize(way)[0] for way in values.reshape(len(values), -1).T])
    return codes.reshape(values.shape)
