"""The statsmodels fit of the chosen model."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from .._families import compat
from .._families.kind import Kind
from .._families.response import Response
from ..errors import CatmergeError
from .converge import Target, least_squares, reach
from .frames import frame_for, precoded, without_unused_categories
from .units import rescalings
from .writing import Writer

_MOST_SIZE_RATIO = 1e11  # between columns; past it, fewer than four digits of a t value are right


def refit(
    writer: Writer, part: np.ndarray, response: Response, target: Target, is_shrunken: bool
) -> tuple[Writer, Any]:
    """The result, and the writer of its formula, which has other units only where statsmodels needs them.

    A shrunken result is not fitted, but given the target's coefficients.
    """
    if writer.terms == [()] and not response.kind.fits_nothing:
        raise CatmergeError(
            f"No term is worth keeping, and statsmodels' {response.kind.name} cannot be fitted without any. "
            "Add a covariate, or keep a term with scope={'lower': ...}."
        )
    if not writer.terms:
        raise CatmergeError(
            "No term is worth keeping, and statsmodels cannot fit a model without any. Give the formula an "
            "intercept, or keep a term with scope={'lower': ...}."
        )
    kind, model = response.kind, build_model(writer, part)
    if not _is_accurate(model, kind, target):
        for units in rescalings(writer):
            rescaled = replace(writer, units=units)
            if _is_accurate(other := build_model(rescaled, part), kind, target):
                writer, model = rescaled, other
                break
    if is_shrunken and target.eta is not None:
        result = kind.result_at(model, least_squares(model.exog, target.eta), response.fitting.model_based)
        kind.complete(result._results)
    elif (result := reach(model, response, target)) is None:
        raise CatmergeError(
            f"statsmodels' {kind.name} cannot fit the chosen model, which has empty cells, infinite "
            f"estimates, or fitted values at the edge of their range. {kind.remedy}"
        )
    model.data.formula = model.formula.sealed(compat.design_info(model), kind.has_constant)
    return writer, result


def _is_accurate(model: Any, kind: Kind, target: Target) -> bool:
    squares = np.einsum("ij,ij->j", model.exog, model.exog)
    is_even = squares.max(initial=0) < _MOST_SIZE_RATIO**2 * squares.min(where=squares > 0, initial=np.inf)
    return is_even and kind.rank(model) >= target.rank


def build_model(writer: Writer, part: np.ndarray) -> Any:
    """The statsmodels model on each frame row's share in a part."""
    prepared, codes = writer.prepared, writer.in_use
    source, rows = prepared.source.restricted(part), np.flatnonzero(part)
    frame, kept = frame_for(prepared, codes, rows)
    frame = without_unused_categories(prepared, codes, frame)
    arguments: dict[str, Any] = {
        name: np.where(source.usable, values, 1.0)[kept] for name, values in source.arrays.items()
    }
    arguments |= {name: values[kept] for name, values in source.other_arrays.items()}
    arguments |= copy.deepcopy(source.building) | source.kind.family_argument(source.family)
    model = source.kind.build(
        writer.formulas.portable, precoded(prepared, codes, frame, rows, kept), arguments
    )
    model.data.frame = frame
    return model
