"""Finding the values that float32 has carried across a threshold.

C4.5 cuts at a training value, such as 0.6. In float32 that value is 0.60000002, which goes the other way.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree

_SAMPLE = 64  # rows enough to tell that a column was never float32


def risky_values(trees: Iterable[FlatTree]) -> dict[int, np.ndarray]:
    """For each column, the float32 forms of those of its thresholds that round upwards."""
    shared = [tree.splits for tree in trees if tree.shares_rows]
    if not shared:
        return {}
    is_cut = np.concatenate([(splits.link >= 0) & (splits.rule & nodes.KIND == nodes.CUT) for splits in shared])
    columns = np.concatenate([splits.feature for splits in shared])[is_cut]
    thresholds = np.concatenate([splits.threshold for splits in shared])[is_cut]
    rounded = _as_float32(thresholds)
    rises = (rounded > thresholds) & np.isfinite(rounded)
    return {column: np.unique(rounded[rises & (columns == column)]) for column in np.unique(columns[rises]).tolist()}


def narrowed_columns(risky: dict[int, np.ndarray], X: Any) -> list[int]:
    """The columns of an encoded table that came from float32, and hold one of their `risky` values."""
    if not risky or not isinstance(X, np.ndarray):
        return []
    sample = X[:_SAMPLE]
    is_single = ((_as_float32(sample) == sample) | np.isnan(sample)).all(axis=0)
    return [column for column, values in risky.items() if is_single[column] and np.isin(X[:, column], values).any()]


def _as_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
