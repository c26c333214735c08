"""The response and its weights, from the frame."""

from __future__ import annotations

import numpy as np

from .._core.arrays import Bools, Floats, Ints
from .._families.fitting import Fitting
from .._families.response import Response
from ..errors import CatmergeError
from .source import Source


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


def weights_and_offset(arrays: dict[str, Floats], ones: Floats) -> tuple[Floats, Floats, Floats | None]:
    """Each row's frequency and precision, and its offset with the logged exposure."""
    offset = arrays.get("offset")
    if "exposure" in arrays:
        offset = np.log(arrays["exposure"]) + (0 if offset is None else offset)
    return arrays.get("freq_weights", ones), arrays.get("var_weights", arrays.get("weights", ones)), offset


def read_response(source: Source, endog: Floats, rows: Ints, name: str) -> Response:
    family, arrays = source.kind.family(source.family), {key: own[rows] for key, own in source.arrays.items()}
    y, trials = source.kind.read_endog(endog[rows], family, name)
    frequency, precision, offset = weights_and_offset(arrays, np.ones(len(rows)))
    fitting = Fitting(source.fit_arguments).take(rows)
    others = {name: own[rows] for name, own in source.other_arrays.items()}
    response = Response(
        source.kind, family, fitting, y, frequency, precision, trials, offset, others, source.building
    )
    if "exposure" in arrays and not response.has_log_link:
        raise CatmergeError("exposure= needs a log link. Use offset= with other links.")
    return response
