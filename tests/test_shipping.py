"""The rate table, the SQL, the JSON and the scorecard each give what `predict` gives."""

import io
import json
import math
import operator
import sqlite3
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
import statsmodels.api as sm
import statsmodels.formula.api as smf
from patsy import PatsyError

import oracle
from catmerge import CatmergeError, Merge, UnsupportedModelError, read_groups, step_merge  # noqa: F401
from test_storage import opened

F, L = sm.families, sm.families.links
pytestmark = pytest.mark.filterwarnings("ignore::catmerge.CatmergeWarning")

AWKWARD = [
    "O'Brien",
    'say "hi"',
    "back\\slash\\",
    "\\'",
    "'); DROP TABLE rows; --",
    "NULL",
    "",
    "a\nb",
    "Zürich",
]
AWKWARD += ["100%", "/* x */", "?", ":name", "`[x]`", "{x}", "$$"]
COLUMNS = ['my "col"', "it's", "back\\slash", "select", "x; DROP TABLE rows --", "a.b", "`[x]`"]
DAYS = pd.date_range("2024-01-01", periods=6, freq="10D")


def search(model, data=None, **options):
    return step_merge(model, data, **{"criterion": "bic"} | options)


@pytest.fixture
def data():
    data = oracle.simulate(1, rows=500, levels=(6, 3), spread=1.0)
    return data.assign(y=data.y + 3 * (data.a_code % 2) + 2 * data.b_code + 2 * (data.z > 0.3))


def predicted(result, new):
    """Row by row, with NaN where predict refuses."""

    def one(row):
        try:
            with np.errstate(all="ignore"):
                return np.append(np.asarray(result.predict(row), float), np.nan)[0]
        except (PatsyError, CatmergeError):
            return np.nan

    return np.array([one(new.iloc[[i]]) for i in range(len(new))])


def in_sqlite(sql, new):
    connection = sqlite3.connect(":memory:")
    new.to_sql("rows", connection, index=False)
    found = connection.execute(f"SELECT {sql} FROM rows").fetchall()
    connection.close()
    return np.array(found, float)[:, 0]


def in_duckdb(sql, new):
    with duckdb.connect() as connection:
        connection.register("rows", new)
        return np.array(connection.execute(f"SELECT {sql} FROM rows").fetchall(), float)[:, 0]


OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": np.divide,
    "**": np.float_power,
    "<": operator.lt,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "atan": np.arctan,
}


def from_json(text, row):
    """A scorer that knows only the JSON, as docs/shipping.md describes it."""
    model = json.loads(text)["model"]

    def value(tree, predictor=None):
        if not isinstance(tree, list):
            return tree
        if tree[0] in ("column", "predictor"):
            own = row[tree[1]] if tree[0] == "column" else predictor
            return math.nan if pd.isna(own) else str(own) if isinstance(own, pd.Timestamp) else own
        apply = OPERATIONS.get(tree[0]) or getattr(np, tree[0])
        with np.errstate(all="ignore"):
            return float(apply(*(value(part, predictor) for part in tree[1:])))

    def group(rules, x):
        if x != x:
            return rules["missing"]
        found = [own["group"] for own in rules["levels"] if own["level"] == x]
        return (found or [own["group"] for own in rules["up_to"] if x <= own["cut"]] or [rules["otherwise"]])[
            0
        ]

    total = 0.0
    for term in model["terms"]:
        coefficient, product = term["coefficients"], 1.0
        for variable in map(model["variables"].get, term["variables"]):
            x = value(variable["value"])
            place, times = (group(variable, x), 1) if "levels" in variable else (0, x)
            if place is None:
                return math.nan
            coefficient, product = coefficient[place], product * times
        total += coefficient * product
    return value(model["mean"], total)


def assert_ships(result, new, engines=(in_sqlite, in_duckdb)):
    """SQL and JSON against predict. Returns its values."""
    expected, selection = predicted(result, new), result.selection
    assert np.isfinite(expected).any()
    for run in engines:
        for dialect in (None, run.__name__.removeprefix("in_")):
            np.testing.assert_allclose(run(selection.to_sql(dialect), new), expected, 1e-10, 1e-12)
    text = selection.to_json()
    np.testing.assert_allclose(
        [from_json(text, row) for row in new.to_dict("records")], expected, 1e-10, 1e-12
    )
    return expected


