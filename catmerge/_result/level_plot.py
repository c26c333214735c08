"""The picture of a factor: what each level seems to do, and what its group makes of that."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Floats
from .._formula.labels import level_text
from ..errors import import_extra
from .plots import COLOURS, MOST_TICKS, axes_for, name_ticks
from .record import FactorRecord

_UNSURE = 0.8  # a level with a lower certainty is drawn hollow
_RATIOS = {"relativity": "relativity", "odds_ratio": "odds ratio", "hazard_ratio": "hazard ratio"}


def plot_levels(table: pd.DataFrame, factors: dict[str, FactorRecord], ax: Any) -> Any:
    most = table["factor"].value_counts().max()
    panels = table.groupby(["factor", "outcome"] if "outcome" in table else ["factor"], sort=False)
    axes = axes_for(ax, panels.ngroups, (min(11, 7 + most / 12), 4.6))
    for own, ((variable, *outcome), rows) in zip(axes, panels, strict=True):
        _draw_factor(
            own, rows, variable + "".join(f", class {name:g}" for name in outcome), factors[variable]
        )
    return axes[0] if len(axes) == 1 else axes


def _draw_factor(ax: Any, table: pd.DataFrame, variable: str, factor: FactorRecord) -> None:
    is_banded = factor.grouping.bands is not None and table["upper"].notna().sum() > 1
    if not factor.ordered:
        table = table.sort_values(["effect", "group", "reference", "unmerged"])
    sizes = ax.inset_axes((0, 1.02, 1, 0.16), sharex=ax)
    left, right = _on_own_axis(ax, table) if is_banded else _one_by_one(ax, table)
    colours = np.array(COLOURS)[pd.factorize(table["group"])[0] % len(COLOURS)]
    ratio = next((title for name, title in _RATIOS.items() if name in table), None)
    _draw_effects(ax, table, left, right, colours, np.exp if ratio else np.asarray)
    if ratio:
        ticker = import_extra("matplotlib.ticker", "plot")
        ax.set_yscale("log")
        is_narrow = ax.get_ylim()[1] < 4 * ax.get_ylim()[0]
        ax.yaxis.set_major_locator(ticker.MaxNLocator(6) if is_narrow else ticker.LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_locator(ticker.NullLocator())
    ax.set_ylabel(f"{ratio or 'effect'} against the base group")

    size = next(name for name in ("exposure", "weight", "trials", "rows") if name in table)
    sizes.bar(left, table[size], right - left, align="edge", color=colours, alpha=0.5, linewidth=0)
    sizes.set_yticks([float(f"{0.9 * table[size].max():.1g}")])
    sizes.set_ylabel(size, rotation=0, ha="right", va="top", fontsize="small")
    sizes.tick_params(which="both", bottom=False, labelbottom=False, labelsize="small")
    sizes.spines[["top", "right"]].set_visible(False)
    n_groups, noun = table["group"].nunique(), "candidate bands" if is_banded else "levels"
    title = f"{variable}: {len(table)} {noun} in {n_groups} group{'s' * (n_groups > 1)}"
    ax.set_title(title.replace("$", r"\$"), y=1.27)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1.17), ncols=4, frameon=False, fontsize="small")


def _one_by_one(ax: Any, table: pd.DataFrame) -> tuple[Floats, Floats]:
    """Each level's left and right edge."""
    name_ticks(ax.xaxis, table["level"].tolist())
    ax.set_xlim(-0.7, len(table) - 0.3)
    return np.arange(-0.5, len(table) - 1, dtype=float), np.arange(0.5, len(table), dtype=float)


