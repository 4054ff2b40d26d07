"""The rows' weights as boosting uses them. A few very heavy rows must not settle how long all the others are learnt."""

import math

import numpy as np

from jitree.growing.training import Training

_N_HEAVIEST = 20  # The limit on a weight is a multiple of that of the row with this rank.
_ROWS_PER_RANK = 10  # Among few rows, the rank is at most one for this many.
_LIMIT_FACTOR = 3.0  # Ordinary weights are not so far apart, and are left alone.
_MAX_MEAN_WEIGHT = 2.0**30  # In the kernels' units. The squares of weighted gradients must fit in a float32.


def _usual_weight_of_second_class(weights: np.ndarray, classes: np.ndarray) -> float:
    """Return the median weight in the second commonest class, or 0 if there is only one class."""
    counts = np.bincount(classes)
    if np.count_nonzero(counts) < 2:
        return 0.0
    second = np.argsort(-counts, kind="stable")[1]
    return float(np.median(weights[classes == second]))


def winsorised(weights: np.ndarray, y: np.ndarray | None, groups: np.ndarray | None = None) -> np.ndarray:
    """Return the weights, with those of the few heaviest rows, or groups of rows, brought down near the next.

    If none is so heavy, the same array is returned. `y` has a classifier's codes. The two commonest classes keep their
    balance however rare the second is, since nothing else is then left to learn.
    """
    totals = weights if groups is None else np.bincount(groups, weights)
    positive = totals[totals > 0]
    rank = min(_N_HEAVIEST, math.ceil(len(positive) / _ROWS_PER_RANK))
    limit = _LIMIT_FACTOR * np.partition(positive, -rank)[-rank]
    if positive.max() <= limit:
        return weights
    row_totals = totals if groups is None else totals[groups]
    if y is not None:
        has_weight = weights > 0
        classes = y[has_weight].astype(np.intp)
        limit = max(limit, _LIMIT_FACTOR * _usual_weight_of_second_class(row_totals[has_weight], classes))
    return weights * (limit / np.maximum(row_totals, limit))


def normalised_weights(parts: list[Training]) -> tuple[np.ndarray | None, float]:
    """Scale each table's weights so that those above 0 average 1, once the heaviest are winsorised.

    Returns all the rows' weights, or None if every one is 1; and the training weight that has become 1.
    """
    scaled = []
    units = []
    for part in parts:
        if part.weights is None:
            scaled.append(np.ones(part.n_rows))
            units.append(1.0)
            continue
        largest = part.weights.max()
        weights = part.weights / largest  # This keeps the sums from overflowing.
        y = part.y[:, 0] if part.target.classes else None
        mean = max(winsorised(weights, y).sum(), weights.sum() / _MAX_MEAN_WEIGHT) / part.n_weighted
        scaled.append(weights / mean)
        units.append(float(largest * mean))
    all_weights = np.concatenate(scaled)
    if (all_weights == 1).all():
        return None, units[0]
    return all_weights, units[0]
