"""The memory that trees are written to. It is sized for the worst case; only the pages that are written cost any."""

import operator
from typing import NamedTuple

import numpy as np

from jitree.growing.binary.routines import TrainingShape
from jitree.growing.binary.settings import Settings
from jitree.kernels.binary.surrogates.primary import longest_record
from jitree.kernels.binary.tree_buffer import DETAILS, TreeBuffer
from jitree.kernels.runtime.rooms import reserved_together
from jitree.kernels.tree.nodes import HEADER, TERM
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

_ARENA_NODES = 1 << 20  # small trees share an arena, so that pauses for a new one are rare
_U8, _I32, _F64 = map(np.dtype, (np.uint8, np.int32, np.float64))
_LINK, _DETAIL, _DETAILS, _AMOUNT = 2, 4, 5, 11  # places in an arena's layout


class Capacity(NamedTuple):
    """The most that one tree, or for `details` one node, can need."""

    nodes: int
    entries: int
    details: int
    classifies: bool

    @classmethod
    def of(cls, settings: Settings, shape: TrainingShape) -> "Capacity":
        leaves = max(shape.n_rows // settings.min_samples_leaf, 1)
        leaves = min(leaves, 2 ** min(settings.max_depth, 31), settings.max_leaf_nodes or leaves)
        entries = shape.n_outputs * min(shape.n_rows, leaves * max(shape.n_classes, 1))
        details = HEADER + shape.n_categories if shape.n_categories else 0
        if settings.oblique:
            details += HEADER + TERM * settings.oblique.max_terms
        elif settings.missing == "surrogate":
            details += longest_record(shape.n_categories)
        return cls(2 * leaves, entries, details, shape.n_classes > 0)

    @property
    def is_large(self) -> bool:
        """Such a tree has an arena to itself, which is used again once the tree has been made compact."""
        return self.nodes > _ARENA_NODES


class Arena:
    """A tree buffer's output arrays, with room for about so many trees. Finished trees are views of them."""

    def __init__(self, tree: TreeBuffer, capacity: Capacity, n_trees: int) -> None:
        self._tree = tree
        self._capacity = capacity
        classifies = capacity.classifies
        copies = 1 if capacity.is_large else min(n_trees, max(2, _ARENA_NODES // capacity.nodes))
        nodes = copies * capacity.nodes
        leaves = copies * capacity.nodes
        entries = copies * capacity.entries
        layout = {  # in the order of `Splits` and `Leaves`
            "feature": (nodes, _I32),
            "threshold": (nodes, _F64),
            "link": (nodes, _I32),
            "rule": (nodes, _U8),
            "detail": (nodes if capacity.details else 0, _I32),  # it must start as zeros
            "details": (nodes + capacity.details if capacity.details else 0, _F64),
            "leaf_rows": (leaves, _I32),
            "leaf_weight": (leaves, _F64),
            "leaf_impurity": (0 if classifies else leaves, _F64),
            "value_start": (leaves if classifies else 0, _I32),
            "value_column": (entries if classifies else 0, _I32),
            "value_amount": (entries, _F64),
        }
        self._names, self._arrays = list(layout), reserved_together(list(layout.values()))
        self._start()

    def _start(self) -> None:
        self._used = [0] * len(self._arrays)
        for name, array in zip(self._names, self._arrays, strict=True):
            if len(array):
                setattr(self._tree, name, array)

    def _room(self, position: int) -> int:
        return len(self._arrays[position]) - self._used[position]

    def rewind(self) -> None:
        """Write the next tree over those that were taken."""
        self._arrays[_DETAIL][: self._used[_DETAIL]] = 0  # few nodes set theirs
        self._tree.counters[:] = 0
        self._start()

    def has_room(self) -> bool:
        return self._room(_LINK) >= self._capacity.nodes and self._room(_AMOUNT) >= self._capacity.entries

    def reserve_details(self, needed: int) -> None:
        """The pool of records has no useful worst case, so it grows when a tree comes near its end."""
        if needed and self._room(_DETAILS) - (used := self._tree.counters[DETAILS]) < needed:
            pool = self._arrays[_DETAILS][self._used[_DETAILS] :]
            larger = np.empty(2 * (used + needed) + self._room(_LINK))
            larger[: len(pool)] = pool  # between trees, `used` is the last tree's and may lie past the end
            self._arrays[_DETAILS] = larger
            self._used[_DETAILS] = 0
            self._tree.details = larger

    def take_tree(self, counters: list[int], lent: list[np.ndarray], copy: bool) -> tuple[Splits, Leaves]:
        """The next tree in the arrays, given its final counters and the records that other workers wrote for it."""
        n_nodes, n_leaves, n_entries, n_details = counters
        counts = [n_nodes] * 5 + [n_details - sum(map(len, lent))] + [n_leaves] * 3 + [n_leaves + 1] + [n_entries] * 2
        starts = self._used
        self._used = list(map(operator.add, self._used, counts))
        arrays = [array[start:end] for array, start, end in zip(self._arrays, starts, self._used, strict=True)]
        if copy:
            arrays = [array.copy() for array in arrays]
        if lent:
            arrays[_DETAILS] = np.concatenate([arrays[_DETAILS], *lent])
        return Splits._make(arrays[:6]), Leaves._make(arrays[6:])
