"""What the pictures show."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import scenarios
from catmerge import CatmergeError, stability, step, step_merge


@pytest.fixture(autouse=True)
def closing():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def slopes():
    """Two groups that differ in nothing but slope, and in the effect of k."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.integers(6, size=900), "k": rng.integers(2, size=900)})
    data["x"], sign = rng.normal(size=900), 2 * (data.g % 2) - 1
    return data.assign(y=rng.normal(sign * data.x), z=rng.normal(sign * (2 * data.k - 1)))


def test_axes_and_factors(data):
    selection = step_merge("y ~ Merge(a) + Merge(b)", data).selection
    ax = plt.subplots()[1]
    assert selection.plot("a", ax) is ax
    assert len(selection.plot()) == 2
    with pytest.raises(CatmergeError, match="Did you mean 'a'"):
        selection.plot("aa")


def test_a_log_link_shows_relativities_and_exposure(data):
    selection = step_merge("count ~ Merge(a)", data, family=sm.families.Poisson(), exposure="w").selection
    ax, table = selection.plot(), selection.table()
    assert ax.get_ylabel().startswith("relativity")
    assert set(np.round(ax.lines[0].get_ydata()[::3], 9)) == set(table.relativity.round(9))
    heights = [bar.get_height() for bar in ax.child_axes[0].patches]
    assert sorted(heights) == pytest.approx(sorted(data.groupby("a").w.sum()))


def test_groups_that_differ_in_slope_are_drawn_apart(slopes):
    result = step_merge("y ~ Merge(g) * x", slopes)
    _, beside = result.selection.plot().figure.axes
    for level, line in enumerate(beside.lines):
        x, effect = line.get_data()
        predicted = result.predict(pd.DataFrame({"g": level, "x": x}))
        np.testing.assert_allclose(np.diff(effect), np.diff(predicted), atol=1e-9)
    assert len(beside.lines) == 2


@pytest.mark.parametrize("formula", ["y ~ Merge(g) * x", "z ~ Merge(g) * C(k)"])
def test_certainty_counts_interactions(slopes, formula):
    assert step_merge(formula, slopes).selection.table().certainty.min() > 0.99


def test_a_map_has_each_place_in_its_zone():
    rng, edges = np.random.default_rng(0), scenarios.grid(4)  # noqa: F841  (the formula uses it)
    data = pd.DataFrame({"g": np.arange(320) % 16})
    selection = step_merge(
        "y ~ Merge(g, neighbors=edges)", data.assign(y=rng.normal(5 * (data.g > 7)))
    ).selection
    image = selection.plot(coordinates={g: (g % 4, g // 4) for g in range(16)}).images[0].get_array()
    assert [image[100, 100], image[500, 100]] == pytest.approx(
        selection.table().effect.iloc[[0, 15]].tolist()
    )
    with pytest.raises(CatmergeError, match="Index it by level"):
        selection.plot(coordinates={"north": (0, 1)})


@pytest.mark.parametrize("right", ["Merge(a)", "Merge(a) + Merge(b) + x"])
@pytest.mark.parametrize("criterion", ["credible", "bic"])
@pytest.mark.parametrize(("left", "family"), [("y", None), ("count", sm.families.Poisson())])
def test_the_path_shows_both_sides_of_the_winner(data, right, criterion, left, family):
    result = step_merge(f"{left} ~ {right}", data, family=family, criterion=criterion)
    values = dict(zip(*result.selection.plot_path().lines[0].get_data(), strict=True))
    size = len(result.params)
    assert min(values[size - 1], values[size + 1]) > values[size] == result.selection.value


def test_a_walk_names_its_moves(data):
    ax = step_merge("y ~ Merge(a) + Merge(b)", data, method="stepwise").selection.plot_path()
    assert ax.get_xticklabels()[1].get_text().startswith("join")


def test_stability_follows_the_plot_and_outlines_the_groups(data):
    result = step_merge("y ~ Merge(a) + x", data)
    found = stability(result, 5, progress=False)
    ax, own = found.plot(), result.selection.plot()
    assert [text.get_text() for text in ax.get_xticklabels()] == [t.get_text() for t in own.get_xticklabels()]
    assert len(ax.patches) == len(result.selection.groups["a"])
    assert sorted(bar.get_width() for bar in found.plot(terms=True).patches) == sorted(found.terms)


def test_best_subsets_prints_the_terms_kept(slopes):
    assert "Kept: x." in repr(step("I(x + z / 9) ~ x + k", data=slopes, method="exhaustive", k=9).selection)
