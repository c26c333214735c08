"""Conjugate gradients, for systems too large to factorise."""

from collections.abc import Callable

import numpy as np

from .._core.arrays import Floats

_MOST_STEPS = 200


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    right: Floats,
    start: Floats | None,
    tolerance: float,
) -> Floats:
    """Solve `times(x) = right`. Each column is its own system; they share the passes over the matrix."""
    solution = np.zeros(right.shape) if start is None else start
    residual = right if start is None else right - times(solution)
    enough = tolerance**2 * np.einsum("ij,ij->j", right, precondition(right))
    direction, before = np.zeros(right.shape), np.ones(right.shape[1])
    for _ in range(_MOST_STEPS):
        preconditioned = precondition(residual)
        size = np.einsum("ij,ij->j", residual, preconditioned)
        if not (is_open := size > enough).any():
            break
        direction, before = preconditioned + direction * (size / before), np.where(is_open, size, np.inf)
        image = times(direction)
        curvature = np.einsum("ij,ij->j", direction, image)
        length = size / np.where(is_open & (curvature > 0), curvature, np.inf)
        solution, residual = solution + length * direction, residual - length * image
    return solution
