"""Cox, negative binomial, multinomial and ordinal models; and GEE, mixed, robust and quantile ones."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import oracle
import other_models
from catmerge import CatmergeError, Merge, drop1, stability, step, step_merge  # noqa: F401
from other_models import ESTIMATED, LIKELIHOODS, MODELS, SCOPE, flat

pytestmark = pytest.mark.filterwarnings("ignore")


def sample(seed, rows, levels, spread):
    code, rng = np.arange(rows) % levels, np.random.default_rng(seed)
    data = oracle.simulate(seed, rows, (levels,)).assign(a_code=code, a=[f"a{own:02d}" for own in code])
    return other_models.with_responses(data, spread * (code % 3 - 1) + 0.2 * data.x, rng)


@pytest.fixture(scope="module")
def people():
    return sample(0, 600, 6, 1.2)


def predictions(result, new):
    found = result.predict(exog=new)
    return flat(getattr(found, "predicted_values", found))


@pytest.mark.parametrize("kind", LIKELIHOODS)
def test_the_optimum_is_that_of_enumeration(kind):
    data = sample(1, 100, 4, 0.5)
    fits = [other_models.fit(kind, "a + x", oracle.recoded(data, own)) for own in oracle.groupings(data, "a")]
    n = data.died.sum() if "cox" in kind else len(data)
    for criterion, k in (("aic", 2), ("bic", np.log(n))):
        selection = step_merge(
            MODELS[kind]("Merge(a) + x", data), method="exhaustive", criterion=criterion
        ).selection
        assert selection.value == pytest.approx(
            min(-2 * own.llf + k * np.size(own.params) for own in fits), abs=1e-3
        )
        assert selection.optimal == (kind != "negative-binomial")


@pytest.mark.parametrize("kind", MODELS)
def test_the_result_is_statsmodels_own(people, kind):
    model = MODELS[kind]("Merge(a) + x", people)
    result, plain = step_merge(model), step_merge(model, inference="conditional")
    assert 2 <= len(result.selection.groups["a"]) <= 4
    expected = other_models.fit(kind, "a + x", recoded := oracle.recoded(people, result.selection.groups))
    assert type(result) is type(expected) and "Merge(a)" in str(result.summary())
    assert flat(plain.params) == pytest.approx(flat(expected.params), abs=2e-3)
    assert flat(plain.bse) == pytest.approx(flat(expected.bse), rel=0.01)
    ratio = flat(result.bse) / flat(plain.bse)
    assert ratio.min() > 0.999 and 1.001 < ratio.max() < 2.5
    assert result.selection.optimal is False or kind in LIKELIHOODS

    table = result.selection.table()
    assert table.effect[table.effect != 0].iloc[0] == pytest.approx(
        flat(result.params)[0 if "cox" in kind or "ordinal" in kind else 1]
    )
    assert (table.unmerged - table.effect).abs().max() < 0.8 and (
        table.reference - table.effect
    ).abs().max() < 0.7
    assert ("hazard_ratio" in table) == ("cox" in kind) and np.size(result.selection.plot()) == len(
        table
    ) // 6
    loaded = sm.load(io.BytesIO(pickle.dumps(result)))
    assert predictions(loaded, people[:4]) == pytest.approx(predictions(expected, recoded[:4]), abs=2e-3)
    assert flat(loaded.bse).tolist() == flat(result.bse).tolist()


@pytest.mark.parametrize("kind", ["cox-efron", "negative-binomial", "multinomial", "ordinal", *ESTIMATED])
def test_rules_bands_interactions_and_splits(people, kind):
    result = step_merge(
        MODELS[kind]("Merge(a, max_groups=2) * z + Merge(x, bins=4, min_rows=200)", people), holdout=0.3
    )
    assert len(result.selection.groups["a"]) == 2 and len(result.selection.cuts["x"]) <= 1
    assert len(result.selection.table("a")) % 6 == 0
    assert stability(result, 2, fraction=0.8).n_groups["a"].tolist() == [2, 2]


@pytest.mark.parametrize("kind", ["cox", "negative-binomial", "multinomial", "ordinal"])
def test_single_terms_use_the_likelihood(people, kind):
    large, small = (other_models.fit(kind, right, people) for right in ("a + x + z", "a + x"))
    row = drop1(large, test="Chisq").loc["z"]
    assert row["LRT"] == pytest.approx(2 * (large.llf - small.llf), abs=1e-4)
    assert row["Df"] == np.size(large.params) - np.size(small.params)
    assert step(large, k=12).selection.dropped[-1] == "z"


def test_a_wald_search_follows_the_fits_own_tests(people):
    fit = smf.quantreg("wild ~ a + x + z", people).fit(q=0.3)
    assert drop1(fit, test="Chisq").loc["z", "Wald"] == pytest.approx(fit.tvalues["z"] ** 2, rel=0.05)
    assert step_merge(fit).q == 0.3


def test_options_carry_over(people):
    people = people.assign(x=people.x.mask(people.index == 3))
    used, options = people.dropna(subset="x"), {"inference": "conditional"}
    makers = [
        lambda right, d: MODELS["cox"](right, d).fit(groups=used.firm.to_numpy()),
        lambda right, d: smf.mixedlm(
            f"score ~ {right}", d.dropna(subset="x"), groups="firm", re_formula="~z", **SCOPE
        ).fit(reml=False),
        lambda right, d: smf.gee(
            f"visits ~ {right}", "firm", d, family=sm.families.Poisson(), exposure=d.w, **SCOPE
        ).fit(),
        lambda right, d: smf.rlm(f"wild ~ {right}", d, M=sm.robust.norms.TukeyBiweight()).fit(cov="H2"),
        lambda right, d: smf.negativebinomial(f"visits ~ {right}", d, exposure=d.w).fit(
            cov_type="HC0", disp=False
        ),
    ]
    for make in makers:
        result = step_merge(make("Merge(a) + x", people), **options)
        expected = make("a + x", oracle.recoded(people, result.selection.groups))
        assert flat(result.bse) == pytest.approx(flat(expected.bse), rel=0.01, nan_ok=True)


@pytest.mark.parametrize(
    ("kind", "right", "options", "message"),
    [
        ("cox", "Merge(a) + x", {"criterion": "predictive"}, "PHReg results cannot be given shrunken"),
        ("cox", "Merge(firm % 2)", {"k": 99}, "PHReg cannot be fitted without any"),
        ("multinomial", "Merge(a_code, monotone='auto')", {}, "an effect for each class"),
        ("robust", "Merge(a)", {"method": "lasso"}, "cross-validates a likelihood"),
        ("gee", "Merge(firm)", {}, "cannot judge them from 150 clusters"),
        ("ordinal", "Merge(a)", {"criterion": "cp"}, "not this OrderedModel one"),
    ],
)
def test_refusals(people, kind, right, options, message):
    with pytest.raises(CatmergeError, match=message):
        step_merge(MODELS[kind](right, people), **options)


def test_what_can_be_shipped(people):
    with pytest.raises(CatmergeError, match="PHReg model does not predict one mean"):
        step_merge(MODELS["cox"]("Merge(a) + x", people)).selection.to_sql()
    result = step_merge(MODELS["negative-binomial"]("Merge(a) + x", people))
    assert result.selection.rate_table().effect.iloc[-1] == pytest.approx(result.params["x"])
    with pytest.raises(CatmergeError, match="not NegativeBinomial"):
        result.selection.validate(pd.DataFrame(people))
