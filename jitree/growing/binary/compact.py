"""A finished tree, held in under half its room until the forest is grown and the workers' memory is free."""

import numpy as np

from jitree.kernels.tree.nodes import UNDEFINED
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

_AT_A_LEAF = {"feature": UNDEFINED, "threshold": UNDEFINED, "link": -1, "rule": 0}


def _narrowed(array: np.ndarray) -> np.ndarray:
    """A copy, in the smallest type that holds every value exactly."""
    if not len(array) or not 0 <= array.min() <= array.max() < 2**32:
        return array.copy()
    narrow = array.astype(np.min_scalar_type(int(array.max())))
    return narrow if np.array_equal(narrow, array) else array.copy()


class Parked:
    """Only splits keep their tests, and leaves are numbered as their nodes are. Most of the rest is small counts."""

    def __init__(self, splits: Splits, leaves: Leaves) -> None:
        is_split = splits.link >= 0
        inner = np.flatnonzero(is_split)
        tests = splits._replace(**{name: getattr(splits, name)[inner] for name in _AT_A_LEAF})
        ordered = leaves.take(~splits.link[np.flatnonzero(~is_split)])
        lengths = ordered._replace(value_start=np.diff(ordered.value_start, prepend=0))
        self._fields = [_narrowed(array) for array in (*tests, *lengths)]
        self._dtypes = [array.dtype for array in (*splits, *leaves)]
        self._is_split, self._n_nodes = np.packbits(is_split), len(is_split)

    def restored(self) -> tuple[Splits, Leaves]:
        fields = [array.astype(dtype, copy=False) for array, dtype in zip(self._fields, self._dtypes, strict=True)]
        tests, lengths = Splits._make(fields[: len(Splits._fields)]), Leaves._make(fields[len(Splits._fields) :])
        is_split = np.unpackbits(self._is_split, count=self._n_nodes).view(bool)
        inner, by_node = np.flatnonzero(is_split), {}
        for name, blank in _AT_A_LEAF.items():
            by_node[name] = np.full(self._n_nodes, blank, getattr(tests, name).dtype)
            by_node[name][inner] = getattr(tests, name)
        by_node["link"][np.flatnonzero(~is_split)] = ~np.arange(len(lengths.weight))
        return tests._replace(**by_node), lengths._replace(value_start=np.cumsum(lengths.value_start, dtype=np.int32))
