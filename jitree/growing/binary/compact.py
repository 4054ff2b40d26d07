"""A finished tree, held in under half its room until the forest is grown and the workers' memory is free."""

import numpy as np

from jitree.kernels.tree.nodes import UNDEFINED
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

_AT_A_LEAF = UNDEFINED, UNDEFINED, -1, 0  # the first four of `Splits`


def _narrowed(array: np.ndarray) -> np.ndarray:
    """A copy, in the smallest type that holds every value exactly."""
    if not len(array) or not 0 <= array.min() <= array.max() < 2**32:
        return array.copy()
    narrow = array.astype(np.min_scalar_type(int(array.max())))
    return narrow if np.array_equal(narrow, array) else array.copy()


class CompactTree:
    """Only splits keep their tests, and leaves are numbered as their nodes are. Most of the rest is small counts."""

    def __init__(self, splits: Splits, leaves: Leaves) -> None:
        is_split = splits.link >= 0
        inner = np.flatnonzero(is_split)
        tests = *(array[inner] for array in splits[:4]), splits.detail, splits.details
        *by_leaf, start, column, amount = leaves.take(~splits.link[np.flatnonzero(~is_split)])
        self._arrays = [_narrowed(array) for array in (*tests, *by_leaf, np.diff(start, prepend=0), column, amount)]
        self._dtypes = [array.dtype for array in (*splits, *leaves)]
        self._is_split = np.packbits(is_split)
        self._n_nodes = len(is_split)

    def restored(self) -> tuple[Splits, Leaves]:
        arrays = [array.astype(dtype, copy=False) for array, dtype in zip(self._arrays, self._dtypes, strict=True)]
        is_split = np.unpackbits(self._is_split, count=self._n_nodes).view(bool)
        inner = np.flatnonzero(is_split)
        for field, blank in enumerate(_AT_A_LEAF):
            tests = arrays[field]
            arrays[field] = np.full(self._n_nodes, blank, self._dtypes[field])
            arrays[field][inner] = tests
        splits = Splits(*arrays[:6])
        n_rows, weight, impurity, lengths, column, amount = arrays[6:]
        splits.link[np.flatnonzero(~is_split)] = ~np.arange(len(weight))
        return splits, Leaves(n_rows, weight, impurity, np.cumsum(lengths, dtype=np.int32), column, amount)
