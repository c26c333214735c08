"""What a search leaves behind, as plain data. Tables, plots and printouts are all made from this."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Floats
from .._formula.column import Level
from .._formula.formula import Formula
from .._formula.grouping import Grouping
from .._prepare.source import Source
from .._storage.migrations import Record


@dataclass(frozen=True, eq=False)
class FactorRecord:
    """One Merge factor. Effects are by group, against the base group."""

    code: str  # that gives its values
    grouping: Grouping
    levels: list[list[Level]]  # that were searched, by group; for bands, the candidates
    ordered: bool
    effect: Floats
    error: Floats
    further: Sequence[tuple[Floats, Floats]] = ()  # the same for each class of a multinomial after the second

    def to_record(self) -> Record:
        return vars(self) | {"grouping": self.grouping.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> FactorRecord:
        return replace(cls(**record), grouping=Grouping.from_record(record["grouping"]))


@dataclass(frozen=True, eq=False)
class Rows:
    """All that `remove_data` removes."""

    source: Source
    unmerged: Formula  # the chosen terms with every level alone
    part: np.ndarray  # each frame row's share in the result
    scale: float
    caches: list[dict[str, Any]]  # of statsmodels, with a value for each row in some entries

    def to_record(self) -> Record:
        return vars(self) | {"source": self.source.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> Rows:
        return replace(cls(**record), source=Source.from_record(record["source"]))


@dataclass(frozen=True, eq=False)
class ModelRecord:
    """The chosen model, without its rows. model.py makes tables of effects from it."""

    formula: Formula  # sealed, so it holds every grouping and contrast
    params: Floats
    family: Any
    response: dict[str, Grouping | None]  # by code; a boolean or text response has a grouping
    columns: dict[str, str]  # that the formula reads, each with the kind of its dtype
    row_arguments: dict[str, str | None]  # weights, offset and exposure, with any column that was named
    further: Sequence[Floats] = ()  # the params of each class of a multinomial after the second


@dataclass(frozen=True, eq=False)
class Curves:
    """A two-way interaction of a Merge factor."""

    factor: str
    outcome: int
    effects: pd.DataFrame  # a column for each group, and a row for each value of the other variable


@dataclass(frozen=True, eq=False)
class Population:
    """How the fitted rows were spread. Totals are by term, with one for each group or cell."""

    n_rows: float
    weight: dict[tuple[int, ...], Floats]
    actual: dict[tuple[int, ...], Floats]
    score_cuts: Floats  # near the deciles of the linear predictor
    score_weight: np.ndarray


@dataclass(eq=False, repr=False)
class Summary:
    """The public attributes of a Selection, which documents them."""

    formula: Formula
    kind: str
    method: str
    direction: str | None
    criterion: str
    cross_validated: bool
    inference: str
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
    notes: list[str]
