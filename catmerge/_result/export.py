"""What the JSON holds."""

from __future__ import annotations

from typing import Any

from .._formula.column import literals
from .record import FactorRecord, Summary


def document_of(summary: Summary, factors: dict[str, FactorRecord]) -> dict[str, Any]:
    groupings = {name: own.grouping for name, own in factors.items()}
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
    }