def _on_own_axis(ax: Any, table: pd.DataFrame) -> tuple[Floats, Floats]:
    """The same for bands. Special levels follow the last band."""
    is_band = table["upper"].notna().to_numpy()
    ends = pd.Series([table["lower"][is_band].iloc[0], *table["upper"][is_band]])
    if is_dates := ends.dtype.kind == "M":
        ax.xaxis_date()
    edges = (
        import_extra("matplotlib.dates", "plot").date2num(ends)
        if is_dates
        else ends.to_numpy(float, copy=True)
    )
    typical = np.median(np.abs(edges[edges != 0]))
    if not is_dates and np.abs(edges).max() > 10 * typical:  # a long tail would squash all the rest
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(typical)))
        ax.xaxis.set_major_formatter("{x:,g}")
    scale = ax.xaxis.get_transform()
    places = scale.transform(edges)
    width = np.ptp(places) / 25
    places[0] = min(places[0], places[1] - width / 4)  # the first band may be a single value
    specials = places[-1] + width * (1 + 1.5 * np.arange(np.sum(~is_band)))
    left, right = np.empty((2, len(table)))
    left[is_band], right[is_band] = places[:-1], places[1:]
    left[~is_band], right[~is_band] = specials, specials + width
    limits = left.min() - width / 2, right.max() + width / 2
    left, right = scale.inverted().transform(left), scale.inverted().transform(right)
    ax.set_xticks(
        [
            tick
            for tick in ax.xaxis.get_major_locator().tick_values(*ends.iloc[[0, -1]])
            if edges[0] <= tick <= edges[-1]
        ]
    )
    for level, place in zip(table["level"][~is_band], (left + right)[~is_band] / 2, strict=True):
        text = level_text(level).replace("$", r"\$")
        ax.text(place, -0.02, text, transform=ax.get_xaxis_transform(), rotation=90, ha="center", va="top")
    ax.set_xlim(*scale.inverted().transform(np.array(limits)))
    return left, right


def _draw_effects(
    ax: Any, table: pd.DataFrame, left: Floats, right: Floats, colours: Any, shown: Any
) -> None:
    """`shown` turns an effect into what the axis shows."""
    x, is_dense = (left + right) / 2, len(table) > MOST_TICKS
    # An estimate at infinity, or a wild one from a few rows, must not set the scale. It goes to the edge.
    widths = table["effect_high"] - table["effect_low"]
    usual = (table["reference_high"] - table["reference_low"]).median()
    alone = table["unmerged"][np.isfinite(table["unmerged_high"])].quantile([0.02, 0.98])
    parts = [table["reference_low"], table["reference_high"], table["effect"][~(widths > 50 * usual)], alone]
    seen = pd.concat([*parts, pd.Series([0.0])]).dropna()
    margin = max(0.06 * np.ptp(seen), 1e-12)
    low, high = seen.min() - margin, seen.max() + margin

    def column(name: str) -> Floats:
        return shown(table[name].clip(low, high).to_numpy())

    edges, is_gap = np.column_stack([left, right, right]).ravel(), np.append(left[1:] != right[:-1], True)
    steps = [
        np.column_stack([own, own, np.where(is_gap, np.nan, own)]).ravel()
        for own in map(column, ("effect", "effect_low", "effect_high"))
    ]
    ax.plot(edges, steps[0], color="black", linewidth=1.2, label="group", zorder=4)
    ax.fill_between(edges, *steps[1:], color="black", alpha=0.08, linewidth=0)
    ax.vlines(
        x,
        column("reference_low"),
        column("reference_high"),
        colors=colours,
        linewidth=0.6 if is_dense else 1.4,
        alpha=0.6,
    )
    faces = np.where(table["certainty"] < _UNSURE, "#FFFFFF", colours)
    ax.scatter(
        x,
        column("reference"),
        s=10 if is_dense else 30,
        c=faces,
        edgecolors=colours,
        linewidths=0.9,
        zorder=3,
    )
    ax.plot([], [], "o", color="grey", label="level, partly pooled")
    ax.plot([], [], "o", color="grey", fillstyle="none", label=f"certainty under {_UNSURE:.0%}")
    ax.plot(
        x,
        column("unmerged"),
        "x",
        color="grey",
        markersize=2 if is_dense else 4,
        label="level alone",
        clip_on=False,
    )
    ax.set_ylim(*shown(np.array([low, high])))
