"""What the user handed over, in one form: a formula, a frame, and how to build and fit the model."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins
from statsmodels.base.model import Model
from statsmodels.genmod import families

from .._families import compat
from .._families.fitting import ROW_KEYWORDS, Fitting
from .._families.kind import Kind
from .._families.kinds import KINDS, kind_for, kind_of
from .._formula import syntax
from .._formula.formula import Formula
from .._formula.merge import Merge
from .._storage.migrations import Record
from ..errors import CatmergeError, UnsupportedModelError, suggest

ROW_ARGUMENTS = ("weights", "freq_weights", "var_weights", "offset", "exposure")
_FIT_ARGUMENTS = ("cov_type", "cov_kwds", "use_t", "scale")
MODEL_ARGUMENTS = ("family", *ROW_ARGUMENTS, *_FIT_ARGUMENTS)
_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


@dataclass(frozen=True, eq=False)
class Source:
    """Every per-row array, in `arrays` and in `fit_arguments`, has one entry per row of the frame."""

    formula: Formula
    frame: pd.DataFrame
    kind: Kind
    family: Any
    arrays: dict[str, np.ndarray]
    usable: np.ndarray
    fit_arguments: dict[str, Any]
    building: dict[str, Any] = field(default_factory=dict)  # other arguments of the model's constructor
    array_columns: dict[str, str] = field(default_factory=dict)  # for arrays that were given by name
    other_arrays: dict[str, np.ndarray] = field(default_factory=dict)  # such as strata, of any type

    def to_record(self) -> Record:
        return vars(self) | {"kind": self.kind.name}

    @classmethod
    def from_record(cls, record: Record) -> Source:
        return replace(cls(**record), kind=KINDS[record["kind"]])

    def knowing(self, codes: Iterable[str], namespace: Mapping[str, Any]) -> Source:
        """The source, with the variables that these factors need. Vectors become columns of the frame."""
        env, columns = dict(self.formula.env), {}
        for name in sorted(set().union(*map(syntax.names_in, codes))):
            if np.sum(self.frame.columns == name) > 1:
                raise CatmergeError(f"The data have more than one column named {name!r}. Rename or drop one.")
            if name in self.frame.columns or (name not in env and name not in namespace):
                continue
            value = env.pop(name) if name in env else namespace[name]
            if isinstance(value, np.ndarray | pd.Series | pd.Categorical) and value.shape == (
                len(self.frame),
            ):
                check_aligned(name, value, self.frame)
                columns[name] = value.array if isinstance(value, pd.Series) else value
            elif value is not (Merge if name == "Merge" else getattr(patsy.builtins, name, ...)):
                env[name] = value
        frame = self.frame.assign(**columns) if columns else self.frame
        return replace(
            self, frame=frame, formula=Formula(self.formula, self.formula.template, env, self.formula.names)
        )

    def restricted(self, part: np.ndarray) -> Source:
        """The source on each row's share in a part."""
        arrays = dict(self.arrays)
        if part.dtype != bool:
            arrays["freq_weights"] = np.round(arrays["freq_weights"] * part)
        return replace(self, arrays=arrays, usable=part > 0)

    def refitted_with(self, data: Any, arguments: dict[str, Any]) -> Source:
        """For a source that came from a model: only how it is fitted may change."""
        given = {name: value for name, value in {"data": data, **arguments}.items() if value is not None}
        for name in given.keys() - _FIT_ARGUMENTS:
            raise CatmergeError(f"{name} goes with a formula. A model already has its own, so leave it out.")
        kept = {
            name: value
            for name, value in self.fit_arguments.items()
            if name in ("scale", "method") or "cov_type" not in given
        }
        return replace(self, fit_arguments=_per_row(kept | given, self.frame, self.usable)) if given else self


def read_source(model: Any, data: Any, arguments: dict[str, Any]) -> tuple[Source, Any]:
    """The source, and the statsmodels model that it came from, if any."""
    compat.check_engine()
    arguments = {name: value for name, value in arguments.items() if value is not None}
    if isinstance(model, str):
        return _from_formula(model, data, arguments), None
    result, model = (None, model) if isinstance(model, Model) else (model, getattr(model, "model", model))
    return _from_model(model, result).refitted_with(data, arguments), model


def _from_model(model: Any, result: Any) -> Source:
    kind, fitting = kind_of(model), {}
    compat.design_info(model)
    if getattr(model, "holds_cells", False):
        raise UnsupportedModelError(ONLY_CELLS)
    if model.exog is None:
        raise CatmergeError(REMOVED)
    if result is not None:
        inner = getattr(result, "_results", result)
        if compat.is_constrained(inner):
            raise UnsupportedModelError(
                "catmerge cannot search a regularized or constrained fit. Pass a plain fit()."
            )
        fitting = kind.fit_arguments(result)
    frame = as_frame(model.data.frame)
    used = compat.fitted_rows(model, len(frame))
    if used.sum() > len(model.endog) and frame.index.is_unique:  # GEE forgets which rows it dropped
        used = frame.index.isin(model.data.row_labels)
    if used.sum() != len(model.endog):
        raise CatmergeError(EDITED.format("its number of rows"))
    formula = model.formula
    if not isinstance(formula, Formula):
        formula = Formula(formula, formula, compat.captured_names(model), {})
    arrays = {
        name: _spread(np.asarray(values, float), used) for name, values in kind.row_arguments(model).items()
    }
    family, building = copy.deepcopy(getattr(model, "family", None)), kind.building_arguments(model)
    family = family if kind.family_argument(family) else None
    others = {name: _spread(np.asarray(own), used) for name, own in kind.other_arrays(model).items()}
    return Source(
        formula, frame, kind, family, arrays, used, _per_row(fitting, frame, used), building, {}, others
    )


