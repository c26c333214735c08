"""The first pass: each factor's values and how often they occur.

A banded column may have as many values as rows. Past `_MOST_VALUES`, runs of neighbouring values are
counted under the largest of each, which keeps the quantiles that place the cuts nearly where they were.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._formula.bands import learn_bands
from .._formula.column import read_column
from .._formula.options import Options
from .._prepare.search_space import MOST_LEVELS
from ..errors import CatmergeError
from .plan import Plan, refusal
from .reduce import Partitions

_MOST_VALUES = 20_000


class Survey(NamedTuple):
    n_read: int
    n_rows: int  # that are usable
    low: np.ndarray  # of the response, the frequency and the precision
    high: np.ndarray
    counts: dict[str, pd.DataFrame]  # by column: each "value", and its "count"


def survey_of(frames: Partitions, plan: Plan) -> Survey:
    found = frames.total(partial(_survey, plan), partial(_joined, plan))
    if found.n_rows < 2:
        raise CatmergeError(
            f"Only {found.n_rows} of {found.n_read:,} rows can be used, and a model needs two. The others "
            "have missing values or no weight."
        )
    return found


def _survey(plan: Plan, frame: pd.DataFrame) -> Survey:
    factors, y, arrays = plan.usable(frame)
    ones = np.ones(len(y))
    frequency = arrays.get("freq_weights", ones)
    if "freq_weights" in arrays and np.any(frequency % 1):
        raise refusal("freq_weights= with fractions", "Give them as var_weights=.")
    numbers = y, frequency, arrays.get("var_weights", arrays.get("weights", ones))
    counts = {
        column: _tally(pd.DataFrame({"value": factors[column].array, "count": frequency}), column, options)
        for column, options in plan.factors.items()
    }
    low, high = [own.min(initial=np.inf) for own in numbers], [own.max(initial=-np.inf) for own in numbers]
    return Survey(len(frame), len(y), np.array(low), np.array(high), counts)


def _joined(plan: Plan, one: Survey, other: Survey) -> Survey:
    n_read = one.n_read + other.n_read
    if not (one.n_rows and other.n_rows):  # an empty partition's types mean nothing
        return (one if one.n_rows else other)._replace(n_read=n_read)
    counts = {
        column: _tally(pd.concat([one.counts[column], other.counts[column]]), column, options)
        for column, options in plan.factors.items()
    }
    low, high = np.minimum(one.low, other.low), np.maximum(one.high, other.high)
    return Survey(n_read, one.n_rows + other.n_rows, low, high, counts)


def _tally(rows: pd.DataFrame, column: str, options: Options) -> pd.DataFrame:
    counts = rows.groupby("value", dropna=False, observed=True, sort=False, as_index=False).sum()
    if options.bins is not None and len(counts) > _MOST_VALUES:
        is_apart = is_special(counts["value"], options)
        ordinary = counts[~is_apart].sort_values("value")
        return pd.concat([_thinned(ordinary, column, options), counts[is_apart]], ignore_index=True)
    if len(counts) > MOST_LEVELS:
        raise CatmergeError(
            f"{column} has more than {MOST_LEVELS:,} levels, which is the limit. Coarsen it first, or cut it "
            "with bins=."
        )
    return counts


def is_special(values: pd.Series, options: Options) -> np.ndarray:
    """Which values of a banded column lie in no band."""
    codes = [*options.special, *(level for _, levels in options.listed for level in levels)]
    codes = [code for code in codes if code is not None]
    return np.array(values.isna() | values.isin(codes) if codes else values.isna())


def _thinned(counts: pd.DataFrame, column: str, options: Options) -> pd.DataFrame:
    held, values = counts["count"].to_numpy().cumsum(), counts["value"]
    ends = np.searchsorted(held, np.linspace(0, held[-1], _MOST_VALUES // 2))
    ends = np.concatenate([ends, ends - 1])  # so that a common value takes in no others
    if isinstance(options.bins, list):  # no band that has rows may vanish
        cuts = learn_bands(read_column(values.iloc[:1].rename(column)), options.bins, []).cuts
        ends = np.append(ends, pd.Index(values).searchsorted(list(cuts), "right") - 1)
    ends = np.unique(ends[ends >= 0])
    return counts.iloc[ends].assign(count=np.diff(held[ends], prepend=0))
