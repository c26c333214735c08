"""Preparing a search: evaluate the formula once, fix the rows, and keep only arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Floats, Ints
from .._core.space import Space
from .._families.coupled import Coupled
from .._families.response import Response
from .._formula import syntax
from .._formula.column import Level
from .._formula.formula import Formula
from .._score.coupled import MOST_DENSE_CELLS, MOST_DENSE_COLUMNS, with_predictors
from .._score.design import Design
from ..errors import CatmergeError, RuleError, noting
from . import encode, factors, terms
from .problem import Problem
from .read_response import informative_rows, read_response
from .read_rules import minimums
from .search_space import build_space, check_event
from .source import Source
from .unedited import check_unedited


@dataclass(frozen=True, eq=False)
class Prepared:
    """A problem, and what ties its numbers back to the user's names."""

    problem: Problem
    source: Source
    catalogue: terms.Catalogue
    left: dict[str, factors.Evaluated]
    endog: Floats  # for every row of the frame
    rows: Ints  # of the frame
    present: list[Ints]  # per searched factor, which of the formula's groups are its levels
    shortfall: str | None  # a note for errors, if most rows are left out
    n_dropped: int  # rows that cannot be used
    holds_cells: bool = False  # the frame has a model's cells, since the rows stay in partitions

    def levels(self, factor: int) -> list[list[Level]]:
        """The original values behind each of a searched factor's levels."""
        groups = self.catalogue.searched_factor(factor).grouping.groups
        return [groups[number] for number in self.present[factor]]


class Offer(NamedTuple):
    """The formula and its scope, evaluated on every row of the frame."""

    source: Source
    left: dict[str, factors.Evaluated]
    endog: Floats
    catalogue: terms.Catalogue


def prepare(
    source: Source, model: Any, namespace: Mapping[str, Any], scope: Any, hierarchy: str, merging: str
) -> Prepared:
    return assemble(*evaluate_offer(source, model, namespace, scope, merging), hierarchy)


def evaluate_offer(
    source: Source, model: Any, namespace: Mapping[str, Any], scope: Any, merging: str
) -> Offer:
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
        return evaluate_offer(_with_stored_response(source, model), model, namespace, scope, merging)
    evaluated = {code: factors.evaluate(code, source) for code in offered.codes}
    endog = factors.response_matrix(left, responses)
    if model is not None:
        check_unedited(model, source, evaluated, endog)
    catalogue = terms.catalogue(offered, evaluated, merging)
    for factor in catalogue.factors.values():
        if isinstance(factor, factors.Categorical) and factor.options is not None:
            factors.check_row_by_row(factor, source)
    return Offer(source, responses, endog, catalogue)


def assemble(
    source: Source,
    responses: dict[str, factors.Evaluated],
    endog: Floats,
    catalogue: terms.Catalogue,
    hierarchy: str,
    choosing: np.ndarray | None = None,
) -> Prepared:
    """From evaluated factors on. `choosing` is each used row's share in the rows that may place cuts."""
    complete = source.usable.copy()
    for code in {code for term in catalogue.terms for code in term}:
        complete &= ~catalogue.factors[code].missing
    rows = np.flatnonzero(informative_rows(source, endog, complete))
    shortfall = _shortfall([*responses.values(), *catalogue.factors.values()], len(rows), len(complete))
    if len(rows) < 2:
        raise CatmergeError(shortfall or "A model needs at least two rows.")
    with noting(shortfall):
        response = read_response(source, endog, rows, " + ".join(own.name for own in responses.values()))
        check_event(factors.event_of(responses) if source.kind.has_mean else None, catalogue)
        if catalogue.has_bands:
            weight = np.zeros(len(complete))
            weight[rows] = response.frequency * response.trials * (1 if choosing is None else choosing)
            catalogue = catalogue.cut_on(weight)
        coding = encode.Coding(catalogue, rows)
        bare_space = build_space(catalogue, coding, response, hierarchy)
    design = encode.build_design(catalogue, coding, bare_space, response.prior)
    if not response.kind.is_glm:
        design, bare_space = _densely(design, bare_space, response)
    wanted = [minimums(catalogue.searched_factor(j).options) for j in range(len(catalogue.searched))]
    problem = Problem(
        design,
        response,
        bare_space,
        [coding.codes[code] for code in catalogue.searched],
        wanted,
        any(getattr(getattr(own, "options", None), "fixed", False) for own in catalogue.factors.values()),
    )
    present = [coding.present[code] for code in catalogue.searched]
    return Prepared(
        problem, source, catalogue, responses, endog, rows, present, shortfall, len(complete) - len(rows)
    )


def _densely(design: Design, space: Space, response: Response) -> tuple[Design, Space]:
    """For models other than GLMs, which are fitted on dense columns and may have several predictors."""
    kind = response.kind
    count = kind.likelihood(response).n_predictors if isinstance(kind, Coupled) else 1
    if not kind.has_constant and not any(block.is_constant for block in design.blocks):
        raise CatmergeError(
            f"{kind.name} drops the intercept by itself, so leave 0 and -1 out of the formula."
        )
    if count * design.width > MOST_DENSE_COLUMNS or design.n_rows * design.width > MOST_DENSE_CELLS:
        raise CatmergeError(
            f"The largest model has {count * design.width:,} columns on {design.n_rows:,} rows, and for "
            f"{kind.name} the limit is {MOST_DENSE_COLUMNS:,}, or {MOST_DENSE_CELLS:,} numbers in all. "
            "Coarsen a factor."
        )
    if count > 1:  # a level has several effects, as it has in an interaction
        if any(rules.monotone for rules in space.rules):
            raise RuleError("monotone has no meaning where a level has an effect for each class. Drop it.")
        space = replace(space, main_effect=(None,) * len(space.rules))
    return with_predictors(design, count), space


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
