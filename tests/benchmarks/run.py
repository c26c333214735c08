"""The benchmarks, as Markdown tables: python tests/benchmarks/run.py [section ...]

Ratios compare figures from the same run. Peers are measured where they are found: R's step and leaps
on the PATH, smurf with SMURF_RSCRIPT, ClusterLearn's compiled library at CLUSTERLEARN, and the
packages interpret-core, gpboost and optbinning.
"""

import io
import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats

import cliffs
import defaults
import heldout
import partitions
import peers
import workloads
from catmerge import add1, drop1, stability, step, step_merge
from catmerge._search import budgets
from measure import SEED, peak_megabytes, show, timed
from workloads import Workload, bic, confounded, planted

GRID = [(i, i + 1) for i in range(500) if (i + 1) % 25] + [(i, i + 25) for i in range(475)]


def available(names):
    return ((name, workload) for name in names if (workload := workloads.load(name)) is not None)


def standard():
    """Search and whole call as shares of one unmerged fit, for BIC and the default criterion."""
    for name, workload in available([*workloads.STANDARD, *workloads.FURTHER]):
        _, yardstick = timed(workload.yardstick)
        peer, _, search_target, call_target = workloads.STANDARD.get(name, [None] * 4)
        row = {"workload": name, "yardstick s": yardstick}
        for criterion in ("bic", "credible"):
            runs = [timed(lambda: workload.search(criterion=criterion), 1) for _ in range(3)]
            search = min(result.selection.timings["search"] for result, _ in runs)
            row |= {
                f"{criterion} search": search / yardstick,
                f"{criterion} call": min(t for _, t in runs) / yardstick,
            }
            if criterion == "bic":
                result = runs[-1][0]
                found = {
                    "BIC": bic(result),
                    "best peer": peer,
                    "proved": "yes" if result.selection.optimal else "no",
                }
                found |= {
                    "ms by phase": "/".join(f"{1000 * t:.0f}" for t in result.selection.timings.values())
                }
        yield (
            row
            | {"targets": search_target and f"{search_target}, {call_target}"}
            | found
            | {"peak MB": peak_megabytes(workload.search)}
        )


def clusterlearn():
    """Our search beside ClusterLearn at one penalty, which it is handed, and at 15 penalties."""
    for name, workload in available(workloads.STANDARD):
        unmerged = workload.yardstick() if "CLUSTERLEARN" in os.environ else None
        if singles := [own for _ in range(3) if (own := peers.cluster_learn(workload, unmerged, 1.0))]:
            single = min(singles, key=lambda own: own[0])
            # One call returns one grouping, so choosing among 15 by BIC takes 15 calls.
            path = sum(peers.cluster_learn(workload, unmerged, own)[0] for own in np.geomspace(1 / 32, 4, 15))
            results = [workload.search(criterion="bic") for _ in range(3)]
            ours = min(result.selection.timings["search"] for result in results)
            with mock.patch.object(budgets, "RESTARTS", 0):
                firsts = [workload.search(criterion="bic") for _ in range(3)]
            yield {
                "workload": name,
                "search s": ours,
                "1 penalty s": single[0],
                "15 penalties s": path,
                "share of 1": ours / single[0],
                "share of 15": ours / path,
                "its BIC - ours": round(single[1]() - bic(results[0]), 2) + 0.0,
                "no restart, share of 1": min(own.selection.timings["search"] for own in firsts) / single[0],
                "no restart, its BIC - ours": round(single[1]() - bic(firsts[0]), 2) + 0.0,
            }


def smurf():
    """Our whole call beside smurf."""
    for name, workload in available(["diamonds", "datacar", "doctor_visits"]):
        if peer := peers.smurf(workload):
            result, ours = timed(lambda: workload.search(criterion="bic"))
            yield {
                "workload": name,
                "call s": ours,
                "smurf s": peer[0],
                "its BIC - ours": peer[1] - bic(result),
            }


def stepwise():
    """step() beside R's, on unmerged factors. "Final fit" is statsmodels fitting the chosen formula."""
    for name, workload in available(["ames", "lending", "datacar", "syn_gauss", "flights"]):
        result, call = timed(
            lambda: step(workload.formula("C({})"), data=workload.data, **workload.arguments())
        )
        _, final = timed(lambda: workload.model(str(result.selection.formula)).fit())
        timings = result.selection.timings
        row = {
            "workload": name,
            "search s": timings["search"],
            "call / final fit": call / final,
            "call / own refit": sum(timings.values()) / timings["refit"],
        }
        if peer := peers.r_step(workload):
            same = np.isclose(peer[1], result.selection.path["deviance"].iloc[-1], rtol=1e-6)
            row |= {
                "R s": peer[0],
                "times faster": peer[0] / timings["search"],
                "same deviance": "yes" if same else "no",
            }
        yield row


