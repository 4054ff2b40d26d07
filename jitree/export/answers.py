"""What the SQL and ONNX exports both need to know: each leaf's answer, and exactly where a date is cut."""

import math
from bisect import bisect_right

import numpy as np

from jitree.data.column import NANOSECONDS, Column
from jitree.model.flat_tree import FlatTree


def node_answers(tree: FlatTree, votes: bool) -> np.ndarray:
    """What a row that ends at each node adds to the total, shaped (nodes, outputs, most classes)."""
    value = tree.view().value
    return (np.arange(value.shape[2]) == value.argmax(axis=2, keepdims=True)).astype(np.float64) if votes else value


def last_instant(column: Column, threshold: float) -> int:
    """The last date or duration that goes left, in nanoseconds. Far from the column's origin, its encoding rounds."""

    def encoded(offset: int) -> float:
        seconds, rest = divmod(near + offset, NANOSECONDS)
        return float(seconds) * NANOSECONDS + rest

    near, reach = math.floor(threshold), 4 * math.ceil(math.ulp(threshold))
    return column.origin * NANOSECONDS + near - reach + bisect_right(range(-reach, reach), threshold, key=encoded) - 1
