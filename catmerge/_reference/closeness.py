"""The criteria that measure a model against the reference model: "credible" and "predictive".

Both are the weighted squared distance from the reference, over the dispersion, plus a charge for each
parameter. For "credible" the charge is what the best of a factor's contrasts or cuts, or of the terms on
offer, would gain by chance with probability alpha; aim.py counts those tries. For "predictive" it is 1:
about the variance that a parameter adds to the predictions.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._core.criterion import Criterion
from .._core.space import Space
from .._score.quadratic import QuadraticScore
from .aim import Aim, aim_of
from .noise import LevelNoise, level_noise, totals_of
from .reference import Reference, charge_for
from .residuals import Term

NAMES = ("credible", "predictive")
_LEAST_SHARE = 1e-4  # of the reference model's whole gain


def closeness_to(name: str, reference: Reference) -> tuple[QuadraticScore, Criterion, Space]:
    """The score and criterion, and the space without the splits that the gate forbids."""
    space, noise, effects = reference.space, reference.noise, reference.pooling.effects
    is_credible = name == "credible"
    aim = aim_of(reference) if is_credible else Aim(reference.smooth_coef, [1.0] * len(space.rules))
    score = reference.aimed_at(aim.coef)

    def charge(n_tries: float, levels: list[LevelNoise]) -> float:
        inflation = max(own.pooled for own in levels) / noise.dispersion
        df = min(own.pooled_df for own in levels)
        return max(inflation, 1) * (charge_for(n_tries, reference.alpha, df) if is_credible else 1.0)

    by_factor = [
        charge(n_tries, [reference.level_noise[i] for i, own in enumerate(effects) if j in own.factors])
        for j, n_tries in enumerate(aim.n_tries)
    ]
    per_parameter = min(by_factor, default=1.0)
    if space.optional:
        per_parameter = charge(len(space.optional), _term_noise(reference))
    if not is_credible and any(len(space.factors_of[term]) > 1 for term in space.optional):
        # Cells multiply, and each gains a little. So that the model stays simple, they have to gain more.
        per_parameter = max(
            per_parameter, _LEAST_SHARE * score.fit(space.smallest).deviance / noise.dispersion
        )
    ranks = np.arange(score.design.width + 3, dtype=float)
    by_rank = np.where(
        ranks < reference.sampling.n_obs + reference.sampling.is_counts, per_parameter * ranks, np.inf
    )
    by_groups = tuple(
        max(own - per_parameter, 0) * np.maximum(np.arange(rules.n_levels + 1.0) - 1, 0)
        for own, rules in zip(by_factor, space.rules, strict=True)
    )
    floor = 1e-12 * score.products.total + 1e-300
    dispersion = max(noise.dispersion, 10 * floor)
    criterion = Criterion(name, False, 1 / dispersion, 0.0, by_rank, by_groups, noise.dispersion, floor)
    criterion = criterion if is_credible else replace(criterion, resolution=0.5)
    return score, criterion, _gated(reference) if is_credible else space


def _term_noise(reference: Reference) -> list[LevelNoise]:
    """Only clusters make one optional term much noisier than another."""
    noise, blocks = reference.noise, reference.design.blocks
    found = [LevelNoise(np.empty(0), np.empty(0), noise.dispersion, noise.df)]
    for term in reference.space.optional if reference.sampling.clusters is not None else ():
        block = blocks[term]
        terms = [Term(block.code_row, value_row, block.n_cells) for value_row in block.value_rows]
        for totals in totals_of(reference.summed, terms):
            found.append(level_noise(reference.sampling, noise, reference.summed, totals))
    return found


def _gated(reference: Reference) -> Space:
    space, passed = reference.space, zip(reference.pooling.effects, reference.denoised.differs, strict=True)
    differing = {factor for own, differs in passed if differs for factor in own.factors}
    differing |= {own.fine for own in space.nestings if own.coarse in differing}
    # With levels kept apart, the coarse grouping is only one of many, and may not have the fewest groups.
    rules = tuple(
        own if j in differing or "apart" in own.names else replace(own, max_groups=int(coarse.max()) + 1)
        for j, (own, coarse) in enumerate(zip(space.rules, space.coarse, strict=True))
    )
    return replace(
        space, rules=rules, gated=frozenset(j for j, own in enumerate(rules) if own is not space.rules[j])
    )
