"""Giving a statsmodels result a covariance that allows for the search, or shrunken coefficients."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.arrays import Floats, Ints
from .._core.candidate import Fit
from .._families import compat
from .._families.kind import Kind
from .._families.response import Response
from .._reference import covariance
from .._reference.reference import Reference
from .._score.contract import Score
from .._score.design import Design, Layout
from .._score.rows import cross_products
from .converge import least_squares

_SAMPLE = 2000  # rows that nearly always determine how two codings of one model are related
_ADJUSTED = "Standard errors allow for the search that chose the groups"
_SHRUNKEN = "Coefficients and standard errors are the reference model's, projected onto the groups"


def parameter_map(design: Design, fit: Fit, inner: Any, kind: Kind) -> Floats:
    """(parameters, the candidate's columns): from coefficients on our columns to statsmodels' parameters."""
    layout, places = design.layout(fit.candidate), kind.coefficients(inner)
    count, to_params = len(places), np.zeros((np.size(inner.params), layout.width))
    for rows in (_spanning_rows(design, layout), np.arange(design.n_rows)):
        part, ones = design.take(rows), np.ones(len(rows))
        if count * cross_products(part, layout, ones, ones, 0.0).solve().kept.sum() >= fit.rank:
            break
    for predictor, own in enumerate(places):
        columns = np.zeros((len(rows), layout.width + 1))
        for first, code_row, value_row in design.slots[predictor::count]:
            columns[np.arange(len(rows)), layout.columns[first + part.codes[code_row]]] = part.values[
                value_row
            ]
        to_params[own] = least_squares(inner.model.exog[rows], columns[:, :-1], kind.has_constant)
    return to_params


def _spanning_rows(design: Design, layout: Layout) -> Ints:
    """An even sample, and a row for each of the candidate's columns."""
    rows = [np.arange(0, design.n_rows, 1 + design.n_rows // _SAMPLE)]
    for first, code_row, _ in design.slots if design.n_rows > _SAMPLE else ():
        if code_row and layout.columns[first] >= 0:
            example = np.zeros(design.width, np.int64)
            example[design.codes[code_row]] = np.arange(design.n_rows)
            cells = layout.columns[first : first + design.codes[code_row].max() + 1]
            rows.append(example[np.unique(cells, return_index=True)[1]])
    return np.unique(np.concatenate(rows))


def adjust(inner: Any, reference: Reference, fit: Fit, response: Response, is_same_rows: bool) -> list[str]:
    """Widen the result's covariance. Returns notes on covariates that merging has moved."""
    to_params = parameter_map(reference.design, fit, inner, response.kind)
    unmerged, distance = covariance.adjusted(reference, fit, to_params, is_same_rows)
    own, is_robust = np.asarray(inner.cov_params()), response.fitting.is_robust
    if not np.isfinite(own).all():  # a saturated fit has no scale of its own
        own, is_robust = np.zeros_like(own), False
    # What merging saved is added back. A sandwich says by how much the model understates each variance.
    plain = own
    if is_robust or not response.kind.is_glm:
        spread = reference.smooth.products.reduce(reference.design.layout(fit.candidate)).spread()
        plain = (
            reference.noise.dispersion
            * to_params
            @ spread.covariance(np.arange(len(spread.own)))
            @ to_params.T
        )
    size = np.sqrt(np.maximum(unmerged.diagonal(), plain.diagonal())) + 1e-300
    values, vectors = np.linalg.eigh((unmerged - plain) / size / size[:, None])
    if is_robust:
        size *= np.sqrt(np.maximum(own.diagonal() / (plain.diagonal() + 1e-300), 1))
    saved = (vectors * np.maximum(values, 0)) @ vectors.T * size * size[:, None]
    _set(inner, response.kind, own + saved + np.outer(distance, distance), "search-adjusted", _ADJUSTED)

    error = np.sqrt(np.maximum((own + saved).diagonal(), 1e-300))
    spec, params = compat.design_info(inner.model), np.ravel(inner.params, order="F")
    numeric = [
        term for term in spec.terms if all(spec.factor_infos[f].type == "numerical" for f in term.factors)
    ]
    columns = [i for term in numeric if term.factors for i in range(len(error))[spec.term_slices[term]]]
    return [
        f"Merging moved {spec.column_names[i]} from {params[i] - distance[i]:.4g} to "
        f"{params[i]:.4g}, which is {abs(distance[i]) / error[i]:.1f} of its unmerged standard errors."
        for i in columns
        if abs(distance[i]) > error[i] > 1e-9 * abs(params[i])
    ]


def shrink(inner: Any, reference: Reference, score: Score, fit: Fit, kind: Kind) -> None:
    """Give a result the covariance of `fit`, which is the reference model's projection."""
    matrix = covariance.shrunken(reference, score, fit, parameter_map(reference.design, fit, inner, kind))
    inner.normalized_cov_params = matrix / inner.scale
    _set(inner, kind, matrix, "shrunken", _SHRUNKEN)


def _set(inner: Any, kind: Kind, matrix: Floats, cov_type: str, description: str) -> None:
    basis = "" if inner.cov_type == "nonrobust" or cov_type == "shrunken" else f", on top of {inner.cov_type}"
    keywords = {"conditional_type": inner.cov_type, "description": f"{description}{basis}."}
    kind.set_covariance(inner, (matrix + matrix.T) / 2, cov_type, keywords)
