"""Timing, memory and tables."""

import os
import time
import tracemalloc

import numpy as np
import pandas as pd

SEED = int(os.environ.get("SEED", np.random.SeedSequence().entropy % 10**6))


def timed(function, repeats=3):
    """The last result, and the least of several times. Slow calls are made once."""
    times = []
    while len(times) < repeats and sum(times) < 8:
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
    return result, min(times)


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def show(rows):
    """Print records as a Markdown table."""

    def cell(value):
        if isinstance(value, float):
            return "" if pd.isna(value) else f"{value:.2f}" if abs(value) >= 1000 else f"{value:.3g}"
        return "" if value is None else str(value)

    table = pd.DataFrame(rows, dtype=object)
    for row in [table.columns, ["---"] * table.shape[1], *table.to_numpy()]:
        print(f"| {' | '.join(map(cell, row))} |")
    print(flush=True)
