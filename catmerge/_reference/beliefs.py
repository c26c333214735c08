"""What the reference model believes about each level of one factor, for tables and plots."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import splu
from scipy.special import ndtr

from .._core.arrays import Bools, Floats, Ints
from .._core.candidate import members
from .priors import GROUND
from .reference import Reference
from .solver import springs

_N_DRAWS = 400  # from the posterior, which gives standard errors to about 4%


class Beliefs(NamedTuple):
    """By level. Effects are against the weighted mean of the base group's."""

    effect: Floats
    error: Floats
    certainty: Floats  # the probability that it is nearer its own group than any other, in all its terms
    group_error: Floats  # of its group's mean, by itself


def level_beliefs(
    reference: Reference, factor: int, group: Ints, in_base: Bools, outcome: int = 0
) -> Beliefs:
    """Effects are the factor's main ones, or else its slopes; NaN if it has neither."""
    effects = reference.pooling.effects
    found = [i for i, own in enumerate(effects) if own.rules and own.factors == (factor,)]
    if not found:
        return Beliefs(*np.full((4, len(group)), np.nan))
    number = sorted(found, key=lambda i: effects[i].value_row)[outcome]
    posteriors = {
        i: _posterior(reference, i, factor, group) for i, own in enumerate(effects) if factor in own.factors
    }
    effect, spread, draws = posteriors[number]
    variance, weight = reference.denoised.variances[number], _weight(reference, number)
    base = weight * in_base / weight[in_base].sum()
    if draws is None:
        error = np.sqrt(np.maximum(spread * (1 - 2 * base) + base**2 @ spread, spread / 2))
    else:
        error = np.std(draws - base @ draws, axis=1)
        error = np.maximum(error, np.sqrt(np.maximum(spread, 1 / np.sum(1 / variance))))
    tables = [_by_level(reference, i, factor, *own[:2]) for i, own in posteriors.items()]
    group_error: Any = np.bincount(group, 1 / variance)[group] ** -0.5
    return Beliefs(
        effect - base @ effect, error, _certainty(group, *np.concatenate(tables, axis=2)), group_error
    )


def _weight(reference: Reference, number: int) -> Floats:
    return reference.smooth.products.squares[reference.pooling.effects[number].columns] + 1e-300


def _posterior(
    reference: Reference, number: int, factor: int, group: Ints
) -> tuple[Floats, Floats, Floats | None]:
    """Each cell's effect and its variance; and under a normal prior, draws around those effects."""
    own, denoised = reference.pooling.effects[number], reference.denoised
    variance, weight = denoised.variances[number], _weight(reference, number)
    if number in denoised.posteriors:
        # A mixture's atoms are estimates too: a level is never known better than its group's mean is.
        group_size = np.bincount(group)[group[reference.design.blocks[own.term].levels[factor]]]
        spread = denoised.posteriors[number].variance + variance / np.sqrt(group_size)
        return reference.pooling.on_design(denoised.coef)[own.columns], spread, None
    draws = _posterior_draws(reference, number, variance)
    return reference.smooth_coef[own.columns], np.var(draws - weight @ draws / weight.sum(), axis=1), draws


def _by_level(reference: Reference, number: int, factor: int, effect: Floats, spread: Floats) -> Floats:
    """(3, levels, cells of the term's other factors): effects, their precisions and their weights."""
    block = reference.design.blocks[reference.pooling.effects[number].term]
    level, rest = block.levels[factor], block.cell_groups(reference.space.largest.labels, without=factor)
    table = np.zeros((3, reference.space.rules[factor].n_levels, rest.max() + 1))
    table[:, level, rest] = effect, 1 / np.maximum(spread, 1e-200), _weight(reference, number)
    return table


def _certainty(group: Ints, effect: Floats, precision: Floats, weight: Floats) -> Floats:
    """By the nearest rival group, and the nearest on the other side. For one effect a level that is exact."""
    groups = [own for own in members(group) if len(own)]
    centres = np.array(
        [np.sum(weight[own] * effect[own], 0) / (weight[own].sum(0) + 1e-300) for own in groups]
    )
    certainty = np.ones(len(group))
    for number, own in enumerate(groups if len(groups) > 1 else ()):
        gaps, held = np.delete(centres, number, axis=0) - centres[number], precision[own]
        squares = held @ (gaps**2).T
        margins = (squares / 2 - held * (effect[own] - centres[number]) @ gaps.T) / np.sqrt(squares + 1e-300)
        is_behind = held * gaps[squares.argmin(axis=1)] @ gaps.T < 0
        behind = np.where(is_behind, margins, np.inf).min(axis=1)
        certainty[own] = ndtr(np.where(is_behind, np.inf, margins).min(axis=1)) - ndtr(-behind)
    return np.maximum(certainty, 0)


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
