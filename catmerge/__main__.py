"""A quick start on data that ships with statsmodels: python -m catmerge"""

import statsmodels.api as sm
import statsmodels.formula.api as smf

from . import Merge, step_merge  # noqa: F401  (the formula looks Merge up here)

if __name__ == "__main__":
    data = sm.datasets.grunfeld.load_pandas().data
    best = step_merge(smf.ols("invest ~ Merge(C(firm)) + value + capital", data).fit())
    print(best.summary(), best.selection, sep="\n\n")
