"""The adaptive lasso over integrated dummies, with ridge weights and a cross-validated penalty."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from .._core.arrays import Floats, Ints
from .._core.candidate import Candidate
from .._score.contract import Score
from .._score.design import rest_of
from .._score.products import CrossProducts
from ..errors import import_extra
from .moves import Move
from .outcome import Outcome, Step
from .run import Run
from .trust import leeway

MOST_LEVELS = 12  # "lasso" has a column for each of the 2^(K-1) - 1 ways to split K levels in two
MOST_COLUMNS = 1000  # of the design, for either lasso
N_FOLDS = 10
_N_PENALTIES = 40
_FILTERS = threading.Lock()  # two threads inside catch_warnings would leave each other's filters behind
_MOST_LEEWAY, _MOST_TRIES = 1.05, 5  # past which a quadratic is renewed, and how often for one penalty


def lasso(run: Run, folds: list[np.ndarray], cumulative: bool) -> Iterator[Outcome]:
    """The columns that it counts include the unpenalised ones."""
    space, score, design = run.space, run.rows, run.score.design
    yield (found := Outcome.starting(run.visit(space.smallest)))
    base = score.fit(space.smallest)
    free = np.flatnonzero(
        np.isin(design.term_of, [t for t in base.candidate.terms if not space.factors_of[t]])
    )
    dummies, owner = _dictionary(run, cumulative)
    start = _Whitened(score.quadratic(base), free)
    dummies = dummies * np.abs(_ridge(start, dummies, design.n_rows))

    top = np.abs((start.root @ dummies).T @ start.response).max(initial=0) / design.n_rows
    if top == 0:
        yield replace(found, n_columns=base.rank)
        return
    penalties = top * np.geomspace(1, 1e-5, _N_PENALTIES)
    losses = np.zeros(len(penalties))
    for fold in folds:
        train, test = score.take(rest_of(fold)), score.take(fold)
        path = _path(run, train, base.coef, free, dummies, penalties)
        losses += [test.deviance(coef) for coef, _ in path]
    chosen = int(np.nanargmin(losses))
    *_, (_, weights) = _path(run, score, base.coef, free, dummies, penalties[: chosen + 1])

    selected = np.abs(weights) > 1e-10 * np.abs(weights).max()
    labels = []
    for factor in range(len(space.rules)):
        pattern = dummies[run.effect_span(factor)][:, selected] @ weights[selected]
        ranked = np.sort(pattern)
        labels.append(
            np.searchsorted(ranked[1:][np.diff(ranked) > 1e-7 * np.ptp(ranked)], pattern, side="right")
        )
    terms = space.closure(base.candidate.terms | set(owner[selected].tolist()))
    candidate = Candidate(terms, space.coarse).regroup(dict(enumerate(labels)))
    found = found.then(Step(Move("lasso"), run.visit(candidate, base)))
    yield replace(found, n_columns=base.rank + int(selected.sum()))


def _dictionary(run: Run, cumulative: bool) -> tuple[Floats, Ints]:
    """The penalised columns as combinations of design columns, and the term of each."""
    space, design = run.space, run.score.design
    parts, owner = [np.zeros((design.width, 0))], []
    own: np.ndarray
    for term in sorted(space.terms):
        if space.factors_of[term]:
            rules = space.rules[space.factors_of[term][0]]
            n = rules.n_levels
            if rules.max_groups == 1:
                own = np.zeros((n, 0))
            elif cumulative:
                own = np.argsort(rules.table.sequence)[:, None] >= np.arange(1, n)
            else:
                own = np.arange(1, 2 ** (n - 1)) >> np.arange(n)[:, None] & 1
        elif term not in space.smallest.terms:
            own = np.eye(design.blocks[term].width)
        else:
            continue
        part = np.zeros((design.width, own.shape[1]))
        part[design.span[term]] = own
        parts.append(part)
        owner += [term] * own.shape[1]
    return np.hstack(parts), np.array(owner, np.int64)


class _Whitened:
    """A quadratic as a small regression, `|response - root @ coef|^2`, with the free columns profiled out."""

    def __init__(self, quadratic: CrossProducts, free: Ints) -> None:
        matrix = quadratic.dense()
        self.free, self.regression = free, linalg.pinvh(matrix[np.ix_(free, free)], rtol=1e-11) @ matrix[free]
        matrix = matrix - matrix[:, free] @ self.regression
        values, vectors = np.linalg.eigh(matrix[:-1, :-1])
        kept = values > quadratic.floor
        self.root = (vectors[:, kept] * np.sqrt(values[kept])).T
        self.response = vectors[:, kept].T @ matrix[:-1, -1] / np.sqrt(values[kept])
        self.rss = max(0.0, matrix[-1, -1] - self.response @ self.response)

    def complete(self, coef: Floats) -> Floats:
        coef[self.free] = self.regression[:, -1] - self.regression[:, :-1] @ coef
        return coef


def _ridge(problem: _Whitened, dummies: Floats, n_rows: int) -> Floats:
    """Ridge coefficients, at the penalty with the least generalised cross-validation error."""
    left, sizes, right = np.linalg.svd(problem.root @ dummies, full_matrices=False)
    if not sizes.size:
        return np.zeros(dummies.shape[1])
    along = left.T @ problem.response
    penalties = sizes[0] ** 2 * np.geomspace(1e-6, 1e2, 50)[:, None]
    kept = sizes**2 / (sizes**2 + penalties)
    errors = (problem.rss + (((1 - kept) * along) ** 2).sum(axis=1)) / (n_rows - kept.sum(axis=1)) ** 2
    return right.T @ (sizes * along / (sizes**2 + penalties[errors.argmin()]))


def _path(
    run: Run, score: Score, coef: Floats, free: Ints, dummies: Floats, penalties: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """For each penalty, the design's coefficients and the dummies' weights.

    A quadratic gives the whole path. A GLM's serves only while the solutions stay near its centre.
    """
    remaining, tries = penalties * score.design.n_rows, 0
    while len(remaining):
        run.tick()
        problem = _Whitened(score.expansion(coef), free)
        for weights in _solve(problem.root @ dummies, problem.response, remaining).T:
            solution = problem.complete(dummies @ weights)
            is_near = score.is_quadratic or leeway(solution - coef).max() < _MOST_LEEWAY
            if not is_near and tries < _MOST_TRIES:
                coef, tries = _towards(score, coef, solution), tries + 1
                break
            remaining, tries = remaining[1:], 0
            yield solution, weights


def _towards(score: Score, coef: Floats, solution: Floats) -> Floats:
    """The solution, or a point on the way to it that is inside the link's domain."""
    steps = (coef + (solution - coef) / 2**halvings for halvings in range(30))
    return next((step for step in steps if np.isfinite(score.deviance(step))), coef)


def _solve(x: Floats, y: Floats, penalties: Floats) -> Floats:
    """Least-angle regression, which is exact however collinear the columns are."""
    top = np.abs(x.T @ y).max(initial=0)
    if top <= penalties[-1]:
        return np.zeros((x.shape[1], len(penalties)))
    lars_path = import_extra("sklearn.linear_model", "sklearn").lars_path
    # scikit-learn's tolerances are absolute, so the problem is scaled to lie well above them.
    width = np.abs(x).max()
    height = top / (1e6 * width * len(x))
    alphas = penalties / (width * height * len(x))
    with _FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore", import_extra("sklearn.exceptions", "sklearn").ConvergenceWarning)
        knots, _, path = lars_path(
            x / width, y / height, alpha_min=alphas[-1], method="lasso", max_iter=20 * len(x)
        )
    place = np.interp(-alphas, -knots, np.arange(len(knots)))
    before, after = np.floor(place).astype(int), np.ceil(place).astype(int)
    return (path[:, before] + (place - before) * (path[:, after] - path[:, before])) * height / width
