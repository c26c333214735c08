"""Level merging as a scikit-learn transformer."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from statsmodels.genmod.families import Binomial

from ._api.settings import read_settings
from ._api.solve import solve
from ._formula.column import is_categorical, read_column
from ._formula.grouping import Grouping
from ._model.problem import prepare
from ._model.source import as_frame, read_source
from ._model.writing import Writer
from .errors import CatmergeError, import_extra, suggest

if TYPE_CHECKING:
    from sklearn import base
    from sklearn.utils import validation
else:
    base, validation = (import_extra(f"sklearn.{name}", "sklearn") for name in ("base", "utils.validation"))

__all__ = ["LevelMerger"]


class LevelMerger(base.OneToOneFeatureMixin, base.TransformerMixin, base.BaseEstimator):
    """Replace each level of some columns by the label of its group, chosen as `step_merge` would.

    The other columns pass through unchanged, and enter the search as covariates. Follow it with an
    encoder such as ``OneHotEncoder``.

    Parameters
    ----------
    columns : list, optional
        The columns to merge, by name or for arrays by position. By default, all that are not numeric.
    family : statsmodels family, optional
        By default least squares, or binomial where `y` has two classes.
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
    >>> LevelMerger().fit(X, [1, 2, 3, 1, 3, 2, 11, 12, 13]).groups_
    {'g': [['a', 'b'], ['c']]}
    """

    def __init__(
        self,
        columns: list | None = None,
        family: Any = None,
        criterion: str | None = None,
        method: str = "auto",
        rules: dict[Any, dict[str, Any]] | None = None,
        random_state: int = 0,
    ) -> None:
        self.columns, self.family, self.criterion, self.method = columns, family, criterion, method
        self.rules, self.random_state = rules, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        validation.validate_data(self, X, skip_check_array=True)
        frame, rules = _frame(X), self.rules or {}
        merged = (
            [name for name in frame if is_categorical(frame[name])]
            if self.columns is None
            else np.array(self.columns, object, ndmin=1).tolist()
        )
        merged += [name for name in rules if name not in merged]
        for name in set(merged) - set(frame):
            raise CatmergeError(f"{name!r} is no column of X. {suggest(name, frame)}")
        response, family = self._response(y, len(frame))

        quoted = [f"Q({str(name)!r})" for name in frame]
        terms = [
            f"Merge({quoted[i]}, **_rules[{i}])" if name in merged else quoted[i]
            for i, name in enumerate(frame)
        ]
        defaults = {"missing": "level", "unseen": "base", "base": "largest"}
        namespace = {"_rules": [defaults | rules.get(name, {}) for name in frame]}
        data = frame.rename(columns=str).assign(_target=response)
        arguments = {"weights" if family is None else "var_weights": sample_weight, "exposure": exposure}
        arguments = {name: np.asarray(values) for name, values in arguments.items() if values is not None}
        settings, _ = read_settings(
            "all", "ebic", method=self.method, criterion=self.criterion, random_state=self.random_state
        )
        source, _ = read_source(f"_target ~ {' + '.join(terms)}", data, arguments | {"family": family})
        prepared = prepare(source, None, namespace, None, "strong", "all")
        writer = Writer(
            prepared, solve(prepared.problem, settings).run.best.candidate, np.arange(len(prepared.rows))
        )
        groupings = zip([name for name in frame if name in merged], writer.groupings.values(), strict=True)
        self._groupings = {name: (own.groups, own.labels, own.base, own.unseen) for name, own in groupings}
        self.groups_ = {name: own[0] for name, own in self._groupings.items()}
        return self

    def _response(self, y: Any, n_rows: int) -> tuple[np.ndarray, Any]:
        y = np.ravel(y)
        if len(y) != n_rows:
            raise CatmergeError(
                f"LevelMerger needs a target y with one value for each of the {n_rows:,} rows."
            )
        codes, classes = pd.factorize(y, sort=True)
        if len(classes) == 2 and (self.family is None or is_categorical(y)):
            return np.where(codes < 0, np.nan, codes), self.family or Binomial()
        if is_categorical(y):
            raise CatmergeError(f"y has {len(classes)} classes. LevelMerger takes two classes, or numbers.")
        return y, self.family

    def transform(self, X: Any) -> Any:
        """A frame for a frame, and otherwise an array."""
        validation.check_is_fitted(self)
        validation.validate_data(self, X, skip_check_array=True, reset=False)
        frame = _frame(X)
        for name, parts in self._groupings.items():
            grouping, column = Grouping(*parts), replace(read_column(frame[name]), name=str(name))
            codes = grouping.recode(column).codes
            frame[name] = pd.Categorical.from_codes(
                np.where((codes < 0) & (grouping.unseen == "base"), grouping.base, codes), grouping.labels
            )
        return frame if hasattr(X, "columns") else frame.to_numpy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.categorical = tags.input_tags.string = (
            tags.input_tags.allow_nan
        ) = True
        return tags


def _frame(X: Any) -> pd.DataFrame:
    return as_frame(X) if hasattr(X, "columns") else pd.DataFrame(X).infer_objects()
