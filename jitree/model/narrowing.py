"""Finding the values that rounding to float32 has moved across a threshold, so that the user can be warned.

C4.5 cuts at a training value, such as 0.6, which goes left. In float32 that value is 0.60000002, which goes right.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree

_SAMPLE_ROWS = 64  # This many rows are enough to tell that a column was never float32.


def risky_values(trees: Iterable[FlatTree]) -> dict[int, np.ndarray]:
    """Return, by column, the float32 forms of the thresholds that round upwards.

    Only trees that share out their rows are searched, since those are the ones that may cut at training values.
    """
    all_splits = [tree.splits for tree in trees if tree.shares_rows]
    if not all_splits:
        return {}
    is_cut = np.concatenate([(splits.link >= 0) & (splits.rule & nodes.KIND == nodes.CUT) for splits in all_splits])
    columns = np.concatenate([splits.feature for splits in all_splits])[is_cut]
    thresholds = np.concatenate([splits.threshold for splits in all_splits])[is_cut]
    rounded = _as_float32(thresholds)
    rounds_up = (rounded > thresholds) & np.isfinite(rounded)
    risky_columns = np.unique(columns[rounds_up]).tolist()
    return {column: np.unique(rounded[rounds_up & (columns == column)]) for column in risky_columns}


def narrowed_columns(risky: dict[int, np.ndarray], X: Any) -> list[int]:
    """Return the columns of an encoded table that came from float32, and that hold one of their `risky` values."""
    if not risky or not isinstance(X, np.ndarray):
        return []
    sample = X[:_SAMPLE_ROWS]
    was_float32 = ((_as_float32(sample) == sample) | np.isnan(sample)).all(axis=0)
    return [column for column, values in risky.items() if was_float32[column] and np.isin(X[:, column], values).any()]


def _as_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
