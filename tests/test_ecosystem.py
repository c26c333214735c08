"""Other tools on our results, missing extras, and the package's own layering."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import catmerge
from catmerge import step_merge

LAYERS = [
    "errors",
    "_storage",
    "_core",
    "_score",
    "_search",
    "_reference",
    "_formula",
    "_families",
    "_prepare",
    "_refit",
    "_result",
    "_distributed",
    "_api",
    "sklearn",
    "__init__",
    "__main__",
]
PACKAGE = Path(catmerge.__file__).parent


def test_marginaleffects(data):
    marginaleffects = pytest.importorskip("marginaleffects", "0.5")  # older NumPy brings an older one

    data = data[["y", "a", "x"]].astype({"a": "category"})
    result = step_merge("y ~ Merge(C(a)) + x", data)
    assert marginaleffects.avg_slopes(result, variables="x")["estimate"][0] == pytest.approx(
        result.params["x"]
    )
    contrasts = pl.DataFrame(marginaleffects.avg_comparisons(result, variables="a").to_dict())["estimate"]
    assert sorted(contrasts) == pytest.approx(sorted(result.selection.table().effect[1:]))


def test_stargazer(data):
    from stargazer.stargazer import Stargazer

    result = step_merge("y ~ Merge(C(a)) + x", data)
    html = Stargazer([result]).render_html()
    assert result.params.index[1] in html and f"{result.params.iloc[1]:.3f}" in html


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment, check=True
    ).stdout


def test_missing_extras_name_the_install_command():
    code = """
import sys
sys.modules["matplotlib"] = sys.modules["sklearn"] = None
from catmerge import step_merge
data = {"g": list("aaabbbccc"), "y": [1, 2, 3, 1, 3, 2, 11, 12, 13]}
lasso = lambda: step_merge("y ~ g", data, method="lasso")
for call in (step_merge("y ~ g", data).selection.plot, lasso, lambda: __import__("catmerge.sklearn")):
    try:
        call()
    except ImportError as error:
        print(str(error).split("Run: ")[1])
"""
    assert run_python(code).splitlines() == [
        "pip install matplotlib",
        "pip install scikit-learn",
        "pip install scikit-learn",
    ]


def test_merge_alone_imports_nothing_heavy():
    modules = run_python("import sys; from catmerge import Merge; print(*sys.modules)").split()
    assert not {"numba", "sklearn", "matplotlib"} & set(modules)


def test_threads_change_nothing():
    code = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from workloads import planted
workload = planted(0, 200_000, [40, 30, 20, 10], 0.05, [1, 1], "Poisson")
selection = workload.search(criterion="bic").selection
print(repr(selection.value), selection.groups)
"""
    one, four = (run_python(code, NUMBA_NUM_THREADS=count) for count in "14")
    assert one == four and np.isfinite(float(one.split()[0]))


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: str(path.relative_to(PACKAGE))
)
def test_imports_go_one_way(path):
    parts = path.relative_to(PACKAGE).with_suffix("").parts
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level == len(parts) and node.module:
            assert LAYERS.index(node.module.split(".")[0]) <= LAYERS.index(parts[0])
        elif isinstance(node, ast.Import | ast.ImportFrom) and parts[0] in (
            "_core",
            "_score",
            "_search",
            "_reference",
        ):
            names = (
                [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
            )
            assert not {name.split(".")[0] for name in names} & {"pandas", "patsy", "statsmodels"}