def added_up(table, column, rows):
    """For each row, the sum over the lines of a rate table or scorecard that apply to it."""
    total = np.zeros(len(rows))
    for line in table.to_dict("records"):
        applies = np.all([rows[name].isin(levels) for name, levels in line["levels"].items()], axis=0)
        total += applies * line[column] * np.prod([rows[x] for x in line["slope_of"].split(":") if x], axis=0)
    return total


SHAPES = [
    "Merge(a) + x",
    "Merge(C(a, Sum)) + Merge(C(b, Diff)) + x",
    "Merge(C(a, Helmert)) * C(b, Poly)",
    "0 + Merge(a) + b + z",
    "Merge(C(a, Sum)) * x + z:x",
    "Merge(a):C(b, Sum)",
    "x:Merge(a) + z:b:Merge(a)",
    "0 + Merge(a):x",
    "Merge(a, base='a03') * Merge(b) * z",
]


@pytest.mark.parametrize("right", SHAPES)
@pytest.mark.parametrize("criterion", ["bic", "predictive"])
def test_every_form_gives_the_predictions(data, right, criterion):
    result = search(f"count ~ {right}", data, family=F.Poisson(), exposure="w", criterion=criterion)
    table = result.selection.rate_table()
    assert np.exp(added_up(table, "effect", data)) == pytest.approx(result.predict(data).to_numpy())
    assert table.relativity.tolist() == pytest.approx(np.exp(table.effect).tolist())
    assert_ships(result, data[:12])


@pytest.mark.parametrize("left", ["", "0 + "])
@pytest.mark.parametrize("contrast", ["Treatment", "Sum", "Diff", "Helmert", "Poly"])
def test_rates_are_against_the_base_whatever_the_contrast(data, contrast, left):
    term = f"Merge(C(a, {contrast}), [['a00', 'a02'], ['a01', 'a03', 'a05']], fixed=True)"
    table = search(f"y ~ {left}{term} * C(b, {contrast}) + x", data).selection.rate_table()
    merged = data.a.map({"a00": 0, "a02": 0, "a01": 1, "a03": 1, "a05": 1, "a04": 2})
    params = smf.ols("y ~ C(g) * b + x", data.assign(g=merged)).fit().params
    assert table.term.value_counts().to_dict() == {"base": 1, "a": 3, "b": 3, "a:b": 9, "x": 1}
    assert sorted(table.effect[table.effect.abs() > 1e-12]) == pytest.approx(sorted(params))
    assert list(table) == ["term", "group", "slope_of", "effect", "levels"]


def test_rates_agree_with_the_table_of_levels(data):
    selection = search("y ~ Merge(a, base='a03') + Merge(b, base='largest')", data, holdout=0.4).selection
    rates = selection.rate_table().merge(selection.table(), on="group")
    assert len(rates) == 9 and rates.effect_x.tolist() == pytest.approx(rates.effect_y.tolist())


def test_a_model_with_nothing_but_its_base(data):
    result = search("z ~ Merge(b)", data)
    assert result.selection.rate_table().effect.tolist() == pytest.approx([data.z.mean()])
    assert_ships(result, data[:2])


@pytest.mark.parametrize("kind", [kind for kind in oracle.KINDS if kind != "Probit"])
def test_every_kind_of_model(kind):
    data = oracle.simulate(0, rows=300)
    assert_ships(search(oracle.build(kind, "Merge(a) + b + x", data)), data[:5])


@pytest.mark.parametrize(
    "left, family",
    [
        ("hit", F.Binomial(L.LogLog())),
        ("hit", F.Binomial(L.LogC())),
        ("count", F.NegativeBinomial(L.NegativeBinomial(alpha=0.5), alpha=0.5)),
        ("amount", F.InverseGaussian()),
    ],
)
def test_rarer_links(data, left, family):
    assert_ships(search(f"{left} ~ Merge(b)", data, family=family), data[:8])


