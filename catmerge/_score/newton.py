"""Newton's method with a line search, for every score that is not a quadratic."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Bools, Floats
from .design import Layout
from .products import CrossProducts, expand
from .sparse import fits_densely

_MOST_STEPS, _SHORTEST = 100, 1e-9
_FEW_STEPS = 6  # for a model too large to be the answer, which only serves as a start

State = tuple[Any, ...]  # the deviance at some coefficients, then whatever its derivatives are made from


class Descent(NamedTuple):
    deviance: float
    coef: Floats
    converged: bool
    diverging: bool = False


def descend(
    evaluate: Callable[[Floats], State],
    derivatives: Callable[..., CrossProducts],
    layout: Layout,
    usable: Bools,
    coef: Floats,
    state: State,
    tolerance: float,
) -> Descent:
    """`derivatives(layout, *state[1:])` is the change in deviance as a quadratic in the step."""
    expected, length = np.inf, 1.0
    most = _MOST_STEPS if fits_densely(layout.n_wide, layout.width) else _FEW_STEPS
    for _ in range(most if np.isfinite(state[0]) else 0):
        deviance, newton = state[0], derivatives(layout, *state[1:]).solve(usable)
        step, before, expected = expand(newton.coef, layout), expected, -newton.rss
        if expected <= tolerance:
            return Descent(deviance - expected, coef + step, True, bool(np.abs(step).max(initial=0) > 0.05))
        # Under separation each step gains 1/e of the last, and longer ones get there sooner.
        length = 4.0 if 0.3 < expected / before < 0.45 and expected < 1 else min(1.0, 4 * length)
        # A tiny gain can drown in the rounding of the deviance; Newton's step is then right.
        slack = 1e4 * tolerance if expected < 1e4 * tolerance else 0.0
        while not (state := evaluate(coef + length * step))[0] < deviance + slack:
            length /= 4 if length > 1 else 2
            if length * expected < tolerance or length < _SHORTEST:
                return Descent(deviance, coef, False)
        coef = coef + length * step
    return Descent(state[0], coef, False)
