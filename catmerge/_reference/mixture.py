"""Denoising nominal levels with a prior of any shape, estimated from the levels themselves.

A normal prior pulls every level in by the same share. That leaves true groups as blurred as they were,
and drags a lone outlier into the crowd. The maximum likelihood mixture of point masses (Kiefer and
Wolfowitz) gathers levels where their effects cluster, and leaves an outlier where it is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core.arrays import Floats
from .._core.kernel import kernel

_N_ATOMS = 40  # evenly spaced, and as many again where levels are dense
_N_SCALES = 16
_MOST_STEPS = 150
_STEP_LENGTHS = np.geomspace(1 / 64, 4, 17)


class Posterior(NamedTuple):
    mean: Floats
    variance: Floats
    own: Floats  # the level's estimate by itself


def denoise(effect: Floats, step: Floats, deviance: Callable[[Floats], Floats], is_normal: bool) -> Posterior:
    """`deviance` maps shifts of the effects, (levels, shifts), to each level's scaled deviance there.

    `step` is Newton's step toward each level's own estimate.
    """
    own = effect + step
    if not is_normal:  # a level without events has no estimate, so each is taken to within half a unit
        shifts = step[:, None] * _STEP_LENGTHS
        values = deviance(shifts)
        is_close = (
            values
            <= values.min(axis=1, keepdims=True) + 0.02 + 0.5 * (values[:, -1] < values[:, -2])[:, None]
        )
        own = effect + shifts[np.arange(len(step)), is_close.argmax(axis=1)]
    ranked = np.sort(own)
    dense = ranked[np.linspace(0, len(own) - 1, min(len(own), _N_ATOMS)).round().astype(np.int64)]
    atoms = np.unique(
        np.concatenate([dense, np.linspace(ranked[0], ranked[-1], min(_N_ATOMS, 3 * len(own)))])
    )
    values = deviance(atoms - effect[:, None])
    least = values.min(axis=1, keepdims=True)
    likelihood = np.exp(np.maximum(least - values, -400) / 2)
    chances = likelihood * _masses(likelihood)
    chances /= chances.sum(axis=1, keepdims=True)
    mean = chances @ atoms
    variance = np.einsum("ij,ij->i", chances, (atoms - mean[:, None]) ** 2)
    # A level known more precisely than the atoms are spaced is better left at its own estimate.
    is_between = least[:, 0] - deviance((own - effect)[:, None])[:, 0] > 4
    return Posterior(np.where(is_between, own, mean), np.where(is_between, 0.0, variance), own)


def pull_in(own: Floats, variance: Floats) -> Floats:
    """Posterior means under a mixture of normal priors with one centre.

    That cannot gather levels into clusters, so it never takes a chance cluster for real. It is the
    cautious answer to how much of the gap between two chosen groups is noise.
    """
    gap = own - np.average(own, weights=1 / (variance + np.var(own)))
    least = np.median(variance) / 16
    total = variance[:, None] + np.geomspace(least, max(4 * np.max(gap**2), least), _N_SCALES)
    values = np.log(total) + gap[:, None] ** 2 / total
    likelihood = np.exp(np.maximum(values.min(axis=1, keepdims=True) - values, -400) / 2)
    chances = likelihood * _masses(likelihood)
    return own - gap * variance * np.sum(chances / total, axis=1) / chances.sum(axis=1)


@kernel
def _masses(likelihood: Floats) -> Floats:
    """The mixture's weights, by expectation and maximisation."""
    n_levels, n_atoms = likelihood.shape
    mass, gain = np.full(n_atoms, 1 / n_atoms), np.empty(n_atoms)
    for _ in range(_MOST_STEPS):
        for atom in range(n_atoms):
            gain[atom] = 0.0
        for level in range(n_levels):
            total = 0.0
            for atom in range(n_atoms):
                total += likelihood[level, atom] * mass[atom]
            for atom in range(n_atoms):
                gain[atom] += likelihood[level, atom] * (1 / total)
        for atom in range(n_atoms):
            mass[atom] = max(mass[atom] * gain[atom] / n_levels, 1e-100)
    return mass
