"""Weighted ridge regression on a node's standardised terms, by Cholesky factorisation of the normal equations."""

import numpy as np

from jitree.kernels.binary.oblique.projections import Projector
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import broadcast, load, store, total
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct


class Ridge(Struct):
    projector: Projector = scratch_field()  # its first `n_terms` terms are the regressors
    penalty: float  # added to the diagonal of the covariance
    n_rows: int
    n_terms: int
    # each row's weight in the squared error, and then zeros up to a whole vector
    row_weights: F64 = scratch_field("rows")
    means: F64 = scratch_field("terms")  # each standardised term's mean under those weights
    # (n_terms, n_terms): the lower Cholesky factor of the penalised covariance
    factor: F64 = scratch_field("terms", "terms")
    weighted_term: F64 = scratch_field("rows")  # scratch: one standardised term, times the rows' weights


@kernel
def _dot(a: F64, b: F64, n: int) -> float:
    """Return the dot product of `n` items and of the padding up to a whole vector, whose products must be zero."""
    sums = broadcast(0.0, np.float64, 8)
    for block in range(0, n, 8):
        sums += load(a, block, 8) * load(b, block, 8)
    return total(sums)


@inline
def dot_with_term(ridge: Ridge, place: int, amounts: F64) -> float:
    """Return the dot product of one standardised term with an amount for each row."""
    term = ridge.projector.terms[place]
    return _dot(term.centred, amounts, ridge.n_rows) / term.spread


@kernel
def factorise(ridge: Ridge, total_weight: float) -> None:
    """Set `means` and `factor` for the current row weights, whose sum is `total_weight`.

    The terms are centred on their weighted means, which leaves the intercept free and unpenalised. Each entry of the
    covariance is computed just when the factorisation needs it.
    """
    n_terms = ridge.n_terms
    factor = ridge.factor
    means = ridge.means
    weighted_term = ridge.weighted_term
    for a in range(n_terms):
        term = ridge.projector.terms[a]
        for block in range(0, ridge.n_rows, 8):
            standardised = load(term.centred, block, 8) * (1 / term.spread)
            store(weighted_term, block, standardised * load(ridge.row_weights, block, 8))
        means[a] = dot_with_term(ridge, a, ridge.row_weights) / total_weight
        for b in range(a + 1):
            remainder = dot_with_term(ridge, b, weighted_term) - means[a] * means[b] * total_weight
            for k in range(b):
                remainder -= factor[a * n_terms + k] * factor[b * n_terms + k]
            if b < a:
                factor[a * n_terms + b] = remainder / factor[b * n_terms + b]
            else:
                factor[a * n_terms + b] = np.sqrt(max(remainder, 0.0) + ridge.penalty)


@kernel
def solve(ridge: Ridge, vector: F64) -> None:
    """Turn the terms' covariances with a response into their coefficients, by forward and then back substitution."""
    n_terms = ridge.n_terms
    factor = ridge.factor
    for a in range(n_terms):
        for k in range(a):
            vector[a] -= factor[a * n_terms + k] * vector[k]
        vector[a] /= factor[a * n_terms + a]
    for a in range(n_terms - 1, -1, -1):
        for k in range(a + 1, n_terms):
            vector[a] -= factor[k * n_terms + a] * vector[k]
        vector[a] /= factor[a * n_terms + a]


@kernel
def predict(ridge: Ridge, coefficients: F64, intercept: float, predictions: F64) -> None:
    """Store each row's intercept + Σ coefficient * standardised term."""
    for block in range(0, ridge.n_rows, 8):
        sums = broadcast(intercept, np.float64, 8)
        for a in range(ridge.n_terms):
            term = ridge.projector.terms[a]
            sums += load(term.centred, block, 8) * (coefficients[a] / term.spread)
        store(predictions, block, sums)
