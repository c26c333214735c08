"""A formula string that brings its own variables and short factor names."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from patsy import ContrastMatrix, DesignInfo, EvalEnvironment, EvalFactor, ModelDesc, PatsyError, Term

from .._storage import stored
from .._storage.migrations import Record
from ..errors import CatmergeError, suggest
from . import syntax
from .column import is_categorical, read_column
from .learning import learn
from .merge import Merge
from .options import Options
from .syntax import TermCodes

_NO_COLUMN = "1"  # among what a formula has learnt, if statsmodels dropped its intercept


class Formula(str):
    """Reads as `text`, and patsy builds it from `template`.

    The template refers to groupings by name in `env`, so that levels are never parsed as code and
    thousands of them cost nothing. `names` maps a factor's code to what summaries call it.

    statsmodels builds a loaded result's design anew. So a fitted formula is sealed: it keeps what each
    factor has `learnt`, which fixes the order of groups for good, and lets the rows be left out.
    """

    template: str
    env: dict[str, Any]
    names: dict[str, str]
    learnt: dict[str, Record]

    def __new__(
        cls,
        text: str,
        template: str,
        env: dict[str, Any],
        names: dict[str, str],
        learnt: dict[str, Record] | None = None,
    ) -> Formula:
        self = super().__new__(cls, text)
        self.template, self.env, self.names, self.learnt = template, env, names, learnt or {}
        return self

    def __patsy_get_model_desc__(self, eval_env: EvalEnvironment) -> ModelDesc:
        def term(codes: TermCodes) -> Term:
            if not codes and _NO_COLUMN in self.learnt:
                return Term([_Constant(_NO_COLUMN, {}, "Intercept")])
            return Term(
                [Factor(code, self.env, self.names.get(code), self.learnt.get(code)) for code in codes]
            )

        return ModelDesc(*(list(map(term, side)) for side in syntax.parse(self.template)))

    def sealed(self, design: DesignInfo, has_constant: bool = True) -> Formula:
        """The formula with what its factors learnt in building this design."""
        learnt = {
            factor.code: {
                "transforms": {name: dict(vars(own)) for name, own in info.state["transforms"].items()},
                "grouping": info.state.get("grouping"),
                "n_columns": info.num_columns,
            }
            for factor, info in design.factor_infos.items()
        }
        return Formula(
            self, self.template, self.env, self.names, learnt | ({} if has_constant else {_NO_COLUMN: {}})
        )

    def __reduce__(self) -> tuple:
        modules = {name: value.__name__ for name, value in self.env.items() if isinstance(value, ModuleType)}
        values = {name: value for name, value in self.env.items() if name not in modules}
        parts = {"text": str(self), "template": self.template, "names": self.names, "learnt": self.learnt}
        return stored("formula", parts | {"modules": modules, "values": values})

    @classmethod
    def from_record(cls, record: Record) -> Formula:
        env = {name: import_module(module) for name, module in record["modules"].items()} | record["values"]
        return cls(record["text"], record["template"], env, record["names"], record["learnt"])


class Factor(EvalFactor):
    """Looks only in its own variables, and hands patsy data that it can use at once."""

    def __init__(
        self, code: str, env: Mapping[str, Any], name: str | None = None, learnt: Record | None = None
    ) -> None:
        super().__init__(code)
        self.env, self._name, self.learnt = env, name or self.code, learnt

    def name(self) -> str:
        return self._name

    def memorize_passes_needed(self, state: dict, eval_env: EvalEnvironment | None) -> int:
        passes = super().memorize_passes_needed(state, EvalEnvironment([self.env, {"Merge": Merge}]))
        if self.learnt is None:
            return passes
        for name, transform in state["transforms"].items():
            vars(transform).update(self.learnt["transforms"][name])
        state["grouping"] = self.learnt["grouping"]
        return 0

    def memorize_chunk(self, state: dict, which_pass: int, data: Any) -> None:
        state["has_rows"] = data is not None  # a response is never sealed, and may have nothing to learn from
        if state["has_rows"]:
            super().memorize_chunk(state, which_pass, data)

    def memorize_finish(self, state: dict, which_pass: int) -> None:
        if state["has_rows"]:
            super().memorize_finish(state, which_pass)

    def eval(self, state: dict, data: Any) -> Any:
        if data is None:
            return self._placeholder()
        value = super().eval(state, data)
        if isinstance(value, pd.Categorical) and hasattr(value, "grouping"):
            state["grouping"] = value.grouping
            return value
        if not is_categorical(value):
            return as_numbers(value)
        # Patsy would loop over the rows in Python. Its first evaluation is on the fitted data.
        column = read_column(value)
        if state.get("grouping") is None:
            state["grouping"] = learn(column, Options())
        return state["grouping"].recode(column)

    def _placeholder(self) -> Any:
        """One row of the right shape, for a result that was saved without its data."""
        if self.learnt is None or self.learnt["grouping"] is None:
            return np.zeros((1, 1 if self.learnt is None else self.learnt["n_columns"]))
        value = pd.Categorical.from_codes([0], self.learnt["grouping"].categories)
        value.contrast = self.learnt["grouping"].contrast
        return value

    def raw(self, frame: pd.DataFrame, learn_from: pd.DataFrame | None = None) -> Any:
        """The factor's value on a frame, as its code gives it."""
        state: dict = {}
        for turn in range(self.memorize_passes_needed(state, None)):
            self.memorize_chunk(state, turn, frame if learn_from is None else learn_from)
            self.memorize_finish(state, turn)
        return super().eval(state, frame)


class _Constant(Factor):
    """An intercept without a column, so that a rebuilt design is coded as the fitted one was."""

    def eval(self, state: dict, data: Any) -> Any:
        value = pd.Categorical.from_codes(np.zeros(1 if data is None else len(pd.DataFrame(data)), int), [0])
        value.contrast = ContrastMatrix(np.empty((1, 0)), [])
        return value


def as_numbers(value: Any) -> Any:
    """Nullable and Arrow numbers as floats; anything else as it is."""
    if isinstance(value, pd.Series) and not isinstance(value.dtype, np.dtype):
        return pd.Series(value.to_numpy(float, na_value=np.nan), value.index)
    return value


def raw_value(code: str, env: dict[str, Any], frame: pd.DataFrame, shown: str | None = None) -> Any:
    """`shown` is the code as the user wrote it, for errors."""
    shown = shown or code
    try:
        return Factor(code, env).raw(frame)
    except PatsyError as error:
        cause = error.__cause__ or error
        if isinstance(cause, CatmergeError):
            raise cause from None
        if isinstance(cause, NameError) and cause.name:
            hint = "Import NumPy as np." if cause.name == "np" else suggest(cause.name, frame.columns)
            raise CatmergeError(
                f"{cause.name!r}, in {shown}, is neither a column nor a variable. {hint}"
            ) from cause
        if name := min(syntax.called_in(code).intersection(frame.columns), default=None):
            remedy = ", or write Merge(x) for Merge(C(x))" if name == "C" else ""
            raise CatmergeError(
                f"The column {name!r} hides the function {name}() in {shown}. Rename the column{remedy}."
            ) from cause
        objects = [name for name in syntax.names_in(code) if name in frame and frame[name].dtype == object]
        hint = (
            f" {objects[0]} holds Python objects; if they are numbers, use pd.to_numeric." if objects else ""
        )
        raise CatmergeError(f"{shown} cannot be evaluated: {type(cause).__name__}: {cause}.{hint}") from cause
