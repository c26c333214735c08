"""What the default criterion aims at, and how many tries the search has at each factor.

Nominal levels are denoised already. Along an order there are two cases, which need opposite treatment.

Where the effects are a few steps, smoothing would blur each into a slope, to be cut into many groups.
So those levels keep their own estimates, and a cut must gain more than the best of all cuts through
noise would.

Where they are a trend, every cut is real. Own estimates would then put the cuts where noise peaks, and
that charge would leave too few. So the aim is the smooth curve, which has no such peaks to choose
among, and a cut must only pass a single test.

The data decide: a factor is a trend if a random walk explains its levels clearly better than steps do.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from .._core.arrays import Floats
from .._core.rules import ORDERED
from .._search.additive.segments import least_cost
from .reference import Reference, charge_for
from .solver import solver_of

_ORDINARY = 4.0  # a gain in deviance that one level in twenty has by chance


class Aim(NamedTuple):
    coef: Floats  # on the design's columns
    n_tries: list[float]  # by factor, the independent tests that choosing one split is worth


def aim_of(reference: Reference) -> Aim:
    effects, differs = reference.pooling.effects, reference.denoised.differs
    gradient = reference.smooth.response - reference.smooth.matrix @ reference.denoised.coef
    n_tries, stepped = [], []
    for factor in range(len(reference.space.rules)):
        numbers = [i for i, own in enumerate(effects) if factor in own.factors and differs[i]]
        tries = _n_contrasts(reference, factor)
        if numbers and all(_is_trend(reference, i, gradient, tries) for i in numbers):
            n_tries.append(1.0)
        else:
            n_tries.append(tries)
            stepped += [i for i in numbers if effects[i].shape == ORDERED]
    return Aim(_unsmoothed(reference, stepped), n_tries)


def _n_contrasts(reference: Reference, factor: int) -> float:
    """K - 1; or along an order, where neighbouring cuts gain nearly alike, as many as they are worth.

    By Worsley's bound, each further cut adds to the chance of a gain above b**2 only its angle to the last
    one, times b / sqrt(2 pi), of what an independent cut would.
    """
    rules, term = reference.space.rules[factor], reference.space.main_effect[factor]
    if rules.order is None or term is None or len(rules.order) < 3:
        return rules.n_levels - 1
    weight = reference.smooth.products.squares[reference.design.span[term]][rules.order] + 1e-300
    odds = np.cumsum(weight)[:-1] / np.cumsum(weight[::-1])[-2::-1]
    angles = np.arccos(np.sqrt(np.minimum(odds[:-1] / odds[1:], 1)))
    worth = angles * np.sqrt(charge_for(rules.n_levels, reference.alpha, np.inf) / (2 * np.pi))
    return 1 + float(np.minimum(worth, 1).sum()) + len(rules.special)


def _is_trend(reference: Reference, number: int, gradient: Floats, n_tries: float) -> bool:
    """Whether the walk leads the best steps by more than one test's charge, with the other terms held."""
    smooth, pooling, coef = reference.smooth, reference.pooling, reference.denoised.coef
    own, noise = pooling.effects[number], reference.level_noise[number]
    order = None if own.rules is None else own.rules.order
    if order is None or len(order) < 3:
        return False
    weight = smooth.matrix.diagonal()[own.columns] + 1e-300
    change = gradient[own.columns] / weight
    estimate = (coef[own.columns] + _calmed(reference, number, change))[order]
    precision = weight[order] / noise.pooled + 1e-300
    strength = smooth.strength[pooling.prior_between(*own.columns[order[:2]])] / noise.pooled
    charge = partial(charge_for, alpha=reference.alpha, df=noise.pooled_df)
    steps = least_cost(precision, estimate, charge(n_tries))
    return walk_deviance(precision, estimate, strength) + charge(1) < steps


def walk_deviance(precision: Floats, estimate: Floats, strength: float) -> float:
    """-2 log likelihood of estimates around a random walk, by Kalman's filter.

    `strength` is the precision of the walk's steps. The constant is such that a walk which cannot move
    gives the sum of squares about the mean, as no cut does.
    """
    (known, level), *rest = zip(precision.tolist(), estimate.tolist(), strict=True)
    deviance = 0.0
    for weight, value in rest:
        fading = 1 + known / strength
        known = known / fading + weight
        gain, miss = weight / known, value - level
        deviance += weight * (1 - gain) * miss**2 + math.log(fading)
        level += gain * miss
    return deviance + math.log(known / precision.sum())


def _unsmoothed(reference: Reference, numbers: list[int]) -> Floats:
    """The denoised fit, but these Effects get their own estimates, as do terms that the screen left out."""
    smooth, pooling, (coef, settled, *_) = reference.smooth, reference.pooling, reference.denoised
    if not numbers and smooth.free.all():
        return pooling.on_design(coef)
    strength = np.where(np.isin(pooling.owners, numbers), 0.0, smooth.strength)
    raw = reference.refitted(coef, solver_of(smooth.matrix, smooth.penalty_with(strength), ~settled))
    for number in numbers:
        columns = pooling.effects[number].columns
        change, weight = raw[columns] - coef[columns], smooth.matrix.diagonal()[columns]
        change -= weight @ change / weight.sum()
        raw[columns] += _calmed(reference, number, change) - change
    return pooling.on_design(raw)


def _calmed(reference: Reference, number: int, change: Floats) -> Floats:
    """Changes from the smooth curve toward the levels' own estimates, less what would overstate them.

    Newton's step overshoots where a level expects few events, so it may gain only its deviance. And a
    level that is noisier than most gets that much less say.
    """
    own, noise = reference.pooling.effects[number], reference.level_noise[number]
    weight = reference.smooth.matrix.diagonal()[own.columns]
    deviance = reference.level_deviance(own, weight, weight * change, np.zeros((len(weight), 1)))[:, 0]
    most = np.sqrt(np.maximum(deviance, _ORDINARY * noise.pooled) / np.maximum(weight, 1e-300))
    return np.clip(change, -most, most) * np.sqrt(np.minimum(noise.pooled / noise.dispersion, 1))
