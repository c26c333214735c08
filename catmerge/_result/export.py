"""What the JSON holds."""

from __future__ import annotations

from typing import Any

from .._formula.column import literal, literals
from .expression import tree_of
from .links import inverse_of, link_name
from .lookup import lookup_of
from .model import Model, Variable
from .record import FactorRecord, Summary


def document_of(summary: Summary, factors: dict[str, FactorRecord], model: Model | None) -> dict[str, Any]:
    groupings = {name: own.grouping for name, own in factors.items()}
    bands = {name: own.bands for name, own in groupings.items() if own.bands}
    return {
        "formula": str(summary.formula),
        "criterion": summary.criterion,
        "value": summary.value,
        "optimal": summary.optimal,
        "groups": {
            name: dict(zip(own.labels, map(literals, own.groups), strict=True))
            for name, own in groupings.items()
        },
        "base": {name: own.labels[own.base] for name, own in groupings.items()},
        "cuts": {name: own.written for name, own in bands.items()},
        "special": {name: literals(list(own.special)) for name, own in bands.items()},
        "model": model and _model(model, summary.event),
    }


def _model(model: Model, event: str | None) -> dict[str, Any]:
    link = model.record.family.link
    return {
        "event": event,
        "link": link_name(link),
        "mean": inverse_of(link, ["predictor"]),
        "variables": {own.name: _variable(own, model.record.columns) for own in model.variables},
        "terms": [
            {"variables": [model.variables[i].name for i in key], "coefficients": table.tolist()}
            for key, table in model.tables.items()
        ],
    }


def _variable(variable: Variable, columns: dict[str, str]) -> dict[str, Any]:
    entry = {"code": variable.code, "value": tree_of(variable, columns)}
    if variable.grouping is None:
        return entry
    lookup = lookup_of(variable, list(columns))
    return entry | {
        "labels": variable.labels,
        "missing": lookup.missing,
        "levels": [{"level": literal(level), "group": group} for level, group in lookup.levels],
        "up_to": [{"cut": literal(cut), "group": group} for cut, group in lookup.up_to],
        "parent": variable.parent and tree_of(variable.parent, columns),
        "parents": [{"level": literal(level), "group": group} for level, group in lookup.parents],
        "otherwise": lookup.otherwise,
    }
