"""Giving the factors that several models have in common one list of levels, and one set of rules."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Ints
from .._core.rules import Rules
from .._formula.column import Column, sort_levels
from .._formula.options import Options
from ..errors import CatmergeError, RuleError, listing
from .factors import Categorical
from .prepare import Offer, Prepared
from .read_rules import read_rules, size_shares

# These say which groupings exist, so they hold for all models. Minimum sizes, base and unseen do not.
_COMMON = ("groups", "ordered", "neighbors", "special", "apart", "max_groups", "missing", "bins")


class Shared(NamedTuple):
    """One grouping of the joint search."""

    name: str
    present: Ints  # which of the formula's groups are its levels: those that any model has rows of
    rules: Rules
    users: dict[int, int]  # from each model that has it to its number there


def aligned(offers: list[Offer]) -> list[Offer]:
    """The offers, with each common factor learnt from the rows of all models."""
    places = defaultdict(list)
    for model, offer in enumerate(offers):
        for number, variable in enumerate(offer.catalogue.variables):
            places[variable].append((model, number))
    if all(len(own) == 1 for own in places.values()):
        raise CatmergeError(
            "The models have no Merge factor in common, so there is no grouping to share. Write Merge(x) in "
            "each, with the same name= if the columns are called differently."
        )
    factors = [dict(offer.catalogue.factors) for offer in offers]
    for own in (own for own in places.values() if len(own) > 1):
        alike = _alike([offers[model].catalogue.searched_factor(number) for model, number in own])
        for (model, number), factor in zip(own, alike, strict=True):
            factors[model][offers[model].catalogue.searched[number]] = factor
    return [
        offer._replace(catalogue=replace(offer.catalogue, factors=own))
        for offer, own in zip(offers, factors, strict=True)
    ]


def _alike(factors: list[Categorical]) -> list[Categorical]:
    whole, common = _stacked([own.values for own in factors], factors[0].variable), _common(factors)
    alike, first = [], 0
    for factor in factors:
        rows = slice(first, first := first + len(factor.codes))
        values = replace(whole, name=factor.values.name, contrast=factor.values.contrast)
        own = Categorical.of(factor.code, factor.name, values, replace(factor.options or Options(), **common))
        bands = own.grouping.bands
        alike.append(
            replace(
                own,
                options=replace(own.options or Options(), bins=bands and list(bands.cuts)),
                grouping=replace(own.grouping, parent=factor.grouping.parent),
                column=replace(own.column, codes=own.column.codes[rows]),
                values=replace(values, codes=values.codes[rows]),
                codes=own.codes[rows],
            )
        )
    return alike


def _common(factors: list[Categorical]) -> dict[str, Any]:
    """The arguments that hold for all models. Each may be given in any of them."""
    common: dict[str, Any] = {}
    variable = factors[0].variable
    for options in (own.options or Options() for own in factors):
        for name, value in options.given().items():
            if name in _COMMON and common.setdefault(name, value) != value:
                raise CatmergeError(
                    f"The models give {variable} different {name}=, but they share its grouping. Give the "
                    "argument once, or the same in each."
                )
        for level, parent in (options.within or {}).items():
            if (other := common.setdefault("within", {}).setdefault(level, parent)) != parent:
                raise CatmergeError(
                    f"{level!r} of {variable} is within {other!r} in one model and {parent!r} in another. "
                    "Give each level one parent."
                )
    return common


def _stacked(columns: list[Column], variable: str) -> Column:
    """The columns end to end. A declared order stands if it has every level."""
    levels = list(dict.fromkeys(chain.from_iterable(own.levels for own in columns)))
    if len(levels) == sum(len(own.levels) for own in columns) and not all(
        isinstance(level, float) for level in levels
    ):
        raise CatmergeError(
            f"The models have no level of {variable} in common: one has {listing(columns[0].levels, 3)}, and "
            f"another {listing(columns[1].levels, 3)}. Give the columns one type."
        )
    complete = [own for own in columns if own.declared and len(own.levels) == len(levels)]
    ordered = any(own.ordered for own in columns)
    if ordered and not complete:
        raise CatmergeError(f"No model's order of {variable} has every level. Give all the same categories.")
    levels = max(complete, key=lambda own: own.ordered).levels if complete else sort_levels(levels)
    place = {level: i for i, level in enumerate(levels)}
    codes = [np.array([*map(place.get, own.levels), -1], np.int32)[own.codes] for own in columns]
    return Column(variable, np.concatenate(codes), levels, bool(complete), ordered, None)


def shared_factors(models: list[Prepared]) -> list[Shared]:
    """Every searched factor of any model, with its rules on the levels of all."""
    users: dict[str, dict[int, int]] = defaultdict(dict)
    for model, prepared in enumerate(models):
        for number, variable in enumerate(prepared.catalogue.variables):
            users[variable][model] = number
    return [_shared(variable, own, models) for variable, own in users.items()]


def _shared(variable: str, users: dict[int, int], models: list[Prepared]) -> Shared:
    present = np.unique(np.concatenate([models[model].present[j] for model, j in users.items()]))
    if any(models[model].problem.bare_space.rules[j].monotone for model, j in users.items()):
        raise RuleError(
            f"monotone for {variable} cannot go with a list of models, where a level has an effect in each. "
            "Write ordered=True, or search the models one by one."
        )
    first = next(iter(users))
    factor = models[first].catalogue.searched_factor(users[first])
    rules = read_rules(factor, present, models[first].problem.response)
    sizes: dict[str, np.ndarray] = {}
    for model, j in users.items():
        problem = models[model].problem
        codes = np.searchsorted(present, models[model].present[j])[problem.level_codes[j]]
        shares = size_shares(problem.minimums[j], codes, problem.response, len(present), rules.alone)
        sizes |= {f"{rule} in model {model + 1}": own for rule, own in shares.items()}
    return Shared(variable, present, replace(rules, sizes=sizes), users)
