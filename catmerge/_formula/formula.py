"""A formula string that brings its own variables and short factor names."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from patsy import EvalEnvironment, EvalFactor, ModelDesc, Term

from .._storage import stored
from .column import is_categorical, read_column
from .grouping import learn
from .merge import Merge
from .options import Options


class Formula(str):
    """Reads as `text`, and patsy builds it from `template`.

    The template refers to groupings by name in `env`, so that levels are never parsed as code and
    thousands of them cost nothing. `names` maps a factor's code to what summaries call it.
    """

    template: str
    env: dict[str, Any]
    names: dict[str, str]

    def __new__(cls, text: str, template: str, env: dict[str, Any], names: dict[str, str]) -> Formula:
        self = super().__new__(cls, text)
        self.template, self.env, self.names = template, env, names
        return self

    def __patsy_get_model_desc__(self, eval_env: EvalEnvironment) -> ModelDesc:
        def swapped(terms: list[Term]) -> list[Term]:
            return [
                Term([Factor(f.code, self.env, self.names.get(f.code)) for f in term.factors])
                for term in terms
            ]

        description = ModelDesc.from_formula(self.template)
        return ModelDesc(swapped(description.lhs_termlist), swapped(description.rhs_termlist))

    def __reduce__(self) -> tuple:
        modules = {name: value.__name__ for name, value in self.env.items() if isinstance(value, ModuleType)}
        values = {name: value for name, value in self.env.items() if name not in modules}
        parts = {"text": str(self), "template": self.template, "names": self.names}
        return stored("formula", parts | {"modules": modules, "values": values})

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Formula:
        modules = {name: import_module(module) for name, module in state["modules"].items()}
        return cls(state["text"], state["template"], modules | state["values"], state["names"])


class Factor(EvalFactor):
    """Looks only in its own variables, and hands patsy data that it can use at once."""

    def __init__(self, code: str, env: Mapping[str, Any], name: str | None = None) -> None:
        super().__init__(code)
        self.env, self._name = env, name or self.code

    def name(self) -> str:
        return self._name

    def memorize_passes_needed(self, state: dict, eval_env: EvalEnvironment | None) -> int:
        return super().memorize_passes_needed(state, EvalEnvironment([self.env, {"Merge": Merge}]))

    def eval(self, state: dict, data: Any) -> Any:
        value = super().eval(state, data)
        if isinstance(value, pd.Categorical) and hasattr(value, "contrast"):
            return value
        if not is_categorical(value):
            return as_numbers(value)
        # Patsy would loop over the rows in Python. Its first evaluation is on the fitted data.
        column = read_column(value)
        if "grouping" not in state:
            state["grouping"] = learn(column, Options())
        return state["grouping"].recode(column)

    def raw(self, frame: pd.DataFrame) -> Any:
        """The factor's value on a frame, as its code gives it."""
        state: dict = {}
        for turn in range(self.memorize_passes_needed(state, None)):
            self.memorize_chunk(state, turn, frame)
            self.memorize_finish(state, turn)
        return super().eval(state, frame)


def as_numbers(value: Any) -> Any:
    """Nullable and Arrow numbers as floats; anything else as it is."""
    if isinstance(value, pd.Series) and not isinstance(value.dtype, np.dtype):
        return pd.Series(value.to_numpy(float, na_value=np.nan), value.index)
    return value
