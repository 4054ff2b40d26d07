"""Ridge regression on texts' terms, for all the cross-validation folds at once.

Each SIMD lane is one model. Lane k leaves out the rows of fold k, and the last lane leaves out none.

A row is the tf-idf vector x of its text: x[term] = idf[term] / norm for the terms that it has, with a norm that makes
|x| = 1. The model minimises sum(weight * (target - w.x)²) + penalty * |w|², by dual coordinate descent (Hsieh and
others, 2008). That keeps w = sum(dual * x) over the rows, and sets one row's dual at a time to its best value.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.simd import Vector, broadcast, lane_indices, load, store, total, where
from jitree.kernels.runtime.spans import F32, F64, I32, I64
from jitree.kernels.runtime.structs import Struct

LANES = 8
N_FOLDS = LANES - 1


class TermRows(Struct):
    """The training rows, as the terms of their texts."""

    starts: I64  # A row's terms are terms[starts[row] : ends[row]].
    ends: I64
    terms: I32
    folds: I32  # for each row


class TermModel(Struct):
    rows: TermRows
    idf_squared: F32  # for each term
    targets: F32  # for each row, centred
    penalties: F32  # for each row, the penalty divided by its weight
    has_hinge: bool  # A row that is predicted beyond its target has no loss, as in a support vector machine.
    # Scratch.
    inverse_norms: F32  # for each row
    duals: F32  # (rows, LANES)
    # The results.
    weights: F32  # (terms, LANES), w times idf
    held_out: F32  # for each row, its score in the lane that left it out


class TermModels(Struct):
    ridges: list[TermModel]  # one for each task


@inline
def _terms_of(rows: TermRows, row: int) -> I32:
    return rows.terms[rows.starts[row] : rows.ends[row]]


@inline
def _scores(job: TermModel, row: int) -> Vector:
    terms = _terms_of(job.rows, row)
    sums = broadcast(0, np.float32, LANES)
    for place in range(len(terms)):
        sums += load(job.weights, LANES * terms[place], LANES)
    return sums * job.inverse_norms[row]


@routine
def find_norms(batch: TermModels, task: int) -> None:
    job = batch.ridges[task]
    for row in range(len(job.targets)):
        terms = _terms_of(job.rows, row)
        squared_norm = 0.0
        for place in range(len(terms)):
            squared_norm += job.idf_squared[terms[place]]
        job.inverse_norms[row] = 1 / np.sqrt(squared_norm) if squared_norm else 0.0


@routine
def descend(batch: TermModels, task: int) -> None:
    """Take one pass over the rows."""
    job = batch.ridges[task]
    lanes = lane_indices(np.int32, LANES)
    weights = job.weights
    idf_squared = job.idf_squared
    for row in range(len(job.targets)):
        target = job.targets[row]
        penalty = job.penalties[row]
        duals = load(job.duals, LANES * row, LANES)
        best = (duals + target - _scores(job, row)) / (1 + penalty)
        if job.has_hinge:
            best = where(best * target < 0, 0, best)
        best = where(lanes == job.rows.folds[row], 0, best)
        store(job.duals, LANES * row, best)

        step = (best - duals) * job.inverse_norms[row]
        terms = _terms_of(job.rows, row)
        for place in range(len(terms)):
            term = terms[place]
            store(weights, LANES * term, load(weights, LANES * term, LANES) + step * idf_squared[term])


@routine
def score_held_out(batch: TermModels, task: int) -> None:
    job = batch.ridges[task]
    lanes = lane_indices(np.int32, LANES)
    for row in range(len(job.targets)):
        job.held_out[row] = total(where(lanes == job.rows.folds[row], _scores(job, row), 0))


class TermTotals(Struct):
    rows: TermRows
    values: F64  # for each row
    totals: F64  # (terms, LANES), the result


@routine
def total_by_term(job: TermTotals, task: int) -> None:
    """Add up the values of the rows that have each term, leaving out one fold in each lane."""
    lanes = lane_indices(np.int64, LANES)
    totals = job.totals
    for row in range(len(job.values)):
        values = where(lanes == job.rows.folds[row], 0, broadcast(job.values[row], np.float64, LANES))
        terms = _terms_of(job.rows, row)
        for place in range(len(terms)):
            start = LANES * terms[place]
            store(totals, start, load(totals, start, LANES) + values)
