"""The picture of a factor: what each level seems to do, and what its group makes of that."""

from __future__ import annotations

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Floats
from .._formula.labels import level_text
from ..errors import import_extra
from .plots import COLOURS, MOST_TICKS, axes_for, in_plot_order, name_ticks, plain_text, ratio_of, show_ratios
from .record import Curves, FactorRecord

_UNSURE = 0.8  # a level with a lower certainty is drawn hollow
_MOST_INTERACTIONS, _MOST_IN_LEGEND = 3, 12
_ASIDE = 0.5  # the width of an interaction's panel, as a share of the factor's


def plot_levels(table: pd.DataFrame, factors: dict[str, FactorRecord], curves: list[Curves], ax: Any) -> Any:
    outcomes = pd.factorize(table["outcome"])[0] if "outcome" in table else np.zeros(len(table), int)
    panels = dict(list(table.groupby([table["factor"], outcomes], sort=False)))
    beside = [
        [own for own in curves if (own.factor, own.outcome) == key][:_MOST_INTERACTIONS] for key in panels
    ]
    width = min(11, 7 + table["factor"].value_counts().max() / 12)
    axes = axes_for(ax, len(panels), (width * (1 + _ASIDE * max(map(len, beside))), 4.6))
    for own, ((variable, _), rows), interactions in zip(axes, panels.items(), beside, strict=True):
        rows = in_plot_order(rows, factors[variable])
        colour_of = dict(zip(rows["group"].unique(), cycle(COLOURS), strict=False))
        title = variable + (f", class {rows['outcome'].iloc[0]:g}" if "outcome" in rows else "")
        _draw_factor(own, rows, title, factors[variable], colour_of)
        for panel, interaction in zip(_make_room(own, len(interactions)), interactions, strict=False):
            _draw_interaction(panel, interaction, ratio_of(table), colour_of)
    return axes[0] if len(axes) == 1 else axes


def _make_room(ax: Any, count: int) -> list[Any]:
    """Narrow axes that are on a grid, and return new ones beside them."""
    if not count or ax.get_subplotspec() is None:
        return []
    grid = ax.get_subplotspec().subgridspec(1, 1 + count, width_ratios=[1, *[_ASIDE] * count])
    ax.set_subplotspec(grid[0])
    return [ax.figure.add_subplot(grid[1 + place]) for place in range(count)]


def _draw_interaction(ax: Any, curves: Curves, ratio: str | None, colour_of: dict[str, str]) -> None:
    effects = np.exp(curves.effects.clip(-10, 10)) if ratio else curves.effects
    is_numeric = effects.index.dtype.kind == "f"
    x = effects.index if is_numeric else np.arange(len(effects))
    lines = [
        ax.plot(x, own, "-" if is_numeric else "o-", color=colour_of[name])[0]
        for name, own in effects.items()
    ]
    if not is_numeric:
        name_ticks(ax.xaxis, effects.index.tolist())
    if ratio:
        show_ratios(ax)
    ax.set_xlabel(plain_text(effects.index.name))
    names = [plain_text(name) for name in effects.columns] if len(lines) <= _MOST_IN_LEGEND else []
    place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2}
    title = plain_text(f"{curves.factor} by {effects.index.name}")
    ax.legend(lines[: len(names)], names, title=title, frameon=False, fontsize="small", **place)


def _draw_factor(
    ax: Any, table: pd.DataFrame, variable: str, factor: FactorRecord, colour_of: dict[str, str]
) -> None:
    is_banded = factor.grouping.bands is not None and table["upper"].notna().sum() > 1
    sizes = ax.inset_axes((0, 1.02, 1, 0.16), sharex=ax)
    left, right = _on_own_axis(ax, table) if is_banded else _one_by_one(ax, table)
    colours, ratio = np.array([colour_of[group] for group in table["group"]]), ratio_of(table)
    _draw_effects(ax, table, left, right, colours, np.exp if ratio else np.asarray)
    if ratio:
        show_ratios(ax)
    ax.set_ylabel(f"{ratio or 'effect'} against the base group")

    size = next(name for name in ("exposure", "weight", "trials", "rows") if name in table)
    sizes.bar(left, table[size], right - left, align="edge", color=colours, alpha=0.5, linewidth=0)
    sizes.set_yticks([float(f"{0.9 * table[size].max():.1g}")])
    sizes.set_ylabel(size, rotation=0, ha="right", va="top", fontsize="small")
    sizes.tick_params(which="both", bottom=False, labelbottom=False, labelsize="small")
    sizes.spines[["top", "right"]].set_visible(False)
    n_groups, noun = table["group"].nunique(), "candidate bands" if is_banded else "levels"
    title = f"{variable}: {len(table)} {noun} in {n_groups} group{'s' * (n_groups > 1)}"
    ax.set_title(plain_text(title), y=1.17, pad=26)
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
        text = plain_text(level_text(level))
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