def subsets():
    """Best subsets of every size among 30 numeric terms, final fit aside, beside leaps."""
    for number, (signals, correlation) in enumerate([(0, 0.0), (5, 0.5), (15, 0.8), (30, 0.3)]):
        rng = np.random.default_rng([SEED, number])
        x = np.sqrt(1 - correlation) * rng.normal(size=(1000, 30)) + np.sqrt(correlation) * rng.normal(
            size=(1000, 1)
        )
        data = pd.DataFrame(x).add_prefix("x")
        workload = Workload(
            data.assign(y=0.2 * x[:, :signals].sum(axis=1) + rng.normal(size=1000)), "y", [], list(data)
        )
        result, seconds = timed(
            lambda: step(workload.formula(), data=workload.data, method="exhaustive", progress=False)
        )
        seconds -= result.selection.timings["refit"]
        row = {"true terms": signals, "correlation": correlation, "s": seconds}
        if peer := peers.leaps(workload):
            same = np.isclose(peer[1], result.selection.by_size["deviance"].iloc[1:].sum(), rtol=1e-9)
            row |= {
                "leaps s": peer[0],
                "ours / leaps": row["s"] / peer[0],
                "same RSS": "yes" if same else "no",
            }
        yield row


def proofs():
    """method="exhaustive" by BIC: the whole call, median and worst over the cases."""
    ames = workloads.load("ames")
    five = replace(
        ames,
        factors=["Neighborhood", "MS_SubClass", "Overall_Cond", "Foundation", "Sale_Condition"],
        numerics=["np.log(Gr_Liv_Area)", "Year_Built"],
    )
    cases = {
        "10,000 levels, no covariate, 200,000 rows": [planted(SEED, 200_000, [10_000], 0.5)],
        "50 levels, 3 confounded covariates": [confounded([SEED, g], 50, 5000, g, 0.3) for g in range(1, 13)],
        "25 levels, Poisson, 3 covariates": [
            confounded([SEED, g], 25, 5000, g, 0.3, "Poisson") for g in range(1, 7)
        ],
        "25 levels, binomial, 3 covariates": [
            confounded([SEED, g], 25, 5000, g, 0.3, "Binomial") for g in range(1, 7)
        ],
        "Ames, 5 factors, 65 levels": [five],
        "syn_gauss, 250 levels": [workloads.load("syn_gauss")],
        "ames, 94 levels": [ames],
    }
    for name, own in cases.items():
        runs = [
            timed(lambda: case.search(method="exhaustive", criterion="bic", time_limit=120), 1)
            for case in own
        ]
        seconds, proved = [t for _, t in runs], sum(result.selection.optimal for result, _ in runs)
        yield {
            "problem": name,
            "proved": f"{proved} of {len(runs)}",
            "median s": np.median(seconds),
            "worst s": max(seconds),
            "BIC": f"{bic(runs[0][0]):.3f}" if len(runs) == 1 else "",
        }


def scale():
    """The whole call from a formula, against statsmodels fitting the chosen model on recoded columns."""
    cases = [(rows, [5000, 50, 50], family) for family in (None, "Poisson") for rows in (100_000, 1_000_000)]
    cases += [
        (1_000_000, [40_000], None),
        (100_000, [10] * 100, None),
        (300, [5], None),
        (300, [5], "Poisson"),
    ]
    for rows, sizes, family in cases:
        workload = planted(
            SEED,
            rows,
            sizes,
            0.15 if len(sizes) > 3 else 0.8,
            [0.3, -0.2, 0.1][: 1 if rows < 1000 else 3],
            family,
        )
        repeats = 20 if rows < 1000 else 4
        result, call = timed(workload.search, repeats)
        # Bare categorical columns are patsy's fastest input.
        recoded = replace(workload, data=result.selection.transform(workload.data))
        floor = lambda: recoded.model(recoded.formula("{}")).fit()
        yield {
            "rows": f"{rows:,}",
            "levels": "100 x 10" if len(sizes) > 3 else " + ".join(map(str, sizes)),
            "family": family or "Gaussian",
            "call s": call,
            "time ratio": call / timed(floor, repeats)[1],
            "peak MB": (peak := peak_megabytes(workload.search)),
            "memory ratio": peak / peak_megabytes(floor),
            "summary s": timed(lambda: str(result.summary()))[1],
            "predict one s": timed(lambda: result.predict(workload.data[:1]))[1],
        }


