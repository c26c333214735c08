"""The record of a search that every result carries."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from .._families import compat
from .._families.kinds import KINDS
from .._formula.column import read_column
from .._formula.formula import raw_value
from .._prepare.source import ONLY_CELLS, REMOVED, Source, as_frame
from .._storage import stored
from .._storage.document import write_document
from .._storage.migrations import Record
from ..errors import CatmergeError, UnsupportedModelError, check_choice
from . import plots, printing, rates, sql
from .export import document_of
from .interactions import interaction_curves
from .level_plot import plot_levels
from .map_plot import plot_map
from .model import Model
from .record import Curves, FactorRecord, ModelRecord, Population, Rows, Summary
from .sample import population_of
from .table import with_intervals
from .validate import validate
from .validation import Validation


@dataclass(eq=False, repr=False)
class Selection(Summary):
    """What was chosen, why, and whether it is the optimum.

    Attributes
    ----------
    formula : str
        Refits the chosen model wherever `Merge` is imported.
    kind : str
        The name of the model's statsmodels class.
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
    inference : str
        How the result's covariance was found: "adjusted", "conditional" or "shrunken".
    notes : list of str
        What else the printout says about this model.
    """

    _factors: dict[str, FactorRecord]
    _path: list[Record]
    _by_size: list[Record]
    _df: float  # of the result's t distribution
    _settings: Record
    _model: ModelRecord | None  # version 1 did not keep it
    _rows: Rows | None
    _levels: pd.DataFrame | None = None  # made from the rows on first use
    _population: Population | None = None  # likewise
    _curves: list[Curves] | None = None  # likewise

    @property
    def groups(self) -> dict[str, list[list]]:
        """By variable, the groups as lists of the original levels. A factor fused away has one list."""
        return {name: [list(group) for group in own.grouping.groups] for name, own in self._factors.items()}

    @property
    def cuts(self) -> dict[str, list]:
        """By banded variable, the cuts between its bands."""
        return {
            name: list(own.grouping.bands.cuts) for name, own in self._factors.items() if own.grouping.bands
        }

    @cached_property
    def path(self) -> pd.DataFrame:
        """The moves made, in order, with the size and fit of the model after each."""
        return pd.DataFrame(self._path).rename_axis("step")

    @cached_property
    def by_size(self) -> pd.DataFrame:
        """The best model found for each number of parameters."""
        return pd.DataFrame(self._by_size).set_index("n_params").sort_index()

    def table(self, factor: str | None = None, alpha: float = 0.05, *, means: bool = False) -> pd.DataFrame:
        """One row per level: its group, size, and effect before and after merging.

        Effects are on the link scale, against the base group, with intervals at level 1 - `alpha`.
        `reference` is the partly pooled effect, and `certainty` the probability that the level is
        nearer its own group than any other.
        A log link adds relativities, and a logit link odds ratios. An effect is NaN where the data
        cannot compare the level with the base, as with nested factors or empty cells.

        `means` gives the levels' adjusted means instead, highest first, with a letter for each group.
        """
        if not 0 < alpha < 1:
            raise CatmergeError(f"alpha={alpha!r} must lie between 0 and 1, such as 0.05.")
        names = list(self._chosen(factor))
        levels = self._level_estimates()
        levels = levels[levels["factor"].isin(names)]
        if not means:
            return with_intervals(levels, self._df, alpha)
        if not KINDS[self.kind].is_glm:
            raise UnsupportedModelError(f"Adjusted means are for linear models and GLMs, not {self.kind}.")
        from .means import ranked_means

        return ranked_means(self._kept_rows, levels, alpha)

    def _level_estimates(self) -> pd.DataFrame:
        if self._levels is None:
            from .levels import estimate_levels  # it fits models, which loading a result should not need

            self._levels = estimate_levels(self._kept_rows, self._factors, self.inference != "conditional")
        return self._levels

    def _interactions(self) -> list[Curves]:
        if self._curves is None:
            self._curves = (
                interaction_curves(self._model, self._factors, self._kept_rows) if self._model else []
            )
        return self._curves

    @property
    def _data(self) -> Rows | None:
        """statsmodels' `remove_data` sets this to None."""
        return self._rows

    @_data.setter
    def _data(self, nothing: None) -> None:
        if self._rows is not None:
            if self._factors:
                self._level_estimates()  # so that tables and plots outlive the rows
                self._interactions()
            if self._model is not None and KINDS[self.kind].is_glm:
                self._fitted_population()
            compat.clear_rows(self._rows.caches)
        self._rows = nothing

    @property
    def _kept_rows(self) -> Rows:
        if self._settings.get("partitioned"):
            raise UnsupportedModelError(ONLY_CELLS)
        if self._rows is None:
            raise CatmergeError(REMOVED)
        return self._rows

    @property
    def _source(self) -> Source:
        return self._kept_rows.source

    def plot(self, factor: str | None = None, ax: Any = None, *, coordinates: Any = None) -> Any:
        """Each level's estimates, coloured by group, with the group's effect and the level's size.

        A factor's two-way interactions are drawn beside it. With `coordinates`, a dict or a DataFrame that
        gives each level an x and a y, it is drawn as a map.
        Returns the matplotlib axes: one, or an array with one for each factor.
        """
        if coordinates is not None:
            return plot_map(self.table(factor), coordinates, ax)
        return plot_levels(self.table(factor), self._chosen(factor), self._interactions(), ax)

    def plot_path(self, ax: Any = None) -> Any:
        """The criterion along a stepwise search's moves, or else against model size. Returns the axes."""
        return plots.plot_path(self, self.path, self.by_size, ax)

    def transform(self, data: Any) -> pd.DataFrame:
        """A copy of the frame, with each Merge factor's levels replaced by their groups' labels."""
        frame, columns = as_frame(data), {}
        variables = Model.of(self._model).variables if self._model else []
        fitted = {own.code: own for own in variables if own.grouping}
        for name, own in self._factors.items():
            # The fitted term knows what center(x) and the like have learnt, and any parents.
            variable, env = fitted.get(own.code), self.formula.env
            values = variable.raw(frame) if variable else raw_value(own.code, env, frame)
            parents = variable.parent.raw(frame) if variable and variable.parent else None
            columns[name] = own.grouping.labelled(replace(read_column(values), name=name), parents)
        return frame.assign(**columns)

    def rate_table(self) -> pd.DataFrame:
        """The whole model: the base, then a row for each group, interaction cell and slope.

        A case's linear predictor is the sum of `effect` over the rows that apply to it, each times its
        `slope_of`, if any. A log link adds relativities, which multiply, and a logit link odds ratios.
        """
        return rates.rate_table(self._effects)

    def to_sql(self, dialect: str | None = None) -> str:
        """One expression that gives `predict`'s values from raw columns, at unit exposure and no offset.

        It is NULL where `predict` raises or gives NaN. `dialect` is one of sqlglot's, such as
        "postgres"; the default is standard SQL that SQLite runs.
        """
        return sql.to_sql(self._effects, dialect)

    def scorecard(self, pdo: float = 20, points: float = 600, odds: float = 50) -> pd.DataFrame:
        """For a logit, the rate table's rows with weight of evidence, information value and points.

        A case scores `points` at `odds` to 1 against the event, and `pdo` more when those odds double.
        """
        return rates.scorecard(self._effects, self._fitted_population, pdo, points, odds)

    def validate(self, data: Any, by: str | None = None, **row_arguments: Any) -> Validation:
        """On new rows: deviance and Gini beside the unmerged model's, actual against expected, and drift.

        `by` names a column to break the figures down by. Weights, offset and exposure that the search
        was given by name are found in `data`; otherwise pass them here, under the same keywords.
        """
        return validate(self._effects, self._rows, self._fitted_population(), data, by, row_arguments)

    @cached_property
    def _effects(self) -> Model:
        if not KINDS[self.kind].has_mean:
            raise UnsupportedModelError(
                f"A {self.kind} model does not predict one mean, so it has no rate table, SQL, scorecard or "
                "validation. See table()."
            )
        if self._model is None:
            raise CatmergeError(
                "This result was saved in format version 1, whose selection lacks the coefficients. Search "
                "again, with step_merge(result) or the original call."
            )
        return Model.of(self._model)

    def _fitted_population(self) -> Population:
        if not KINDS[self.kind].is_glm:
            raise UnsupportedModelError(
                f"scorecard and validate are for linear models and GLMs, not {self.kind}."
            )
        if self._population is None:
            self._population = population_of(self._effects, self._kept_rows)
        return self._population

    def to_json(self, path: str | PathLike | None = None) -> str:
        """Groups, cuts and coefficients as JSON, also written to any `path`. See `read_groups`."""
        model = self._effects if self._model and KINDS[self.kind].has_mean else None
        text = write_document(document_of(self, self._factors, model))
        if path is not None:
            Path(path).write_text(text, encoding="utf-8")
        return text

    def _chosen(self, factor: str | None) -> dict[str, FactorRecord]:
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
        record = {field.name.removeprefix("_"): getattr(self, field.name) for field in fields(self)}
        record["factors"] = {name: own.to_record() for name, own in self._factors.items()}
        record["rows"] = self._rows and self._rows.to_record()
        record["model"] = self._model and vars(self._model)
        record["population"] = self._population and vars(self._population)
        record["curves"] = self._curves and list(map(vars, self._curves))
        return stored("selection", record)

    @classmethod
    def from_record(cls, record: Record) -> Selection:
        record["factors"] = {name: FactorRecord.from_record(own) for name, own in record["factors"].items()}
        record["rows"] = record["rows"] and Rows.from_record(record["rows"])
        record["model"] = record["model"] and ModelRecord(**record["model"])
        record["population"] = record["population"] and Population(**record["population"])
        record["curves"] = record["curves"] and [Curves(**own) for own in record["curves"]]
        return cls(**{field.name: record[field.name.removeprefix("_")] for field in fields(cls)})
