"""From margins to answers, where that takes an exponential."""

import numpy as np

from jitree.kernels.runtime.compile import routine
from jitree.kernels.runtime.logarithm import exp
from jitree.kernels.runtime.simd import counting, gather, scatter
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct

ROWS_PER_TASK = 4096


class Exponentials(Struct):
    margins: F64  # (rows, n_margins)
    n_margins: int
    width: int  # if more than 1, of classes. With two classes and one margin, the first class's margin is 0
    values: F64  # (rows, width)


@routine
def exponentiate(job: Exponentials, task: int) -> None:
    width = job.width
    n_margins = job.n_margins
    first = task * ROWS_PER_TASK
    margins = job.margins[first * n_margins :]
    values = job.values[first * width : (first + ROWS_PER_TASK) * width]
    for row in range(len(values) // width):
        own = values[row * width : (row + 1) * width]
        top = -np.inf
        own[0] = 0.0
        own[width - n_margins :] = margins[row * n_margins :]
        for code in range(width):
            top = max(top, own[code])
        for code in range(width * (width > 1)):
            own[code] -= top
    for start in range(0, len(values), 8):
        places = min(counting(np.int64, 8) + start, len(values) - 1)
        scatter(values, places, exp(gather(values, places), 13))
    for start in range(0, len(values) * (width > 1), width):
        whole = 0.0
        for code in range(width):
            whole += values[start + code]
        for code in range(width):
            values[start + code] /= whole
