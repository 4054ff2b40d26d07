"""The inverse link functions that turn boosted trees' margins into predictions: the exponential and the softmax."""

import numpy as np

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.logarithm import exp
from jitree.kernels.runtime.simd import gather, lane_indices, scatter
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct

ROWS_PER_TASK = 4096


class InverseLinkJob(Struct):
    margins: F64  # (rows, n_margins)
    n_margins: int
    # 1 for the plain exponential, or the number of classes for the softmax. Two classes may have only one margin, and
    # the first class's is then 0.
    width: int
    values: F64  # The result, shaped (rows, width).


@inline
def _subtract_largest(margins: F64, width: int) -> None:
    """Shift a row's margins so that the largest is 0. That leaves the softmax as it is, and prevents overflow."""
    largest = -np.inf
    for index in range(width):
        largest = max(largest, margins[index])
    for index in range(width):
        margins[index] -= largest


@inline
def _exp_in_place(values: F64) -> None:
    last = len(values) - 1
    for start in range(0, len(values), 8):
        positions = min(lane_indices(np.int64, 8) + start, last)  # Lanes past the end repeat the last value.
        scatter(values, positions, exp(gather(values, positions), 13))


@inline
def _normalise_rows(values: F64, width: int) -> None:
    for start in range(0, len(values), width):
        total = 0.0
        for index in range(width):
            total += values[start + index]
        for index in range(width):
            values[start + index] /= total


@routine
def exponentiate(job: InverseLinkJob, task: int) -> None:
    """Fill one task's rows of `values` with the exponential or the softmax of their margins."""
    width = job.width
    n_margins = job.n_margins
    is_softmax = width > 1
    first_row = task * ROWS_PER_TASK
    margins = job.margins[first_row * n_margins :]
    values = job.values[first_row * width : (first_row + ROWS_PER_TASK) * width]
    for row in range(len(values) // width):
        row_values = values[row * width : (row + 1) * width]
        row_values[0] = 0.0  # The next line overwrites this, unless the first class has no margin.
        row_values[width - n_margins :] = margins[row * n_margins :]
        if is_softmax:
            _subtract_largest(row_values, width)
    _exp_in_place(values)
    if is_softmax:
        _normalise_rows(values, width)
