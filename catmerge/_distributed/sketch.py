"""A small frame in which every level occurs, prepared as any frame is.

That gives the terms, rules and columns of the real problem, with every check on them, and each value's
code. Its rows mean nothing else.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._formula.options import Options
from .._prepare.factors import Categorical
from .._prepare.prepare import Prepared, assemble, evaluate_offer
from .plan import Plan, refusal
from .survey import Survey, is_special


class Coder(NamedTuple):
    """From one column's values to a row of the design's codes."""

    column: str
    options: Options
    values: pd.Index  # that occur; for bands, at least the special ones
    codes: np.ndarray  # of those
    cuts: pd.Index | None
    by_band: np.ndarray

    def __call__(self, values: pd.Series) -> np.ndarray:
        if self.cuts is None:
            return self._looked_up(values)
        is_apart, codes = is_special(values, self.options), np.empty(len(values), self.codes.dtype)
        codes[is_apart] = self._looked_up(values[is_apart])
        codes[~is_apart] = self.by_band[_bands(self.cuts, values[~is_apart])]
        return codes

    def _looked_up(self, values: pd.Series) -> np.ndarray:
        place, found = pd.factorize(values)
        known = self.values.get_indexer(pd.Index(found).astype(object))
        if np.any(known < 0):
            raise refusal(f"{self.column}, whose values changed between two readings,", "Persist the frame.")
        return self.codes[np.append(known, self.values.isna().argmax())][place]


def _bands(cuts: pd.Index, values: pd.Series) -> np.ndarray:
    if not len(cuts):
        return np.zeros(len(values), np.int64)
    return cuts.searchsorted(values.to_numpy(float) if values.dtype.kind == "f" else pd.Index(values))


def sketch_of(plan: Plan, survey: Survey, namespace: Mapping[str, Any], hierarchy: str) -> Prepared:
    source = plan.source
    source.kind.read_endog(
        np.array([survey.low[:1], survey.high[:1]]), source.kind.family(source.family), plan.response
    )
    # Each level twice, lest it be taken for an identifier; and a response that every family allows.
    n = 2 * max(map(len, survey.counts.values()), default=1)
    columns = {name: own["value"].array[np.arange(n) % len(own)] for name, own in survey.counts.items()}
    frame = pd.DataFrame(columns | {plan.response: np.resize([0.25, 0.75], n)})
    arrays = {name: np.ones(n) for name in source.arrays}
    source = replace(source, frame=frame, arrays=arrays, usable=np.ones(n, np.bool_))
    source, left, endog, catalogue = evaluate_offer(source, None, namespace, None, "all")

    factors = dict(catalogue.factors)
    for code, factor in catalogue.factors.items():
        if isinstance(factor, Categorical) and factor.options and factor.grouping.bands:
            counts = survey.counts[factor.variable]["count"].to_numpy()
            factor = factor.cut_on(np.append(counts, np.zeros(n - len(counts))))
            assert factor.options and factor.grouping.bands
            factors[code] = replace(
                factor, options=replace(factor.options, bins=list(factor.grouping.bands.cuts))
            )
    prepared = assemble(source, left, endog, replace(catalogue, factors=factors), hierarchy)
    for block in prepared.problem.design.blocks:
        for code in block.numerics:
            raise refusal(f"{code}, whose contrast makes it numeric,", "Use a contrast of full rank.")
    return prepared


def factors_by_row(sketch: Prepared) -> dict[int, tuple[str, Categorical]]:
    """For each row of the design's codes but the constant's, the factor and its code in the catalogue."""
    catalogue, found = sketch.catalogue, {}
    for term, block in zip(catalogue.terms, sketch.problem.design.blocks, strict=True):
        if term and isinstance(factor := catalogue.factors[term[0]], Categorical):
            found[block.code_row] = term[0], factor
    return dict(sorted(found.items()))


def coders_of(sketch: Prepared, plan: Plan, survey: Survey) -> list[Coder]:
    coders = []
    for row, (_, factor) in factors_by_row(sketch).items():
        column, bands = factor.variable, factor.grouping.bands
        values, options = survey.counts[column]["value"], plan.factors[column]
        codes = sketch.problem.design.codes[row, : len(values)]
        codes = codes.astype(np.min_scalar_type(codes.max()))
        cuts, by_band = None, codes[:0]
        if bands is not None:
            is_apart, cuts = is_special(values, options), pd.Index(bands.cuts)
            by_band = np.zeros(len(cuts) + 1, codes.dtype)
            by_band[_bands(cuts, values[~is_apart])] = codes[~is_apart]
        coders.append(Coder(column, options, pd.Index(values).astype(object), codes, cuts, by_band))
    return coders
