"""Guards against two surprises in the way that C4.5 release 8 cuts numeric columns.

It puts each threshold exactly on a training value, so the rounding of that value matters: see `as_short_decimals`.
And it never cuts between values that are within `MIN_GAP` of each other: see `crowded_columns`.
"""

from collections.abc import Hashable

import numpy as np

from jitree.growing.training import Training
from jitree.kernels.multiway.gain import MIN_GAP
from jitree.model.ensemble import Ensemble
from jitree.model.flat_tree import FlatTree

_MAX_DIGITS = 7  # A float32 that prints in this many digits is taken to be a decimal that someone wrote.

# A forbidden cut matters only if it would correct more rows than the best allowed cut does, by all of these:
_MIN_ROWS = 4  # a number of rows,
_MIN_TABLE_SHARE = 0.01  # a share of the table's rows,
_MIN_ERROR_SHARE = 0.25  # and a share of the leaf's misclassified rows.
_MAX_CLASSES = 4  # Cuts are judged on only this many of the leaf's commonest classes.


def as_short_decimals(thresholds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Raise each threshold to the short decimal that float32 rounded down to it, such as 0.699999988 to 0.7.

    Otherwise a 0.7 would go left in float32, but right in float64. This is done only if all of the column's training
    `values` are float32s.
    """
    with np.errstate(over="ignore"):
        if not np.array_equal(values.astype(np.float32), values):
            return thresholds
    decimals = np.array([float(str(single)) for single in thresholds.astype(np.float32)])
    is_short = [float(f"{decimal:.{_MAX_DIGITS}g}") == decimal for decimal in decimals]
    return np.where(is_short, np.maximum(decimals, thresholds), thresholds)


def _rows_corrected(x: np.ndarray, one_hot: np.ndarray) -> tuple[int, int]:
    """Return how many more rows a stump on `x` gets right than a leaf: with any cut, and with one that C4.5 allows."""
    n_known = np.count_nonzero(~np.isnan(x))
    order = np.argsort(x)[:n_known]  # NaNs sort last.
    if n_known < 2:
        return 0, 0
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.diff(x[order].astype(np.float64))
    running_counts = np.cumsum(one_hot[order], axis=0)
    total = running_counts[-1]
    left = running_counts[:-1]  # (cuts, classes)
    corrected = left.max(axis=1) + (total - left).max(axis=1) - total.max()
    return corrected[gaps > 0].max(initial=0), corrected[gaps > MIN_GAP].max(initial=0)


def crowded_columns(tree: FlatTree, training: Training) -> list[Hashable]:
    """Return the labels of the columns whose values are so close together that C4.5 missed a good cut.

    Only the leaf with the most training errors is examined. A column is named if one of its cuts would correct many
    more of that leaf's rows than any cut that C4.5 allows, in any column.
    """
    X = training.X
    leaves = tree.leaves
    numeric = np.flatnonzero(training.features.n_categories == 0).tolist()
    majority_share = np.maximum.reduceat(leaves.value_amount, leaves.value_start[:-1])
    errors = leaves.weight * (1 - majority_share)
    if not numeric or not isinstance(X, np.ndarray) or errors.max() < _MIN_TABLE_SHARE * leaves.weight.sum():
        return []

    node_of_row = Ensemble([tree]).rowwise.ends(X, 1, 0)[:, 0]
    leaf_of_row = ~tree.splits.link[node_of_row]
    rows = np.flatnonzero(leaf_of_row == errors.argmax())
    labels = training.y[rows, 0].astype(np.intp)
    commonest = np.argsort(-np.bincount(labels, minlength=1), kind="stable")[:_MAX_CLASSES]
    one_hot = labels[:, None] == commonest
    n_misclassified = np.sum(~one_hot[:, 0])

    by_any_cut, by_allowed_cut = np.array([_rows_corrected(X[rows, column], one_hot) for column in numeric]).T
    margin = max(_MIN_ROWS, _MIN_TABLE_SHARE * training.n_rows, _MIN_ERROR_SHARE * n_misclassified)
    is_crowded = by_any_cut >= by_allowed_cut.max() + margin
    return [
        training.features.schema.labels[column] for column, crowded in zip(numeric, is_crowded, strict=True) if crowded
    ]
