"""What one row's answer loses, under each metric that looks at rows one by one. See jitree/metrics.py."""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct

WRONG, BRIER, LOG, SQUARED, ABSOLUTE = range(5)
RANKS = -1  # the AUC, which compares rows
LEAST_CHANCE = 2.0**-52  # as in scikit-learn


class Truth(Struct):
    y: F64  # (rows, outputs); class codes for a classifier, and -1 for a class that the model lacks
    n_outputs: int
    n_classes: int  # the most of any output; 1 for regression
    formula: int


class RowLosses(Struct):
    truth: Truth
    values: F64  # (rows, outputs, classes)
    losses: F64


@inline
def _class_loss(formula: int, chances: F64, code: int) -> float:
    own = chances[code] if code >= 0 else 0.0
    if formula == LOG:
        return -np.log(min(max(own, LEAST_CHANCE), 1.0 - LEAST_CHANCE))
    winner = 0
    others = 0.0
    for label in range(len(chances)):
        winner = label if chances[label] > chances[winner] else winner
        others += chances[label] ** 2 * (label != code)
    if formula == WRONG:
        return 1.0 * (winner != code)
    return (others + (1.0 - own) ** 2) * (0.5 if len(chances) == 2 else 1.0)


@kernel
def loss_of(truth: Truth, row: int, value: F64) -> float:
    """The mean over the outputs."""
    loss = 0.0
    width = truth.n_classes
    for output in range(truth.n_outputs):
        target = truth.y[row * truth.n_outputs + output]
        if truth.formula == SQUARED:
            loss += (value[output] - target) ** 2
        elif truth.formula == ABSOLUTE:
            loss += abs(value[output] - target)
        else:
            loss += _class_loss(truth.formula, value[output * width : (output + 1) * width], int(target))
    return loss / truth.n_outputs


@routine
def find_losses(job: RowLosses, task: int) -> None:
    width = job.truth.n_outputs * job.truth.n_classes
    for row in range(len(job.losses)):
        job.losses[row] = loss_of(job.truth, row, job.values[row * width :])
