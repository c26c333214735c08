"""Loss on held-out rows of real data, beside other learners. Run it on one thread to compare times."""

import time
from functools import partial
from importlib.util import find_spec

import numpy as np

import learners
import tasks


def _ours(task, train, **options):
    result = task.fit(train, **options)
    return result.predict, len(result.params)


def _over_folds(task, learner):
    """The mean loss and size, and the median time."""
    losses, sizes, times = [], [], []
    for train, test in task.folds():
        started = time.perf_counter()
        predict, size = learner(task, train)
        times.append(time.perf_counter() - started)
        losses.append(task.loss(test, predict(test)))
        sizes.append(size or np.nan)
    return np.mean(losses), np.mean(sizes), np.median(times)


def _measure(name, task, learner):
    loss, size, seconds = _over_folds(task, learner)
    return {"loss": f"{loss:.5f}", "share": tasks.share(name, loss), "parameters": size, "s": seconds}


def small_tasks():
    """The share of the reference model's gain that each criterion keeps."""
    loaded = {name: task for name in tasks.SMALL if (task := tasks.load(name))}
    for criterion in ("aic", "ebic", "credible", "predictive"):
        learner = partial(_ours, criterion=criterion)
        shares = {name: _measure(name, task, learner)["share"] for name, task in loaded.items()}
        yield {"criterion": criterion, "mean": np.mean(list(shares.values()))} | shares


def large_tasks():
    """Mean deviance, its share of the reference model's gain, the model's size, and seconds a fold."""
    for name in tasks.LARGE:
        if (task := tasks.load(name)) is None:
            continue
        entries = {criterion: partial(_ours, criterion=criterion) for criterion in ("credible", "predictive")}
        if name == "fremtpl":
            entries["predictive, with pairs"] = partial(_ours, criterion="predictive", scope="~ .**2")
        entries |= {"EBM": learners.ebm, "gradient boosting": learners.boosting}
        entries |= {"optbinning": learners.binning} if name == "credit" else {}
        entries |= {} if task.banded else {"GPBoost": learners.mixed_model}
        for title, learner in entries.items():
            try:
                yield {"task": name, "model": title} | _measure(name, task, learner)
            except ImportError:
                continue


def scorecards():
    """Mean deviance (parameters or bins) on further binary tasks with numbers to cut."""
    entries = {criterion: partial(_ours, criterion=criterion) for criterion in ("credible", "predictive")}
    entries |= {"optbinning": learners.binning} if find_spec("optbinning") else {}
    for name, task in tasks.scorecards():
        found = {title: _over_folds(task, learner) for title, learner in entries.items()}
        yield {"data": name} | {title: f"{loss:.4f} ({size:.0f})" for title, (loss, size, _) in found.items()}


SECTIONS = [small_tasks, large_tasks, scorecards]
