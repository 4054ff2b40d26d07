"""Holding a large finished tree in under half its usual memory, until the forest is grown and the scratch is freed."""

import numpy as np

from jitree.kernels.tree.nodes import UNDEFINED
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

_LEAF_FIELDS = UNDEFINED, UNDEFINED, -1, 0  # a leaf's feature, threshold, link (until it is numbered) and rule


def _narrowed(array: np.ndarray) -> np.ndarray:
    """Return a copy, in the smallest unsigned integer type that holds every value exactly, if there is one."""
    if not len(array) or not 0 <= array.min() <= array.max() < 2**32:
        return array.copy()
    narrow = array.astype(np.min_scalar_type(int(array.max())))
    return narrow if np.array_equal(narrow, array) else array.copy()


class CompactTree:
    """A tree's arrays, made smaller in three ways.

    Only the nodes that are splits keep their tests. The leaves are put in the order of their nodes, so their links need
    not be kept. Most of the rest is small whole numbers, which go into narrow types.
    """

    def __init__(self, splits: Splits, leaves: Leaves) -> None:
        is_split = splits.link >= 0
        split_nodes = np.flatnonzero(is_split)
        tests = [field[split_nodes] for field in (splits.feature, splits.threshold, splits.link, splits.rule)]
        leaves_in_order = leaves.take(~splits.link[np.flatnonzero(~is_split)])
        value_lengths = np.diff(leaves_in_order.value_start, prepend=0)
        leaf_arrays = leaves_in_order._replace(value_start=value_lengths)
        self._arrays = [_narrowed(array) for array in (*tests, splits.detail, splits.details, *leaf_arrays)]
        self._dtypes = [array.dtype for array in (*splits, *leaves)]
        self._is_split = np.packbits(is_split)
        self._n_nodes = len(is_split)

    def restored(self) -> tuple[Splits, Leaves]:
        """Return the tree's arrays in their usual types and layout."""
        arrays = [array.astype(dtype, copy=False) for array, dtype in zip(self._arrays, self._dtypes, strict=True)]
        is_split = np.unpackbits(self._is_split, count=self._n_nodes).view(bool)
        split_nodes = np.flatnonzero(is_split)
        for field, at_a_leaf in enumerate(_LEAF_FIELDS):
            at_splits = arrays[field]
            arrays[field] = np.full(self._n_nodes, at_a_leaf, self._dtypes[field])
            arrays[field][split_nodes] = at_splits
        n_split_arrays = len(Splits._fields)
        splits = Splits(*arrays[:n_split_arrays])
        n_rows, weight, impurity, value_lengths, value_column, value_amount = arrays[n_split_arrays:]
        splits.link[np.flatnonzero(~is_split)] = ~np.arange(len(weight))
        value_start = np.cumsum(value_lengths, dtype=np.int32)
        return splits, Leaves(n_rows, weight, impurity, value_start, value_column, value_amount)
