"""The record of a search that every result carries."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._formula.column import read_column
from .._formula.formula import Formula
from .._formula.grouping import Grouping
from .._model.factors import raw_value
from .._model.source import Source, as_frame
from .._storage import stored
from ..errors import CatmergeError, check_choice
from . import export, plots, printing
from .table import level_table


@dataclass(eq=False, repr=False)
class Selection:
    """What was chosen, why, and whether it is the optimum.

    Attributes
    ----------
    formula : str
        Refits the chosen model wherever `Merge` is imported.
    criterion, value
        The criterion's name, and its value on the rows that made the choice.
    optimal : bool
        True only if no admissible model is better, by proof.
    lower_bound : float or None
        No admissible model is better than this. For "adjr2" it is an upper bound.
    dispersion : float
        What the criterion divided the deviance by.
    timings : dict
        Seconds for "prepare", "search", "proof" and "refit".
    n_rows, n_holdout, n_dropped : int
        Rows that made the choice, that were held out for the fit, and that could not be used.
    added, dropped, wrapped : list of str
        Terms that came and went, and factors that were searched without being Merge terms.
    n_columns : int or None
        How many columns a lasso selected.
    stopped : str or None
        "time limit" or "interruption", if one ended the search.
    event : str or None
        For a boolean or text response, the outcome that is modelled.
    """

    formula: Formula
    method: str
    criterion: str
    value: float
    optimal: bool
    lower_bound: float | None
    dispersion: float
    timings: dict[str, float]
    n_rows: int
    n_holdout: int
    n_dropped: int
    added: list[str]
    dropped: list[str]
    wrapped: list[str]
    n_columns: int | None
    stopped: str | None
    event: str | None
    # Plain data from which the rest is made on demand. Changing their form needs a new format version.
    _factors: dict[str, dict[str, Any]]
    _path: list[dict[str, Any]]
    _by_size: list[dict[str, Any]]
    _inference: dict[str, Any]
    _settings: dict[str, Any]
    _source: Source

    @property
    def groups(self) -> dict[str, list[list]]:
        """By variable, the groups as lists of the original levels. A factor fused away has one list."""
        return {variable: [list(group) for group in own["groups"]] for variable, own in self._factors.items()}

    @cached_property
    def path(self) -> pd.DataFrame:
        """The moves made, in order, with the size and fit of the model after each."""
        return pd.DataFrame(self._path).rename_axis("step")

    @cached_property
    def by_size(self) -> pd.DataFrame:
        """The best model found for each number of parameters."""
        return pd.DataFrame(self._by_size).set_index("n_params").sort_index()

    def table(self, factor: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """One row per level: its group, size, and effect before and after merging.

        Effects are on the link scale, against the base group, with intervals at level 1 - `alpha`.
        A log link adds relativities, and a logit link odds ratios. An effect is NaN where the data
        cannot compare the level with the base, as with nested factors or empty cells.
        """
        if not 0 < alpha < 1:
            raise CatmergeError(f"alpha={alpha!r} must lie between 0 and 1, such as 0.05.")
        inference = self._inference
        unmerged = replace(self._source.restricted(inference["part"]), formula=inference["unmerged"])
        return level_table(unmerged, self._chosen(factor), inference["df"], inference["scale"], alpha)

    def plot(self, factor: str | None = None, ax: Any = None) -> Any:
        """Each level's unmerged estimate, coloured by group, with the merged effect and the level's size.

        Returns the matplotlib axes: one, or an array with one for each factor.
        """
        return plots.plot_levels(self.table(factor), self._chosen(factor), ax)

    def plot_path(self, ax: Any = None) -> Any:
        """The criterion along a stepwise search's moves, or else against model size. Returns the axes."""
        return plots.plot_path(self, ax)

    def transform(self, data: Any) -> pd.DataFrame:
        """A copy of the frame, with each Merge factor's levels replaced by their groups' labels."""
        source = replace(self._source, frame=as_frame(data))
        return source.frame.assign(
            **{variable: recode(variable, own, source) for variable, own in self._factors.items()}
        )

    def to_json(self, path: str | PathLike | None = None) -> str:
        """The groupings as JSON, also written to `path` if one is given. `read_groups` reads it back."""
        text = export.to_json(self, self._factors)
        if path is not None:
            Path(path).write_text(text, encoding="utf-8")
        return text

    def _chosen(self, factor: str | None) -> dict[str, dict[str, Any]]:
        if not self._factors:
            raise CatmergeError(
                "This model has no Merge factor, so it has no levels to show. See .path and .by_size."
            )
        if factor is None:
            return self._factors
        check_choice("factor", factor, self._factors)
        return {factor: self._factors[factor]}

    def __repr__(self) -> str:
        return printing.as_text(self, self._factors)

    def _repr_html_(self) -> str:
        return printing.as_html(self, self._factors)

    def __reduce__(self) -> tuple:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return stored("selection", state | {"_source": vars(self._source)})

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Selection:
        state["_source"] = Source(**state["_source"])
        return cls(**state)


def recode(variable: str, factor: dict[str, Any], source: Source) -> pd.Categorical:
    column = replace(read_column(raw_value(factor["code"], source)), name=variable)
    codes = (
        Grouping(factor["groups"], factor["labels"], factor["base"], factor["unseen"]).recode(column).codes
    )
    return pd.Categorical.from_codes(np.asarray(codes), factor["labels"])
