"""Rows that are alike, as one.

Rows with the same predictors have the same score and information as their weighted mean with their total
weight. An offset goes in first: a linear model's is subtracted, and under a log link with variance
mean ** p, a row with exposure e is one with response y / e and its weight times e ** (2 - p).
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from .._core.arrays import Floats, Ints
from .response import Response

_POWERS = {families.Gaussian: 0, families.Poisson: 1, families.Gamma: 2, families.InverseGaussian: 3}


def cells_of(codes: Iterable[np.ndarray], n_rows: int) -> tuple[Ints, Ints]:
    """Each row's cell among the combinations of codes that occur, in order; and one row of each cell."""
    key, span = np.zeros(n_rows, np.int64), 1
    for own in codes:
        size = int(own.max(initial=0)) + 1
        if span * size > 2**62:  # the keys would overflow
            key, span = pd.factorize(key, sort=True)[0], n_rows
        key, span = key * size + own, span * size
    cell, found = pd.factorize(key, sort=True)
    example = np.empty(len(found), np.int64)
    example[cell] = np.arange(n_rows)
    return cell, example


def variance_power(family: Any) -> float | None:
    return family.var_power if type(family) is families.Tweedie else _POWERS.get(type(family))


def absorbs_offset(family: Any) -> bool:
    link = type(family.link)
    is_linear = type(family) is families.Gaussian and link is families.links.Identity
    return is_linear or (link is families.links.Log and variance_power(family) is not None)


def without_offset(response: Response) -> tuple[Floats, Floats]:
    """Responses and prior weights that need no offset."""
    if response.offset is None:
        return response.y, response.prior
    if response.is_linear:
        return response.y - response.offset, response.prior
    exposure = np.exp(response.offset)
    return response.y / exposure, response.prior * exposure ** (2 - (variance_power(response.family) or 0))
