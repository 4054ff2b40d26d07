"""Ridge regression on a node's terms, each measured in units of its spread."""

import numpy as np

from jitree.kernels.binary.oblique.projections import Projector
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import load, repeated, store, total
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct


class Ridge(Struct):
    projector: Projector = room()
    penalty: float
    n: int  # rows
    size: int  # terms
    shares: F64 = room("rows")  # each row's part of the squared error, and then zeros up to a whole vector
    means: F64 = room("terms")  # of the terms, under those shares
    factor: F64 = room("terms", "terms")  # (size, size): the lower Cholesky factor of the terms' penalised covariance
    scaled: F64 = room("rows")  # one term, times the shares


@kernel
def dot(a: F64, b: F64, n: int) -> float:
    """Over `n` items and the rest of their last vector."""
    sums = repeated(0.0, np.float64, 8)
    for block in range(0, n, 8):
        sums += load(a, block, 8) * load(b, block, 8)
    return total(sums)


@inline
def covariance_with(ridge: Ridge, place: int, amounts: F64) -> float:
    term = ridge.projector.terms[place]
    return dot(term.centred, amounts, ridge.n) / term.spread


@kernel
def factorise(ridge: Ridge, total_share: float) -> None:
    """Factorise the normal equations for the present shares, with a free intercept."""
    size = ridge.size
    factor = ridge.factor
    means = ridge.means
    scaled = ridge.scaled
    for a in range(size):
        term = ridge.projector.terms[a]
        for block in range(0, ridge.n, 8):
            store(scaled, block, load(term.centred, block, 8) * (1 / term.spread) * load(ridge.shares, block, 8))
        means[a] = covariance_with(ridge, a, ridge.shares) / total_share
        for b in range(a + 1):
            rest = covariance_with(ridge, b, scaled) - means[a] * means[b] * total_share
            for k in range(b):
                rest -= factor[a * size + k] * factor[b * size + k]
            factor[a * size + b] = rest / factor[b * size + b] if b < a else np.sqrt(max(rest, 0.0) + ridge.penalty)


@kernel
def solve(ridge: Ridge, vector: F64) -> None:
    """Turn the terms' covariances with a response into their coefficients."""
    size = ridge.size
    factor = ridge.factor
    for a in range(size):
        for k in range(a):
            vector[a] -= factor[a * size + k] * vector[k]
        vector[a] /= factor[a * size + a]
    for a in range(size - 1, -1, -1):
        for k in range(a + 1, size):
            vector[a] -= factor[k * size + a] * vector[k]
        vector[a] /= factor[a * size + a]


@kernel
def predict(ridge: Ridge, coefficients: F64, intercept: float, scores: F64) -> None:
    for block in range(0, ridge.n, 8):
        sums = repeated(intercept, np.float64, 8)
        for a in range(ridge.size):
            term = ridge.projector.terms[a]
            sums += load(term.centred, block, 8) * (coefficients[a] / term.spread)
        store(scores, block, sums)
