"""Merge under formulaic, the engine of glum and pyfixest. It applies a grouping, and never searches."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.transforms import C
from formulaic.transforms.contrasts import TreatmentContrasts
from patsy.categorical import C as box

from ..errors import CatmergeError
from .column import read_column
from .learning import learn
from .options import Options


def recoded(x: Any, groups: Any, rules: dict[str, Any], state: dict[str, Any], spec: Any) -> Any:
    """Each row's group, with the base first. `state` keeps the grouping from the fit to its predictions."""
    values = x.__wrapped__ if isinstance(x, FactorValues) else x
    if is_narwhals := hasattr(values, "to_native"):  # as in glum, or with a polars frame
        values = values.to_pandas()
    if "grouping" not in state:
        levels, state["contrasts"] = _declared(x, spec) if isinstance(x, FactorValues) else (None, None)
        if isinstance(state["contrasts"], TreatmentContrasts):
            base, state["contrasts"] = state["contrasts"].base, None
            rules = {"base": base if base in (levels or ()) else None} | rules
        is_declared = isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)
        column = read_column(values if is_declared or levels is None else box(values, levels=levels))
        state["grouping"] = learn(column, Options.of(groups, **rules))
    grouping, parents = state["grouping"], rules.get("within")
    labels = grouping.labelled(read_column(values), None if isinstance(parents, str) else parents)
    order = np.argsort(np.arange(len(grouping.labels)) != grouping.base, kind="stable")
    column = pd.Series(
        labels.reorder_categories(labels.categories[order]), getattr(values, "axes", [None])[0]
    )
    if is_narwhals:
        column = import_module("narwhals").from_native(column.rename("Merge"), series_only=True)
    return column if state["contrasts"] is None else C(column, state["contrasts"])


def _declared(x: FactorValues, spec: Any) -> tuple[list | None, Any]:
    """The levels and contrasts of a C(), which tells them only by encoding something."""
    encoder = x.__formulaic_metadata__.encoder
    if encoder is None or encoder.__module__ != C.__module__:  # glum has a C of its own, without contrasts
        return None, None
    told: dict[str, Any] = {}
    examples = pd.Series(x.__wrapped__).dropna().drop_duplicates()
    encoder(
        examples,
        reduced_rank=False,
        drop_rows=[],
        encoder_state=told,
        model_spec=spec.update(output="sparse"),
    )
    contrasts = told["contrasts"].contrasts
    if hasattr(contrasts, "contrasts") or getattr(contrasts, "scores", None) is not None:
        raise CatmergeError(
            "A contrast with a row or a score for each level cannot code groups under formulaic. Use "
            "contr.treatment, contr.sum, contr.helmert, contr.diff or plain contr.poly."
        )
    return list(told["categories"]), contrasts
