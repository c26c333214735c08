"""The default criterion does not invent groups, and finds those that are there."""

import numpy as np
import pytest

import oracle
import workloads
from catmerge import CatmergeError, step_merge

pytestmark = pytest.mark.filterwarnings("ignore::catmerge.CatmergeWarning")
F = oracle.F

# name: rows a level, family, and how to draw n responses
NOISE = {
    "gaussian, 5 rows": (5, None, lambda rng, n: rng.normal(size=n)),
    "gaussian, 100 rows": (100, None, lambda rng, n: rng.normal(size=n)),
    "binomial, 1 event": (50, F.Binomial(), lambda rng, n: rng.binomial(1, 0.02, n)),
    "binomial, 10 events": (20, F.Binomial(), lambda rng, n: rng.binomial(1, 0.5, n)),
    "poisson, 1 event": (20, F.Poisson(), lambda rng, n: rng.poisson(0.05, n)),
    "poisson, 40 events": (20, F.Poisson(), lambda rng, n: rng.poisson(2, n)),
    "overdispersed": (20, F.Poisson(), lambda rng, n: rng.poisson(rng.gamma(1, 2, n))),
    "gamma on lognormal": (40, F.Gamma(oracle.L.Log()), lambda rng, n: rng.lognormal(0, 1, n)),
}


@pytest.mark.parametrize("right", ["Merge(g)", "Merge(g) + x"])
@pytest.mark.parametrize("name", NOISE)
def test_noise_is_fused_away(name, right):
    per_level, family, draw = NOISE[name]
    fused = 0
    for seed in range(100):
        data, rng = oracle.one_factor(seed, np.zeros(50), per_level)
        data = data.assign(y=draw(rng, len(data)), x=rng.normal(size=len(data)))
        fused += len(step_merge(f"y ~ {right}", data, family=family).selection.groups["g"]) == 1
    assert fused >= 95


@pytest.mark.parametrize("family", [None, F.Poisson(), F.Binomial()], ids=["gaussian", "poisson", "binomial"])
def test_separate_groups_are_found(family):
    found = 0
    for seed in range(20):
        data, rng = oracle.one_factor(seed, 1.6 * (np.arange(48) % 3 - 1), 400 if family else 50)
        mean = data.eta if family is None else family.fitted(data.eta)
        data["y"] = (
            rng.normal(mean)
            if family is None
            else rng.poisson(mean)
            if isinstance(family, F.Poisson)
            else rng.binomial(1, mean)
        )
        found += step_merge("y ~ Merge(g)", data, family=family).selection.groups["g"] == [
            list(range(i, 48, 3)) for i in range(3)
        ]
    assert found >= 18


def clustered(seed, effects, clusters_a_level, nested=True):
    data, rng = oracle.one_factor(seed, effects, 10 * clusters_a_level)
    data["firm"] = (
        np.arange(len(data)) // 10 if nested else (np.arange(len(data)) + 5) // 10 % (len(data) // 20)
    )
    data["y"] = data.eta + rng.normal(size=len(data))[data.firm] + rng.normal(size=len(data))
    return data.assign(hit=(data.y > 0).astype(int))


@pytest.mark.parametrize(("response", "family"), [("y", None), ("hit", F.Binomial())])
@pytest.mark.parametrize("nested", [True, False])
def test_clustered_noise_is_fused_away(response, family, nested):
    fused = {"cluster": 0, "nonrobust": 0}
    for seed in range(50):
        data = clustered(seed, np.zeros(30), 4, nested)
        for cov_type in fused:
            keywords = {"groups": "firm"} if cov_type == "cluster" else None
            result = step_merge(
                f"{response} ~ Merge(g)", data, family=family, cov_type=cov_type, cov_kwds=keywords
            )
            fused[cov_type] += len(result.selection.groups["g"]) == 1
    assert fused["cluster"] >= 45
    assert fused["nonrobust"] <= 10


def test_clustered_signal_is_kept():
    selection = step_merge(
        "y ~ Merge(g)", clustered(0, [0, 4] * 10, 8), cov_type="cluster", cov_kwds={"groups": "firm"}
    ).selection
    assert selection.groups["g"] == [list(range(0, 20, 2)), list(range(1, 20, 2))]
    assert selection.dispersion == pytest.approx(5.5, rel=0.25)


def test_a_design_effect_that_cannot_be_measured():
    with pytest.raises(CatmergeError, match="too few clusters.*criterion='bic'"):
        step_merge(
            "y ~ Merge(g)", clustered(0, np.zeros(20), 1), cov_type="cluster", cov_kwds={"groups": "firm"}
        )


@pytest.mark.parametrize("name", workloads.STANDARD)
def test_the_best_known_bic_is_reached(name):
    if (workload := workloads.load(name)) is None:
        pytest.skip("the data file is not at hand")
    assert workloads.bic(workload.search(criterion="bic")) <= workloads.STANDARD[name][1] + 0.005