def _entries(workload):
    data, formula, arguments = workload.data, workload.formula(), workload.arguments()
    unfitted = workload.model(formula)
    fitted, result, saved = workload.model(formula).fit(), workload.search(), io.BytesIO()
    result.save(saved)
    with_rules = lambda rules: (
        lambda: step_merge(workload.formula(f"Merge({{}}, {rules})"), data, **arguments)
    )
    methods = ("auto", "exhaustive", "ordered", "stepwise", "lasso", "ordered-lasso")
    return {
        "fitted model": lambda: step_merge(fitted),
        "unfitted model": lambda: step_merge(unfitted),
        **{f"formula, {method}": lambda method=method: workload.search(method=method) for method in methods},
        "forward": lambda: workload.search(direction="forward"),
        "both directions": lambda: workload.search(direction="both"),
        "interaction": lambda: step_merge(formula + " + Merge(C(f1)):x1", data, **arguments),
        "size rules": with_rules("min_share=0.15, max_groups=3"),
        "holdout": lambda: workload.search(holdout=0.5),
        "step": lambda: step(fitted),
        "add1 and drop1": lambda: (add1(fitted, "~ . + x1:x2"), drop1(fitted)),
        "predict": lambda: result.predict(data),
        "save": lambda: result.save(io.BytesIO()),
        "load": lambda: sm.load(io.BytesIO(saved.getvalue())),
        "table": result.selection.table,
        "transform": lambda: result.selection.transform(data),
        "stability, per subsample": lambda: stability(result, 100, progress=False),
    }


def entries():
    """Every public entry, as a share of one unmerged fit: two 10-level factors and two covariates."""
    columns = {}
    for family in (None, "Poisson"):
        for rows in (1000, 200_000):
            workload = planted(SEED, rows, [10, 10], 0.3, [0.3, 0.1], family)
            yardstick = timed(workload.yardstick)[1]
            shares = {
                name: timed(call)[1] / yardstick / (100 if "stability" in name else 1)
                for name, call in _entries(workload).items()
            }
            columns[f"{family or 'Gaussian'}, {rows:,} rows"] = {"yardstick s": yardstick} | shares
    yield from pd.DataFrame(columns).rename_axis("entry").reset_index().to_dict("records")


def subsamples():
    """stability() with 100 subsamples, against 100 searches and one final fit."""
    for name, workload in available(["ames", "wages", "lending", "diamonds", "syn_gauss"]):
        results = [workload.search() for _ in range(3)]
        phase = {
            key: min(result.selection.timings[key] for result in results)
            for key in ("search", "proof", "refit")
        }
        seconds = timed(lambda: stability(results[0], 100, progress=False), 2)[1]
        yield {
            "workload": name,
            "s": seconds,
            "share, with proofs": seconds / (100 * (phase["search"] + phase["proof"]) + phase["refit"]),
            "share, search phase alone": seconds / (100 * phase["search"] + phase["refit"]),
        }


def merge(formula, data):
    return step_merge(formula, data)  # from here, where the formula's names are in sight


