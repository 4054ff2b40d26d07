"""Two traps in the way that C4.5's release 8 cuts numbers: at a training value, and never between close ones."""

from collections.abc import Hashable

import numpy as np

from jitree.growing.training import Training
from jitree.kernels.multiway.gain import LEAST_GAP
from jitree.model.ensemble import Ensemble
from jitree.model.flat_tree import FlatTree

_MOST_DIGITS = 7  # of a decimal that someone wrote, and that float32 then rounded
_FEWEST_ROWS, _LEAST_SHARE = 4, 0.01  # that a cut must put right for its loss to matter
_MOST_CLASSES = 4  # the commonest in a leaf, by which its cuts are judged


def as_written(thresholds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """0.7 for float32's 0.699999988, if all the column's `values` are float32s: in float64 it would go right."""
    with np.errstate(over="ignore"):
        if not np.array_equal(values.astype(np.float32), values):
            return thresholds
    decimals = np.array([float(str(single)) for single in thresholds.astype(np.float32)])
    is_short = [float(f"{decimal:.{_MOST_DIGITS}g}") == decimal for decimal in decimals]
    return np.where(is_short, np.maximum(decimals, thresholds), thresholds)


def _mended(x: np.ndarray, marks: np.ndarray) -> tuple[int, int]:
    """How many more rows the best cut gets right: of any cuts, and of those that C4.5 allows."""
    order = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
    if len(order) < 2:
        return 0, 0
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.diff(x[order].astype(np.float64))
        left = np.cumsum(marks[order], axis=0)
    mended = left[:-1].max(axis=1) + (left[-1] - left[:-1]).max(axis=1) - left[-1].max()
    return mended[gaps > 0].max(initial=0), mended[gaps > LEAST_GAP].max(initial=0)


def crowded_columns(tree: FlatTree, training: Training) -> list[Hashable]:
    """Those in which a cut between close values would put right much more of the worst leaf than any allowed cut."""
    X = training.X
    leaves = tree.leaves
    numeric = np.flatnonzero(training.schema.n_categories == 0).tolist()
    errors = leaves.weight * (1 - np.maximum.reduceat(leaves.value_amount, leaves.value_start[:-1]))
    if not numeric or not isinstance(X, np.ndarray) or errors.max() < _LEAST_SHARE * leaves.weight.sum():
        return []
    rows = np.flatnonzero(~tree.splits.link[Ensemble([tree]).rowwise.ends(X, 1, 0)[:, 0]] == errors.argmax())
    labels = training.y[rows, 0].astype(np.intp)
    marks = labels[:, None] == np.argsort(-np.bincount(labels, minlength=1), kind="stable")[:_MOST_CLASSES]
    best, allowed = np.array([_mended(X[rows, column], marks) for column in numeric]).T
    needed = allowed.max() + max(_FEWEST_ROWS, _LEAST_SHARE * training.n_rows, np.sum(~marks[:, 0]) / 4)
    return [training.schema.labels[column] for column, own in zip(numeric, best, strict=True) if own >= needed]
