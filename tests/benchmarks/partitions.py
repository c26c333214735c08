"""Poisson rows in Parquet, fitted on a local Dask cluster. ROWS=10,30 chooses the millions of rows."""

import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

from catmerge import step_merge
from measure import SEED

FORMULA = "claims ~ Merge(region) + Merge(brand) + Merge(age, bins=True) + C(fuel)"
LEVELS = {"region": 200, "brand": 50, "age": 70, "fuel": 3}
N_WORKERS, PER_FILE = 3, 500_000
# By default Dask's workers return each freed array to the system, and then pay to fault its pages in again.
_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": 2**28, "MALLOC_MMAP_THRESHOLD_": 2**25, "NUMBA_NUM_THREADS": 1}


def _write(number, folder):
    rng = np.random.default_rng([SEED, number])
    data = pd.DataFrame({name: rng.integers(n, size=PER_FILE, dtype=np.int16) for name, n in LEVELS.items()})
    eta = -2 + 0.2 * (data.region % 4) + 0.2 * (data.brand % 3) + 0.4 * (data.age < 10) + 0.1 * data.fuel
    data["years"] = rng.uniform(0.1, 1, PER_FILE).astype(np.float32)
    data["claims"] = rng.poisson(data.years * np.exp(eta)).astype(np.int16)
    data.to_parquet(Path(folder) / f"{number:04}.parquet", use_dictionary=False)


def _peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts in KiB


def partitions():
    """Seconds for the whole call from Parquet, and each process's peak memory so far."""
    import dask
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    def search(data):
        return step_merge(FORMULA, data, family=sm.families.Poisson(), exposure="years", progress=False)

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "memory_limit": "4GB"}
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": _ENVIRONMENT}),
        LocalCluster(n_workers=N_WORKERS, **local) as cluster,
        Client(cluster) as client,
    ):
        for turn, millions in enumerate(map(int, os.environ.get("ROWS", "10,30,100").split(","))):
            with tempfile.TemporaryDirectory() as folder:
                client.gather(client.map(_write, range(millions * 10**6 // PER_FILE), folder=folder))
                data = dd.read_parquet(sorted(map(str, Path(folder).iterdir())))
                if not turn:  # every process loads its kernels
                    search(data.partitions[:N_WORKERS])
                started, busy = time.perf_counter(), _cpu_seconds(client)
                result = search(data)
                yield {
                    "million rows": millions,
                    "s": time.perf_counter() - started,
                    "CPU s": _cpu_seconds(client) - busy,
                    "driver GB": _peak_gigabytes(),
                    "workers GB": ", ".join(f"{own:.2f}" for own in client.run(_peak_gigabytes).values()),
                    "groups": [len(own) for own in result.selection.groups.values()],
                }


def _cpu_seconds(client):
    return time.process_time() + sum(client.run(time.process_time).values())


SECTIONS = [partitions]
