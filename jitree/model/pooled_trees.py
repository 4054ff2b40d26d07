"""Making the trees of a `PooledEnsemble`, thousands at a time, from their nodes end to end."""

from itertools import pairwise

import numpy as np

from jitree.criteria import STEP
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves


class SubsetPool:
    """A column of thousands of categories is split in only a few ways, so each is kept once for the whole model."""

    def __init__(self) -> None:
        self._starts: dict[tuple[int, bytes], int] = {}
        self._records = [np.empty(0)]
        self._length = 0

    def start_of(self, column: int, codes: np.ndarray) -> int:
        """Of the record that sends these ascending codes left."""
        record = np.append([nodes.HEADER + len(codes), len(codes)], codes).astype(np.float64)
        start = self._starts.setdefault((column, record.tobytes()), self._length)
        if start == self._length:
            self._records.append(record)
            self._length += len(record)
        return start

    @property
    def details(self) -> np.ndarray:
        return np.concatenate(self._records)


def pooled_trees(
    splits: Splits, sizes: np.ndarray, n_rows: np.ndarray, weight: np.ndarray, value: np.ndarray, n_columns: int
) -> list[FlatTree]:
    """Each array has an entry for every node. Links are within a tree, and any negative one marks a leaf."""
    is_leaf = splits.link < 0
    starts = np.append(0, np.cumsum(sizes))
    first_leaves = (starts + np.arange(len(starts))) // 2
    link = np.where(is_leaf, np.repeat(first_leaves[:-1], sizes) - np.cumsum(is_leaf), splits.link).astype(np.int32)
    feature = np.where(is_leaf, nodes.UNDEFINED, splits.feature).astype(np.int32)
    rule = np.where(is_leaf, 0, splits.rule).astype(np.uint8)
    detail = splits.detail.astype(np.int32)
    threshold = np.where(is_leaf, nodes.UNDEFINED, np.where(rule & nodes.SUBSET, np.nan, splits.threshold))
    n_rows = n_rows[is_leaf].astype(np.int32)
    weight = weight[is_leaf]
    value = value[is_leaf]
    impurity = np.zeros(len(value))
    none = np.empty(0, np.int32)
    one = np.ones(1, np.intp)
    trees = []
    for (a, b), (c, d) in zip(pairwise(starts.tolist()), pairwise(first_leaves.tolist()), strict=True):
        own = Splits(feature[a:b], threshold[a:b], link[a:b], rule[a:b], detail[a:b], splits.details)
        trees.append(
            FlatTree(own, Leaves(n_rows[c:d], weight[c:d], impurity[c:d], none, none, value[c:d]), n_columns, one, STEP)
        )
    return trees
