"""What the user should be told about the final fit."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from .._core.candidate import Fit
from .._core.rules import ENOUGH
from .._families.response import Response
from .._prepare.factors import Categorical
from .._prepare.prepare import Prepared
from .._prepare.read_rules import minimums, size_shares
from .._refit.writing import Writer
from .._search.run import Run
from ..errors import listing
from .solve import Solved


def aliased_factors(prepared: Prepared) -> Iterator[str]:
    """A note for each pair of searched factors that split the rows alike."""
    problem = prepared.problem
    factors = zip(problem.bare_space.names, problem.bare_space.rules, problem.level_codes, strict=True)
    for (name, rules, codes), (other, others, more) in combinations(factors, 2):
        if rules.n_levels == others.n_levels > 1:
            partner = np.zeros(rules.n_levels, more.dtype)
            partner[codes[:1000]] = more[:1000]  # nearly every pair differs within the first rows
            if np.array_equal(partner[codes[:1000]], more[:1000]):
                partner[codes] = more
                if np.array_equal(partner[codes], more):
                    yield f"{name} and {other} are aliased: the data cannot tell which has the effect."


def concerns(writer: Writer, solved: Solved, fit: Fit, result: Any, part: np.ndarray | None) -> Iterator[str]:
    """`fit` is the chosen model on the result's rows, which are `part` if some were held out."""
    response, held_out = writer.prepared.problem.response, part is not None
    response = response if part is None else response.take(part)
    is_shrunken = result.cov_type == "shrunken"
    found: list[str] = []
    for code, (factor, grouping, *_) in writer.chosen.items():
        if code in writer.in_use and (held_out or not response.is_linear):
            groups, labels = writer.row_groups(code), np.array(grouping.labels, object)
            found += [] if is_shrunken else _without_events(factor.variable, labels, groups, response)
            found += _broken_on_holdout(factor, labels, groups, response) if held_out else []
    yield from found
    if held_out:
        yield from _out_of_order(writer, solved.run, result)
    for term, other in writer.prepared.catalogue.repeating(writer.terms):
        if other not in writer.contrasts:
            yield (
                f"patsy gives {writer.prepared.catalogue.name(term)} columns that the main effects already "
                "span. The groups and predictions stand, but some coefficients are not determined."
            )
    if writer.units:
        yield (
            "statsmodels cannot fit this model accurately in the data's own units, so the result has "
            f"{', '.join(writer.units.values())}. The fit is the same, and predict takes the original "
            "columns."
        )
    if not fit.converged or solved.outcome.doubtful:
        yield (
            "Some fits did not converge, or ended with fitted values at the edge of their range. A better "
            "model may exist, and standard errors are in doubt. The family's default link avoids such "
            "edges."
        )
    elif fit.diverging and not found:
        yield (
            "The chosen model fits some rows perfectly (separation), so some estimates are infinite. The "
            "choice is by likelihood and stands, but do not trust those standard errors."
        )
    elif response.kind.is_glm and (rank := round(response.n_obs - result.df_resid)) != fit.rank:
        yield (
            f"The chosen model has rank {fit.rank}, but statsmodels finds {rank}: its columns are nearly "
            "collinear. Drop a redundant term, or centre variables before taking their powers."
        )


def _without_events(
    variable: str, labels: np.ndarray, groups: np.ndarray, response: Response
) -> Iterator[str]:
    if (events := response.measure("events")) is None:
        return
    measures = {"no events": events}
    if response.is_binomial:
        measures["only events"] = response.prior - events
    for lack, measure in measures.items():
        totals = np.bincount(groups, measure, len(labels))
        if (empty := (totals <= 0) & (np.bincount(groups, minlength=len(labels)) > 0)).any():
            yield (
                f"The group {listing(labels[empty])} of {variable} has {lack}, so its effect is infinite "
                "and its standard error means nothing. Set min_events or min_rows to prevent this."
            )


def _broken_on_holdout(
    factor: Categorical, labels: np.ndarray, groups: np.ndarray, response: Response
) -> Iterator[str]:
    if (absent := np.bincount(groups, minlength=len(labels)) == 0).any():
        yield (
            f"The held-out rows lack the group {listing(labels[absent])} of {factor.variable}, so the fit "
            "leaves it out. Set min_rows to prevent this."
        )
    for rule, shares in size_shares(
        minimums(factor.options), groups, response, len(labels), groups[:0]
    ).items():
        if (small := shares < ENOUGH).any():
            yield (
                f"{rule} holds on the rows that chose the groups of {factor.variable}, but "
                f"{listing(labels[small])} breaks it on the held-out rows."
            )


def _out_of_order(writer: Writer, run: Run, result: Any) -> Iterator[str]:
    for variable, rules, labels in zip(
        writer.prepared.catalogue.variables, run.space.rules, writer.candidate.labels, strict=True
    ):
        effects = result.selection._factors[variable].effect
        if len(effects) > 1 and not rules.in_order(labels, effects[labels]):
            yield f"monotone holds on the rows that chose the groups of {variable}, but not on the others."
