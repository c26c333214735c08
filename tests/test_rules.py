"""Each rule, and pairs of rules, against enumeration filtered by a plain restatement of the rule."""

from functools import cache
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest

import oracle
from catmerge import CatmergeError, Merge, RuleError, step_merge  # noqa: F401
from catmerge._search.greedy import auto

RING = {0: [1, 5], 1: [2], 2: [3], 3: [4], 4: [5], 5: []}
RULES = {
    "ordered": {"ordered": True},
    "special": {"ordered": True, "special": [2]},
    "neighbors": {"neighbors": RING},
    "increasing": {"monotone": "increasing"},
    "decreasing": {"monotone": "decreasing"},
    "apart": {"apart": [[0, 3], [1, 2, 5]]},
    "max_groups": {"max_groups": 2},
    "min_rows": {"min_rows": 55},
    "min_events": {"min_events": 90},
    "min_exposure": {"min_exposure": 70},
    "min_share": {"min_share": 0.22},
    "groups": {"groups": [[3, 4]]},
}
PAIRS = [
    pair
    for pair in combinations(RULES, 2)
    if len({"neighbors", "monotone", "ordered"} & {*RULES[pair[0]], *RULES[pair[1]]}) < 2
    or "neighbors" not in pair
]
PAIRS.remove(("increasing", "decreasing"))


@cache
def enumerated(kind, right):
    data = oracle.simulate(11, rows=240, levels=(6,), spread=0.6).assign(a=lambda d: d.a_code)
    fits = oracle.enumerate_fits(kind, right, data, "a")
    effects = [
        [fit.params.get(f"a[T.g{g:03d}]", 0.0) for g in range(len(groups["a"]))] for groups, fit in fits
    ]
    return data, [(groups["a"], own, fit.aic) for (groups, fit), own in zip(fits, effects, strict=True)]


def is_connected(levels, edges):
    reached = set(levels[:1])
    for _ in levels:
        reached |= {end for edge in edges if set(edge) <= set(levels) and reached & set(edge) for end in edge}
    return reached == set(levels)


def obeys(rules, groups, effects, data, has_exposure):
    group_of = {level: g for g, group in enumerate(groups) for level in group}
    line = [level for level in range(6) if level not in rules.get("special", [])]
    edges = [(a, b) for a, others in rules.get("neighbors", {}).items() for b in others]
    if rules.get("ordered") or rules.get("monotone"):
        edges = list(pairwise(line))
    share = data.w if has_exposure else pd.Series(1.0, data.index)
    sizes = {
        "min_rows": 1 + 0 * data.w,
        "min_events": data["count"],
        "min_exposure": data.w,
        "min_share": share / share.sum(),
    }
    steps = np.diff([effects[group_of[level]] for level in line])
    return all(
        [
            not edges
            or all(is_connected([level for level in group if level in line], edges) for group in groups),
            {"increasing": steps.min() >= 0, "decreasing": steps.max() <= 0, None: True}[
                rules.get("monotone")
            ],
            all(
                group_of[a] != group_of[b] for own in rules.get("apart", []) for a, b in combinations(own, 2)
            ),
            all(group_of[own[0]] == group_of[level] for own in rules.get("groups", []) for level in own),
            len(groups) <= rules.get("max_groups", 6),
            all(
                size.groupby(data.a.map(group_of)).sum().min() >= rules[name]
                for name, size in sizes.items()
                if name in rules
            ),
        ]
    )


