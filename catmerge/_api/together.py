"""step_merge for a list of models, which share their groupings."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.candidate import Candidate
from .._core.feasible import coarse_grouping
from .._core.space import Space
from .._prepare.prepare import Prepared
from .._prepare.sharing import Shared, aligned, shared_factors
from .._score.coupled import MOST_DENSE_COLUMNS
from .._score.joint import Member
from .._search.joint import CRITERIA, joint_run, own_part
from .._search.methods import METHODS, Request
from .._search.run import Run
from ..errors import CatmergeError, listing
from . import refusals
from .report import report
from .settings import Settings
from .solve import Solved, follow, start_run, timings_of
from .staging import read_offer, stage
from .watch import Watch, interruptible

_METHODS = ("auto", "exhaustive", "stepwise")


@interruptible()
def select_together(
    models: Sequence[Any],
    data: Any,
    settings: Settings,
    arguments: dict[str, Any],
    namespace: Mapping[str, Any],
) -> list[Any]:
    started, watch = time.perf_counter(), Watch(settings.progress, settings.time_limit)
    _check_settings(settings, len(models))
    offers = aligned([read_offer(model, data, settings, arguments, namespace) for model in models])
    staged = [stage(offer, settings)[0] for offer in offers]
    _check_models(staged, settings)
    factors = shared_factors(staged)

    searching = time.perf_counter()
    with watch.guarding():
        # Any model's gate may let a factor be split, so they share the error rate.
        each = replace(settings, alpha=settings.alpha / len(models))
        runs, references = zip(*(start_run(own.problem, each) for own in staged), strict=True)
        for own, run in zip(staged, runs, strict=True):
            refusals.check_estimable(own.problem, settings, run)
        members = [_member(number, run, staged[number], factors) for number, run in enumerate(runs)]
        joint = joint_run(runs[0], members, _space(members, runs, factors), settings.gamma)
        request = Request(lambda count: [], settings.direction or "backward")
        outcome = follow(joint, METHODS[settings.method].search(joint, request), watch)
    refusals.check_outcome(joint, outcome)
    timings = timings_of(joint, started, searching)

    results, best = [], outcome.best.candidate
    for number, prepared in enumerate(staged):
        solved = Solved(
            *own_part(number, runs[number], outcome, [*joint.by_size.values()]), references[number]
        )
        prepared = _knowing_groups(number, prepared, factors, best)
        results.append(report(prepared, settings, solved, None, watch.stopped, dict(timings)))
        selection = results[-1].selection
        selection._settings = selection._settings | {"n_models": len(models)}
        selection.notes += _notes(number, staged, factors, best)
    return results


def _check_settings(settings: Settings, n_models: int) -> None:
    if n_models < 2:
        raise CatmergeError("A list needs at least two models to share groups. Pass one model by itself.")
    for name, allowed in (("method", _METHODS), ("criterion", CRITERIA)):
        if (value := getattr(settings, name)) not in allowed:
            raise CatmergeError(
                f"{name}={value!r} cannot go with a list of models. Use one of "
                f"{', '.join(map(repr, allowed))}."
            )
    for name in ("scope", "holdout", "trace"):
        if getattr(settings, name):
            raise CatmergeError(
                f"{name}= cannot go with a list of models. Leave it out, or search the models one by one."
            )


def _check_models(staged: list[Prepared], settings: Settings) -> None:
    for own in staged:
        refusals.check_method(own.problem, settings)
        if own.problem.bare_space.nestings:
            raise CatmergeError(
                "In a list of models, one grouping cannot be kept a coarsening of another, as name= asks "
                "under strong hierarchy. Pass hierarchy='interactions'."
            )
    if (width := sum(own.problem.design.width for own in staged)) > MOST_DENSE_COLUMNS:
        raise CatmergeError(
            f"The models have {width:,} columns in all, and for a list the limit is {MOST_DENSE_COLUMNS:,}. "
            "Coarsen a factor."
        )


def _member(model: int, run: Run, prepared: Prepared, factors: list[Shared]) -> Member:
    place = {own.users[model]: j for j, own in enumerate(factors) if model in own.users}
    levels = [
        (place[number], np.searchsorted(factors[place[number]].present, present))
        for number, present in enumerate(prepared.present)
    ]
    return Member(run.score, run.criterion, run.largest, levels)


def _space(members: list[Member], runs: Sequence[Run], factors: list[Shared]) -> Space:
    """Every term stays. A factor is held to its fewest groups if each model's gate holds it so."""
    factors_of = tuple(
        tuple(member.factors[j][0] for j in term)
        for member, run in zip(members, runs, strict=True)
        for term in run.space.factors_of
    )
    coarse = tuple(coarse_grouping(own.rules, own.name) for own in factors)
    rules = tuple(
        replace(own.rules, max_groups=int(labels.max()) + 1)
        if all(j in runs[model].space.gated for model, j in own.users.items())
        else own.rules
        for own, labels in zip(factors, coarse, strict=True)
    )
    terms, names = frozenset(range(len(factors_of))), tuple(own.name for own in factors)
    return Space(
        terms, terms, (frozenset(),) * len(terms), factors_of, (None,) * len(rules), names, rules, coarse
    )


def _knowing_groups(model: int, prepared: Prepared, factors: list[Shared], best: Candidate) -> Prepared:
    """So that a result can predict the levels that only other models had."""
    catalogue = prepared.catalogue
    evaluated = dict(catalogue.factors)
    for own, labels in zip(factors, best.labels, strict=True):
        if (number := own.users.get(model)) is not None:
            factor = catalogue.searched_factor(number)
            shared = np.full(len(factor.grouping.groups), -1)
            shared[own.present] = labels
            evaluated[catalogue.searched[number]] = replace(factor, shared=shared)
    return replace(prepared, catalogue=replace(catalogue, factors=evaluated))


def _notes(model: int, staged: list[Prepared], factors: list[Shared], best: Candidate) -> Iterator[str]:
    common = [own.name for own in factors if model in own.users and len(own.users) > 1]
    sharing = f", with shared groups of {', '.join(common)}" if common else ""
    yield f"Model {model + 1} of {len(staged)}{sharing}. The criterion is that of all together."
    for own, labels in zip(factors, best.labels, strict=True):
        if (number := own.users.get(model)) is not None:
            seen = labels[np.isin(own.present, staged[model].present[number])]
            groups = staged[model].catalogue.searched_factor(number).grouping.groups
            if lost := [level for i in own.present[~np.isin(labels, seen)] for level in groups[i]]:
                yield (
                    f"This model has no rows in the group of {listing(lost)} of {own.name}, so those count "
                    "as unseen. Set min_rows in its formula to prevent this."
                )
