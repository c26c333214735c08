"""Pricing every join of two groups at once, as linear constraints on the current fit."""

import numpy as np

from .._core.arrays import Floats, Ints
from .._core.candidate import Candidate
from .design import Design
from .products import CrossProducts

_BATCH = 2_000_000  # matrix entries


def price_joins(
    design: Design, quadratic: CrossProducts, candidate: Candidate, pairs: dict[int, Ints]
) -> dict[int, tuple[Floats, Ints]]:
    """Per factor, the rise in the quadratic and the fall in rank from joining each pair of groups."""
    layout = design.layout(candidate)
    gram = quadratic.reduce(layout)
    spread = gram.spread()
    scale = np.sqrt(gram.squares)
    null = spread.null / np.maximum(np.abs(spread.null * scale[:, None]).max(axis=0, initial=0), 1e-300)
    prices = {}
    for factor, own in pairs.items():
        by_level = design.level_columns(factor, candidate)
        by_group = np.full((candidate.n_groups[factor], by_level.shape[1]), -1)
        np.maximum.at(
            by_group, candidate.labels[factor], np.where(by_level < 0, -1, layout.columns[by_level])
        )
        used, place = np.unique(np.maximum(by_group, 0), return_inverse=True)
        place = np.where(by_group < 0, -1, place.reshape(by_group.shape))
        moments = spread.solution.coef[used], spread.covariance(used), null[used] @ null[used].T
        batches = np.array_split(own, 1 + len(own) * by_level.shape[1] ** 2 // _BATCH)
        parts = [_constrain(*moments, place[batch[:, 0]], place[batch[:, 1]]) for batch in batches]
        prices[factor] = (
            np.concatenate([part[0] for part in parts]),
            np.concatenate([part[1] for part in parts]),
        )
    return prices


def _constrain(coef: Floats, covariance: Floats, loose: Floats, a: Ints, b: Ints) -> tuple[Floats, Ints]:
    """Impose coef[a] = coef[b], one effect after another, for many pairs at once.

    `loose` is the Gram matrix of the null space: a difference that it can absorb is not estimable,
    and constraining it costs neither fit nor rank.
    """
    empty = (a < 0) | (b < 0)
    a, b = np.where(empty, 0, a), np.where(empty, 0, b)

    def of_differences(matrix: Floats) -> Floats:
        left, right, up, down = a[:, :, None], b[:, :, None], a[:, None, :], b[:, None, :]
        return matrix[left, up] - matrix[left, down] - matrix[right, up] + matrix[right, down]

    gap, variance, slack = coef[a] - coef[b], of_differences(covariance), of_differences(loose)
    own_variance = np.einsum("pii->pi", variance).copy()
    noise = 1e-9 * (loose[a, a] + loose[b, b]) + 1e-14 * own_variance
    rise, fall = np.zeros(len(a)), np.zeros(len(a), np.int64)
    for i in range(a.shape[1]):
        free = slack[:, 0, 0] > noise[:, i]
        binding = ~free & (variance[:, 0, 0] > 1e-9 * own_variance[:, i])
        rise += np.divide(gap[:, 0] ** 2, variance[:, 0, 0], out=np.zeros(len(a)), where=binding)
        fall += binding
        pivot = np.where(free[:, None], slack[:, 0], variance[:, 0])
        share = pivot[:, 1:] / np.where(free | binding, pivot[:, 0], np.inf)[:, None]
        gap = gap[:, 1:] - share * gap[:, :1]
        variance, slack = _eliminate(variance, share), _eliminate(slack, share)
    return rise, fall


def _eliminate(matrix: Floats, share: Floats) -> Floats:
    rows = matrix[:, 1:] - share[:, :, None] * matrix[:, :1]
    return rows[:, :, 1:] - rows[:, :, :1] * share[:, None, :]
