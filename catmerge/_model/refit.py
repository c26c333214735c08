"""The statsmodels fit of the chosen model."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import CatmergeError
from . import compat
from .converge import Attempt, Target, reach
from .frames import frame_for, precoded, without_unused_categories
from .source import ROW_KEYWORDS
from .units import rescalings
from .writing import Writer

_MOST_SIZE_RATIO = 1e11  # between columns; past it, fewer than four digits of a t value are right


def refit(writer: Writer, part: np.ndarray, target: Target) -> tuple[Writer, Any]:
    """The result, and the writer of its formula, which has other units only where statsmodels needs them."""
    plain = attempt_fit(writer, part, target)
    if not (plain and _is_accurate(plain, target)):
        for units in rescalings(writer):
            rescaled = replace(writer, units=units)
            if (attempt := attempt_fit(rescaled, part, target)) and _is_accurate(attempt, target):
                return rescaled, attempt.accept()
    if plain is None:
        kind = writer.prepared.source.kind
        remedy = "Set min_events or min_rows, drop a sparse interaction, or use the family's default link."
        raise CatmergeError(
            f"statsmodels' {kind} cannot fit the chosen model, which has empty cells, infinite estimates, or "
            "fitted values at the edge of their range. "
            f"{remedy if kind == 'GLM' else 'Use smf.glm with the same family, which can.'}"
        )
    return writer, plain.accept()


def _is_accurate(attempt: Attempt, target: Target) -> bool:
    exog = attempt.result.model.exog
    squares = np.einsum("ij,ij->j", exog, exog)
    is_even = squares.max(initial=0) < _MOST_SIZE_RATIO**2 * squares.min(where=squares > 0, initial=np.inf)
    return is_even and attempt.has_rank_of(target)


def attempt_fit(writer: Writer, part: np.ndarray, target: Target) -> Attempt | None:
    """Fit on each frame row's share in a part."""
    prepared, codes = writer.prepared, writer.in_use
    source, rows = prepared.source.restricted(part), np.flatnonzero(part)
    frame, kept = frame_for(prepared, codes, rows)
    frame = without_unused_categories(prepared, codes, frame)
    arguments: dict[str, Any] = {
        name: np.where(source.usable, values, 1.0)[kept] for name, values in source.arrays.items()
    }
    if source.kind == "GLM":
        arguments["family"] = copy.deepcopy(source.family)
    model = compat.MODELS[source.kind].from_formula(
        writer.formulas.portable, precoded(prepared, codes, frame, rows, kept), **arguments
    )
    model.data.frame = frame

    fitting = dict(source.fit_arguments)
    if "cov_kwds" in fitting:
        fitting["cov_kwds"] = {
            key: _codes(key, value[rows]) if key in ROW_KEYWORDS else value
            for key, value in fitting["cov_kwds"].items()
        }
    return reach(model, fitting, target)


def _codes(key: str, values: np.ndarray) -> np.ndarray:
    if key != "groups" or values.dtype.kind in "iu":
        return values
    codes = np.column_stack([pd.factorize(way)[0] for way in values.reshape(len(values), -1).T])
    return codes.reshape(values.shape)
