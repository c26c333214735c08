"""From the terms on offer and their rules to the space of models."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from .._core.space import Nesting, Space
from .._families.response import Response
from .._formula.options import Options
from ..errors import CatmergeError, RuleError
from .encode import Coding
from .factors import Categorical
from .read_rules import read_rules
from .terms import Catalogue

MOST_LEVELS = 100_000


def build_space(catalogue: Catalogue, coding: Coding, response: Response, hierarchy: str) -> Space:
    """The space, without minimum sizes and coarse groupings: those depend on the rows searched."""
    terms, searched = catalogue.terms, catalogue.searched
    factors_of = tuple(tuple(searched.index(code) for code in term if code in searched) for term in terms)
    main_effect = tuple(terms.index((code,)) if (code,) in terms else None for code in searched)
    rules, standing = [], set()
    for j, (code, main) in enumerate(zip(searched, main_effect, strict=True)):
        factor = catalogue.searched_factor(j)
        check_levels(factor.variable, coding.codes[code], response)
        rules.append(read_rules(factor, coding.present[code], response))
        interacts = any(code in term and len(term) > 1 for term in terms)
        if interacts and (factor.options or Options()).monotone:
            raise RuleError(
                f"monotone has no meaning for {factor.variable}, which is in an interaction. Drop one of "
                "them."
            )
        if main is not None and () in terms and (hierarchy != "none" or not interacts):
            standing.add(main)
    absent = frozenset(j for j, main in enumerate(main_effect) if main in standing - catalogue.start)
    start, locked = catalogue.start | standing, catalogue.lower | standing
    detachable = frozenset(standing - catalogue.lower)
    return Space(
        start,
        locked,
        catalogue.needs(hierarchy),
        factors_of,
        main_effect,
        tuple(catalogue.variables),
        tuple(rules),
        (),
        absent,
        detachable,
        tuple(_nestings(catalogue, coding)) if hierarchy == "strong" else (),
    )


def _nestings(catalogue: Catalogue, coding: Coding) -> Iterator[Nesting]:
    """A grouping that only interactions have is a coarsening of the same variable's main effect's."""
    searched, terms = catalogue.searched, catalogue.terms
    merges = {
        code: own
        for code in coding.codes
        if isinstance(own := catalogue.factors[code], Categorical) and own.options is not None
    }
    for (fine, main), (coarse, other) in permutations(merges.items(), 2):
        is_pair = main.column.name == other.column.name and (fine,) in terms and (coarse,) not in terms
        if not is_pair or {fine, coarse}.isdisjoint(searched):
            continue
        level = np.zeros(len(coding.present[fine]), np.int64)
        level[coding.codes[fine]] = coding.codes[coarse]
        fits = np.array_equal(level[coding.codes[fine]], coding.codes[coarse])
        if not fits or fine not in searched or coarse not in searched:
            cause = "only one of them is fixed" if fits else "their groups, bins or missing values differ"
            raise RuleError(
                f"Under strong hierarchy the grouping {other.variable} must be a coarsening of "
                f"{main.variable}, but {cause}. Make them alike, or pass hierarchy='interactions'."
            )
        yield Nesting(searched.index(fine), searched.index(coarse), level)


def check_event(event: str | None, catalogue: Catalogue) -> None:
    """Refuse the rules that would be silently reversed if the user meant the other level."""
    for number, variable in enumerate(catalogue.variables if event else ()):
        options = catalogue.searched_factor(number).options or Options()
        if rule := "monotone" if options.monotone else "min_events" if options.min_events else None:
            raise RuleError(
                f"{rule} for {variable} depends on what the event is, and statsmodels takes it to be "
                f"{event}. Give the response as 0 and 1, with 1 for the event."
            )


def check_levels(name: str, codes: np.ndarray, response: Response) -> None:
    counts = np.bincount(codes, response.frequency)
    if len(counts) > MOST_LEVELS:
        raise CatmergeError(
            f"{name} has {len(counts):,} levels, and the limit is {MOST_LEVELS:,}. Coarsen it first."
        )
    # Counts carry their own variance, so one row a level can be a legitimate table of totals.
    is_totals = response.is_counts and not response.is_binary
    if len(counts) > 20 and (singles := int(np.sum(counts <= 1))) > response.n_obs / 2 and not is_totals:
        raise CatmergeError(
            f"{name} looks like an identifier: {singles:,} of {len(codes):,} rows are alone in their level, "
            "so any grouping would fit noise. Leave it out, or if it is numeric, use it without C() or bin "
            "it."
        )