def check(names, kind, right, monkeypatch):
    rules = {key: value for name in names for key, value in RULES[name].items()}
    if kind == "ols" and {"min_events", "min_exposure"} & set(rules):
        kind = "poisson"
    data, fits = enumerated(kind, right)
    allowed = {
        frozenset(map(frozenset, groups)): aic
        for groups, effects, aic in fits
        if obeys(rules, groups, effects, data, kind == "poisson")
    }
    builder, left, arguments = oracle.KINDS[kind]
    model = builder(
        f"{left} ~ {right.replace('a', 'Merge(a, **rules)')}",
        data,
        **arguments | ({"exposure": data.w} if arguments else {}),
    )
    if not allowed:
        for options in ({}, {"method": "exhaustive"}, {"direction": "both"}):
            with pytest.raises(RuleError, match="No grouping"):
                step_merge(model, criterion="aic", **options)
        return
    for options in ({}, {"direction": "backward"}, {"direction": "forward"}, {"direction": "both"}):
        assert (
            frozenset(oracle.as_sets(step_merge(model, criterion="aic", **options).selection.groups)["a"])
            in allowed
        )
    monkeypatch.setattr(auto, "search", oracle.no_heuristic)
    selection = step_merge(model, criterion="aic", method="exhaustive").selection
    assert selection.optimal
    assert selection.value == pytest.approx(min(allowed.values()), abs=1e-5)


@pytest.mark.parametrize(("kind", "right"), [("ols", "a"), ("ols", "a + x"), ("poisson", "a + x")])
@pytest.mark.parametrize("name", RULES)
def test_each_rule(name, kind, right, monkeypatch):
    check([name], kind, right, monkeypatch)


@pytest.mark.parametrize("names", PAIRS, ids="+".join)
def test_pairs_of_rules(names, monkeypatch):
    check(names, "ols", ["a", "a + x"][PAIRS.index(names) % 2], monkeypatch)


def test_order_comes_from_categories_levels_or_numbers():
    ages = ["50-54", "55-59", "100+"]
    data = pd.DataFrame({"age": np.repeat(ages, 30), "y": np.repeat([0, 5, 0], 30) + np.tile([-1, 0, 1], 30)})
    assert len(step_merge("y ~ Merge(age)", data).selection.groups["age"]) == 2
    for formula, frame in [
        ("y ~ Merge(C(age, levels=ages), ordered=True)", data),
        ("y ~ Merge(age)", data.assign(age=pd.Categorical(data.age, ages, ordered=True))),
    ]:
        assert step_merge(formula, frame).selection.groups["age"] == [[age] for age in ages]
    with pytest.raises(RuleError, match="age is ordered, but its levels are text.*levels="):
        step_merge("y ~ Merge(age, ordered=True)", data)


def test_ordered_and_map_counts_in_the_extended_bic(data):
    result = step_merge("y ~ Merge(a_code, ordered=True)", data, criterion="ebic")
    assert result.selection.value == pytest.approx(
        result.bic + oracle.extension(result.selection.groups, ["a_code"])
    )
    line = [(i, i + 1) for i in range(5)]  # noqa: F841
    assert step_merge(
        "y ~ Merge(a_code, neighbors=line)", data, criterion="ebic"
    ).selection.value == pytest.approx(result.selection.value)


