"""Cross-validation folds: splitting a table's rows into training rows and held-out rows."""

from numbers import Integral
from typing import Any

import numpy as np

from jitree.growing.training import Training

RowPair = tuple[np.ndarray, np.ndarray]  # the positions of one fold's training rows, and of its held-out rows


def fold_numbers(training: Training, seed: int) -> np.ndarray:
    """Return a random number for each row, such that `numbers % k` assigns the rows to k folds, for any k.

    With groups, the rows of a group share a number. Otherwise a classifier's folds are stratified: the rows are
    numbered class by class, so each class is dealt round the folds like cards. A row with no weight gets 0.
    """
    random = np.random.default_rng(seed)
    has_weight = training.has_weight
    numbers = np.zeros(training.n_rows, np.int32)
    if training.groups is not None:
        _, group_of_row = np.unique(training.groups[has_weight], return_inverse=True)
        n_groups = group_of_row.max() + 1
        numbers[has_weight] = random.permutation(n_groups)[group_of_row]
        return numbers
    rows = random.permutation(np.flatnonzero(has_weight))
    if training.target.classes:
        classes = training.y[rows, 0].astype(np.uint16)  # NumPy sorts 16-bit keys by radix, which is quick.
        rows = rows[np.argsort(classes, kind="stable")]
    numbers[rows] = np.arange(len(rows))
    return numbers


def _given_pairs(training: Training, cv: Any) -> list[Any]:
    """Return the (train, test) pairs of a scikit-learn splitter, or of a list of such pairs."""
    if hasattr(cv, "split") and not isinstance(cv, str):
        groups = {} if training.groups is None else {"groups": training.groups}
        return list(cv.split(training.X, training.y[:, 0], **groups))
    try:
        return [(training.kept.positions(kept), training.kept.positions(held)) for kept, held in cv]
    except (TypeError, ValueError):
        raise ValueError(
            f"cv must be a number of folds above 1, a splitter, or a list of (train, test) rows; got {cv!r:.60}."
        ) from None


def row_pairs(training: Training, cv: Any, seed: int) -> list[RowPair]:
    """Return each fold's training and held-out rows. `cv` is a number of folds, a splitter, or a list of pairs."""
    if isinstance(cv, Integral) and int(cv) > 1:
        folds = fold_numbers(training, seed) % int(cv)
        pairs = [(folds != fold, folds == fold) for fold in range(folds.max() + 1)]
    else:
        pairs = _given_pairs(training, cv)
    has_weight = training.has_weight
    if not pairs or not all(has_weight[kept].any() and has_weight[held].any() for kept, held in pairs):
        raise ValueError("cv must give at least one fold, each with rows to grow on and rows to validate on.")
    positions = np.arange(training.n_rows)  # Indexing this turns masks, lists and slices alike into positions.
    return [(positions[kept], positions[held]) for kept, held in pairs]
