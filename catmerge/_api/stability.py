"""How much a selection depends on the particular rows."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tqdm import tqdm

from .._core.candidate import Candidate
from .._formula.column import group_index
from .._formula.labels import group_label
from .._model.problem import Prepared, Problem, prepare
from .._model.split import Splitter
from .._model.writing import final_terms
from .._result.plots import plot_together
from ..errors import CatmergeError, check_choice
from .settings import Settings
from .solve import solve

MOST_LEVELS = 2000
_BATCH = 5  # subsamples a task, so that the arrays are not sent anew for each


@dataclass(frozen=True, eq=False)
class Stability:
    """Frequencies over subsamples.

    Attributes
    ----------
    together : dict of DataFrame
        By variable, how often each pair of levels shared a group. Levels that the selection itself
        grouped are adjacent.
    terms : Series
        How often each term was in the model.
    n_groups : DataFrame
        The number of groups of each factor in each subsample.
    """

    together: dict[str, pd.DataFrame]
    terms: pd.Series
    n_groups: pd.DataFrame

    def plot(self, factor: str | None = None, ax: Any = None) -> Any:
        """A heat map of `together`. Returns the axes: one, or an array with one for each factor."""
        if not self.together:
            raise CatmergeError("No factor was searched, so there is no heat map. See .terms.")
        check_choice("factor", factor, [*self.together, None])
        return plot_together(self.together if factor is None else {factor: self.together[factor]}, ax)

    def __repr__(self) -> str:
        lines = [f"Share of {len(self.n_groups)} subsamples with each term:", self.terms.round(2).to_string()]
        lines += [
            f"Groups of {name}: least {own.min()}, median {own.median():g}, most {own.max()}"
            for name, own in self.n_groups.items()
        ]
        return "\n".join(lines)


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
    settings = Settings(**selection._settings)
    prepared = prepare(selection._source, None, {}, settings.scope, settings.hierarchy, settings.merging)
    problem = prepared.problem
    for variable, rules in zip(problem.variables, problem.outline.rules, strict=True):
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
    with tqdm(total=n_resamples, desc="subsamples", delay=1, leave=False, disable=not progress) as bar:
        for batch in Parallel(n_jobs, return_as="generator")(tasks):
            chosen += batch
            bar.update(len(batch))
    return _count(prepared, chosen, selection._factors)


def _search(
    problem: Problem, splitter: Splitter, settings: Settings, fraction: float, seeds: list
) -> list[Candidate]:
    parts = (splitter.part(fraction, np.random.default_rng(seed)) for seed in seeds)
    return [solve(problem.take(rows, shrink=True), settings, quick=True).run.best.candidate for rows in parts]


def _count(prepared: Prepared, chosen: list[Candidate], records: dict[str, dict[str, Any]]) -> Stability:
    catalogue, space = prepared.catalogue, prepared.problem.outline
    together = {}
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
        group_of = group_index(records[variable]["groups"])
        groups = np.array([group_of[own[0]] for own in levels])
        order = np.lexsort((groups, records[variable]["effect"][groups]))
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
    )
