"""A saved result, loaded in a new process."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import oracle
from catmerge import CatmergeError, step_merge


@pytest.mark.parametrize("remove_data", [False, True])
def test_loading_in_a_new_process(data, tmp_path, remove_data):
    factor = 3.0  # noqa: F841
    result = step_merge("y ~ Merge(C(a)) + np.abs(factor * x)", data)
    expected = result.predict(pd.DataFrame({"a": ["a03"], "x": [2.0]}))[0]
    result.save(tmp_path / "fit.pickle", remove_data=remove_data)
    code = """
import sys, pandas, statsmodels.api as sm
factor = 9
print(sm.load(sys.argv[1]).predict(pandas.DataFrame({"a": ["a03"], "x": [2.0]}))[0])
"""
    output = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "fit.pickle"], capture_output=True, text=True, check=True
    )
    assert float(output.stdout) == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["wls", "poisson-weighted", "binomial-two-column", "Poisson"])
def test_a_result_saved_without_data_holds_no_rows(kind):
    data = oracle.simulate(0, rows=20_000, levels=(6, 3), spread=1.0).assign(secret="not for the file")
    data.loc[::3, "z"] = np.nan
    model = oracle.build(kind, "Merge(C(a, Sum)) + b + bs(x, df=4) + z", data)
    firms = {"groups": np.arange(len(model.endog)) % 50}
    result = step_merge(model.fit(cov_type="cluster", cov_kwds=firms))
    result.summary()
    expected, table = result.predict(data[1:3]), result.selection.table()
    result.save(saved := io.BytesIO(), remove_data=True)
    assert len(saved.getvalue()) < 25_000 and b"secret" not in saved.getvalue()
    loaded = sm.load(io.BytesIO(saved.getvalue()))
    assert loaded.predict(data[1:3]).tolist() == expected.tolist()
    assert str(loaded.selection) == str(result.selection) and loaded.selection.table().equals(table)
    with pytest.raises(CatmergeError, match="removed by remove_data"):
        step_merge(loaded)


def test_a_given_grouping_loads_in_a_new_process_without_numba(data, tmp_path):
    groups = [["a00", "a01"], ["a02", "a03"]]  # noqa: F841
    result = step_merge("y ~ Merge(a, groups, fixed=True) + x", data)
    assert len(result.params) == 5
    result.save(tmp_path / "fit.pickle")
    code = """
import sys, pandas, statsmodels.api as sm
result = sm.load(sys.argv[1])
print(result.predict(pandas.DataFrame({"a": ["a03"], "x": [2.0]}))[0], "numba" in sys.modules)
"""
    command = [sys.executable, "-c", code, tmp_path / "fit.pickle"]
    mean, has_numba = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert (float(mean), has_numba) == (result.predict(pd.DataFrame({"a": ["a03"], "x": [2.0]}))[0], "False")
