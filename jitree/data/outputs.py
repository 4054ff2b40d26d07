"""Checks and converts one output, which is one column of y, for regression or for classification."""

from typing import Any

import numpy as np

from jitree.data.cells import Cells, Coded, Plain, as_coded, value_counts
from jitree.data.column import Column
from jitree.data.limits import MAX_CLASSES, examples, refuse_above, warn
from jitree.data.suspicions import check_classes
from jitree.data.values import is_number, objects, sorted_values

_MANY_CLASSES = 1000  # Up to this many classes, a fit is cheap even if each has only one row.
_FEW_ROWS = 20  # Up to this many rows, it is no surprise if most have a class of their own.


def require_finite(values: np.ndarray) -> np.ndarray:
    """Return the targets, or raise ValueError if one is missing or infinite."""
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values)
        row = int(bad.argmax())
        what = "NaN (a missing target)" if np.isnan(values[row]) else "infinity"
        raise ValueError(f"Input y contains {what}, first at row {row}. Drop the {bad.sum()} row(s) with no target.")
    return values


def as_numbers(cells: Cells) -> np.ndarray:
    """Return a regression output as finite float64."""
    try:
        values = Column("y").encode(cells, {})
    except ValueError:
        found = examples(value for value in value_counts(as_coded(cells)) if not is_number(value))
        raise ValueError(f"A regressor needs numbers, but y has {found}. Convert y, or use a classifier.") from None
    return require_finite(values.astype(np.float64, copy=False))


def as_labels(cells: Cells) -> Coded:
    """Dictionary-encode a classification output. Refuse one that looks like a regression target."""
    if isinstance(cells, Plain) and cells.values.dtype.kind in "iu" and cells.missing is None:
        # The usual labels are small integers. They serve as their own codes, which saves hashing them.
        lowest = cells.values.min()
        highest = int(cells.values.max())
        if lowest >= 0 and highest < _MANY_CLASSES:
            return Coded(list(range(highest + 1)), cells.values.astype(np.intp, copy=False))
    _refuse_regression_target(cells)
    return as_coded(cells)


def _refuse_regression_target(cells: Cells) -> None:
    """Refuse fractions as classes, and also very many whole numbers of which over a fifth occur only once."""
    if isinstance(cells, Plain) and cells.values.dtype.kind not in "iuf":
        return
    if isinstance(cells, Coded) and (cells.declared or not all(map(is_number, cells.values))):
        return
    distinct, counts = np.unique(as_numbers(cells), return_counts=True)
    remedy = "Use a regressor; or, if these are classes, pass them as text or as a pandas categorical."
    fractions = distinct[distinct != np.floor(distinct)]
    if len(fractions):
        found = examples(fractions[:4].tolist())
        raise ValueError(f"Unknown label type: continuous. y has values such as {found}. {remedy}")
    n_seen_once = np.count_nonzero(counts == 1)
    if len(counts) > _MANY_CLASSES and n_seen_once > len(counts) / 5:
        raise ValueError(
            f"y looks like a continuous regression target: {len(counts):,} different numbers in {counts.sum():,} "
            f"rows, {n_seen_once:,} of them seen once. {remedy}"
        )


def learn_classes(cells: Coded, dtype: np.dtype | None) -> np.ndarray:
    """Return the sorted labels that occur. Without a `dtype`, plain numbers get NumPy's, and others stay objects."""
    counts = value_counts(cells)
    n_rows = len(cells.codes)
    if sum(counts.values()) < n_rows:  # Some labels are missing, so raise the error that names the first such row.
        require_finite(cells.to_rows([0 if label in counts else np.nan for label in cells.values]))
    refuse_above(len(counts), MAX_CLASSES, "classes", "y")
    if n_rows > _FEW_ROWS and len(counts) > round(n_rows / 2):
        warn(
            f"The number of unique classes is greater than 50% of the number of samples ({len(counts)} in {n_rows} "
            "rows). If y is a quantity, use a regressor."
        )
    labels = sorted_values(counts)
    check_classes({label: counts[label] for label in labels})
    if dtype is None:
        label_types = {type(label) for label in labels}
        are_plain_numbers = label_types in ({bool}, {int}, {float}, {int, float})
        dtype = np.array(labels).dtype if are_plain_numbers else np.dtype(object)
    return label_array(labels, dtype)


def label_array(labels: list[Any], dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "O":
        return objects(labels)
    if dtype.kind in "mM":
        return np.array([label.asm8 for label in labels], dtype)
    return np.array(labels, dtype)
