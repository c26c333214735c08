"""The problem that a search is given: its rows split, its cuts placed and its scope screened."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._prepare.prepare import Offer, Prepared, assemble, evaluate_offer
from .._prepare.source import read_source
from .._prepare.split import Splitter
from .._score.design import rest_of
from .refusals import check_split
from .screening import screened, unbuilt_terms
from .settings import Settings
from .watch import Watch


def read_offer(
    model: Any, data: Any, settings: Settings, arguments: dict[str, Any], namespace: Mapping[str, Any]
) -> Offer:
    """A result of step_merge starts again from its original formula."""
    earlier = getattr(model, "selection", None)
    if earlier is not None and settings.merging == earlier._settings["merging"] == "all":
        source, model = earlier._source.refitted_with(data, arguments), None
    else:
        source, model = read_source(model, data, arguments)
    return evaluate_offer(source, model, namespace, settings.scope, settings.merging)


def stage(offer: Offer, settings: Settings, watch: Watch | None = None) -> tuple[Prepared, np.ndarray | None]:
    """Also each row's share in the choice, if some are held out. Nothing is learnt from the others."""
    source, left, endog, catalogue = offer
    if unbuilt := unbuilt_terms(catalogue):
        catalogue = catalogue.without(unbuilt)
    prepared, choosing = assemble(source, left, endog, catalogue, settings.hierarchy), None
    if settings.holdout is not None:
        choosing = Splitter(prepared.problem).part(
            1 - settings.holdout, np.random.default_rng(settings.random_state)
        )
        check_split(prepared.problem, choosing, rest_of(choosing))
        if catalogue.has_bands:
            prepared = assemble(source, left, endog, catalogue, settings.hierarchy, choosing)
    return screened(prepared, unbuilt, settings, choosing, watch) if unbuilt else prepared, choosing