def rules():
    """The whole call with an order or a map, against the same factor unrestricted, on 100,000 rows."""
    rng = np.random.default_rng(SEED)
    for levels, rule, effect in [
        (200, "ordered=True", lambda g: g // 40),
        (200, "monotone='increasing'", lambda g: g // 40),
        (500, "neighbors=GRID", lambda g: (g % 25 > 12) + 2 * (g >= 250)),
    ]:
        data = pd.DataFrame({"g": rng.integers(levels, size=100_000), "x": rng.normal(size=100_000)})
        data["y"] = 0.3 * effect(data.g) + data.x + rng.normal(size=len(data))
        free, ruled = (
            timed(partial(merge, f"y ~ Merge(g, {own}) + x", data), 5)[1] for own in ("ordered=False", rule)
        )
        yield {
            "levels": levels,
            "rule": rule.split("=")[0],
            "call s": ruled,
            "unrestricted s": free,
            "ratio": ruled / free,
        }


def criteria():
    """One Gaussian factor, 50 rows a level, 300 runs: share with the true grouping (estimation error).

    The error is the mean squared error of the level effects, where leaving them unmerged scores 1.
    """
    truths = {
        "noise, 5 levels": np.zeros(5),
        "noise, 12 levels": np.zeros(12),
        "noise, 50 levels": np.zeros(50),
        "5 groups 10 s.e. apart, 50 levels": 10.0 * (np.arange(50) % 5),
        "5 groups 4 s.e. apart, 50 levels": 4.0 * (np.arange(50) % 5),
        "all differ (s.d. 2 s.e.), 50 levels": 2 * stats.norm.ppf((np.arange(50) + 0.5) / 50),
    }
    for name, effects in truths.items():
        level, rng = np.repeat(np.arange(len(effects)), 50), np.random.default_rng(SEED)
        true_groups = sorted(np.flatnonzero(effects == value).tolist() for value in set(effects))
        samples = [{"g": level, "y": rng.normal(effects[level], np.sqrt(50))} for _ in range(300)]
        row = {"truth": name}
        for criterion in ("aic", "bic", "ebic", "credible"):
            results = [step_merge("y ~ Merge(g)", data, criterion=criterion) for data in samples]
            share = np.mean([result.selection.groups["g"] == true_groups for result in results])
            error = np.mean([(result.fittedvalues - effects[level]) ** 2 for result in results])
            row[criterion] = f"{share:.2f} ({error:.2f})"
        yield row


def methods():
    """Each method on real data: BIC above the lowest of them (seconds for the call)."""
    choices = {
        "auto": {},
        "ordered": {"method": "ordered"},
        "ordered-lasso": {"method": "ordered-lasso", "criterion": None},
    }
    choices |= {f"stepwise, {way}": {"direction": way} for way in ("backward", "forward", "both")}
    columns = {}
    for name, workload in available(["ames", "wages", "doctor_visits", "lending"]):
        runs = [
            timed(lambda: workload.search(**{"criterion": "bic", "time_limit": 20} | own), 1)
            for own in choices.values()
        ]
        lowest = min(bic(result) for result, _ in runs)
        columns[name] = [
            f"{bic(r) - lowest:.1f} ({'stopped at ' * bool(r.selection.stopped)}{t:.2g})" for r, t in runs
        ]
    yield from pd.DataFrame({"method": list(choices)} | columns).to_dict("records")


_NEW_PROCESS = """
import time, statsmodels.api as sm, statsmodels.formula.api as smf
data = sm.datasets.anes96.load_pandas().data
smf.ols("PID ~ C(income) + age", data).fit()
started = time.perf_counter()
import catmerge
catmerge.step_merge("PID ~ Merge(C(income)) + age", data)
first = time.perf_counter() - started
catmerge.step_merge("PID ~ Merge(educ, neighbors=[(1, 2), (2, 3), (4, 5), (6, 7)]) + age", data)
catmerge.step("PID ~ educ + age + income", data=data, method="exhaustive")
print(first, time.perf_counter() - started)
"""


def startup():
    """Seconds in a new process, beyond what statsmodels has needed."""
    with tempfile.TemporaryDirectory() as cache:
        for state in ("compiling", "cached"):
            done = subprocess.run(
                [sys.executable, "-c", _NEW_PROCESS],
                env=os.environ | {"NUMBA_CACHE_DIR": cache},
                capture_output=True,
                text=True,
                check=True,
            )
            yield dict(
                zip(
                    ["kernels", "import and first call", "with every other kernel"],
                    [state, *map(float, done.stdout.split())],
                    strict=True,
                )
            )


SECTIONS = [
    standard,
    clusterlearn,
    smurf,
    stepwise,
    subsets,
    proofs,
    scale,
    rules,
    subsamples,
    entries,
    startup,
    criteria,
    methods,
    *defaults.SECTIONS,
    *heldout.SECTIONS,
    *cliffs.SECTIONS,
    *partitions.SECTIONS,
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    planted(0, 2000, [30, 30], 0.1, [1]).search(criterion="bic")
    print(f"SEED={SEED}\n")
    for section in [{own.__name__: own for own in SECTIONS}[name] for name in sys.argv[1:]] or SECTIONS:
        print(f"## {section.__name__}\n\n{section.__doc__}\n")
        show(rows) if (rows := list(section())) else print("Not installed.\n")
