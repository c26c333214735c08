"""What the reference model believes about each level of one factor, for tables and plots."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import splu
from scipy.special import ndtr

from .._core.arrays import Bools, Floats, Ints
from .priors import GROUND
from .reference import Reference
from .solver import springs

_N_DRAWS = 400  # from the posterior, which gives standard errors to about 4%


class Beliefs(NamedTuple):
    """By level. Effects are against the weighted mean of the base group's."""

    effect: Floats
    error: Floats
    certainty: Floats  # the probability that it is nearer its own group than any other
    group_error: Floats  # of its group's mean, by itself


def level_beliefs(
    reference: Reference, factor: int, group: Ints, in_base: Bools, outcome: int = 0
) -> Beliefs:
    """For the factor's main effect, or else for its slopes. NaN if it has neither."""
    found = [i for i, own in enumerate(reference.pooling.effects) if own.rules and own.factors == (factor,)]
    if not found:
        return Beliefs(*np.full((4, len(group)), np.nan))
    number = sorted(found, key=lambda i: reference.pooling.effects[i].value_row)[outcome]
    own, denoised = reference.pooling.effects[number], reference.denoised
    variance = denoised.variances[number]
    weight = reference.smooth.products.squares[own.columns] + 1e-300
    base = weight * in_base / weight[in_base].sum()
    if number in denoised.posteriors:
        effect = reference.pooling.on_design(denoised.coef)[own.columns]
        # A mixture's atoms are estimates too: a level is never known better than its group's mean is.
        spread = denoised.posteriors[number].variance + variance / np.sqrt(np.bincount(group)[group])
        error = np.sqrt(np.maximum(spread * (1 - 2 * base) + base**2 @ spread, spread / 2))
    else:
        effect, draws = reference.smooth_coef[own.columns], _posterior_draws(reference, number, variance)
        error = np.std(draws - base @ draws, axis=1)
        spread = np.var(draws - weight @ draws / weight.sum(), axis=1)
        error = np.maximum(error, np.sqrt(np.maximum(spread, 1 / np.sum(1 / variance))))

    held = np.bincount(group, weight)
    centres = np.bincount(group, weight * effect) / np.maximum(held, 1e-300)
    ranked = np.concatenate([[-np.inf], np.sort(centres[held > 0]), [np.inf]])
    place = np.searchsorted(ranked, centres[group])
    low, high = ((ranked[place + side] + centres[group]) / 2 for side in (-1, 1))
    size = np.sqrt(spread) + 1e-300
    certainty = ndtr((high - effect) / size) - ndtr((low - effect) / size)
    group_error: Any = np.bincount(group, 1 / variance)[group] ** -0.5
    return Beliefs(effect - base @ effect, error, certainty, group_error)


def _posterior_draws(reference: Reference, number: int, variance: Floats) -> Floats:
    """(levels, draws) around the mean, with the other terms' uncertainty folded into `variance`."""
    pooling, rng = reference.pooling, np.random.default_rng(0)
    columns = pooling.effects[number].columns
    is_own = (pooling.owners[pooling.prior] == number) & np.isin(pooling.edges[:, 0], columns)
    edges = np.where(pooling.edges[is_own] == GROUND, GROUND, pooling.edges[is_own] - columns[0])
    strength = reference.smooth.strength[pooling.prior[is_own]] / reference.level_noise[number].pooled
    pulls = np.zeros((len(columns) + 1, _N_DRAWS))
    pulls[:-1] = rng.standard_normal((len(columns), _N_DRAWS)) / np.sqrt(variance)[:, None]
    tugs = rng.standard_normal((len(edges), _N_DRAWS)) * np.sqrt(strength)[:, None]
    np.add.at(pulls, edges[:, 0], tugs)
    np.subtract.at(pulls, edges[:, 1], tugs)
    return splu(springs(edges, strength, 1 / variance).tocsc()).solve(pulls[:-1])