@pytest.mark.parametrize("unseen", ["error", "nan", "base", "typical"])
@pytest.mark.parametrize("missing", ["drop", "level", "alone"])
@pytest.mark.parametrize("has_nulls", [False, True])
def test_nulls_and_unseen_levels(data, unseen, missing, has_nulls):
    data = data.assign(a=data.a.mask(has_nulls & (data.index % 9 == 0)))
    result = search(f"y ~ Merge(a, unseen={unseen!r}, missing={missing!r}) + b + x", data)
    new = pd.DataFrame(
        {
            "a": ["a00", "a01", "new", None, "A00", "a02", "a02", "a02"],
            "b": ["b01"] * 5 + ["new", None, "b00"],
            "x": [0.5] * 7 + [None],
        }
    )
    assert np.isnan(assert_ships(result, new)[2]) == (unseen in ("error", "nan"))


def test_places_without_rows_follow_their_neighbours(data):
    edges = [(f"a0{i}", f"a0{i + 1}") for i in range(5)] + [("west", "a00"), ("east", "a05")]
    result = search(f"y ~ Merge(a, neighbors={edges}, unseen='typical') + b", data)
    west, east, _ = assert_ships(result, pd.DataFrame({"a": ["west", "east", "new"], "b": "b00"}))
    assert west != east


@pytest.mark.parametrize(
    "term",
    [
        "Merge(k, ordered=True, unseen='base')",
        "Merge(k, ordered=True, unseen='typical', special=[30])",
        "Merge(k, ordered=True)",
        "Merge(falling, unseen='base')",
        "Merge(C(k, levels=[0, 10, 15, 20, 30, 40, 50]), ordered=True, unseen='base')",
    ],
)
def test_ordered_numbers_fall_in_their_band(data, term):
    data = data.assign(k=10 * data.a_code)
    data["falling"] = pd.Categorical(data.k, [50, 40, 35, 30, 20, 10, 0], ordered=True)
    k = [-5, 0, 0.5, 10, 15, 20, 25, 30, 33, 35, 40, 45, 50, 99, None]
    assert_ships(search(f"y ~ {term} + b", data), pd.DataFrame({"k": k, "falling": k, "b": "b00"}))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("rules", ["bins=True", "bins=[-9, -0.1, 0.3, 1 / 3, 9], fixed=True", "bins=9"])
def test_values_on_a_cut_and_special_codes(data, rules, dtype):
    z = data.z.mask(data.index % 10 == 0, -99).mask(data.index % 10 == 1)
    result = search(f"y ~ Merge(z, {rules}, special=[-99, 77], missing='alone') + a + b", data.assign(z=z))
    cuts = np.array(result.selection.cuts["z"], float)
    z = np.array(
        [*cuts, *np.nextafter(cuts, 99), *np.nextafter(cuts, -99), -99, 77, -1e9, 1e9, np.nan], dtype
    )
    expected = assert_ships(result, pd.DataFrame({"z": z, "a": "a00", "b": "b00"}))
    assert dtype == "float32" or expected[0] != expected[len(cuts)]


def test_a_special_code_that_is_text(data):
    data = data.assign(z=data.z.astype(object).mask(data.index % 10 == 0, "refused"))
    result = search("y ~ Merge(z, bins=[0, 0.3], special=['refused']) + a + b", data)
    new = pd.DataFrame({"z": ["refused", 0.3, 0.31, None], "a": "a00", "b": "b00"})
    expected = assert_ships(result, new, [in_sqlite])
    as_text = new.assign(z=["refused", "0.3", "0.31", None])
    np.testing.assert_allclose(in_duckdb(result.selection.to_sql("duckdb"), as_text), expected)


@pytest.mark.parametrize("fitted, dtype", [("float64", "float32"), ("float32", "float64")])
def test_fractions_as_levels(data, fitted, dtype):
    result = search("y ~ Merge(k) + b", data.assign(k=(data.a_code / 10).astype(fitted)))
    new = pd.DataFrame({"k": np.array([0, 0.1, 0.3, 0.35], dtype), "b": "b00"})
    assert np.isnan(assert_ships(result, new)).tolist() == [False, False, False, True]


