"""Other packages, timed from data in memory to a chosen model. Each gives None if it is not installed."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from patsy import dmatrix

from workloads import bic


def _plain(workload):
    """The workload's columns, evaluated and named y, f0, f1, ..., x0, x1, ... and off."""
    data = workload.data
    numbers = np.asarray(dmatrix(" + ".join(["0", workload.response, *workload.numerics]), data))
    columns = {"y": numbers[:, 0]} | {
        f"f{i}": pd.factorize(data[name])[0] for i, name in enumerate(workload.factors)
    }
    columns |= {f"x{i}": column for i, column in enumerate(numbers[:, 1:].T)}
    return pd.DataFrame(columns | {"off": data[workload.offset].to_numpy() if workload.offset else 0.0})


def _run_r(workload, body, rscript="Rscript", timeout=300):
    """The numbers that some R code prints. It sees the data as d, and its formula as f."""
    if shutil.which(rscript) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        _plain(workload).to_csv(Path(folder) / "d.csv", index=False)
        family = (workload.family or "gaussian").lower()
        script = f"""
            d <- read.csv("d.csv"); family <- {family}()
            factors <- grep("^f", names(d), value=TRUE); numerics <- grep("^x", names(d), value=TRUE)
            d[factors] <- lapply(d[factors], factor); f <- reformulate(c(factors, numerics), "y")
            seconds <- function(code) {{ t <- Sys.time(); code; as.numeric(Sys.time() - t, units="secs") }}
            {body}"""
        (Path(folder) / "peer.R").write_text(script)
        try:
            done = subprocess.run(
                [rscript, "peer.R"], cwd=folder, capture_output=True, text=True, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            return None
    return [float(number) for number in done.stdout.split()] if done.returncode == 0 else None


def r_step(workload):
    """Seconds for step() on a fitted model, and its final deviance."""
    fit = "glm(f, family, d, offset=off)" if workload.family else "lm(f, d)"
    return _run_r(
        workload, f"m <- {fit}; cat(seconds(s <- step(m, trace=0)), format(deviance(s), digits=15))"
    )


def leaps(workload):
    """Seconds for the best subset of every size, and the sum of their RSS."""
    search = "leaps::regsubsets(as.matrix(d[numerics]), d$y, nvmax=length(numerics))"
    figures = "if (once() > 2) last else min(once(), once()), format(sum(summary(s)$rss), digits=15)"
    once = f"once <- function() last <<- seconds(s <<- {search})"
    return _run_r(workload, f"library(leaps); {once}; cat({figures})")


def smurf(workload):
    """Seconds for the fused lasso with its penalty chosen by BIC, and the BIC of a refit of its groups."""
    body = """
        suppressMessages(library(smurf))
        terms <- c(sprintf("p(%s, pen='gflasso')", factors), sprintf("p(%s, pen='none')", numerics))
        cat(seconds(m <- glmsmurf(reformulate(terms, "y"), family, d, offset=d$off, lambda="is.bic",
                                  pen.weights="glm.stand", control=list(ncores=1))), "")
        for (name in factors) cat(c(0, round(coef(m)[paste0(name, levels(d[[name]])[-1])], 7)), "")"""
    numbers = _run_r(workload, body, os.environ.get("SMURF_RSCRIPT", "Rscript"), timeout=120)
    return numbers and (numbers[0], _refit_bic(workload, np.array(numbers[1:])))


def _refit_bic(workload, effects):
    recoded, first = {}, 0
    for name in workload.factors:
        codes, levels = pd.factorize(workload.data[name])
        recoded[name], first = np.round(effects[first : first + len(levels)], 9)[codes], first + len(levels)
    return bic(type(workload)(**vars(workload) | {"data": workload.data.assign(**recoded)}).yardstick())


def cluster_learn(workload, unmerged, multiple):
    """Seconds for ClusterLearn at a multiple of the penalty that matches BIC, and a getter of its BIC.

    CLUSTERLEARN names its compiled library.
    """
    if "CLUSTERLEARN" not in os.environ or workload.family == "Poisson":
        return None
    data, binary = _plain(workload), workload.family == "Binomial"
    codes = np.ascontiguousarray(data.filter(regex="^f"), np.int32)
    x = data.filter(regex="^x")
    x = [np.ascontiguousarray((x - x.mean()) / x.std())] if x.shape[1] else []
    y = (
        (2 * data.y - 1).to_numpy(np.int32)
        if binary
        else ((data.y - data.y.mean()) / np.sqrt(unmerged.scale)).to_numpy(copy=True)
    )
    sizes = np.array([*(codes.max(axis=0) + 1), *(own.shape[1] for own in x)], np.int32)
    penalty = np.array([multiple * np.log(len(y)) / len(y) * (0.5 if binary else 1)])
    nothing, ridge, effects = np.zeros(1), np.full(1, 1e-10), np.zeros(sizes.sum() + 1)
    arguments = [len(y), codes.shape[1], *(own.shape[1] for own in x), codes, *x, y, 50, codes, *x, y]
    arguments += [nothing, 1, penalty, len(penalty), ridge, 1, sizes, np.zeros(sizes.sum()), effects]
    solver = getattr(
        ctypes.CDLL(os.environ["CLUSTERLEARN"]), f"BCD{'_classfier' * binary}{'_continuous' * bool(x)}_solve"
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # it writes a log where it runs
        started = time.perf_counter()
        solver(*(own if isinstance(own, int) else own.ctypes.data_as(ctypes.c_void_p) for own in arguments))
        seconds = time.perf_counter() - started
    return seconds, lambda: _refit_bic(workload, effects)
