"""What a family and its weights say about the rows' variances, for the reference model."""

import numpy as np

from .._reference.noise import Sampling
from .._score.contract import RowScore
from .._score.coupled import CoupledScore
from .information import rounding_noise
from .response import Response


def sampling_of(response: Response, score: RowScore) -> Sampling:
    if not response.kind.is_glm:  # its likelihood, or its covariance, is taken at its word
        n, is_coupled = response.n_obs, isinstance(score, CoupledScore)
        n_informative = score.likelihood.n_informative if isinstance(score, CoupledScore) else n
        return Sampling(
            None, None, response.clusters, n, n, n_informative, 1.0, True, False, is_coupled, False, 0.0
        )
    frequency, y, scale = response.frequency, response.y, response.scale
    # A row cannot be repeated one and a half times, so such frequencies are sampling weights.
    is_repeated = bool(np.all(frequency % 1 == 0))
    weights = response.precision * (1 if is_repeated else frequency)
    size, n_obs = weights * response.trials, response.n_obs if is_repeated else float(len(y))
    is_binary = response.is_binomial and bool(np.all(response.trials == 1) and np.all(y * (1 - y) == 0))
    is_fixed = scale is not None and not isinstance(scale, str)
    expected = float(scale) if is_fixed else 1.0 if response.is_counts and scale is None else None
    if is_binary and not is_fixed:
        expected = float(size.mean())
    n_informative = n_obs
    if response.is_counts:
        events = float(response.prior @ y)
        n_informative = min(n_obs, 2 * min(events, response.prior.sum() - events if is_binary else np.inf))
    return Sampling(
        copies=frequency if is_repeated and np.any(frequency != 1) else None,
        size=size if np.ptp(size) > 0 and not is_fixed else None,
        clusters=response.clusters,
        n_obs=n_obs,
        n_trials=float(np.sum(response.trials * (frequency if is_repeated else 1))),
        n_informative=n_informative,
        expected=expected,
        is_certain=is_fixed or is_binary,
        is_weighted=bool(np.any(weights != 1)),
        is_counts=response.is_counts,
        is_binary=is_binary,
        floor=rounding_noise(response, score),
    )
