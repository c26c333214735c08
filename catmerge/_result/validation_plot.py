"""The picture of a validation. matplotlib is imported on first use."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from ..errors import import_extra
from .plots import COLOURS, axes_for, plain_text

_MOST_TICKS, _ROOM = 30, 56  # labels along an axis, and characters across it


def plot_validation(groups: pd.DataFrame, lorenz: pd.DataFrame | None, overall: pd.Series, ax: Any) -> Any:
    factors = list(groups.groupby("factor", sort=False))
    count = len(factors) + (lorenz is not None)
    axes = _grid(count) if ax is None else axes_for(ax, count, (0, 0))
    if lorenz is not None:
        _draw_lorenz(axes[0], lorenz, overall)
    for own, (name, table) in zip(axes[count - len(factors) :], factors, strict=True):
        _draw_factor(own, name, table)
    return axes


def _grid(count: int) -> np.ndarray:
    across = min(count, 2)
    down = -(-count // across)
    pyplot = import_extra("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(5.6 * across, 3.9 * down), layout="constrained")
    return np.array([figure.add_subplot(down, across, place + 1) for place in range(count)])


def _draw_lorenz(ax: Any, lorenz: pd.DataFrame, overall: pd.Series) -> None:
    ax.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    for name, column, colour in (("unmerged", "unmerged_gini", COLOURS[1]), ("chosen", "gini", COLOURS[0])):
        if name in lorenz:
            ax.plot(lorenz[name], color=colour, label=f"{name}: Gini {overall[column]:.3f}")
    ax.set(
        title="Lorenz curve", xlabel="share of weight, lowest prediction first", ylabel="share of response"
    )
    ax.legend(frameon=False, fontsize="small")


def _draw_factor(ax: Any, name: str, table: pd.DataFrame) -> None:
    x, weight = np.arange(len(table)), table["weight"].where(table["weight"] > 0)
    ax.plot(x, table["expected"] / weight, "_", color="black", markersize=16, mew=1.6, label="expected")
    ax.plot(x, table["actual"] / weight, "o", color=COLOURS[0], label="actual")
    low, high = ax.get_ylim()
    ax.set_ylim(low - 0.3 * (high - low), high)  # room for the bars
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    ax.set_xlim(-0.7, len(x) - 0.3)

    bars, most = ax.twinx(), max(table["share"].max(), table["fitted_share"].max())
    bars.bar(x - 0.2, table["fitted_share"], 0.4, color="grey", alpha=0.35, label="share in the fit")
    bars.bar(x + 0.2, table["share"], 0.4, color=COLOURS[0], alpha=0.35, label="share now")
    bars.set(ylim=(0, 5 * most), yticks=[0, round(most, 2)])
    ax.set_ylabel("response per unit of weight")
    ax.set_title(plain_text(f"{name}: stability index {table['psi'].sum():.3f}"), pad=20)
    handles = ax.get_legend_handles_labels()[0] + bars.get_legend_handles_labels()[0]
    style = {"ncols": 4, "frameon": False, "fontsize": "small", "columnspacing": 1, "borderaxespad": 0}
    ax.legend(handles=handles, loc="lower center", bbox_to_anchor=(0.5, 1), **style)
    _name_groups(ax, table["group"].tolist())


def _name_groups(ax: Any, labels: list[str]) -> None:
    """A few labels are wrapped and many are turned. They are not levels, so they get no quotes."""
    is_crowded = len(labels) > 6
    width, lines = (20, 1) if is_crowded else (_ROOM // len(labels), 3)
    shown = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    cut = (
        own if len(own) <= width * lines else f"{own[: width * lines - 2]}.." for own in labels[:: shown.step]
    )
    texts = [plain_text(textwrap.fill(own, width)) for own in cut]
    ax.set_xticks(shown, texts, rotation=90 * is_crowded, fontsize="small")
