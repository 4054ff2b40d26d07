"""Detectors for `suspicions.py`. Each returns examples of what it found, or an empty list."""

from typing import Any

import pandas as pd

from jitree.data.folding import is_blank


def blank_labels(labels: list[Any]) -> list[Any]:
    """Find classes such as "?", beside others."""
    found = list(filter(is_blank, labels))
    return found if len(found) < len(labels) else []


def reordered(X: Any, other: Any) -> list[Any]:
    """If the pandas index of `other` has X's labels in another order, return its first few labels."""
    if not (isinstance(X, pd.DataFrame) and isinstance(other, pd.Series | pd.DataFrame)):
        return []
    ours = X.index
    theirs = other.index
    if len(ours) != len(theirs) or ours.equals(theirs) or ours.nlevels != theirs.nlevels:
        return []
    return theirs[:4].tolist() if theirs.isin(ours).all() and ours.isin(theirs).all() else []
