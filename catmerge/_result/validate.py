"""Measuring the chosen model on new rows."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Floats, Ints
from .._formula.column import read_column
from .._prepare.source import as_frame
from ..errors import CatmergeError, suggest
from . import measures
from .model import Model
from .record import Population, Rows
from .sample import Sample, new_source, read_sample
from .validation import ALL, Validation

_CURVE_POINTS = 201


def validate(
    model: Model, fitted: Rows | None, population: Population, data: Any, by: Hashable, given: dict[str, Any]
) -> Validation:
    frame = as_frame(data)
    if by is not None and not (isinstance(by, str | int) and by in frame.columns):
        shown = repr(by) if isinstance(by, str | int) else f"<{type(by).__name__}>"
        raise CatmergeError(f"by={shown} must name one column of the data. {suggest(shown, frame.columns)}")
    sample = read_sample(model, new_source(model.record, frame, given), fitted)
    unmerged, notes = _unmerged(fitted, frame, sample)
    if n_dropped := len(frame) - len(sample.rows):
        notes.append(f"{n_dropped:,} of {len(frame):,} rows have no response, weight or prediction.")

    with np.errstate(all="ignore"):  # a prediction outside the family's range has a deviance of NaN
        figures = _Figures.of(model, population, sample, unmerged)
        labels, parts = zip(*_parts(frame, by, sample.rows), strict=True)
        index = pd.Index(labels, dtype=object, name=by, tupleize_cols=False)
        summary = pd.DataFrame(map(figures.summary, parts), index)
        tables = [figures.groups(part) for part in parts]
        curves = figures.curves()
    names = [model.variables[i].name for i in model.groupings]
    totals = [table.groupby("factor")["psi"].sum().reindex(names).to_numpy(float) for table in tables]
    groups = pd.concat(tables, ignore_index=True)
    if by is not None:
        groups.insert(0, "by", index.repeat(list(map(len, tables))))
    return Validation(summary, groups, pd.DataFrame(totals, index, names), curves, n_dropped, notes)


def _unmerged(fitted: Rows | None, frame: pd.DataFrame, sample: Sample) -> tuple[Floats, list[str]]:
    cause = "remove_data() removed the rows to fit it on"
    if fitted is not None:
        from .unmerged import unmerged_predictor  # it fits a model, which loading a result should not need

        try:
            return unmerged_predictor(fitted, frame, sample), []
        except CatmergeError as error:  # the chosen model may do without a column that this one needs
            cause = str(error).rstrip(".")
    return np.full(len(sample.rows), np.nan), [f"The unmerged model is left out: {cause}."]


def _parts(frame: pd.DataFrame, by: Hashable, rows: Ints) -> Iterator[tuple[Any, Ints]]:
    yield ALL, np.arange(len(rows))
    if by is not None:
        column = read_column(frame[by])
        codes, levels = column.codes[rows] % (len(column.levels) + 1), [*column.levels, None]
        for code, part in sorted(pd.Series(codes).groupby(codes).indices.items()):
            yield levels[code], part


@dataclass(frozen=True, eq=False)
class _Figures:
    """What each row contributes. `ranks` and `deviances` are the chosen model's, then the unmerged one's."""

    model: Model
    population: Population
    sample: Sample
    weight: Floats
    actual: Floats
    expected: Floats
    ranks: list[Floats]
    deviances: list[Floats]

    @classmethod
    def of(cls, model: Model, population: Population, sample: Sample, unmerged: Floats) -> _Figures:
        response, etas = sample.response, (sample.eta, unmerged)
        family = response.family
        means = [family.link.inverse(eta + sample.offset) for eta in etas]
        # Rows are ranked by their rate, since a long exposure is no sign of a good model.
        ranks = [family.link.inverse(eta) for eta in etas] if response.has_log_link else means
        deviances = [
            np.where(np.isnan(mean), np.nan, response.prior * family.resid_dev(response.y, mean) ** 2)
            for mean in means
        ]
        expected = response.prior * means[0]
        return cls(model, population, sample, sample.weight, sample.actual, expected, ranks, deviances)

    def summary(self, part: Ints) -> dict[str, float]:
        weight, actual, fitted = self.weight[part], self.actual[part], self.population
        n_rows, expected = self.sample.response.frequency[part].sum(), self.expected[part].sum()
        own, other = (
            measures.gini(rank[part], weight, actual, self.sample.response.is_binomial) for rank in self.ranks
        )
        band = np.searchsorted(fitted.score_cuts, self.sample.eta[part])
        held = np.bincount(band, weight, len(fitted.score_weight))
        return {
            "rows": int(n_rows) if n_rows % 1 == 0 else n_rows,
            "weight": weight.sum(),
            "actual": actual.sum(),
            "expected": expected,
            "ratio": actual.sum() / expected,
            "deviance": self.deviances[0][part].sum(),
            "unmerged_deviance": self.deviances[1][part].sum(),
            "gini": own,
            "unmerged_gini": other,
            "psi": measures.stability(held, n_rows, fitted.score_weight, fitted.n_rows).sum(),
        }

    def groups(self, part: Ints) -> pd.DataFrame:
        tables, n_rows = [], self.sample.response.frequency[part].sum()
        for i in self.model.groupings:
            variable, fitted = self.model.variables[i], self.population.weight[i,]
            weight, actual, expected = (
                np.bincount(self.sample.values[i][part], own[part], variable.size)
                for own in (self.weight, self.actual, self.expected)
            )
            shares = weight / weight.sum(), fitted / fitted.sum()
            psi = measures.stability(weight, n_rows, fitted, self.population.n_rows)
            columns = (
                variable.name,
                variable.labels,
                weight,
                actual,
                expected,
                actual / expected,
                *shares,
                psi,
            )
            tables.append(pd.DataFrame(dict(zip(_GROUP_COLUMNS, columns, strict=True))))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_GROUP_COLUMNS)

    def curves(self) -> pd.DataFrame:
        grid, curves = np.linspace(0, 1, _CURVE_POINTS), {}
        for name, rank in zip(("chosen", "unmerged"), self.ranks, strict=True):
            if not np.isnan(rank).any():
                held, found = measures.lorenz(rank, self.weight, self.actual)
                curves[name] = np.interp(grid, held / held[-1], found / found[-1])
        return pd.DataFrame(curves, pd.Index(grid, name="share"))


_GROUP_COLUMNS = ["factor", "group", "weight", "actual", "expected", "ratio", "share", "fitted_share", "psi"]