@pytest.mark.parametrize("rules", ["bins=True", "ordered=True, unseen='base'", "unseen='nan'"])
def test_dates(data, rules):
    result = search(f"y ~ Merge(day, {rules}) + b", data.assign(day=DAYS[data.a_code]))
    days = pd.Series([*DAYS, *result.selection.cuts.get("day", []), pd.Timestamp("2020-01-01"), pd.NaT])
    new = pd.DataFrame(
        {"day": pd.concat([days, days + pd.Timedelta(seconds=1)], ignore_index=True), "b": "b00"}
    )
    expected = assert_ships(result, new)[: len(days)]
    as_text = pd.DataFrame({"day": days.dt.strftime("%Y-%m-%d"), "b": "b00"})
    for dialect in (None, "sqlite"):
        np.testing.assert_allclose(in_sqlite(result.selection.to_sql(dialect), as_text), expected)


def test_dates_with_a_time_zone(data):
    days = DAYS.tz_localize("Asia/Tokyo")
    result = search("y ~ Merge(day, bins=True) + b", data.assign(day=days[data.a_code]))
    cuts = pd.Series(result.selection.cuts["day"])
    new = pd.DataFrame(
        {"day": pd.concat([cuts, cuts + pd.Timedelta(hours=1)]).dt.tz_convert("UTC"), "b": "b00"}
    )
    for run, dialect in ((in_sqlite, "sqlite"), (in_duckdb, "duckdb"), (in_duckdb, None)):
        np.testing.assert_allclose(run(result.selection.to_sql(dialect), new), predicted(result, new))


@pytest.mark.parametrize("term", ["Merge(flag)", "flag", "C(flag, Sum):x", "I(flag * x)"])
def test_booleans(data, term):
    result = search(f"y ~ Merge(a) + {term}", data.assign(flag=data.z > 0.3))
    flag = pd.array([True, False, None], "boolean")
    expected = assert_ships(result, pd.DataFrame({"a": "a00", "flag": flag, "x": 1.0}))
    assert expected[0] != expected[1] and np.isnan(expected[2])


def awkward_result(column):
    levels = np.repeat(AWKWARD, 4)
    y = np.repeat(np.arange(len(AWKWARD)) % 3, 4) + np.tile([0, 0.1, 0.2, 0.3], len(AWKWARD))
    return search(f"y ~ Merge(Q({column!r}))", pd.DataFrame({column: levels, "y": y}))


@pytest.mark.parametrize("column", COLUMNS)
def test_awkward_text_stays_text(column):
    result = awkward_result(column)
    expected = assert_ships(result, pd.DataFrame({column: [*AWKWARD, "other", None]}))
    assert np.isfinite(expected).sum() == len(AWKWARD)
    for dialect in ("postgres", "mysql", "bigquery", "snowflake", "spark", "tsql", "oracle", "clickhouse"):
        if (dialect, column) == ("bigquery", "a.b"):  # it would be column b of table a
            with pytest.raises(CatmergeError, match="'a.b' cannot be quoted in bigquery"):
                result.selection.to_sql(dialect)
            continue
        (query,) = sqlglot.parse(f"SELECT {result.selection.to_sql(dialect)}", dialect)
        assert {own.name for own in query.find_all(sqlglot.exp.Column)} == {column}
        listed = [own.name for test in query.find_all(sqlglot.exp.In) for own in test.expressions]
        assert sorted(listed) == sorted(AWKWARD)


def test_text_that_cannot_be_quoted_is_refused(clear):
    selection = search("y ~ Merge(g)", clear.assign(g=clear.g.replace("a", "a\0"))).selection
    with pytest.raises(CatmergeError, match="cannot be quoted in standard SQL"):
        selection.to_sql()


