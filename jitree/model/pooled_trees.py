"""Making the trees of a `PooledEnsemble`, thousands at a time, from arrays that hold all their nodes end to end."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jitree.criteria import STEP
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves


class SubsetPool:
    """The records of a model's subset tests, with each distinct one kept once for all the trees.

    A column of thousands of categories has long records, but is split in only a few ways.
    """

    def __init__(self) -> None:
        self._starts: dict[tuple[int, bytes], int] = {}  # By column and record.
        self._records = [np.empty(0)]
        self._length = 0

    def start_of(self, column: int, codes: np.ndarray) -> int:
        """Return where the record that sends these ascending codes left starts in `details`. Add it if it is new."""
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
    """Divide the nodes into binary trees of these sizes, whose arrays are views of shared ones.

    Every array but `sizes` has an entry for each node. Links count within a tree, and any negative one marks a leaf.
    For vector leaves, which take much memory, `value` is shaped (leaves, margins) instead. The trees then have an
    output for each margin, and their `value_amount` is their part of that array, flattened.
    """
    is_leaf = splits.link < 0
    node_starts = np.append(0, np.cumsum(sizes))
    leaf_starts = (node_starts + np.arange(len(node_starts))) // 2  # A binary tree of n nodes has (n + 1) / 2 leaves.
    leaf_links = np.repeat(leaf_starts[:-1], sizes) - np.cumsum(is_leaf)  # ~0, ~1, ~2 and so on, in each tree.
    link = np.where(is_leaf, leaf_links, splits.link).astype(np.int32)
    feature = np.where(is_leaf, nodes.UNDEFINED, splits.feature).astype(np.int32)
    rule = np.where(is_leaf, 0, splits.rule).astype(np.uint8)
    detail = splits.detail.astype(np.int32)
    threshold = np.where(rule & nodes.SUBSET, np.nan, splits.threshold)
    threshold[is_leaf] = nodes.UNDEFINED

    n_rows = n_rows[is_leaf].astype(np.int32)
    weight = weight[is_leaf]
    value = np.ascontiguousarray(value[is_leaf, None] if value.ndim == 1 else value, np.float64)
    impurity = np.zeros(len(value))
    no_indices = np.empty(0, np.int32)
    n_classes = np.ones(value.shape[1], np.intp)

    node_slices = [slice(start, end) for start, end in pairwise(node_starts.tolist())]
    leaf_slices = [slice(start, end) for start, end in pairwise(leaf_starts.tolist())]
    trees = []
    for own, leaves in zip(node_slices, leaf_slices, strict=True):
        tree_splits = Splits(feature[own], threshold[own], link[own], rule[own], detail[own], splits.details)
        steps = value[leaves].ravel()
        tree_leaves = Leaves(n_rows[leaves], weight[leaves], impurity[leaves], no_indices, no_indices, steps)
        trees.append(FlatTree(tree_splits, tree_leaves, n_columns, n_classes, STEP))
    return trees


def empty_tree_like(tree: FlatTree) -> FlatTree:
    """Return a tree for the same rows that is one leaf, and adds nothing."""
    zero = np.zeros(1, np.int32)
    splits = Splits(zero, np.zeros(1), zero - 1, zero, zero, np.empty(0))
    n_rows = tree.leaves.n_rows.sum(keepdims=True)
    weight = tree.leaves.weight.sum(keepdims=True)
    no_steps = np.zeros((1, tree.n_outputs))
    return pooled_trees(splits, np.ones(1, np.intp), n_rows, weight, no_steps, tree.n_features)[0]


def with_one_pool(trees: Sequence[FlatTree]) -> list[FlatTree]:
    """Return trees that come from several calls of `pooled_trees` as trees of one ensemble, with their pools joined."""
    pools = {id(tree.splits.details): tree.splits.details for tree in trees}
    starts = dict(zip(pools, np.cumsum([0, *map(len, pools.values())]).tolist(), strict=False))
    details = np.concatenate(list(pools.values()))

    def moved(splits: Splits) -> Splits:
        shifts = np.where(splits.rule & nodes.SUBSET, starts[id(splits.details)], 0)
        return splits._replace(detail=(splits.detail + shifts).astype(np.int32), details=details)

    return [replace(tree, splits=moved(tree.splits)) for tree in trees]
