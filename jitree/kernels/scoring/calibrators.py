"""Applying calibrators, which map a model's scores to calibrated probabilities. See model/calibrators.py.

A calibrator is a sigmoid (Platt scaling) or a piecewise linear curve (isotonic regression). Two classes have one
calibrator, for the second class. More classes have one each, and their results are normalised to sum to 1.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.logarithm import exp, log
from jitree.kernels.runtime.simd import broadcast, largest
from jitree.kernels.runtime.spans import F64, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import first_at_least

ROWS_PER_TASK = 4096
MAX_EXPONENT = 700.0  # A sigmoid's exponent is clamped to ±this, as in exported SQL, whose engines refuse to overflow.


class CalibrationJob(Struct):
    is_sigmoid: bool
    # The calibrators' parameters, end to end. A sigmoid has a slope, an intercept and perhaps a smoothing. An isotonic
    # curve has its knots, then their heights, and then the slope after each knot.
    terms: F64
    starts: I64  # Where each calibrator's terms start, and then where the last ones end.
    n_scores: int  # The scores in a row. If there are more than calibrators, the last ones are used.
    scores: F64  # (rows, n_scores)
    values: F64  # The result, shaped (rows, classes). It may be the same array as `scores`.


@inline
def _sigmoid(terms: F64, score: float) -> float:
    """Return 1 / (1 + exp(slope * score + intercept)). With a smoothing, the score is first made into log-odds."""
    if len(terms) > 2:
        odds = (score + terms[2]) / (1.0 - score + terms[2])
        score = largest(log(broadcast(odds, np.float64, 8)))
    slope = terms[0]
    intercept = terms[1]
    exponent = min(max(slope * score + intercept, -MAX_EXPONENT), MAX_EXPONENT)
    # The SIMD `log` and `exp` have the same bits on every platform. All lanes are equal here, so any of them will do.
    power = largest(exp(broadcast(exponent, np.float64, 8), 13))
    return 1.0 / (1.0 + power)


@inline
def _isotonic(terms: F64, score: float) -> float:
    """Interpolate linearly between the knots. The curve is level beyond its ends."""
    n_knots = len(terms) // 3
    heights = terms[n_knots:]
    slopes = terms[2 * n_knots :]
    knot = first_at_least(terms, 0, n_knots, score)
    if knot < n_knots and (knot == 0 or terms[knot] == score):
        return heights[knot]
    previous = knot - 1
    return heights[previous] + slopes[previous] * (score - terms[previous])


@routine
def calibrate_rows(job: CalibrationJob, task: int) -> None:
    """Fill one task's rows of `values`."""
    n_calibrators = len(job.starts) - 1
    n_classes = max(n_calibrators, 2)
    n_rows = len(job.values) // n_classes
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, n_rows)):
        scores = job.scores[(row + 1) * job.n_scores - n_calibrators :]
        values = job.values[row * n_classes :]
        total = 0.0
        for index in range(n_calibrators):
            terms = job.terms[job.starts[index] : job.starts[index + 1]]
            values[index] = _sigmoid(terms, scores[index]) if job.is_sigmoid else _isotonic(terms, scores[index])
            total += values[index]
        if n_calibrators == 1:
            values[0] = 1.0 - total
            values[1] = total
        else:
            for index in range(n_classes):
                values[index] = values[index] / total if total > 0 else 1.0 / n_classes
