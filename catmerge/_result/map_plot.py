"""A factor drawn as a map, from one pair of coordinates for each level."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .._core.arrays import Floats
from .._formula.column import find_all, level_index
from ..errors import CatmergeError, import_extra, listing
from .plots import axes_for, plain_text, ratio_of, show_ratios

_PIXELS = 600  # along each side


def plot_map(table: pd.DataFrame, coordinates: Any, ax: Any) -> Any:
    """Each spot takes the colour of the nearest level's group, and lines part the groups."""
    if table["factor"].nunique() > 1 or "outcome" in table:
        raise CatmergeError("A map shows one effect for each level of one factor. Name it with factor=.")
    places = pd.DataFrame.from_dict(coordinates, "index") if isinstance(coordinates, dict) else coordinates
    table, points = _located(table, places)
    (ax,) = axes_for(ax, 1, (7.2, 6))
    tree = KDTree(points)
    reach = 1.2 * tree.query(points, [min(4, len(points))])[0][:, 0]  # so that thin regions have no holes
    reach = np.maximum(reach, np.median(reach))
    low, high = (points - reach[:, None] / 2).min(axis=0), (points + reach[:, None] / 2).max(axis=0)
    x, y = np.linspace(low, high, _PIXELS).T
    distance, nearest = tree.query(np.stack(np.meshgrid(x, y), axis=-1))
    is_land = distance < 0.65 * reach[nearest]

    ratio, colors = ratio_of(table), import_extra("matplotlib.colors", "plot")
    effect = table["effect"].clip(-5, 5).to_numpy() if ratio else table["effect"].to_numpy()
    shown = np.where(is_land, (np.exp(effect) if ratio else effect)[nearest], np.nan)
    frame = {"extent": (x[0], x[-1], y[0], y[-1]), "origin": "lower", "interpolation": "nearest"}
    image = ax.imshow(shown, cmap="viridis", norm=colors.LogNorm() if ratio else None, **frame)
    group = pd.factorize(table["group"])[0][nearest]
    is_border = (np.diff(group, axis=0, append=group[-1:]) != 0) | (np.diff(group, append=group[:, -1:]) != 0)
    frame["interpolation"] = "antialiased"
    ax.imshow(np.dstack([np.ones((*group.shape, 3)), is_border & is_land]), **frame)
    bar = ax.figure.colorbar(image, ax=ax, label=f"{ratio or 'effect'} against the base group", shrink=0.8)
    if ratio:
        show_ratios(bar.ax)
    if isinstance(places.columns[0], str):
        ax.set(xlabel=plain_text(places.columns[0]), ylabel=plain_text(str(places.columns[1])))
    ax.set_aspect("auto")
    ax.set_title(plain_text(f"{table['factor'].iloc[0]}: {len(table)} levels in {group.max() + 1} groups"))
    return ax


def _located(table: pd.DataFrame, places: Any) -> tuple[pd.DataFrame, Floats]:
    """The levels that are places, and their coordinates."""
    if not isinstance(places, pd.DataFrame) or places.shape[1] != 2 or not places.index.is_unique:
        raise CatmergeError(
            "coordinates= takes {level: (x, y)}, or a DataFrame with a row for each level and two columns, "
            "such as data.groupby('zip')[['lon', 'lat']].mean()."
        )
    table, places = table[table["level"].notna()], places.dropna()
    place = np.array(find_all(level_index(places.index.tolist()), table["level"].tolist()))
    if (place >= 0).sum() < 2:
        raise CatmergeError(
            f"coordinates= lacks {listing(table['level'][place < 0].tolist())}. Index it by level."
        )
    return table[place >= 0], places.to_numpy(float)[place[place >= 0]]
