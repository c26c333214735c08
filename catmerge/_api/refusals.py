"""Searches that cannot be run, or whose outcome cannot be used."""

from __future__ import annotations

import numpy as np

from .._core.rules import NOMINAL
from .._families import dispersion
from .._prepare.problem import Problem
from .._score.sparse import MOST_NARROW, fits_densely
from .._search.methods import METHODS
from .._search.outcome import Outcome
from .._search.run import Run
from ..errors import CatmergeError, RuleError
from .settings import Settings


def check_method(problem: Problem, settings: Settings) -> None:
    """Refuse, before computing, what the method cannot do."""
    space, method, name = problem.bare_space, METHODS[settings.method], f"method={settings.method!r}"
    for variable, rules, minimums, terms, main in zip(
        space.names, space.rules, problem.minimums, space.terms_of, space.main_effect, strict=True
    ):
        special = ["special"] * (rules.shape != NOMINAL and len(rules.special) > 0)
        if refused := [rule for rule in (*rules.names, *minimums, *special) if not method.honours(rule)]:
            raise RuleError(
                f"{name} cannot honour {' or '.join(refused)} for {variable}. Use 'auto', 'exhaustive' or "
                "'stepwise'."
            )
        if terms != {main} and not method.groups_interactions:
            raise CatmergeError(f"{name} cannot group {variable} in an interaction. Use method='auto'.")
        if rules.n_levels > method.most_levels:
            raise CatmergeError(
                f"{name} takes up to {method.most_levels:,} levels, and {variable} has {rules.n_levels:,}. "
                "Use method='auto'."
            )
    if problem.design.width > method.most_columns:
        raise CatmergeError(
            f"{name} takes up to {method.most_columns:,} columns, not {problem.design.width:,}. "
            "Use method='auto'."
        )
    kind = problem.response.kind
    if not kind.is_glm and settings.shrink:
        raise CatmergeError(
            f"{kind.name} results cannot be given shrunken coefficients, as shrink= and "
            "criterion='predictive' ask. Pass shrink=False."
        )
    is_dense = fits_densely(problem.design.n_wide, problem.design.width)
    if not is_dense and (not method.takes_sparse or settings.criterion == "press"):
        raise CatmergeError(
            f"{name} with criterion={settings.criterion!r} takes up to {MOST_NARROW:,} columns beside the "
            f"largest factor, and fewer if that is very large. Use method='auto' with another criterion."
        )
    if len(space.optional) > method.most_terms:
        raise CatmergeError(
            f"{name} takes up to {method.most_terms} optional terms, not {len(space.optional)}. Narrow the "
            "scope, or use method='stepwise'."
        )
    if not space.rules and not space.optional and settings.merging == "all" and not problem.has_fixed:
        raise CatmergeError(
            "There is nothing to search: the formula has no categorical factor that may change. Write "
            "Merge(x), or give a scope."
        )
    if settings.direction == "forward" and not space.rules and space.start == space.terms:
        raise CatmergeError(
            "A forward search has no move here: the model already has every term on offer, and no Merge "
            "factor to split. Start from a smaller model and give the larger one as scope=."
        )


def check_estimable(problem: Problem, settings: Settings, run: Run) -> None:
    """With as many parameters as rows, merging levels would be decided by rounding noise."""
    space, n_obs = run.space, problem.response.n_obs
    if not run.criterion.logarithmic or run.score.design.width < n_obs or settings.direction == "forward":
        return
    start = space.largest.with_terms(space.start).regroup({j: space.coarse[j] for j in space.absent})
    if (rank := run.score.rank(start)) >= n_obs:
        widest = max((run.score.design.blocks[term] for term in space.start), key=lambda block: block.width)
        names = [*(space.names[j] for j in widest.levels), *widest.other_sizes, *widest.numerics]
        cause = f" {':'.join(names)} alone has {widest.width:,}." if widest.width > rank / 2 else ""
        raise CatmergeError(
            f"The starting model has {rank:,} parameters for {n_obs:g} rows, so it fits exactly and leaves "
            f"nothing to judge a smaller one by.{cause} Drop terms, join levels with groups=, or use "
            "direction='forward'."
        )


def check_measurable(problem: Problem) -> None:
    """The reference model tells effects from noise by what varies within a level."""
    response, space = problem.response, problem.bare_space
    for name, rules, codes in zip(space.names, space.rules, problem.level_codes, strict=True):
        if rules.n_levels >= response.n_obs and not response.is_counts and response.scale is None:
            raise CatmergeError(
                f"{name} has {rules.n_levels:,} parameters for {response.n_obs:g} rows, so it fits exactly "
                "and leaves nothing to judge a grouping by. Join levels with groups=."
            )
        for clusters in () if response.clusters is None else response.clusters:
            if len(np.unique(clusters * rules.n_levels + codes)) < rules.n_levels + dispersion.LEAST_DF:
                raise CatmergeError(dispersion.TOO_FEW_CLUSTERS)


def check_split(problem: Problem, choosing: np.ndarray, held_out: np.ndarray) -> None:
    sizes = [round(problem.response.frequency @ part) for part in (choosing, held_out)]
    if min(sizes) < 3:
        unit = "row" if problem.response.clusters is None else "cluster"
        raise CatmergeError(
            f"holdout= leaves {sizes[0]:,} rows to choose on and {sizes[1]:,} to fit on, which is too few. "
            f"A level with a single {unit} cannot be split, and goes to the choosing part."
        )


def check_outcome(run: Run, outcome: Outcome) -> None:
    if not outcome.best.admissible:
        ruled = zip(run.space.names, run.space.rules, strict=True)
        named = "; ".join(
            f"{' and '.join(rules.names)} for {variable}" for variable, rules in ruled if rules.monotone
        )
        raise RuleError(
            f"No grouping {'can meet' if outcome.bound == np.inf else 'was found that meets'} {named} "
            "together. Relax a rule."
        )
    if not np.isfinite(outcome.value):
        raise CatmergeError(
            f"criterion={run.criterion.name!r} is not finite for any model tried: there are too few rows, a "
            "row is fitted by itself alone, or no fit stays within the family's range. Try a smaller model "
            "or another link."
        )
