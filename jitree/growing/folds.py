"""Parting a table's rows into those to grow on and those to judge by."""

from numbers import Integral
from typing import Any

import numpy as np

from jitree.growing.training import Training

RowPair = tuple[np.ndarray, np.ndarray]


def deal(training: Training, seed: int) -> np.ndarray:
    """A number for each row, whose remainders make folds: of whole groups, or else with every class spread evenly."""
    random = np.random.default_rng(seed)
    has_weight = training.has_weight
    numbers = np.zeros(training.n_rows, np.int32)
    if training.groups is not None:
        codes = np.unique(training.groups[has_weight], return_inverse=True)[1]
        numbers[has_weight] = random.permutation(codes.max() + 1)[codes]
        return numbers
    rows = random.permutation(np.flatnonzero(has_weight))
    if training.target.classes:
        rows = rows[np.argsort(training.y[rows, 0].astype(np.uint16), kind="stable")]
    numbers[rows] = np.arange(len(rows))
    return numbers


def _given_pairs(training: Training, cv: Any) -> list[Any]:
    if hasattr(cv, "split") and not isinstance(cv, str):
        groups = {} if training.groups is None else {"groups": training.groups}
        return list(cv.split(training.X, training.y[:, 0], **groups))
    try:
        return [(kept, held) for kept, held in cv]
    except (TypeError, ValueError):
        raise ValueError(
            f"cv must be a number of folds above 1, a splitter, or a list of (train, test) rows; got {cv!r:.60}."
        ) from None


def row_pairs(training: Training, cv: Any, seed: int) -> list[RowPair]:
    """`cv` is a number of folds, a scikit-learn splitter or a list of pairs of rows."""
    every = np.arange(training.n_rows)
    has_weight = training.has_weight
    if isinstance(cv, Integral) and int(cv) > 1:
        folds = deal(training, seed) % int(cv)
        pairs = [(folds != fold, folds == fold) for fold in range(folds.max() + 1)]
    else:
        pairs = _given_pairs(training, cv)
    if not pairs or not all(has_weight[kept].any() and has_weight[held].any() for kept, held in pairs):
        raise ValueError("cv must give at least one fold, each with rows to grow on and rows to validate on.")
    return [(every[kept], every[held]) for kept, held in pairs]
