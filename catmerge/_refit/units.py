"""Other units for numeric terms that statsmodels cannot fit in their own.

It does not scale its columns, so beside a GDP in dollars or a timestamp in nanoseconds it takes the
dummies for rounding noise. The remedy is written into the formula, where users see it and `predict`
applies it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from .._core.arrays import Floats
from .._formula import syntax
from .._formula.syntax import TermCodes
from .._prepare.factors import Evaluated, Numeric
from .writing import Writer

_CONDITION_LIMITS = (1e9, 1e6, 1e2)


def rescalings(writer: Writer) -> Iterator[dict[str, str]]:
    """New code for ever more of the numeric factors, the worst scaled first."""
    if "I" in writer.prepared.source.frame:  # the column hides patsy's I()
        return
    factors, rows = writer.prepared.catalogue.factors, writer.prepared.rows[writer.rows]
    found = []
    for code in sorted(writer.in_use):
        if isinstance(factor := factors[code], Numeric) and factor.values.shape[1] == 1:
            values = factor.values[rows, 0]
            if (spread := values.std()) > 0:
                condition = (1 + np.mean(values**2)) / spread  # of this column beside a constant
                found.append((condition, code, _code(code, values, _may_shift(code, writer.terms, factors))))
    last: dict[str, str] = {}
    for limit in _CONDITION_LIMITS:
        chosen = {code: new for condition, code, new in found if condition > limit and new != code}
        if chosen != last:
            yield (last := chosen)


def _may_shift(code: str, terms: list[TermCodes], factors: dict[str, Evaluated]) -> bool:
    """Whether the other terms absorb a constant added to the factor."""
    present = set(map(frozenset, terms))
    if any(not any(isinstance(factors[other], Numeric) for other in term) for term in terms):
        present.add(frozenset())
    return all(term - {code} in present for term in present if code in term)


def _code(code: str, values: Floats, may_shift: bool) -> str:
    """The factor less a round number near its mean, if that is far from 0, over a power of ten."""
    mean, spread, shift = values.mean(), values.std(), 0.0
    if may_shift and abs(mean) > 10 * spread:
        shift = round(float(mean), -math.floor(math.log10(spread)))
    return syntax.in_units(code, shift, round(math.log10(np.mean((values - shift) ** 2)) / 2))
