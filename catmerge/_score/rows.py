"""The two passes over the rows: cross-products, and the linear predictor."""

import numpy as np

from .._core.arrays import Floats, Ints
from .._core.kernel import kernel
from .._core.threads import side_by_side
from .design import Design, Layout
from .gram import Gram
from .products import CrossProducts
from .sparse import SparseGram, fits_densely, is_small, sparse_products

_PART = 4_000_000  # products that are worth a thread
_MANY_NUMERIC = 12  # columns, from which BLAS multiplies them faster than the kernel
_CHUNK = 2048  # rows that BLAS takes at once, so that their copy stays in the cache


def cross_products(
    design: Design, layout: Layout, weight: Floats, score: Floats, total: float
) -> CrossProducts:
    """X'WX bordered by X'score, with `total` in the corner. O(rows x terms^2)."""
    slots = design.slots[layout.columns[design.slots[:, 0]] >= 0]
    if is_small(layout) or 20 * len(slots) >= layout.width - layout.n_wide:
        return _dense_products(design, layout, slots, weight, score, total)
    if design.n_rows * len(slots) ** 2 < 3 * layout.width**2 or not fits_densely(layout.n_wide, layout.width):
        return sparse_products(design, layout, weight, score, total)
    # So many products fall on each entry that a dense table adds them up sooner.
    gram = _dense_products(design, layout, slots, weight, score, total)
    return SparseGram(gram.matrix(), gram.response.copy(), total, layout.n_wide)


def _dense_products(
    design: Design, layout: Layout, slots: Ints, weight: Floats, score: Floats, total: float
) -> Gram:
    n, size = design.n_rows, layout.width * (layout.width - layout.n_wide)
    if len(slots) >= _MANY_NUMERIC and not slots[:, 1].any():  # a column for each slot, in order
        products = _multiply(design.values, slots[:, 2], weight)
        border = np.append([design.values[row] @ score for row in slots[:, 2]], total)
        body = np.column_stack([np.vstack([products, border[:-1]]), border])[:, layout.n_wide :]
        return Gram(products.diagonal()[: layout.n_wide].copy(), np.ascontiguousarray(body))
    is_numeric = (slots[:, 1] == 0) & (layout.columns[slots[:, 0]] >= layout.n_wide)
    numeric = slots[is_numeric] if np.count_nonzero(is_numeric) >= _MANY_NUMERIC else slots[:0]
    if len(numeric):
        slots = np.concatenate([slots[~is_numeric], numeric])
    arrays = design.codes, design.values, slots, len(slots) - len(numeric)
    # The parts depend on the problem alone, so that sums are the same for any number of threads.
    count = min(max(n * len(slots) * arrays[-1] // (_PART + 20 * size), 1), 4)
    ends = [(n * part // count, n * (part + 1) // count) for part in range(count)]
    (diagonal, body), *others = side_by_side(
        lambda rows: _accumulate(*arrays, *layout, weight, score, *rows), ends
    )
    for more in others:
        diagonal += more[0]
        body += more[1]
    if len(numeric):
        columns = layout.columns[numeric[:, 0]]
        body[columns[:, None], columns - layout.n_wide] = _multiply(design.values, numeric[:, 2], weight)
    body[-1, -1] = total
    return Gram(diagonal, body)


def _multiply(values: Floats, used: Ints, weight: Floats) -> Floats:
    products = np.zeros((len(used), len(used)))
    for begin in range(0, len(weight), _CHUNK):
        part = values[used, begin : begin + _CHUNK]
        own = weight[begin : begin + _CHUNK]
        if own.min() >= 0:  # BLAS then computes only one triangle
            part *= np.sqrt(own)
            products += part @ part.T
        else:
            products += (part * own) @ part.T
    return (products + products.T) / 2


def predict(design: Design, coef: Floats) -> Floats:
    """X @ coef, for one coefficient per design column."""
    used = np.logical_or.reduceat(coef != 0, design.slots[:, 0]) if design.width else slice(0)
    return _predict(design.codes, design.values, design.slots[used], coef)


@kernel
def _accumulate(
    codes: np.ndarray,
    values: Floats,
    slots: Ints,
    n_paired: int,
    columns: Ints,
    n_wide: int,
    width: int,
    weight: Floats,
    score: Floats,
    begin: int,
    end: int,
) -> tuple[Floats, Floats]:
    """The slots after the first `n_paired` are not multiplied with one another."""
    n_slots, narrow = len(slots), width - n_wide
    diagonal, body = np.zeros(n_wide), np.zeros((width + 1, narrow + 1))
    at, x = np.empty(n_slots, np.uint64), np.empty(n_slots)
    lead = 1 if n_wide > 0 else 0
    for i in range(np.uint64(begin), np.uint64(end)):
        for s in range(n_slots):
            column = np.uint64(columns[np.uint64(slots[s, 0] + codes[np.uint64(slots[s, 1]), i])])
            at[s], x[s] = column - np.uint64(n_wide), values[np.uint64(slots[s, 2]), i]
            weighted = weight[i] * x[s]
            body[column, narrow] += score[i] * x[s]
            if s < lead:
                diagonal[column] += weighted
            else:
                if lead:
                    body[at[0] + np.uint64(n_wide), at[s]] += weighted
                for t in range(lead, min(s + 1, n_paired)):
                    body[column, at[np.uint64(t)]] += weighted * x[np.uint64(t)]
    for a in range(narrow + 1):
        for b in range(a):
            both = body[n_wide + a, b] + body[n_wide + b, a]
            body[n_wide + a, b] = body[n_wide + b, a] = both
    return diagonal, body


@kernel
def _predict(codes: np.ndarray, values: Floats, slots: Ints, coef: Floats) -> Floats:
    result = np.zeros(codes.shape[1])
    for s in range(len(slots)):
        first, code, value = slots[s, 0], codes[slots[s, 1]], values[slots[s, 2]]
        if slots[s, 1] == 0:
            slope = coef[first]
            for i in range(len(result)):
                result[i] += slope * value[i]
        else:
            for i in range(len(result)):
                result[i] += coef[np.uint64(first + code[i])] * value[i]
    return result
