"""How far a GLM's quadratic may be believed.

Under the usual links a row's weight changes by a factor of at most exp(r) when its linear predictor
moves by r, and so by about exp(r / 2) on average along the way. That is how far a change in deviance
may be from what the quadratic expects. Taken literally it rules nothing out for long moves, so the
factor stops at two. Heuristics use this to skip fits; no proof does.
"""

import numpy as np

from .._core.arrays import Floats


def leeway(reach: Floats | float = np.inf) -> Floats:
    """The factor by which the quadratic may be off, for a move of this size in the linear predictor."""
    return np.exp(np.minimum(np.abs(reach) / 2, np.log(2)))


def at_best(change: float, reach: float = np.inf) -> float:
    """The lowest change in deviance that is plausible for a move of this size."""
    factor = float(leeway(reach))
    return min(change / factor, change * factor)
