"""From a model's scores to calibrated probabilities. See model/calibrators.py."""

import numpy as np

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.logarithm import exp
from jitree.kernels.runtime.simd import largest, repeated
from jitree.kernels.runtime.spans import F64, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import first_at_least

ROWS_PER_TASK = 4096
WIDEST = 700.0  # of an exponent; SQL engines refuse to overflow


class Calibrating(Struct):
    is_sigmoid: bool
    terms: F64  # of each curve: a slope and an intercept; or its knots, then their heights, then the slopes after them
    starts: I64  # of each curve's terms, and then their end
    n_scores: int  # for each row; the last ones have curves
    scores: F64
    values: F64  # (rows, classes)


@inline
def _sigmoid(terms: F64, score: float) -> float:
    exponent = min(max(terms[0] * score + terms[1], -WIDEST), WIDEST)
    return 1.0 / (1.0 + largest(exp(repeated(exponent, np.float64, 8), 13)))


@inline
def _broken_line(terms: F64, score: float) -> float:
    n_knots = len(terms) // 3
    knot = first_at_least(terms, 0, n_knots, score)
    if knot < n_knots and (knot == 0 or terms[knot] == score):
        return terms[n_knots + knot]
    return terms[n_knots + knot - 1] + terms[2 * n_knots + knot - 1] * (score - terms[knot - 1])


@routine
def calibrate_rows(job: Calibrating, task: int) -> None:
    n_curves = len(job.starts) - 1
    width = max(n_curves, 2)
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, len(job.values) // width)):
        scores = job.scores[(row + 1) * job.n_scores - n_curves :]
        values = job.values[row * width :]
        whole = 0.0
        for curve in range(n_curves):
            terms = job.terms[job.starts[curve] : job.starts[curve + 1]]
            values[curve] = _sigmoid(terms, scores[curve]) if job.is_sigmoid else _broken_line(terms, scores[curve])
            whole += values[curve]
        if n_curves == 1:
            values[0] = 1.0 - whole
            values[1] = whole
            continue
        for code in range(width):
            values[code] = values[code] / whole if whole > 0 else 1.0 / width