def test_thousands_of_levels():
    level = np.arange(5000) % 2500
    data = pd.DataFrame({"g": level, "y": 9 * (level % 2) + np.cos(np.arange(5000))})
    groups = [list(range(0, 2500, 2)), list(range(1, 2500, 2))]
    assert_ships(search(f"y ~ Merge(g, {groups}, fixed=True)", data), pd.DataFrame({"g": [0, 2499, 2500]}))


@pytest.mark.parametrize(
    "term",
    [
        "np.log(w) + np.exp(z) + np.sqrt(w) + abs(z) + np.log1p(w)",
        "np.log10(w) + np.log2(w + 1) + np.sin(np.pi * z) + np.square(x)",
        "I(n / trials) + I(1 / n) + I(n // 2)",
        "I(x - (z - w)) + I(x / (z * w)) + I(-(x + z) ** 2) + I(w - -2)",
        "I(w ** 0.5) + I(w ** -1) + I((x ** 2) ** 3) + np.power(w, z)",
        "center(x) + standardize(z, ddof=1) + I(center(np.log(w)) ** 2) + standardize(n, False)",
        "I(shift * x) + I(z - shift) + Q('w')",
        "np.maximum(x - 1, 0) + np.clip(z, -1, 1) + np.where(w > 1, w, 0)",
        "I(z > 0.3) + I((x > 0) & ~(w >= 1)) + I(((x > 1) + (z < 0)) * w) + I(b == 'b01') + I(w != 1)",
        "Merge(center(z), bins=6) + C(n // 2)",
    ],
)
def test_numeric_terms(data, term):
    shift, x = np.float64(-2.5), 7  # noqa: F841  (the column hides this x)
    result = step_merge(smf.ols(f"y ~ Merge(a) + {term}", data), criterion="bic")
    new = data[:10].copy()
    new.loc[0, "w"], new.loc[1, "x"], new.loc[2, "z"], new.loc[3, "w"] = -3, np.nan, np.nan, np.nan
    assert_ships(result, new)


def log(x):
    return x**3


@pytest.mark.parametrize(
    "term", ["bs(x, df=4)", "log(w)", "I(x - x.mean())", "np.tanh(x)", "C(b.str.upper())"]
)
def test_terms_that_sql_lacks_are_refused_by_name(data, term):
    result = step_merge(f"y ~ Merge(a) + {term}", data, criterion="bic")
    with pytest.raises(UnsupportedModelError) as refusal:
        result.selection.to_sql()
    assert f"cannot express the term {term}." in str(refusal.value)
    *_, variable = json.loads(result.selection.to_json())["model"]["variables"].values()
    assert (variable["code"], variable["value"]) == (term, None)
    assert result.selection.rate_table().effect.iloc[-1] in result.params.tolist()


def test_other_refusals_of_sql(data, monkeypatch):
    selection = search(smf.probit("hit ~ Merge(a)", data)).selection
    with pytest.raises(UnsupportedModelError, match="inverse of the probit link"):
        selection.to_sql()
    with pytest.raises(CatmergeError, match="Did you mean 'postgres'"):
        selection.to_sql("postgresql")
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ImportError, match="'sql' extra.*pip install sqlglot"):
        selection.to_sql()


