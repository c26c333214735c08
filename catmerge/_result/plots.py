"""Pictures of a search, and what all pictures share. matplotlib is imported on first use."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .._formula.labels import group_label
from ..errors import CatmergeError, import_extra
from .printing import title_of
from .record import FactorRecord, Summary

MOST_TICKS = 60
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7B3294", "#8C6D31"]


def axes_for(ax: Any, count: int, size: tuple[float, float]) -> np.ndarray:
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        figure, ax = pyplot.subplots(count, figsize=(size[0], size[1] * count), layout="constrained")
        figure.get_layout_engine().set(h_pad=0.1)  # panels above the axes grow as the layout settles
    if np.size(ax) != count:
        raise CatmergeError(
            f"There are {count} factors to draw. Name one with factor=, or pass {count} axes."
        )
    return np.ravel(ax)


def plain_text(text: str) -> str:
    """Users' text is not mathtext."""
    return text.replace("$", r"\$")


def ratio_of(table: pd.DataFrame) -> str | None:
    """What the exponent of an effect is called, if it has a name."""
    names = ("relativity", "odds_ratio", "hazard_ratio")
    return next((name.replace("_", " ") for name in names if name in table), None)


def show_ratios(ax: Any) -> None:
    """Plain numbers on a logarithmic y axis."""
    ticker = import_extra("matplotlib.ticker", "plot")
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    steps = (1, 2, 5) if high < 1000 * low else (1,)
    ax.yaxis.set_major_locator(ticker.MaxNLocator(6) if high < 4 * low else ticker.LogLocator(subs=steps))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_locator(ticker.NullLocator())


def in_plot_order(table: pd.DataFrame, factor: FactorRecord) -> pd.DataFrame:
    """One factor's levels in their own order, if they have one, and else by effect."""
    return table if factor.ordered else table.sort_values(["effect", "group", "reference", "unmerged"])


def name_ticks(axis: Any, names: list[Any], width: int = 18) -> None:
    """Label every position, or evenly spaced ones."""
    shown = range(0, len(names), -(-len(names) // MOST_TICKS))
    texts = [plain_text(group_label([names[i]], width)) for i in shown]
    crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 70
    axis.set_ticks(shown, texts, rotation=90 if crowded else 0, fontsize=7 if len(texts) > 30 else None)


def plot_path(selection: Summary, path: pd.DataFrame, by_size: pd.DataFrame, ax: Any) -> Any:
    (ax,) = axes_for(ax, 1, (7, 4.2))
    if selection.direction is not None:
        points, chosen = path["value"], path.index[-1]
        ax.set_xlabel("step")
        if len(points) <= 30:
            name_ticks(ax.xaxis, path["move"].tolist(), 28)
    else:
        points, chosen = by_size["value"], path["n_params"].iloc[-1]
        # The smallest models are often so bad that they would flatten all the rest.
        excess, place = (points - selection.value).abs(), points.index.searchsorted(chosen)
        points = points[excess <= 3 * excess.iloc[max(place - 1, 0) : place + 3].max()]
        ax.set_xlabel("parameters")
        ax.locator_params(axis="x", integer=True)
    ax.plot(points.index, points, marker="o", markersize=4 if len(points) <= 60 else 2, color=COLOURS[0])
    ax.plot(chosen, selection.value, "o", markersize=11, fillstyle="none", color=COLOURS[5], label="chosen")
    ax.set_ylabel(title_of("aic" if selection.criterion == "pvalue" else selection.criterion))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.legend(frameon=False)
    return ax


def plot_together(frequencies: dict[str, pd.DataFrame], groups: dict[str, list[int]], ax: Any) -> Any:
    axes = axes_for(ax, len(frequencies), (6.8, 5.8))
    for own, (variable, matrix) in zip(axes, frequencies.items(), strict=True):
        image = own.imshow(matrix.to_numpy(), vmin=0, vmax=1, cmap="Blues", interpolation="nearest")
        own.figure.colorbar(image, ax=own, label="share of subsamples in one group", shrink=0.8)
        ends = np.flatnonzero(np.diff(groups.get(variable, []), prepend=-1, append=-1)) - 0.5
        for low, high in pairwise(ends):
            own.fill(
                [low, high, high, low],
                [low, low, high, high],
                fill=False,
                edgecolor=COLOURS[5],
                linewidth=1.6,
            )
        own.set_title(plain_text(variable))
        name_ticks(own.xaxis, matrix.columns.tolist())
        name_ticks(own.yaxis, matrix.index.tolist())
    return axes[0] if len(axes) == 1 else axes


def plot_terms(shares: pd.Series, ax: Any) -> Any:
    shares = shares.sort_values(kind="stable").tail(MOST_TICKS)
    (ax,) = axes_for(ax, 1, (6.8, 1.4 + 0.22 * len(shares)))
    ax.barh(range(len(shares)), shares, color=COLOURS[0])
    name_ticks(ax.yaxis, shares.index.tolist(), 40)
    ax.set(xlim=(0, 1), xlabel="share of subsamples with the term")
    return ax
