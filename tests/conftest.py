import os

# The tests are small, and several workers that each start a BLAS thread pool only slow one another.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pandas as pd
import pytest
from hypothesis import settings

from oracle import simulate

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture
def data():
    return simulate(0, rows=400, levels=(6, 3), spread=1.0)


@pytest.fixture
def tiny():
    return pd.DataFrame({"g": list("aabbcc"), "y": [0, 0, 2, 3, 4, 2], "x": [1, 2, 3, None, 5, 7]})
