"""Rows that are alike, as one.

Rows with the same predictors have the same score and information as their weighted mean with their total
weight. An offset goes in first: a linear model's is subtracted, and under a log link with variance
mean ** p, a row with exposure e is one with response y / e and its weight times e ** (2 - p).
"""

from typing import Any

import numpy as np
from statsmodels.genmod import families

from .._core.arrays import Floats
from .likelihood import variance_power
from .response import Response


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
