"""Cumulative dummies: fix an order for each factor's levels, then take the best cuts exactly."""

from dataclasses import replace

import numpy as np

from .._core.feasible import coarse_grouping
from .._core.space import Space
from ..errors import RuleError
from .run import Run


def ordered_space(run: Run) -> Space:
    """The space in which each nominal factor is ordered by its unmerged estimates."""
    space, design = run.space, run.score.design
    # In an interaction a level has several effects; its main effect in the additive model ranks it.
    leading = [
        min(terms, key=lambda term: (term != space.main_effect[j], term))
        for j, terms in enumerate(space.terms_of)
    ]
    terms = frozenset(leading) | {term for term in space.terms if not space.factors_of[term]}
    fit = run.largest if terms == space.terms else run.fit(space.largest.with_terms(terms))
    rules = []
    for factor, (own, term) in enumerate(zip(space.rules, leading, strict=True)):
        if own.order is None:
            block = design.blocks[term]
            levels, effects = block.levels[factor], fit.coef[design.span[term]][: block.n_cells]
            estimate = np.bincount(levels, effects) / np.bincount(levels)
            order = np.lexsort((estimate, own.table.parent))
            own = replace(own, order=order[~np.isin(order, own.alone)], special=own.alone)
        rules.append(own)
    try:
        coarse = tuple(coarse_grouping(own, name) for own, name in zip(rules, space.names, strict=True))
    except RuleError as error:
        raise RuleError(
            f"This method orders levels by their estimates. {error} Or use method='auto'."
        ) from None
    return replace(space, rules=tuple(rules), coarse=coarse)
