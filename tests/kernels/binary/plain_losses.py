"""A criterion's loss in plain NumPy, from its record alone. So a new record is tested by being added."""

import numpy as np

from jitree.criteria import CRITERIA
from tests.support.brute_force import weighted_median

RECORDS = list(dict.fromkeys(CRITERIA.values()))


def name_of(criterion):
    return criterion.name


def centre(criterion, y, weights):
    return weighted_median(y, weights) if criterion.centre == "median" else np.average(y, weights=weights)


def loss(criterion, y, weights):
    """Weight times impurity."""
    y = y.reshape(len(y), -1)
    if criterion.classifies:
        totals = np.array([np.bincount(labels, weights, int(y.max()) + 1) for labels in y.T.astype(int)])
        return weights.sum() * criterion.impurity(totals[None] / weights.sum())[0]
    return np.mean([weights @ criterion.divergence(own, centre(criterion, own, weights)) for own in y.T])


def gain(criterion, y, weights, left):
    sides = sum(loss(criterion, y[side], weights[side]) for side in (left, ~left))
    return loss(criterion, y, weights) - sides
