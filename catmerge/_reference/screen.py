"""Which optional terms the reference model holds, where there are too many for it to hold all."""

from __future__ import annotations

import numpy as np

from .._core.space import Space
from .._score.contract import RowScore
from .noise import Sampling

_PATIENCE = 4  # terms past the best model, since early ones are judged against an inflated variance


def screened_terms(score: RowScore, space: Space, sampling: Sampling, charge: float) -> frozenset[int]:
    """All terms, or else the best model along a forward search. Pooled terms are never left out."""
    design = score.design
    pooled = frozenset(term for term in space.terms if space.factors_of[term])
    offered = sorted(space.terms - pooled - space.smallest.terms)
    if sum(design.blocks[term].width for term in offered) <= sampling.n_informative / 4:
        return space.terms
    fit = score.fit(space.smallest)
    best, least, idle = fit, np.inf, 0
    while idle <= _PATIENCE and fit.rank < sampling.n_informative / 2:
        scaled = (
            fit.deviance / sampling.expected
            if sampling.expected
            else np.log(fit.deviance + 1e-300) * sampling.n_obs
        )
        value = scaled + charge * fit.rank
        best, least, idle = (fit, value, 0) if value < least else (best, least, idle + 1)
        quadratic, model, gains = score.quadratic(fit), fit.candidate, {}
        for term in set(offered) - model.terms:
            solution = quadratic.reduce(design.layout(model.with_terms(model.terms | {term}))).solve()
            gains[term] = (fit.deviance - solution.rss) / max(solution.kept.sum() - fit.rank, 1)
        if not gains:
            break
        fit = score.fit(model.with_terms(model.terms | {max(sorted(gains), key=gains.__getitem__)}), fit)
    return best.candidate.terms | pooled