def test_a_large_map_gives_connected_groups():
    side, rng = 16, np.random.default_rng(0)
    edges = [(i, i + 1) for i in range(side**2) if (i + 1) % side] + [
        (i, i + side) for i in range(side**2 - side)
    ]
    cell = rng.integers(side**2, size=30_000)
    truth = (cell % side >= 8) + 2 * (cell // side >= 8)
    data = pd.DataFrame({"cell": cell, "x": rng.normal(size=len(cell))})
    data["y"] = np.array([0, 1, 2, 3])[truth] + data.x + rng.normal(size=len(cell))
    result = step_merge("y ~ Merge(cell, neighbors=edges) + x", data, criterion="bic")
    assert all(is_connected(group, edges) for group in result.selection.groups["cell"])
    assert result.bic <= oracle.fit("ols", "C(truth) + x", data.assign(truth=truth)).bic + 1e-6
    capped = step_merge("y ~ Merge(cell, neighbors=edges, max_groups=4) + x", data).selection.groups["cell"]
    assert set(map(frozenset, capped)) == {frozenset(cell[truth == g].tolist()) for g in range(4)}


def test_fixed_groups_stay(data):
    groups = step_merge("y ~ Merge(a, [['a00', 'a01']], fixed=True) + Merge(b)", data).selection.groups
    assert groups["a"] == [["a00", "a01"], ["a02"], ["a03"], ["a04"], ["a05"]]


def test_monotone_follows_the_mean_under_a_falling_link():
    data, rng = oracle.one_factor(0, [1, 2, 4, 8], 80)
    data["amount"] = rng.gamma(10, data.eta / 10)
    result = step_merge(oracle.build("gamma", "Merge(g, monotone='increasing')", data))
    assert len(result.selection.groups["g"]) == 4


def test_base_group(data):
    largest = data.a.value_counts().idxmax()
    for base, level in [("'largest'", largest), ("'a04'", "a04")]:
        result = step_merge(f"y ~ Merge(a, base={base}, apart=[{sorted(set(data.a))}])", data)
        assert not any(level in name for name in result.params.index)
        assert result.selection.table().set_index("level").effect[level] == 0


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        (
            "Merge(a_code, neighbors=RING)",
            {"method": "ordered"},
            "method='ordered' cannot honour neighbors for a_code",
        ),
        ("Merge(a, min_rows=5)", {"method": "lasso"}, "method='lasso' cannot honour min_rows"),
        ("Merge(a_code, monotone='increasing')", {"method": "ordered-lasso"}, "cannot honour monotone"),
        (
            "Merge(a_code, monotone='increasing') * x",
            {},
            "monotone has no meaning for a_code, which is in an interaction",
        ),
        ("Merge(a, min_events=5)", {}, "min_events needs a Poisson or binomial model"),
        ("Merge(a, min_exposure=5)", {}, "min_exposure needs exposure="),
        ("Merge(a, min_rows=5000, max_groups=3)", {}, "No grouping of a can meet min_rows\\."),
        (
            "Merge(a, apart=[['a00', 'a01', 'a02']], max_groups=2, min_rows=2)",
            {},
            "meet apart and max_groups together",
        ),
        (
            "Merge(a, [['a00', 'a01']], apart=[['a00', 'a01']])",
            {},
            "groups joins 'a00' and 'a01' of a, which apart separates",
        ),
        ("Merge(a, apart=[['a00', 'a0l']])", {}, "apart lists 'a0l', which is no level of a. Did you mean"),
        ("Merge(a_code, neighbors=[(0, 1), (2, 3)])", {}, "neighbors does not mention 4, 5"),
        ("Merge(a_code, [[0, 2]], ordered=True)", {}, "groups joins levels of a_code that ordered"),
        ("Merge(a, min_row=5)", {}, "no argument 'min_row'. Did you mean 'min_rows'"),
        ("Merge(a, min_share=5)", {}, "must be a fraction"),
    ],
)
def test_refusals(data, term, options, message):
    with pytest.raises(CatmergeError, match=message):
        step_merge(f"y ~ {term}", data, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("criterion", ["aic", None])
def test_a_tie_is_monotone(criterion):
    wins, trials = np.array([2, 0, 0, 2, 4, 2, 0]), np.array([5, 2, 6, 5, 8, 3, 1])
    data = pd.DataFrame({"g": range(7), "wins": wins, "losses": trials - wins})
    term = "Merge(g, [[0, 1]], monotone='increasing', apart=[[3, 4, 6]])"
    result = step_merge(f"wins + losses ~ {term}", data, family=oracle.F.Binomial(), criterion=criterion)
    assert result.selection.groups["g"][-2:] == [[4], [5, 6]]


def test_weights_serve_as_exposure(data):
    family = oracle.F.Tweedie(var_power=1.5)
    selection = step_merge(
        "I(count * amount / w) ~ Merge(a, min_exposure=150)", data, family=family, var_weights="w", k=0
    ).selection
    table = selection.table()
    assert table.weight.tolist() == pytest.approx(data.groupby("a").w.sum().tolist())
    assert 150 <= table.groupby("group").weight.sum().min() < data.w.sum()
