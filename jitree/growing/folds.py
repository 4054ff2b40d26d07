"""Cross-validation folds: splitting a table's rows into training rows and held-out rows."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from jitree.data.copies import are_copied_from, first_of_each, row_hashes
from jitree.growing.training import Training

RowPair = tuple[np.ndarray, np.ndarray]  # the positions of one fold's training rows, and of its held-out rows
_ROWS_PER_RARE_ROW = 5


def n_telling_rows(training: Training, rows: np.ndarray | slice = slice(None)) -> int:
    """Return the number of these rows without copies, or fewer if nearly all are of one class.

    Chance then lies with the few others.
    """
    y = training.y[rows, 0]
    if training.groups is not None and training.given_groups is None:
        _, firsts = np.unique(training.groups[rows], return_index=True)
        y = y[firsts]
    if not training.target.classes:
        return len(y)
    n_others = len(y) - np.bincount(y.astype(np.intp)).max()
    return min(len(y), _ROWS_PER_RARE_ROW * int(n_others))


def independent_rows(training: Training) -> np.ndarray:
    """Return the positions of the rows that have weight, without all but the first of each row's copies."""
    if training.groups is None:
        return np.flatnonzero(training.has_weight)
    return np.flatnonzero(training.has_weight & (training.first_in_group == np.arange(training.n_rows)))


def with_copies(training: Training, rows: Any) -> np.ndarray:
    """Return the positions, ascending, of the rows whose first copy is among these."""
    is_chosen = np.zeros(training.n_rows, bool)
    is_chosen[rows] = True
    return np.flatnonzero(is_chosen[training.first_in_group])


def without_copies_of(training: Training, validation: Training) -> Training | None:
    """Return the validation rows that are not copies of training rows. With None, the fit holds out rows of its own."""
    training_hashes = row_hashes(training.as_scored)[training.has_weight]
    is_matched = pd.Index(row_hashes(validation.X)).isin(training_hashes)
    is_copied = are_copied_from(training.n_weighted, validation.X, validation.y, is_matched)
    if not is_copied.any():
        return validation
    rows = np.flatnonzero(~is_copied & validation.has_weight)
    return validation.take(rows) if len(rows) else None


def fold_numbers(training: Training, seed: int) -> np.ndarray:
    """Return a random number for each row, such that `numbers % k` assigns the rows to k folds, for any k.

    The rows of a group share a number. Unless the user gave groups, a classifier's folds are stratified: the rows are
    numbered class by class, so each class is dealt round the folds like cards. A row with no weight gets 0.
    """
    random = np.random.default_rng(seed)
    has_weight = training.has_weight
    numbers = np.zeros(training.n_rows, np.int32)
    if training.groups is not None and training.given_groups is not None:
        _, group_of_row = np.unique(training.groups[has_weight], return_inverse=True)
        n_groups = group_of_row.max() + 1
        numbers[has_weight] = random.permutation(n_groups)[group_of_row]
        return numbers
    rows = random.permutation(independent_rows(training))
    if training.target.classes:
        classes = training.y[rows, 0].astype(np.uint16)  # NumPy sorts 16-bit keys by radix, which is quick.
        rows = rows[np.argsort(classes, kind="stable")]
    numbers[rows] = np.arange(len(rows))
    return numbers if training.groups is None else numbers[training.first_in_group]


def _given_pairs(training: Training, cv: Any) -> list[Any]:
    """Return the (train, test) pairs of a scikit-learn splitter, or of a list of such pairs."""
    if hasattr(cv, "split") and not isinstance(cv, str):
        groups = {} if training.given_groups is None else {"groups": training.given_groups}
        return list(cv.split(training.X, training.y[:, 0], **groups))
    try:
        return [(training.kept.positions(kept), training.kept.positions(held)) for kept, held in cv]
    except (TypeError, ValueError):
        raise ValueError(
            f"cv must be a number of folds above 1, a splitter, or a list of (train, test) rows; got {cv!r:.60}."
        ) from None


def _with_copies_together(training: Training, pairs: list[Any], seed: int) -> list[Any]:
    """Send all the copies of a row where a random one of them goes. A fold that this empties is dropped."""
    order = np.random.default_rng(seed).permutation(training.n_rows)
    codes = pd.factorize(training.first_in_group[order])[0]
    deciding_row = np.empty(training.n_rows, np.intp)
    deciding_row[order] = order[first_of_each(codes)][codes]
    positions = np.arange(training.n_rows)
    moved = [[np.isin(deciding_row, positions[rows]) for rows in pair] for pair in pairs]
    return [(kept, held) for kept, held in moved if kept.any() and held.any()]


def row_pairs(training: Training, cv: Any, seed: int) -> list[RowPair]:
    """Return each fold's training and held-out rows. `cv` is a number of folds, a splitter, or a list of pairs."""
    if isinstance(cv, Integral) and int(cv) > 1:
        folds = fold_numbers(training, seed) % int(cv)
        pairs = [(folds != fold, folds == fold) for fold in range(folds.max() + 1)]
    else:
        pairs = _given_pairs(training, cv)
        if training.groups is not None and training.given_groups is None:  # The user's folds know nothing of copies.
            pairs = _with_copies_together(training, pairs, seed)
    has_weight = training.has_weight
    if not pairs or not all(has_weight[kept].any() and has_weight[held].any() for kept, held in pairs):
        raise ValueError("cv must give at least one fold, each with rows to grow on and rows to validate on.")
    positions = np.arange(training.n_rows)  # Indexing this turns masks, lists and slices alike into positions.
    return [(positions[kept], positions[held]) for kept, held in pairs]
