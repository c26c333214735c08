"""The rate table and the scorecard."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real

import numpy as np
import pandas as pd
from statsmodels.genmod.families import Binomial

from ..errors import CatmergeError, UnsupportedModelError
from .links import link_name
from .measures import divergence
from .model import Model
from .record import Population

_RATIOS = {"log": "relativity", "logit": "odds_ratio"}
_LABELS = ["term", "group", "slope_of"]


def rate_table(model: Model) -> pd.DataFrame:
    rows, groupings, labels = [], model.groupings, [own.labels for own in model.variables]
    for key, table in model.tables.items():
        for cell, effect in np.ndenumerate(table):
            at = dict(zip(key, cell, strict=True))
            groups = {i: place for i, place in at.items() if i in groupings}
            rows.append(
                {
                    "term": model.name(key),
                    "group": " & ".join(labels[i][place] for i, place in groups.items()),
                    "slope_of": ":".join(labels[i][place] for i, place in at.items() if i not in groups),
                    "effect": float(effect) + 0.0,
                    # Long labels are cut short, so they alone would not say which rate a level has.
                    "levels": {
                        model.variables[i].name: list(groupings[i].groups[g]) for i, g in groups.items()
                    },
                }
            )
    frame = pd.DataFrame(rows)
    if ratio := _RATIOS.get(link_name(model.record.family.link)):
        with np.errstate(over="ignore"):
            frame.insert(len(_LABELS) + 1, ratio, np.exp(frame["effect"]))
    return frame


def scorecard(
    model: Model, population: Callable[[], Population], pdo: float, points: float, odds: float
) -> pd.DataFrame:
    family = model.record.family
    if not isinstance(family, Binomial) or link_name(family.link) != "logit":
        raise UnsupportedModelError(
            f"A scorecard needs a logit, and this model is {type(family).__name__} with the "
            f"{link_name(family.link)} link. Fit with family=sm.families.Binomial(), or use rate_table()."
        )
    for name, value, least in (("pdo", pdo, 0), ("points", points, -math.inf), ("odds", odds, 0)):
        if not (isinstance(value, Real) and least < float(value) < math.inf):
            raise CatmergeError(
                f"{name}={value!r} must be a {'positive' if least == 0 else 'finite'} number."
            )

    fitted, parts = population(), []
    for key, table in model.tables.items():
        count, events = (own.get(key, np.full(table.size, np.nan)) for own in (fitted.weight, fitted.actual))
        others = np.maximum(count - events, 0)
        woe, iv = divergence(others / others.sum(), events / events.sum())
        part = {"count": count, "events": events}
        parts.append(pd.DataFrame(part | ({"woe": woe, "iv": iv} if key else {})))
    evidence = pd.concat(parts, ignore_index=True).reindex(columns=["count", "events", "woe", "iv"])

    rates, per_logit = rate_table(model), pdo / math.log(2)
    own_points = 0.0 - per_logit * rates["effect"].to_numpy()
    own_points[0] += points - per_logit * math.log(odds)
    return pd.concat([rates[_LABELS], evidence], axis=1).assign(points=own_points, levels=rates["levels"])
