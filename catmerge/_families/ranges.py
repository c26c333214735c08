"""The responses that each family can take."""

from typing import Any

import numpy as np
from statsmodels.genmod import families

from .._core.arrays import Floats
from ..errors import CatmergeError, check_magnitude


def read_means(endog: Floats, family: Any, name: str) -> tuple[Floats, Floats]:
    """The response, and each row's number of trials."""
    y, trials = endog[:, 0].copy(), np.ones(len(endog))
    if isinstance(family, families.Binomial):
        family.n = 1  # trials count among the prior weights here
    if endog.shape[1] == 2 and isinstance(family, families.Binomial):
        trials = endog.sum(axis=1)
        y /= trials
    elif endog.shape[1] != 1:
        raise CatmergeError(
            f"The response {name} is categorical, or makes {endog.shape[1]} columns. Make it one numeric "
            "column."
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
