"""Level merging as a scikit-learn transformer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.genmod import families

from ._api.encoding import Encoded, encode_columns
from ._api.settings import Settings, read_settings
from ._families.classes import MOST_CLASSES
from ._families.kind import Kind
from ._families.kinds import KINDS, kind_for
from ._formula.column import is_categorical, read_column
from ._formula.grouping import Grouping
from ._prepare.source import as_frame
from ._search.methods import METHODS
from ._storage import restore, stored
from ._storage.migrations import Record
from .errors import CatmergeError, check_choice, import_extra, suggest

if TYPE_CHECKING:
    from sklearn import base, model_selection
    from sklearn.utils import multiclass, validation
else:
    base, model_selection, multiclass, validation = (
        import_extra(f"sklearn.{name}", "sklearn")
        for name in ("base", "model_selection", "utils.multiclass", "utils.validation")
    )

__all__ = ["LevelMerger"]


class LevelMerger(base.OneToOneFeatureMixin, base.TransformerMixin, base.BaseEstimator):
    """Replace each level of some columns by its group, chosen as `step_merge` would for prediction.

    The other columns pass through unchanged, and enter the search as covariates.

    Parameters
    ----------
    columns : list, optional
        The columns to merge, by name or for arrays by position. By default, all that are not numeric.
    family : statsmodels family, optional
        By default it follows scikit-learn's `type_of_target`: binomial for two classes, multinomial
        for more, and least squares for a continuous target. Name one for counts and other whole numbers.
    criterion, method, random_state
        As for `step_merge`, but the criterion is "predictive" by default.
    rules : dict, optional
        From a column to Merge's arguments for it, such as ``{"age": {"bins": True}}``. Unless they
        say otherwise, missing values are a level and unseen levels go to the typical group.
    output : {"label", "effect"}
        The group's label, for an encoder such as ``OneHotEncoder`` to follow; or its shrunken effect.
    cv : int, splitter or None
        Under "predictive", `fit_transform` places each fold by the other rows alone.
        Otherwise a row would help to choose its own group, and the next step would overfit the groups.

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
        output: str = "label",
        cv: Any = 5,
    ) -> None:
        self.columns, self.family, self.criterion, self.method = columns, family, criterion, method
        self.rules, self.random_state, self.output, self.cv = rules, random_state, output, cv

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Whole-number weights stand for repeated rows, and others only say what rows count relatively."""
        frame, encode = self._encoder(X, y, sample_weight, exposure)
        self._encoded = encode(np.arange(len(frame)))
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None, exposure: Any = None) -> Any:
        frame, encode = self._encoder(X, y, sample_weight, exposure)
        self._encoded = encode(np.arange(len(frame)))
        codes = {name: self._codes(frame, name, own) for name, own in self._encoded.items()}
        if self.cv and codes and self._settings().shrink:
            cv = self.cv
            if isinstance(cv, Integral):
                cv = model_selection.KFold(
                    min(cv, len(frame)), shuffle=True, random_state=self._settings().random_state
                )
            for others, inside in model_selection.check_cv(cv).split(frame, y):
                for name, own in encode(others).items():
                    # A fold has groups of its own, so each goes to the final group that is most like it.
                    nearest = np.sum(
                        (own.effects[:, None] - self._encoded[name].effects) ** 2, axis=2
                    ).argmin(axis=1)
                    found = self._codes(frame.iloc[inside], name, own)
                    codes[name][inside] = np.where(found < 0, codes[name][inside], nearest[found])
        return self._output(X, frame, codes)

    def transform(self, X: Any) -> Any:
        """A frame for a frame, and otherwise an array."""
        validation.check_is_fitted(self)
        frame = self._frame(X, reset=False)
        return self._output(
            X, frame, {name: self._codes(frame, name, own) for name, own in self._encoded.items()}
        )

    def _codes(self, frame: pd.DataFrame, name: Any, encoded: Encoded) -> np.ndarray:
        parents = frame[(self.rules or {})[name]["within"]] if encoded.grouping.parent else None
        return encoded.grouping.recode(
            replace(read_column(frame[name]), name=str(name)), parents
        ).codes.astype(int)

    def _output(self, X: Any, frame: pd.DataFrame, codes: dict[Any, np.ndarray]) -> Any:
        frame = frame.copy(deep=False)
        for name, (grouping, effects) in self._encoded.items():
            if self.output == "effect":
                frame[name] = np.append(effects, np.nan)[codes[name]]
            else:
                frame[name] = pd.Categorical.from_codes(codes[name], grouping.labels)
        return frame if hasattr(X, "columns") else frame.to_numpy()

    def _settings(self) -> Settings:
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else validation.check_random_state(seed).randint(2**31)
        default = (
            "credible" if self.method in METHODS and METHODS[self.method].cross_validates else "predictive"
        )
        return read_settings("all", default, method=self.method, criterion=self.criterion, random_state=seed)[
            0
        ]

    def _encoder(
        self, X: Any, y: Any, sample_weight: Any, exposure: Any
    ) -> tuple[pd.DataFrame, Callable[[np.ndarray], dict[Any, Encoded]]]:
        """The checked input, and a function that searches some of its rows."""
        check_choice("output", self.output, ["label", "effect"])
        frame = self._frame(X, reset=True)
        if y is None:
            raise CatmergeError("LevelMerger requires y to be passed, but the target y is None.")
        rules = {name: (self.rules or {}).get(name, {}) for name in self._merged(frame)}
        target, arrays = validation.column_or_1d(y, warn=True), _weights(sample_weight, len(frame))
        arrays |= {} if exposure is None else {"exposure": np.asarray(exposure, float)}
        if any(len(own) != len(frame) for own in (target, *arrays.values())):
            raise CatmergeError(f"y and exposure need one value for each of the {len(frame):,} rows.")
        if not rules:
            return frame, lambda rows: {}
        (response, kind, family), settings = self._response(target, bool(arrays)), self._settings()

        def encode(rows: np.ndarray) -> dict[Any, Encoded]:
            own = (
                rules
                if len(rows) == len(frame)
                else {name: _for_a_fold(given) for name, given in rules.items()}
            )
            parts = {name: values[rows] for name, values in arrays.items()}
            return encode_columns(frame.iloc[rows], own, response[rows], kind, family, parts, settings)

        return frame, encode

    def _merged(self, frame: pd.DataFrame) -> list:
        if self.columns is None:
            merged = [name for name in frame if is_categorical(frame[name])]
        elif not (merged := np.array(self.columns, object, ndmin=1).tolist()) and not self.rules:
            raise CatmergeError("columns is empty, so there is nothing to merge. Leave it out, or name some.")
        merged += [name for name in self.rules or {} if name not in merged]
        for name in set(merged) - set(frame):
            raise CatmergeError(f"{name!r} is no column of X. {suggest(name, frame)}")
        return merged

    def _response(self, y: np.ndarray, has_arrays: bool) -> tuple[np.ndarray, Kind, Any]:
        codes, classes = pd.factorize(y, sort=True)
        is_text, numbered = (
            is_categorical(pd.Series(classes).infer_objects()),
            np.where(codes < 0, np.nan, codes),
        )
        if len(classes) == 2 and (self.family is None or is_text):
            return numbered, kind_for(families.Binomial, True), self.family or families.Binomial()
        if not (
            is_text
            or (self.family is None and multiclass.type_of_target(classes.astype(float)) == "multiclass")
        ):
            return y.astype(float), kind_for(families.Gaussian, True), self.family or families.Gaussian()
        if len(classes) > MOST_CLASSES or has_arrays or self.output == "effect" or self.family is not None:
            raise CatmergeError(
                f"y has {len(classes)} classes. LevelMerger takes up to {MOST_CLASSES}, and with more than "
                "two no family, weights, exposure or output='effect'. If y holds amounts or counts, say so "
                "with family=sm.families.Gaussian() or Poisson()."
            )
        return numbered, KINDS[MNLogit.__name__], None

    @property
    def groups_(self) -> dict[Any, list[list]]:
        return {name: own.grouping.groups for name, own in self._encoded.items()}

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
        return hasattr(self, "_encoded")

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
            "effects": {name: own.effects for name, own in getattr(self, "_encoded", {}).items()},
            "names": getattr(self, "_names", None),
            "groupings": {name: own.grouping.to_record() for name, own in self._encoded.items()}
            if hasattr(self, "_encoded")
            else None,
        }
        return stored("merger", record)

    @classmethod
    def from_record(cls, record: Record) -> LevelMerger:
        self = cls(**record["parameters"])
        self.__dict__.update(record["attributes"])
        if record["groupings"] is not None:
            self._encoded = {
                name: Encoded(Grouping.from_record(own), record["effects"][name])
                for name, own in record["groupings"].items()
            }
            self._names = record["names"]
        return self

    def __setstate__(self, state: Record) -> None:
        """Only version 1 was pickled as a bare state."""
        self.__dict__.update(vars(restore("merger", 1, state)))


def _for_a_fold(rules: dict[str, Any]) -> dict[str, Any]:
    """A fold only supplies effects, so it need not meet rules that its fewer rows might not."""
    shape = ("ordered", "bins", "neighbors", "within", "special", "monotone")
    return {name: value for name, value in rules.items() if name in shape}


def _weights(sample_weight: Any, n_rows: int) -> dict[str, np.ndarray]:
    if sample_weight is None:
        return {}
    weights = np.asarray(sample_weight, float)
    if weights.shape != (n_rows,) or not weights.any():
        raise CatmergeError(f"sample_weight needs one weight for each of the {n_rows:,} rows, not all zero.")
    if np.all(weights % 1 == 0):
        return {"freq_weights": weights}
    return {"var_weights": np.round(weights / weights[weights > 0].mean(), 14)}
