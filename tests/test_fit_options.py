"""Each option of a fit is carried over to the result and the search, or refused by name."""

import numpy as np
import pytest
import statsmodels
import statsmodels.formula.api as smf

import oracle
from catmerge import CatmergeError, Merge, add1, drop1, stability, step, step_merge  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")
F = oracle.F


@pytest.fixture
def panel(data):
    return data.assign(firm=np.arange(400) // 10, year=np.arange(400) % 10)


def assert_same_errors(kind, panel, right="a + x", holdout=None, **options):
    fit = oracle.build(kind, oracle.wrap(right, "a"), panel).fit(**options)
    result = step_merge(fit, inference="conditional", holdout=holdout)
    rows = result.fittedvalues.index
    keywords = {
        key: own[rows] if np.ndim(own) == 1 else own for key, own in options.get("cov_kwds", {}).items()
    }
    recoded = oracle.recoded(panel.loc[rows], result.selection.groups)
    expected = oracle.build(kind, right, recoded).fit(**options | {"cov_kwds": keywords or None})
    assert result.bse.tolist() == pytest.approx(expected.bse.tolist(), rel=1e-4)
    assert result.pvalues.tolist() == pytest.approx(expected.pvalues.tolist(), rel=1e-2, abs=1e-12)


@pytest.mark.parametrize("scale", ["X2", "dev", 2.5, None])
@pytest.mark.parametrize("later", ["X2", None])
def test_the_scale_is_that_of_the_result_passed(data, scale, later):
    model = oracle.build("poisson", "Merge(a) + x", data)
    fit = model.fit(scale=scale)
    model.fit(scale=later)
    result = step_merge(fit)
    expected = oracle.build("poisson", "a + x", oracle.recoded(data, result.selection.groups)).fit(
        scale=scale
    )
    assert result.scale == pytest.approx(expected.scale)


def test_covariance_keywords_carry_over(panel):
    time, firm = panel.year.to_numpy(), panel.firm.to_numpy()
    assert_same_errors("poisson", panel, cov_type="HC0", cov_kwds={"scaling_factor": 4.0})
    keywords = {"time": time, "maxlags": 2, "df_correction": False}
    assert_same_errors("ols", panel, cov_type="hac-panel", cov_kwds=keywords, use_t=True)
    for keywords in ({"groups": firm, "maxlags": 7}, {"time": time, "maxlags": 7}):
        assert_same_errors("ols", panel, holdout=0.5, cov_type="hac-panel", cov_kwds=keywords)
    assert_same_errors("gamma-log", panel, method="newton")
    assert_same_errors("gamma-log", panel, method="newton", cov_type="eim")


def test_two_way_clusters(panel):
    ways = {"cov_type": "cluster", "cov_kwds": {"groups": [panel.firm, panel.year]}}
    result = step_merge("y ~ Merge(a) + x", panel, inference="conditional", **ways)
    expected = smf.ols("y ~ a + x", oracle.recoded(panel, result.selection.groups)).fit(**ways)
    assert result.bse.tolist() == pytest.approx(expected.bse.tolist())


def test_a_fixed_scale_guides_the_search(data):
    fit = smf.ols("y ~ Merge(a)", data).fit(cov_type="fixed scale", cov_kwds={"scale": 1e4})
    for criterion in (None, "bic"):
        result = step_merge(fit, criterion=criterion)
        assert len(result.selection.groups["a"]) == 1 and result.bse.iloc[0] == pytest.approx(5, rel=0.01)


def test_hasconst_carries_over(data):
    result = step_merge(smf.ols("y ~ Merge(a) + x", data, hasconst=False))
    expected = smf.ols("y ~ a + x", oracle.recoded(data, result.selection.groups), hasconst=False).fit()
    assert (result.rsquared, result.df_model) == pytest.approx((expected.rsquared, expected.df_model))


def test_options_that_are_refused_by_name(data):
    with pytest.raises(CatmergeError, match="drop_cols"):
        step_merge(smf.ols("y ~ Merge(a) + x", data, drop_cols=["Intercept"]))
    with pytest.raises(CatmergeError, match="regularized"):
        step_merge(smf.ols("y ~ Merge(a) + x", data).fit_regularized(alpha=0.1, refit=True))
    for name, value in {"cov_type": "HC4", "scale": "pearson"}.items():
        with pytest.raises(CatmergeError, match=f"{name}='{value}' is not known"):
            step_merge("count ~ Merge(a)", data, family=F.Poisson(), **{name: value})


@pytest.mark.skipif(statsmodels.__version__ < "0.15", reason="statsmodels 0.14 has no jackknife")
@pytest.mark.parametrize("cov_type", ["cluster-jk", "cluster-crv3"])
def test_jackknifed_clusters_are_clusters(panel, cov_type):
    panel["y"] += 2 * np.cos(panel.firm**2)
    found, expected = (
        step_merge("y ~ Merge(a)", panel, holdout=0.5, cov_type=own, cov_kwds={"groups": "firm"})
        for own in (cov_type, "cluster")
    )
    assert found.fittedvalues.equals(expected.fittedvalues)
    assert found.selection.dispersion == expected.selection.dispersion
    assert stability(found, 5).together["a"].equals(stability(expected, 5).together["a"])


@pytest.mark.parametrize("kind", ["ols", "wls", "poisson", "binomial-two-column", "Logit"])
@pytest.mark.parametrize("cov_type", ["HC1", "cluster"])
def test_single_terms_are_tested_with_the_fits_own_errors(panel, kind, cov_type):
    options = {"cov_type": cov_type, "cov_kwds": {"groups": panel.firm} if cov_type == "cluster" else None}
    large, small = (oracle.build(kind, right, panel).fit(**options) for right in ("b + x + z", "b + x"))
    expected = large.wald_test_terms(scalar=True).table.pvalue.astype(float)
    table = drop1(large, test="Chisq")
    assert table["Pr(>Chi)"][1:].tolist() == pytest.approx(expected[1:].tolist(), rel=1e-3, abs=1e-12)
    assert add1(small, ["z"], test="F").loc["z", "Pr(>F)"] == pytest.approx(p := expected["z"], rel=1e-3)
    for nudge, enters in ((1.002, True), (0.998, False)):
        assert ("z" in step(small, "~ . + z", "forward", alpha_enter=p * nudge).params) == enters


@pytest.mark.parametrize("cov_type", ["HC0", "cluster"])
def test_robust_errors_with_an_empty_cell(panel, cov_type):
    panel = panel[(panel.a != "a03") | (panel.b != "b01")]
    keywords = {"groups": panel.firm} if cov_type == "cluster" else None
    options = {"k": 0, "cov_type": cov_type, "cov_kwds": keywords, "inference": "conditional"}
    glm, ols = (
        step_merge("y ~ Merge(a) * C(b)", panel, family=own, **options) for own in (F.Gaussian(), None)
    )
    assert glm.bse.tolist() == pytest.approx(ols.bse.tolist(), rel=0.01, abs=1e-6)
    assert glm.selection.table().unmerged.tolist() == pytest.approx(ols.selection.table().unmerged.tolist())