ONLY_CELLS = (
    "This needs the rows, and a result from a Dask frame holds only their totals by cell. Use groups, cuts "
    "and rate_table(), or search a sample in memory: data.sample(frac=0.01).compute()."
)
REMOVED = "This model's rows were removed by remove_data(). Fit it again."
EDITED = (
    "The model no longer matches its data frame in {}. The frame was edited after the model was built, "
    "or columns were left out with drop_cols=. Build the model again."
)


def _from_formula(text: str, data: Any, arguments: dict[str, Any]) -> Source:
    if data is None:
        raise CatmergeError("A formula needs data: step_merge('y ~ Merge(C(x))', data).")
    frame, family = as_frame(data), arguments.pop("family", None)
    if not len(frame):
        raise CatmergeError("The data have no rows.")
    if not isinstance(text, Formula):
        syntax.refuse_caret(text)
    if family is not None and not isinstance(family, families.Family):
        raise CatmergeError(f"family={family!r} must be a statsmodels family, such as sm.families.Poisson().")
    named = {name: arguments[name] for name in ROW_ARGUMENTS if isinstance(arguments.get(name), str)}
    arrays = {
        name: row_values(name, arguments.pop(name), frame, float)
        for name in ROW_ARGUMENTS
        if name in arguments
    }
    if family is None and (needy := [name for name in [*arrays, *arguments] if name not in _LEAST_SQUARES]):
        raise CatmergeError(
            f"{needy[0]}= needs a family. For least squares, use family=sm.families.Gaussian()."
        )
    if family is not None and "weights" in arrays:
        raise CatmergeError("With a family, say which weights are meant: freq_weights= or var_weights=.")
    kind = kind_for(family, bool(arrays))
    formula = text if isinstance(text, Formula) else Formula(text, text, {}, {})
    everywhere = np.ones(len(frame), np.bool_)
    return Source(
        formula,
        frame,
        kind,
        copy.deepcopy(family),
        arrays,
        everywhere,
        _per_row(arguments, frame, everywhere),
        array_columns=named,
    )


_LEAST_SQUARES = ("weights", "cov_type", "cov_kwds", "use_t")


def check_aligned(name: str, value: Any, frame: pd.DataFrame) -> None:
    """Values are taken by position, so a Series with another index would be paired with the wrong rows."""
    if isinstance(value, pd.Series | pd.DataFrame) and not value.index.equals(frame.index):
        raise CatmergeError(
            f"{name} has another index than the data, so its rows cannot be paired with theirs. Make it a "
            "column of the data."
        )


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame that later edits of the user's cannot reach."""
    if hasattr(data, "to_pandas"):
        return data.to_pandas()
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=not _COPY_ON_WRITE)
    if not isinstance(data, Mapping | np.ndarray):
        raise CatmergeError(f"data must be a data frame, not a {type(data).__name__}.")
    return pd.DataFrame(data)


def row_values(name: str, values: Any, frame: pd.DataFrame, dtype: Any = None) -> np.ndarray:
    """One value per row, from a column's name, a number or a vector."""
    if isinstance(values, str):
        if values not in frame.columns:
            raise CatmergeError(
                f"{name}={values!r} is no column of the data. {suggest(values, frame.columns)}"
            )
        values = frame[values]
    if np.ndim(values) == 0:
        values = np.full(len(frame), values)
    if len(values) != len(frame):
        raise CatmergeError(
            f"{name} has {len(values):,} values for {len(frame):,} rows. Give one for each row."
        )
    if isinstance(values, pd.Series):
        if not values.index.equals(frame.index) and values.index.sort_values().equals(
            frame.index.sort_values()
        ):
            raise CatmergeError(f"{name} has the data's index in another order. Pass {name}.loc[data.index].")
        values = values.to_numpy(dtype, na_value=np.nan) if dtype else values
    return np.array(values, dtype)


def _spread(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """From the used rows to all rows. The others get a neighbour's value, which is never read."""
    return values[np.maximum(np.cumsum(used) - 1, 0)] if values.ndim else np.full(len(used), values)


def _per_row(fitting: dict[str, Any], frame: pd.DataFrame, used: np.ndarray) -> dict[str, Any]:
    keywords = dict(fitting.get("cov_kwds", {}))
    Fitting(fitting).check()
    for key in keywords.keys() & ROW_KEYWORDS:
        values = keywords[key]
        if isinstance(values, tuple | list) and len(values) == 2 < len(frame):  # two ways to cluster
            ways = (frame[way] if isinstance(way, str) and way in frame else way for way in values)
            values = np.column_stack([np.asarray(way, object) for way in ways])
        if not isinstance(values, str) and len(values) == used.sum() < len(used):
            values = _spread(np.asarray(values), used)
        keywords[key] = row_values(f"cov_kwds[{key!r}]", values, frame)
    return fitting | ({"cov_kwds": keywords} if keywords else {})
