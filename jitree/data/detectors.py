"""Detectors for `suspicions.py`. Each returns examples of what it found, or an empty list."""

from typing import Any

import numpy as np
import pandas as pd

from jitree.data.cells import EXACT_IN_FLOAT64
from jitree.data.folding import is_blank


def blank_labels(labels: list[Any]) -> list[Any]:
    """Find classes such as "?", beside others."""
    found = list(filter(is_blank, labels))
    return found if len(found) < len(labels) else []


def may_round(values: np.ndarray) -> bool:
    """Say whether there are integers beyond the range in which float64 holds them all."""
    if values.dtype.kind not in "iu" or values.itemsize < 8 or not values.size:
        return False
    return int(values.max()) > EXACT_IN_FLOAT64 or int(values.min()) < -EXACT_IN_FLOAT64


def rounded(integers: np.ndarray | list[int]) -> list[int]:
    """Find the integers that float64 cannot hold exactly."""
    if isinstance(integers, np.ndarray):
        integers = np.unique(integers).tolist() if may_round(integers) else []
    return [value for value in integers if value.bit_length() < 1024 and float(value) != value]


def reordered(X: Any, other: Any) -> list[Any]:
    """If the pandas index of `other` has X's labels in another order, return its first few labels."""
    if not (isinstance(X, pd.DataFrame) and isinstance(other, pd.Series | pd.DataFrame)):
        return []
    ours = X.index
    theirs = other.index
    if len(ours) != len(theirs) or ours.equals(theirs) or ours.nlevels != theirs.nlevels:
        return []
    return theirs[:4].tolist() if theirs.isin(ours).all() and ours.isin(theirs).all() else []
