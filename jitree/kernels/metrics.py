"""The loss of one row's prediction, for each metric that is a mean over the rows. `jitree/metrics.py` lists them."""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct

# The formulas.
MISCLASSIFICATION = 0  # 1 if the most probable class is not the true one, and otherwise 0
BRIER = 1
LOG = 2
SQUARED = 3
ABSOLUTE = 4
AUC = -1  # This stands for the AUC, which compares rows with each other and so has no formula here.

_MIN_PROBABILITY = 2.0**-52  # The log loss keeps probabilities this far from 0 and 1, as scikit-learn's does.


class Truth(Struct):
    """The true targets, and the formula that compares predictions with them."""

    y: F64  # (rows, outputs); for a classifier, class codes, with -1 for a class that the model lacks
    n_outputs: int
    n_classes: int  # the most of any output; 1 for regression
    formula: int


class RowLosses(Struct):
    truth: Truth
    values: F64  # the predictions, shaped (rows, outputs, classes)
    losses: F64  # the result, for each row


@inline
def _class_loss(formula: int, probabilities: F64, true_class: int) -> float:
    """Return the loss of one output of a classifier."""
    true_probability = probabilities[true_class] if true_class >= 0 else 0.0
    if formula == LOG:
        return -np.log(min(max(true_probability, _MIN_PROBABILITY), 1.0 - _MIN_PROBABILITY))
    predicted = 0
    other_squares = 0.0
    for label in range(len(probabilities)):
        predicted = label if probabilities[label] > probabilities[predicted] else predicted
        other_squares += probabilities[label] ** 2 * (label != true_class)  # Branch-free: skip the true class.
    if formula == MISCLASSIFICATION:
        return 1.0 if predicted != true_class else 0.0
    brier = other_squares + (1.0 - true_probability) ** 2
    return brier * 0.5 if len(probabilities) == 2 else brier  # For two classes, the usual score counts only one.


@kernel
def loss_of(truth: Truth, row: int, value: F64) -> float:
    """Return the row's loss, averaged over the outputs. `value` starts with its prediction: (outputs, classes)."""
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
