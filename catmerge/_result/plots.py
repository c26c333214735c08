"""Pictures of a selection. matplotlib is imported on first use."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .._formula.labels import group_label
from ..errors import CatmergeError, import_extra
from .printing import title_of
from .record import FactorRecord, Summary

_MOST_TICKS = 60
_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7B3294", "#8C6D31"]


def _axes(ax: Any, count: int, size: tuple[float, float]) -> np.ndarray:
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        ax = pyplot.subplots(count, figsize=(size[0], size[1] * count), layout="constrained")[1]
    if np.size(ax) != count:
        raise CatmergeError(
            f"There are {count} factors to draw. Name one with factor=, or pass {count} axes."
        )
    return np.ravel(ax)


def _name_ticks(axis: Any, names: list[Any], width: int = 18) -> None:
    """Label every position, or evenly spaced ones. Dollar signs are escaped: levels are not mathtext."""
    shown = range(0, len(names), -(-len(names) // _MOST_TICKS))
    texts = [group_label([names[i]], width).replace("$", r"\$") for i in shown]
    crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 70
    axis.set_ticks(shown, texts, rotation=90 if crowded else 0, fontsize=7 if len(texts) > 30 else None)


def plot_levels(table: pd.DataFrame, factors: dict[str, FactorRecord], ax: Any) -> Any:
    most = table["factor"].value_counts().max()
    axes = _axes(ax, len(factors), (min(12, 6 + most / 10), 4.2))
    for own, (variable, factor) in zip(axes, factors.items(), strict=True):
        _draw_factor(own, table[table["factor"] == variable], variable, factor.ordered)
    return axes[0] if len(axes) == 1 else axes


def _draw_factor(ax: Any, table: pd.DataFrame, variable: str, ordered: bool) -> None:
    if not ordered:
        table = table.sort_values(["effect", "group", "unmerged"])
    x, group = np.arange(len(table)), pd.factorize(table["group"])[0]
    colours = np.array(_COLOURS)[group % len(_COLOURS)]
    dense = len(table) > _MOST_TICKS

    # A level with no events has an estimate at infinity. It is drawn as an arrow at the edge.
    sound = np.isfinite(table["unmerged_high"]) & (
        table["effect_high"] - table["effect_low"] < 50 * _typical_width(table)
    )
    shown = pd.concat([table["unmerged"][sound], table["effect"][sound], pd.Series([0.0])])
    margin = max(0.75 * _typical_width(table), 0.08 * np.ptp(shown.dropna()), 1e-12)
    low, high = shown.min() - margin, shown.max() + margin
    estimate = table["unmerged"].clip(low, high)
    ends = table["unmerged_low"].clip(low, high)[sound], table["unmerged_high"].clip(low, high)[sound]
    ax.vlines(x[sound], *ends, colors=colours[sound], linewidth=0.7 if dense else 1.4, alpha=0.6)
    for marker, rows in (
        ("o", estimate == table["unmerged"]),
        ("v", table["unmerged"] < low),
        ("^", table["unmerged"] > high),
    ):
        ax.scatter(x[rows], estimate[rows], c=colours[rows], s=8 if dense else 30, marker=marker, zorder=3)
    edges = np.repeat(np.arange(len(x) + 1) - 0.5, 2)[1:-1]
    effect, *band = (
        np.repeat(table[name].clip(low, high).to_numpy(), 2)
        for name in ("effect", "effect_low", "effect_high")
    )
    bounded = np.repeat(table["effect"].between(low, high).to_numpy(), 2)
    ax.fill_between(edges, *band, where=bounded, color="black", alpha=0.1, linewidth=0)
    ax.plot(edges, effect, color="black", linewidth=1.2, label="merged")
    ax.plot([], [], "o", color="grey", label="level alone")

    size = next(name for name in ("exposure", "weight", "rows") if name in table)
    bars = ax.twinx()
    bars.bar(x, table[size], color=colours, alpha=0.35, width=1 if dense else 0.8)
    bars.set_ylim(0, 6 * table[size].max())
    bars.set_yticks([0, float(f"{table[size].max():.2g}")])
    bars.set_ylabel(size, loc="bottom")
    ax.set_ylim(low - 0.24 * (high - low), high + 0.03 * (high - low))
    ax.set_xlim(-0.7, len(x) - 0.3)
    scale = (
        "log relativity" if "relativity" in table else "log odds ratio" if "odds_ratio" in table else "effect"
    )
    ax.set_ylabel(f"{scale} against the base group")
    ax.set_title(
        f"{variable}: {len(x)} levels in {group.max() + 1} group{'s' * bool(group.max())}".replace("$", r"\$")
    )
    ax.legend(loc="best", frameon=False, fontsize="small")
    _name_ticks(ax.xaxis, table["level"].tolist())


def _typical_width(table: pd.DataFrame) -> float:
    widths = (table["unmerged_high"] - table["unmerged_low"]).loc[lambda own: np.isfinite(own) & (own > 0)]
    return float(widths.median()) if len(widths) else 1.0


def plot_path(selection: Summary, path: pd.DataFrame, by_size: pd.DataFrame, ax: Any) -> Any:
    (ax,) = _axes(ax, 1, (7, 4.2))
    if selection.direction is not None:
        points, chosen = path["value"], path.index[-1]
        ax.set_xlabel("step")
        if len(points) <= 30:
            _name_ticks(ax.xaxis, path["move"].tolist(), 28)
    else:
        points, chosen = by_size["value"], path["n_params"].iloc[-1]
        # The smallest model is always tried, and is often so bad that it would flatten all the rest.
        if len(points) > 4 and points.index[1] - points.index[0] > 1 and chosen != points.index[0]:
            points = points.iloc[1:]
        ax.set_xlabel("parameters")
        ax.locator_params(axis="x", integer=True)
    ax.plot(points.index, points, marker="o", markersize=4 if len(points) <= 60 else 2, color=_COLOURS[0])
    ax.plot(chosen, selection.value, "o", markersize=11, fillstyle="none", color=_COLOURS[5], label="chosen")
    ax.set_ylabel(title_of("aic" if selection.criterion == "pvalue" else selection.criterion))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.legend(frameon=False)
    return ax


def plot_together(frequencies: dict[str, pd.DataFrame], ax: Any) -> Any:
    axes = _axes(ax, len(frequencies), (6.8, 5.8))
    for own, (variable, matrix) in zip(axes, frequencies.items(), strict=True):
        image = own.imshow(matrix.to_numpy(), vmin=0, vmax=1, cmap="Blues", interpolation="nearest")
        own.figure.colorbar(image, ax=own, label="share of subsamples in one group", shrink=0.8)
        own.set_title(variable.replace("$", r"\$"))
        _name_ticks(own.xaxis, matrix.columns.tolist())
        _name_ticks(own.yaxis, matrix.index.tolist())
    return axes[0] if len(axes) == 1 else axes
