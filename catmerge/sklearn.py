"""Level merging as a scikit-learn transformer."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from ._api.settings import read_settings
from ._api.solve import solve
from ._families.kinds import kind_for
from ._formula.column import is_categorical, read_column
from ._formula.formula import Formula, as_numbers
from ._formula.grouping import Grouping
from ._formula.options import Options
from ._prepare.factors import Categorical, Evaluated, Numeric
from ._prepare.prepare import assemble
from ._prepare.source import Source, as_frame
from ._prepare.terms import Scope, catalogue
from ._refit.groups import Chosen
from ._refit.writing import Writer
from ._storage import restore, stored
from ._storage.migrations import Record
from .errors import CatmergeError, import_extra, suggest

if TYPE_CHECKING:
    from sklearn import base
    from sklearn.utils import multiclass, validation
else:
    base, multiclass, validation = (
        import_extra(f"sklearn.{name}", "sklearn")
        for name in ("base", "utils.multiclass", "utils.validation")
    )

__all__ = ["LevelMerger"]
_DEFAULT_RULES = {"missing": "level", "unseen": "base", "base": "largest"}


class LevelMerger(base.OneToOneFeatureMixin, base.TransformerMixin, base.BaseEstimator):
    """Replace each level of some columns by the label of its group, chosen as `step_merge` would.

    The other columns pass through unchanged, and enter the search as covariates. Follow it with an
    encoder such as ``OneHotEncoder``.

    Parameters
    ----------
    columns : list, optional
        The columns to merge, by name or for arrays by position. By default, all that are not numeric.
    family : statsmodels family, optional
        By default it follows scikit-learn's `type_of_target`: binomial for two classes, and least
        squares for a continuous target. Name one for counts and other whole numbers.
    criterion, method, random_state
        As for `step_merge`.
    rules : dict, optional
        From a column to Merge's arguments for it, such as ``{"age": {"ordered": True}}``. Unless
        they say otherwise, missing values are a level and unseen levels go to the largest group.

    Attributes
    ----------
    groups_ : dict
        From each merged column to its groups, as lists of levels.

    Examples
    --------
    >>> X = pd.DataFrame({"g": list("aaabbbccc")})
    >>> LevelMerger().fit(X, [1.5, 2, 3, 1, 3, 2, 11, 12, 13]).groups_
    {'g': [['a', 'b'], ['c']]}
    """

    def __init__(
        self,
        columns: list | None = None,
        family: Any = None,
        criterion: str | None = None,
        method: str = "auto",
        rules: dict[Any, dict[str, Any]] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.columns, self.family, self.criterion, self.method = columns, family, criterion, method
        self.rules, self.random_state = rules, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Whole-number weights stand for repeated rows, and others only say what rows count relatively."""
        frame = self._frame(X, reset=True)
        if y is None:
            raise CatmergeError("LevelMerger requires y to be passed, but the target y is None.")
        merged, rules = self._merged(frame), self.rules or {}
        response = validation.column_or_1d(y, warn=True)
        weights = _weights(sample_weight, len(frame))
        if len(response) != len(frame):
            raise CatmergeError(
                f"LevelMerger needs a target y with one value for each of the {len(frame):,} rows."
            )
        self._groupings: dict[Any, Grouping] = {}
        if merged:
            factors = {
                str(number): _factor(
                    str(number), name, frame[name], rules.get(name, {}) if name in merged else None
                )
                for number, name in enumerate(frame)
            }
            arrays = weights | ({} if exposure is None else {"exposure": np.asarray(exposure, float)})
            chosen = self._search(frame, factors, response, arrays)
            self._groupings = {frame.columns[int(code)]: own.grouping for code, own in chosen.items()}
        return self

    def _merged(self, frame: pd.DataFrame) -> list:
        if self.columns is None:
            merged = [name for name in frame if is_categorical(frame[name])]
        elif not (merged := np.array(self.columns, object, ndmin=1).tolist()) and not self.rules:
            raise CatmergeError("columns is empty, so there is nothing to merge. Leave it out, or name some.")
        merged += [name for name in self.rules or {} if name not in merged]
        for name in set(merged) - set(frame):
            raise CatmergeError(f"{name!r} is no column of X. {suggest(name, frame)}")
        return merged

    def _search(
        self, frame: pd.DataFrame, factors: dict[str, Evaluated], y: np.ndarray, arrays: dict[str, np.ndarray]
    ) -> dict[str, Chosen]:
        y, family = self._response(y)
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else validation.check_random_state(seed).randint(2**31)
        settings, _ = read_settings(
            "all", "credible", method=self.method, criterion=self.criterion, random_state=seed
        )
        source = Source(
            Formula("", "", {}, {}), frame, kind_for(family, True), family, arrays, ~np.isnan(y), {}
        )
        terms = [(), *((code,) for code in factors)]
        offered = catalogue(Scope(terms, terms, []), factors, "all")
        prepared = assemble(source, {"y": Numeric("y", "y", y[:, None])}, y[:, None], offered, "none")
        candidate = solve(prepared.problem, settings).outcome.best.candidate
        return Writer(prepared, candidate, np.arange(len(prepared.rows))).chosen

    def _response(self, y: np.ndarray) -> tuple[np.ndarray, Any]:
        codes, classes = pd.factorize(y, sort=True)
        is_text = is_categorical(pd.Series(classes).infer_objects())
        if len(classes) == 2 and (self.family is None or is_text):
            return np.where(codes < 0, np.nan, codes), self.family or families.Binomial()
        if is_text or (
            self.family is None and multiclass.type_of_target(classes.astype(float)) == "multiclass"
        ):
            raise CatmergeError(
                f"y has {len(classes)} classes, and LevelMerger takes two. If it holds amounts or counts, "
                "say so with family=sm.families.Gaussian() or Poisson()."
            )
        return y.astype(float), self.family or families.Gaussian()

    @property
    def groups_(self) -> dict[Any, list[list]]:
        return {name: own.groups for name, own in self._groupings.items()}

    def transform(self, X: Any) -> Any:
        """A frame for a frame, and otherwise an array."""
        validation.check_is_fitted(self)
        frame = self._frame(X, reset=False)
        for name, grouping in self._groupings.items():
            frame[name] = grouping.labelled(replace(read_column(frame[name]), name=str(name)))
        return frame if hasattr(X, "columns") else frame.to_numpy()

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """The columns under the names that they had in the fit, which for an array are positions."""
        if hasattr(X, "columns"):
            validation.validate_data(self, X, skip_check_array=True, reset=reset)
            frame = as_frame(X)
        else:
            X = np.array(X, object) if isinstance(X, list) else X  # or numbers beside text become text
            array = validation.validate_data(self, X, dtype=None, ensure_all_finite=False, reset=reset)
            frame = pd.DataFrame(array).infer_objects()
        if reset:
            if not frame.columns.is_unique or not len(frame):
                raise CatmergeError("X must have rows, and a name of its own for each column.")
            self._names = frame.columns.tolist()
        return frame if set(self._names) <= set(frame) else frame.set_axis(self._names, axis=1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_groupings")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def __reduce__(self) -> tuple:
        kept = ("n_features_in_", "feature_names_in_", "_sklearn_output_config")
        record = {
            "parameters": self.get_params(deep=False),
            "attributes": {name: getattr(self, name) for name in kept if hasattr(self, name)},
            "names": getattr(self, "_names", None),
            "groupings": {name: own.to_record() for name, own in self._groupings.items()}
            if hasattr(self, "_groupings")
            else None,
        }
        return stored("merger", record)

    @classmethod
    def from_record(cls, record: Record) -> LevelMerger:
        self = cls(**record["parameters"])
        self.__dict__.update(record["attributes"])
        if record["groupings"] is not None:
            self._groupings = {name: Grouping.from_record(own) for name, own in record["groupings"].items()}
            self._names = record["names"]
        return self

    def __setstate__(self, state: Record) -> None:
        """Only version 1 was pickled as a bare state."""
        self.__dict__.update(vars(restore("merger", 1, state)))


def _factor(code: str, name: Any, values: pd.Series, rules: dict[str, Any] | None) -> Evaluated:
    """`rules` is None for a covariate. Its gaps are filled with a typical value, so that every row counts."""
    if rules is None and not is_categorical(values := values.infer_objects()):
        numbers = np.asarray(as_numbers(values), float)
        known = np.isfinite(numbers)
        return Numeric(
            code, str(name), np.where(known, numbers, numbers[known].sum() / max(known.sum(), 1))[:, None]
        )
    column = replace(read_column(values), name=str(name))
    if rules is not None:
        return Categorical.of(code, str(name), column, Options.of(**_DEFAULT_RULES | rules))
    commonest = np.bincount(column.codes[column.codes >= 0], minlength=1).argmax()
    filled = replace(
        column, codes=np.where(column.codes < 0, commonest, column.codes), levels=column.levels or [""]
    )
    return Categorical.of(code, str(name), filled, None)


def _weights(sample_weight: Any, n_rows: int) -> dict[str, np.ndarray]:
    if sample_weight is None:
        return {}
    weights = np.asarray(sample_weight, float)
    if weights.shape != (n_rows,) or not weights.any():
        raise CatmergeError(f"sample_weight needs one weight for each of the {n_rows:,} rows, not all zero.")
    if np.all(weights % 1 == 0):
        return {"freq_weights": weights}
    return {"var_weights": np.round(weights / weights[weights > 0].mean(), 14)}
