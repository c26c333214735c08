"""How much a selection depends on the particular rows."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from tqdm import tqdm

from .._core.candidate import Candidate
from .._formula.column import find_all, group_index, level_index
from .._formula.labels import group_label
from .._prepare.prepare import Prepared, evaluate_offer
from .._prepare.problem import Problem
from .._prepare.split import Splitter
from .._refit.writing import final_terms
from .._result.plots import in_plot_order
from .._result.selection import Selection
from .._result.stability import Stability  # version 1 pickles look for it here
from ..errors import CatmergeError
from .settings import Settings
from .solve import solve
from .staging import stage
from .watch import interruptible

MOST_LEVELS = 2000
_BATCH = 5  # subsamples a task, so that the arrays are not sent anew for each


@interruptible()
def stability(
    result: Any,
    n_resamples: int = 100,
    n_jobs: int | None = None,
    *,
    fraction: float = 0.5,
    random_state: int = 0,
    progress: bool = True,
) -> Stability:
    """Rerun a result's search on random subsamples, and count what it chooses.

    Subsamples are drawn without replacement, stratified by level or by whole clusters, and minimum
    sizes shrink with them. Being smaller than the data, they merge somewhat more.

    Parameters
    ----------
    result
        From `step_merge` or `step`.
    n_jobs : int
        Workers, as for joblib, whose current backend is used. The answer does not depend on them.
    fraction : float
        The share of the rows in each subsample.
    """
    selection = getattr(result, "selection", None)
    if selection is None:
        raise CatmergeError(
            "stability needs a result of step_merge or step, so that it has a search to rerun."
        )
    if not (isinstance(n_resamples, Integral) and n_resamples >= 1 and 0 < fraction < 1):
        raise CatmergeError(
            "n_resamples must be a whole number, 1 or more, and fraction must lie between 0 and 1."
        )
    if "n_models" in selection._settings:
        raise CatmergeError(
            "stability cannot rerun a search that a list of models shared. Search this model alone first, "
            "with step_merge(result)."
        )
    settings = Settings(**selection._settings)
    offer = evaluate_offer(selection._source, None, {}, settings.scope, settings.merging)
    prepared, _ = stage(offer, replace(settings, holdout=None))
    problem = prepared.problem
    for variable, rules in zip(problem.bare_space.names, problem.bare_space.rules, strict=True):
        if rules.n_levels > MOST_LEVELS:
            raise CatmergeError(
                f"stability compares all pairs of up to {MOST_LEVELS:,} levels, and {variable} has "
                f"{rules.n_levels:,}."
            )

    splitter, seeds = Splitter(problem), np.random.SeedSequence(random_state).spawn(n_resamples)
    tasks = (
        delayed(_search)(problem, splitter, settings, fraction, seeds[i : i + _BATCH])
        for i in range(0, n_resamples, _BATCH)
    )
    chosen: list[Candidate] = []
    bar = tqdm(total=n_resamples, desc="subsamples", delay=1, leave=False, disable=not progress)
    with bar, Parallel(n_jobs) as parallel:
        # In rounds, since not every backend can hand results back one by one.
        while batches := parallel(islice(tasks, 2 * effective_n_jobs(n_jobs))):
            chosen += chain.from_iterable(batches)
            bar.update(len(chosen) - bar.n)
    return _count(prepared, chosen, selection)


def _search(
    problem: Problem, splitter: Splitter, settings: Settings, fraction: float, seeds: list
) -> list[Candidate]:
    parts = (splitter.part(fraction, np.random.default_rng(seed)) for seed in seeds)
    return [
        solve(problem.take(rows, shrink=True), settings, quick=True).outcome.best.candidate for rows in parts
    ]


def _count(prepared: Prepared, chosen: list[Candidate], selection: Selection) -> Stability:
    catalogue, space = prepared.catalogue, prepared.problem.bare_space
    together, groups = {}, {}
    for factor, variable in enumerate(catalogue.variables):
        levels = prepared.levels(factor)
        shared = np.zeros((len(levels), len(levels)))
        for candidate in chosen:
            labels = candidate.labels[factor]
            shared += labels[:, None] == labels if space.n_groups(candidate)[factor] > 1 else 1
        names = pd.Index(
            [own[0] if len(own) == 1 else group_label(own) for own in levels],
            dtype=object,
        )
        record, firsts = selection._factors[variable], [own[0] for own in levels]
        order = np.arange(len(levels))
        if not record.ordered:
            shown = in_plot_order(selection.table(variable).drop_duplicates("level"), record)["level"]
            order = np.argsort(find_all(level_index(shown.tolist()), firsts), kind="stable")
        groups[variable] = np.maximum(find_all(group_index(record.levels), firsts), 0)[order].tolist()
        together[variable] = pd.DataFrame(shared / len(chosen), names, names).iloc[order, order]
    models = [set(map(frozenset, final_terms(prepared, candidate))) for candidate in chosen]
    terms = {
        catalogue.name(term): np.mean([frozenset(term) in model for model in models])
        for term in catalogue.terms
        if term
    }
    return Stability(
        together,
        pd.Series(terms, dtype=float),
        pd.DataFrame(list(map(space.n_groups, chosen)), columns=catalogue.variables),
        groups,
    )
