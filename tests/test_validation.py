"""validate() against statsmodels, scikit-learn and plain pandas."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.metrics import roc_auc_score

import oracle
from catmerge import CatmergeError, step, step_merge

F = sm.families
pytestmark = pytest.mark.filterwarnings("ignore::catmerge.CatmergeWarning")
ROWS = oracle.simulate(2, rows=1200, levels=(6, 3), spread=0.6)
OLD, NEW = ROWS[:700], ROWS[700:]


def search(model, data=None, **options):
    return step_merge(model, data, **{"criterion": "bic"} | options)


def poisson(right="Merge(a) + b + x", **options):
    return search(f"count ~ {right}", OLD, family=F.Poisson(), **{"exposure": "w"} | options)


def deviance(kind, fit, rows):
    """By statsmodels alone: a model of the new rows gives the response and the weights."""
    model, arguments = oracle.build(kind, "1", rows), oracle.KINDS[kind][2]
    mean = fit.predict(rows, **{k: rows[v] for k, v in arguments.items() if k in ("offset", "exposure")})
    family = getattr(model, "family", None) or {"L": F.Binomial, "P": F.Binomial}.get(kind[0], F.Gaussian)()
    family = F.Poisson() if kind == "Poisson" else family
    weights = [getattr(model, name, 1) for name in ("weights", "freq_weights", "var_weights")]
    return family.deviance(model.endog, mean.to_numpy(), weights[0] * weights[1] * weights[2])


@pytest.mark.parametrize("kind", oracle.KINDS)
def test_deviances(kind):
    right = "Merge(a) + b + center(x)"
    result = search(oracle.build(kind, right, OLD))
    given = {name: value for name, value in oracle.KINDS[kind][2].items() if name != "family"}
    found = result.selection.validate(NEW, **given).summary.iloc[0]
    assert found.deviance == pytest.approx(deviance(kind, result, NEW))
    assert found.unmerged_deviance == pytest.approx(deviance(kind, oracle.fit(kind, right, OLD), NEW), 1e-4)


@pytest.mark.parametrize(
    "right",
    ["{} * b + z", "0 + {} + x", "{}:x + b", "{} + bs(x, df=5, lower_bound=-9, upper_bound=9)", "{} * x"],
)
def test_the_unmerged_model_of_any_shape(right):
    found = search(f"y ~ {right.format('Merge(a)')}", OLD).selection.validate(NEW).summary.iloc[0]
    unmerged = smf.ols(f"y ~ {right.format('a')}", OLD).fit()
    assert found.unmerged_deviance == pytest.approx(((NEW.y - unmerged.predict(NEW)) ** 2).sum())


def test_the_unmerged_model_has_the_candidate_bands_and_the_held_out_rows():
    result = search("y ~ Merge(x, bins=[-1, 0, 1, 2]) + Merge(a)", OLD, holdout=0.5)
    unmerged = smf.ols("y ~ pd.cut(x, [-99, -1, 0, 1, 2, 99]) + a", OLD.loc[result.fittedvalues.index]).fit()
    found = result.selection.validate(NEW).summary.iloc[0]
    assert found.unmerged_deviance == pytest.approx(((NEW.y - unmerged.predict(NEW)) ** 2).sum())


def test_levels_and_cells_without_fitted_rows_keep_the_chosen_prediction():
    old = OLD[(OLD.a != "a00") & ((OLD.a != "a01") | (OLD.b != "b01"))]
    result = search("y ~ Merge(a, unseen='base') * b", old)
    means = NEW.join(old.groupby(["a", "b"]).y.mean().rename("cell"), on=["a", "b"]).cell
    expected = ((NEW.y - means.fillna(result.predict(NEW))) ** 2).sum()
    assert means.isna().any()
    assert result.selection.validate(NEW).summary.unmerged_deviance.iloc[0] == pytest.approx(expected)


@pytest.mark.parametrize("right", ["Merge(a) + b", "Merge(a) + x"])
@pytest.mark.parametrize("criterion", ["bic", "predictive"])
def test_gini_is_twice_the_auc_less_one(right, criterion):
    result = search(f"hit ~ {right}", OLD, family=F.Binomial(), freq_weights="n", criterion=criterion)
    unmerged = smf.glm(f"hit ~ {right.replace('Merge', 'C')}", OLD, family=F.Binomial(), freq_weights=OLD.n)
    found = result.selection.validate(NEW).summary.iloc[0]
    for fit, gini in ((result, found.gini), (unmerged.fit(), found.unmerged_gini)):
        assert gini == pytest.approx(2 * roc_auc_score(NEW.hit, fit.predict(NEW), sample_weight=NEW.n) - 1)


def test_gini_of_grouped_trials():
    result = search("wins + losses ~ Merge(a) + b", OLD, family=F.Binomial())
    outcome, chance = np.repeat([1, 0], len(NEW)), np.tile(result.predict(NEW), 2)
    auc = roc_auc_score(outcome, chance, sample_weight=np.r_[NEW.wins, NEW.losses])
    assert result.selection.validate(NEW).summary.gini.iloc[0] == pytest.approx(2 * auc - 1)


def test_gini_of_rates_by_all_pairs():
    result = poisson("Merge(a) + b")
    rate, w = (NEW["count"] / NEW.w).to_numpy(), NEW.w.to_numpy()

    def concordance(order):
        return w @ (np.sign(order[:, None] - order) * (rate[:, None] - rate)) @ w

    expected = concordance(result.predict(NEW).to_numpy()) / concordance(rate)
    assert result.selection.validate(NEW).summary.gini.iloc[0] == pytest.approx(expected)


def psi(new, old):
    new, old = new / new.sum(), old / old.sum()
    return ((new - old) * np.log(new / old)).sum()


def test_groups_and_stability():
    result, new = poisson(), NEW[(NEW.x > -0.5) | (NEW.z > 0)]
    found = result.selection.validate(new)
    new = new.assign(expected=result.predict(new, exposure=new.w))
    for name in "ab":
        now, then = (result.selection.transform(own).groupby(name, observed=True) for own in (new, OLD))
        table = found.groups[found.groups.factor == name].set_index("group")
        assert table.actual.to_dict() == pytest.approx(now["count"].sum().to_dict())
        assert table.ratio.to_dict() == pytest.approx((now["count"].sum() / now.expected.sum()).to_dict())
        assert table.weight.to_dict() == pytest.approx(now.w.sum().to_dict())
        assert found.stability[name].iloc[0] == pytest.approx(psi(now.w.sum(), then.w.sum()))


def test_stability_of_the_predictions():
    result = search("y ~ Merge(a) + x", OLD)
    ranked = np.sort(result.predict(OLD))
    cuts = [-np.inf, *(ranked[69:-1:70] + ranked[70::70]) / 2, np.inf]
    now, then = (pd.cut(result.predict(own), cuts).value_counts() for own in (NEW, OLD))
    assert result.selection.validate(NEW).summary.psi.iloc[0] == pytest.approx(psi(now, then))
    same = result.selection.validate(OLD)
    assert [same.summary.psi.iloc[0], same.stability.a.iloc[0]] == pytest.approx([0, 0])


def test_a_group_without_rows_counts_as_half_a_row():
    new = NEW[NEW.b != "b00"]
    now, then = new.b.value_counts(normalize=True), OLD.b.value_counts(normalize=True)
    now["b00"] = 0.5 / len(new)
    found = search("y ~ Merge(a) + b", OLD).selection.validate(new)
    assert found.stability.b.iloc[0] == pytest.approx(((now - then) * np.log(now / then)).sum())


def test_by():
    selection = poisson().selection
    new = NEW.assign(channel=np.resize(np.array(["web", "agent", None], object), len(NEW))).set_axis(
        [0] * 500
    )
    found = selection.validate(new, by="channel")
    assert found.summary.index.tolist() == ["(all)", "agent", "web", None]
    for place, rows in enumerate([new, new[1::3], new[::3], new[2::3]]):
        alone = selection.validate(rows)
        assert found.summary.iloc[place].tolist() == pytest.approx(alone.summary.iloc[0].tolist())
        assert found.stability.iloc[place].tolist() == pytest.approx(alone.stability.iloc[0].tolist())
    web = found.groups[found.groups.by == "web"]
    assert web.expected.tolist() == pytest.approx(selection.validate(new[::3]).groups.expected.tolist())


def test_exposure_is_never_assumed():
    named, given = poisson().selection, poisson(exposure=OLD.w).selection
    expected = named.validate(NEW).summary
    with pytest.raises(CatmergeError, match=r"exposure as values.*validate\(data, exposure=...\)"):
        given.validate(NEW)
    with pytest.raises(CatmergeError, match="exposure as 'w', which these data lack"):
        named.validate(renamed := NEW.rename(columns={"w": "years"}))
    for selection in (named, given):
        assert selection.validate(renamed, exposure="years").summary.equals(expected)
        assert selection.validate(NEW, exposure=NEW.w).summary.equals(expected)
        assert selection.validate(NEW, exposure=1).summary.weight.iloc[0] == len(NEW)
    assert search(poisson()).selection.validate(NEW).summary.equals(expected)


def test_incomplete_rows_are_left_out_and_counted():
    selection, new = poisson("Merge(a, unseen='nan') + x").selection, NEW.reset_index(drop=True)
    holed = new.assign(
        **{name: new[name].mask(new.index == i) for i, name in enumerate(["a", "x", "w", "count"])}
    )
    holed.loc[4, "a"] = "new"
    found = selection.validate(holed)
    assert found.n_dropped == 5 and "5 of 500 rows" in str(found)
    assert found.summary.iloc[0].tolist() == pytest.approx(
        selection.validate(new[5:]).summary.iloc[0].tolist()
    )


def test_the_response_is_coded_as_in_the_fit():
    old, new = (own.assign(outcome=np.where(own.hit, "bad", "good")) for own in (OLD, NEW))
    selection = search("outcome ~ Merge(a)", old, family=F.Binomial()).selection
    backwards = new.assign(outcome=pd.Categorical(new.outcome, ["good", "bad"]))
    assert selection.validate(backwards).summary.actual.iloc[0] == NEW.hit.sum()
    centred = search("center(y) ~ Merge(a)", OLD).selection.validate(NEW)
    assert centred.summary.actual.iloc[0] == pytest.approx((NEW.y - OLD.y.mean()).sum())


@pytest.mark.parametrize(
    "data, arguments, message",
    [
        (NEW.drop(columns="count"), {}, "lack 'count'"),
        (NEW.assign(a="new"), {}, "a has the level 'new', which the fit never saw"),
        (NEW.assign(x="text"), {}, "x was numeric in the fit"),
        (NEW.assign(x=np.nan), {}, "No row has"),
        (NEW[:0], {}, "No row has"),
        (NEW, {"by": "trails"}, "Did you mean 'trials'"),
        (NEW, {"by": ["a", "b"]}, "must name one column"),
        (NEW, {"exposures": "w"}, "Did you mean 'exposure'"),
        (NEW, {"exposure": [1, 2]}, "2 values for 500 rows"),
    ],
)
def test_refusals(data, arguments, message):
    with pytest.raises(CatmergeError, match=message):
        poisson().selection.validate(data, **arguments)


def test_only_the_unmerged_model_is_lost_with_the_rows():
    expected, result = poisson().selection.validate(NEW), poisson()
    result.save(saved := io.BytesIO(), remove_data=True)
    found = sm.load(io.BytesIO(saved.getvalue())).selection.validate(NEW)
    lost = ["unmerged_deviance", "unmerged_gini"]
    assert found.summary[lost].isna().all(axis=None) and "remove_data()" in str(found)
    assert found.summary.drop(columns=lost).equals(expected.summary.drop(columns=lost))
    assert found.groups.equals(expected.groups)


def test_a_column_that_was_fused_away_is_not_needed():
    found = search("z ~ Merge(a)", OLD).selection.validate(NEW[["z"]])
    assert found.summary.gini.iloc[0] == pytest.approx(0) and "the data lack 'a'" in str(found)


def test_a_model_without_factors():
    result = step("y ~ x + z", data=OLD)
    found = result.selection.validate(NEW, by="b")
    assert found.summary.deviance.iloc[0] == pytest.approx(((NEW.y - result.predict(NEW)) ** 2).sum())
    assert found.groups.empty and len(found.plot()) == 1


def test_a_validation_can_be_saved():
    found = poisson().selection.validate(NEW, by="b")
    assert b"_result" not in (saved := pickle.dumps(found)) and str(pickle.loads(saved)) == str(found)


def test_plot():
    import matplotlib.pyplot as plt

    found = poisson().selection.validate(NEW.assign(k=NEW.z > 0), by="k")
    assert [ax.get_title().split(":")[0] for ax in found.plot()] == ["Lorenz curve", "a", "b"]
    ax = plt.subplots()[1]
    assert found.plot("b", ax) is ax
    totals = NEW.groupby("b")[["count", "w"]].sum()
    assert ax.lines[1].get_ydata().tolist() == pytest.approx((totals["count"] / totals.w).tolist())
    with pytest.raises(CatmergeError, match="factor='c' is not known"):
        found.plot("c")
    plt.close("all")
