"""The covariance of a chosen model's estimates, allowing for the search.

Merged estimates have two faults. Levels were joined because their noise pointed the same way, so groups
look further apart than they are; and a covariate takes up whatever differences the joins left out. So
the estimates are judged as estimates of the unmerged model. Let L average its effects within the
groups, V be its covariance, and d the merged estimates less L times its denoised effects. Then
L V L' + d d' is the mean squared error, which is used as the covariance.

Where the unmerged model does not determine a combination, as with nested factors, the prior stands in.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._core.arrays import Floats
from .._core.candidate import Candidate, Fit
from .._score.contract import Score
from .._score.design import Layout
from .._score.products import expand
from .priors import GROUND
from .reference import Reference
from .solver import solver_of, springs, square_matrix

_TIE_BREAK = 1e-6  # of a pooled column's weight; it picks the smallest effects among those that fit alike
_SOFT_TIE_BREAK = 1e-4  # for iterative solves, which would otherwise never end


def adjusted(reference: Reference, fit: Fit, to_params: Floats, is_same_rows: bool) -> tuple[Floats, Floats]:
    """L V L' and d. `to_params` maps the candidate's columns to the parameters that they are wanted for."""
    smooth, pooling, noise = reference.smooth, reference.pooling, reference.noise
    layout, matrix = reference.design.layout(fit.candidate), smooth.matrix
    wanted = pooling.extended(_averaging(reference, fit.candidate, layout) @ to_params.T)
    wanted[~smooth.free] = 0
    weight, is_pooled = matrix.diagonal(), np.zeros(pooling.width, np.bool_)
    is_pooled[pooling.edges[pooling.edges != GROUND]] = True
    share = _SOFT_TIE_BREAK if sparse.issparse(matrix) else _TIE_BREAK
    ridge = share * weight * is_pooled + smooth.products.floor
    solver = solver_of(matrix, springs(pooling.edges[:0], np.empty(0), ridge, pooling.is_dense), smooth.free)
    influence = solver.solve(wanted, tolerance=1e-3)
    determined = matrix @ influence
    if noise.is_proportional:
        covariance = noise.dispersion * influence.T @ determined
    else:
        meat = reference.summed(lambda rows: rows.products(noise.variance(rows)))
        covariance = influence.T @ (square_matrix(meat, pooling) @ influence)
    rest = (wanted - determined) * smooth.free[:, None]
    if np.abs(rest).max(initial=0) > 1e-3 * np.abs(wanted).max(initial=0):
        covariance += (
            noise.dispersion
            * rest.T
            @ solver_of(matrix, smooth.penalty, smooth.free).solve(rest, tolerance=1e-2)
        )

    # On the rows that chose the groups, what the prior takes for noise is what the search chased.
    coef = reference.cautious if is_same_rows else smooth.coef
    gradient = smooth.response - matrix @ coef
    estimate = wanted.T @ coef + influence.T @ gradient
    if is_same_rows:
        is_level = is_pooled & (np.arange(pooling.width) < reference.design.width) & (weight > 0)
        estimate -= wanted[is_level].T @ (gradient[is_level] / weight[is_level])
    return covariance, to_params @ compact(fit.coef, layout) - estimate


def shrunken(reference: Reference, score: Score, fit: Fit, to_params: Floats) -> Floats:
    """The posterior covariance of the reference model's projection onto a candidate."""
    smooth, layout = reference.smooth, reference.design.layout(fit.candidate)
    products = score.quadratic(fit)
    spread = products.reduce(layout).spread()
    directions = spread.own[:, None] * to_params.T + spread.root @ (spread.root.T @ to_params.T)
    wanted = np.column_stack([products.times(expand(own, layout)) for own in directions.T])
    wanted = reference.pooling.extended(wanted)
    solver = solver_of(smooth.matrix, smooth.penalty, smooth.free)
    inflation = max([reference.noise.dispersion, *(own.pooled for own in reference.level_noise)])
    return inflation * wanted.T @ solver.solve(wanted, tolerance=1e-3)


def compact(coef: Floats, layout: Layout) -> Floats:
    """From one coefficient per design column to a candidate's own."""
    own = np.zeros(layout.width + 1)
    own[layout.columns] = coef
    return own[:-1]


def _averaging(reference: Reference, candidate: Candidate, layout: Layout) -> Floats:
    """L', as (design columns, the candidate's columns). A dropped term goes to those of its margins."""
    design, products = reference.design, reference.smooth.products
    kept = np.flatnonzero(layout.columns >= 0)
    weight = products.squares[kept] + 1e-300
    averaging = np.zeros((design.width, layout.width))
    averaging[kept, layout.columns[kept]] = (
        weight / np.bincount(layout.columns[kept], weight)[layout.columns[kept]]
    )
    dropped = [
        t for t in reference.space.terms - candidate.terms if reference.smooth.free[design.span[t].start]
    ]
    for term in dropped:
        margins = frozenset(t for t in candidate.terms if design.blocks[t].is_within(design.blocks[term]))
        if margins:
            own = design.layout(candidate.with_terms(margins))
            inside = np.flatnonzero(own.columns >= 0)
            member = sparse.csr_array(
                (np.ones(len(inside)), (inside, own.columns[inside])), (design.width, own.width)
            )
            cross = reference.smooth.matrix[design.span[term]][:, : design.width] @ member
            inverse = products.reduce(own).spread().covariance(np.arange(own.width))
            place = compact(layout.columns.astype(float), own).astype(np.int64)
            averaging[design.span[term], place] = cross @ inverse
    return averaging