@pytest.mark.parametrize("column", ["z", "coded", "day"])
def test_bands_come_back_from_json(data, column):
    data["coded"] = data.z.mask(data.index % 10 == 0, -99).mask(data.index % 10 == 1)
    data["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta((100 * data.z).round(), "D")
    rules = ", special=[-99], missing='level'" if column == "coded" else ""
    result = search(f"y ~ Merge({column}, bins=True{rules}) + a + b", data)
    document = json.loads(text := result.selection.to_json())
    groups, cuts, special = (
        own[column] for own in (read_groups(text), document["cuts"], document["special"])
    )
    assert document["version"] == 2 and cuts and len(groups) > 1 and special == [-99] * bool(rules)
    again = smf.ols(
        f"y ~ Merge({column}, groups, bins=cuts{', special=special' * bool(rules)}) + a + b", data
    )
    assert again.fit().fittedvalues.tolist() == pytest.approx(result.fittedvalues.tolist())


@pytest.mark.parametrize("right", ["Merge(a) + b + x", "0 + Merge(C(a, Sum)) * b + x:b"])
@pytest.mark.parametrize("criterion", ["bic", "predictive"])
def test_points_add_up_to_the_score_of_the_odds(data, right, criterion):
    result = search(f"wins + losses ~ {right}", data, family=F.Binomial(), criterion=criterion)
    chance = result.predict(data).to_numpy()
    card = result.selection.scorecard(pdo=40, points=500, odds=20)
    assert added_up(card, "points", data) == pytest.approx(500 + 40 * np.log2((1 - chance) / chance / 20))


@pytest.mark.parametrize("form", ["single", "grouped", "frequencies", "boolean"])
def test_weight_of_evidence(data, form):
    cells = data.groupby(["a", "b"], as_index=False).hit.agg(wins="sum", n="size")
    model = {
        "single": lambda: smf.logit("hit ~ Merge(a) + b", data),
        "boolean": lambda: smf.glm("I(hit == 0) ~ Merge(a) + b", data, family=F.Binomial()),
        "grouped": lambda: smf.glm("wins + I(n - wins) ~ Merge(a) + b", cells, family=F.Binomial()),
        "frequencies": lambda: smf.glm(
            "hit ~ Merge(a) + b",
            (counts := data.groupby(["a", "b", "hit"], as_index=False).size()),
            family=F.Binomial(),
            freq_weights=counts["size"],
        ),
    }[form]()
    selection = search(model).selection
    card = selection.scorecard().set_index(["term", "group"])
    for name in "ab":
        shares = pd.crosstab(selection.transform(data)[name], data.hit, normalize="columns")
        woe = np.log(shares[0] / shares[1])
        assert card.woe[name].to_dict() == pytest.approx(woe.to_dict())
        assert card.iv[name].sum() == pytest.approx(((shares[0] - shares[1]) * woe).sum())
    assert card.loc[("base", ""), ["count", "events"]].tolist() == pytest.approx([500, data.hit.sum()])


def test_scorecard_refusals(data):
    for model in (smf.ols("y ~ Merge(a)", data), smf.probit("hit ~ Merge(a)", data)):
        with pytest.raises(UnsupportedModelError, match="needs a logit.*rate_table"):
            search(model).selection.scorecard()
    selection = search(smf.logit("hit ~ Merge(a)", data)).selection
    for wrong in ({"pdo": 0}, {"odds": -1}, {"points": np.nan}, {"pdo": "20"}):
        with pytest.raises(CatmergeError, match=f"{next(iter(wrong))}=.* must be a"):
            selection.scorecard(**wrong)


def test_shipping_from_a_file_without_rows_or_numba(data, tmp_path):
    formula = "hit ~ Merge(C(a, Sum), unseen='typical') * b + Merge(x, bins=5) + center(z)"
    first, second = (search(formula, data, family=F.Binomial(), criterion="predictive") for _ in range(2))
    second.save(tmp_path / "fit.pickle", remove_data=True)
    shipped = "s.rate_table().to_csv() + s.scorecard().to_csv() + s.to_sql() + s.to_json()"
    code = f"import sys, statsmodels.api as sm; s = sm.load(sys.argv[1]).selection; print({shipped}, end='')"
    command = [sys.executable, "-c", f"{code}; assert 'numba' not in sys.modules", tmp_path / "fit.pickle"]
    s = first.selection
    expected = s.rate_table().to_csv() + s.scorecard().to_csv() + s.to_sql() + s.to_json()
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == expected


def test_version_1_results_say_to_search_again():
    result = opened("logit")
    selection = result.selection
    for call in (selection.rate_table, selection.to_sql, selection.scorecard, lambda: selection.validate({})):
        with pytest.raises(CatmergeError, match="version 1.*Search again"):
            call()
    assert json.loads(selection.to_json())["model"] is None
    assert_ships(search(result), opened("new")[["region", "x"]])
    result.save(saved := io.BytesIO(), remove_data=True)
    assert sm.load(io.BytesIO(saved.getvalue())).selection.groups == selection.groups
