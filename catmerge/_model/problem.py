"""Preparing a search: evaluate the formula once, fix the rows, and keep only arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.arrays import Ints
from .._core.candidate import Candidate
from .._core.feasible import coarse_grouping
from .._core.space import Space
from .._formula import syntax
from .._formula.column import Level
from .._formula.formula import Formula
from .._score.contract import Score
from .._score.design import Design
from .._score.glm import GLMScore
from .._score.linear import LinearScore
from .._score.rows import predict
from ..errors import CatmergeError, noting
from . import encode, factors, terms
from .likelihood import likelihood_of
from .outline import build_space, check_event
from .response import Response, informative_rows, read_response
from .rules import minimums, size_shares
from .source import Source
from .unedited import check_unedited


@dataclass(frozen=True, eq=False)
class Problem:
    """All that a search needs, with no frame or formula, so that it is cheap to send to a worker."""

    design: Design
    response: Response
    outline: Space  # without the parts that depend on the rows
    variables: list[str]
    level_codes: list[np.ndarray]  # per searched factor, each row's level
    minimums: list[dict[str, float]]

    def take(self, part: np.ndarray, shrink: bool = False) -> Problem:
        """The problem on each row's share in a part. `shrink` scales the minimums with it."""
        rows, response = np.flatnonzero(part), self.response.take(part)
        share = response.n_obs / self.response.n_obs if shrink else 1.0
        wanted = [
            {rule: least * (1 if rule == "min_share" else share) for rule, least in own.items()}
            for own in self.minimums
        ]
        return Problem(
            self.design.take(rows),
            response,
            self.outline,
            self.variables,
            [own[rows] for own in self.level_codes],
            wanted,
        )

    def space(self) -> Space:
        rules = tuple(
            replace(own, sizes=size_shares(wanted, codes, self.response, own.n_levels))
            for own, wanted, codes in zip(self.outline.rules, self.minimums, self.level_codes, strict=True)
        )
        return replace(self.outline, rules=rules, coarse=tuple(map(coarse_grouping, rules, self.variables)))

    def score(self) -> Score:
        response, design = self.response, self.design
        if not response.is_linear:
            return GLMScore(design, likelihood_of(response))
        y = response.y if response.offset is None else response.y - response.offset
        # What every model fits can come out of the response first, so that it costs no digits later.
        common = frozenset(term for term in self.outline.locked if not design.blocks[term].levels)
        if any(not design.blocks[term].numerics for term in common):
            y = y - np.average(y, weights=response.prior)
        score = LinearScore(design, y, response.prior)
        base = score.fit(Candidate(common, ()))
        if base.deviance < 1e-4 * score.gram.body[-1, -1]:
            return LinearScore(design, y - predict(design, base.coef), response.prior)
        return score


@dataclass(frozen=True, eq=False)
class Prepared:
    """A problem, and what ties its numbers back to the user's names."""

    problem: Problem
    source: Source
    catalogue: terms.Catalogue
    left: dict[str, factors.Evaluated]
    rows: Ints  # of the frame
    present: list[Ints]  # per searched factor, which of the formula's groups are its levels
    shortfall: str | None  # a note for errors, if most rows are left out

    def levels(self, factor: int) -> list[list[Level]]:
        """The original values behind each of a searched factor's levels."""
        groups = self.catalogue.searched_factor(factor).grouping.groups
        return [groups[number] for number in self.present[factor]]


def prepare(
    source: Source, model: Any, namespace: Mapping[str, Any], scope: Any, hierarchy: str, merging: str
) -> Prepared:
    """`model` is the statsmodels model that the source came from, if any. For `merging`, see `catalogue`."""
    left, right = syntax.parse(source.formula.template)
    if not left:
        raise CatmergeError(f"The formula {str(source.formula)!r} has no response. Write it as 'y ~ ...'.")
    offered = terms.read_scope(list(right), scope, all_may_go=merging != "all")
    left_codes = [code for term in left for code in term]
    source = source.knowing([*left_codes, *offered.codes], namespace)
    try:
        responses = {code: factors.evaluate(code, source) for code in left_codes}
    except CatmergeError as error:
        if model is None or not isinstance(error.__cause__, NameError):
            raise
        return prepare(_with_stored_response(source, model), model, namespace, scope, hierarchy, merging)
    evaluated = {code: factors.evaluate(code, source) for code in offered.codes}
    endog = factors.response_matrix(left, responses)
    if model is not None:
        check_unedited(model, source, evaluated, endog)

    catalogue = terms.catalogue(offered, evaluated, merging)
    complete = source.usable.copy()
    for code in {code for term in catalogue.terms for code in term}:
        complete &= ~catalogue.factors[code].missing
    rows = np.flatnonzero(informative_rows(source, endog, complete))
    shortfall = _shortfall([*responses.values(), *evaluated.values()], len(rows), len(complete))
    if len(rows) < 2:
        raise CatmergeError(shortfall or "A model needs at least two rows.")
    with noting(shortfall):
        response = read_response(source, endog, rows, " + ".join(own.name for own in responses.values()))
        check_event(factors.event_of(responses), catalogue)
        coding = encode.Coding(catalogue, rows)
        outline = build_space(catalogue, coding, response, hierarchy)
    design = encode.build_design(catalogue, coding, outline, response.prior)
    wanted = [minimums(catalogue.searched_factor(j).options) for j in range(len(catalogue.searched))]
    problem = Problem(
        design,
        response,
        outline,
        catalogue.variables,
        [coding.codes[code] for code in catalogue.searched],
        wanted,
    )
    present = [coding.present[code] for code in catalogue.searched]
    return Prepared(problem, source, catalogue, responses, rows, present, shortfall)


def _shortfall(evaluated: list[factors.Evaluated], n_used: int, n_rows: int) -> str | None:
    """Says so if most rows cannot be used, since that is then the likely cause of any refusal."""
    if 2 * n_used >= n_rows:
        return None
    emptiest = max(evaluated, key=lambda factor: factor.missing.sum())
    text = f"Only {n_used:,} of {n_rows:,} rows can be used."
    if 2 * (n_missing := emptiest.missing.sum()) < n_rows - n_used:
        return f"{text} The others have missing values or no weight, or are outside the subset."
    return f"{text} {emptiest.name} is missing most often, in {n_missing:,}."


def _with_stored_response(source: Source, model: Any) -> Source:
    """For a response whose code needs variables that are out of reach: its values, as columns."""
    stored, formula = model.data.orig_endog, source.formula
    values = np.full((len(source.frame), stored.shape[1]), np.nan)
    values[source.usable] = stored
    names = {f"Q({name!r})": name for name in stored.columns}
    right = syntax.parse(formula.template)[1]
    template = f"{' + '.join(names)} ~ {' + '.join(['0', *(':'.join(term) or '1' for term in right)])}"
    frame = source.frame.assign(**dict(zip(stored.columns, values.T, strict=True)))
    return replace(
        source, frame=frame, formula=Formula(formula, template, formula.env, formula.names | names)
    )
