"""Arenas: the arrays that a worker writes its trees into, one tree after another.

An arena is sized for the worst case. Only the pages that are written take any memory.
"""

import operator
from typing import NamedTuple

import numpy as np

from jitree.growing.binary.routines import TrainingShape
from jitree.growing.binary.settings import Settings
from jitree.kernels.binary.surrogates.primary import longest_record
from jitree.kernels.binary.tree_buffer import DETAILS, TreeBuffer
from jitree.kernels.runtime.scratch_layout import lazy_scratch_arrays
from jitree.kernels.tree.nodes import HEADER, TERM
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

_ARENA_NODES = 1 << 20  # small trees share an arena of about this many nodes, so that pauses for a new one are rare
_U8, _I32, _F64 = map(np.dtype, (np.uint8, np.int32, np.float64))

# An arena's arrays are the fields of `Splits` and then those of `Leaves`. These are positions in that list.
_LINK = 2
_DETAIL = 4
_DETAILS = 5
_FIRST_LEAF_ARRAY = 6
_VALUE_AMOUNT = 11


class Capacity(NamedTuple):
    """The most room that growing one tree can need."""

    nodes: int
    entries: int  # the entries of all its leaves' values
    details: int  # the length of the record of one node's test; 0 if no test has a record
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
        """A large tree has an arena to itself, which is used again once the tree has been made a `CompactTree`."""
        return self.nodes > _ARENA_NODES


class Arena:
    """The arrays behind a `TreeBuffer`, with room for up to `n_trees` worst cases. Finished trees are views of them."""

    def __init__(self, tree: TreeBuffer, capacity: Capacity, n_trees: int) -> None:
        self._tree = tree
        self._capacity = capacity
        classifies = capacity.classifies
        n_worst_cases = 1 if capacity.is_large else min(n_trees, max(2, _ARENA_NODES // capacity.nodes))
        nodes = n_worst_cases * capacity.nodes
        leaves = nodes  # twice what the trees can have, as the room for stolen subtrees needs
        entries = n_worst_cases * capacity.entries
        layout = {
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
        self._names = list(layout)
        self._arrays = lazy_scratch_arrays(list(layout.values()))
        self._point_buffer_at_start()

    def _point_buffer_at_start(self) -> None:
        self._used = [0] * len(self._arrays)  # how much of each array the trees taken so far fill
        for name, array in zip(self._names, self._arrays, strict=True):
            if len(array):
                setattr(self._tree, name, array)

    def _room(self, position: int) -> int:
        return len(self._arrays[position]) - self._used[position]

    def rewind(self) -> None:
        """Have the next tree written over those that were taken."""
        self._arrays[_DETAIL][: self._used[_DETAIL]] = 0  # only a node with a record writes its `detail`
        self._tree.counters[:] = 0
        self._point_buffer_at_start()

    def has_room(self) -> bool:
        """Return whether the worst case of one more tree would fit."""
        return self._room(_LINK) >= self._capacity.nodes and self._room(_VALUE_AMOUNT) >= self._capacity.entries

    def reserve_details(self, needed: int) -> None:
        """Make sure that the current tree can add `needed` items to `details`.

        That array has no useful worst case, so it is replaced by a larger one when a tree comes near its end.
        """
        if not needed:
            return
        used_by_tree = self._tree.counters[DETAILS]
        if self._room(_DETAILS) - used_by_tree < needed:
            # All the rest is copied, because between trees `used_by_tree` is the last tree's, and may lie past the end.
            rest = self._arrays[_DETAILS][self._used[_DETAILS] :]
            larger = np.empty(2 * (used_by_tree + needed) + self._room(_LINK))
            larger[: len(rest)] = rest
            self._arrays[_DETAILS] = larger
            self._used[_DETAILS] = 0
            self._tree.details = larger

    def take_tree(self, counters: list[int], stolen_details: list[np.ndarray], copy: bool) -> tuple[Splits, Leaves]:
        """Return the next tree in the arrays, given its final counters.

        `stolen_details` has the records of the subtrees that other workers grew, which they wrote to their own arrays.
        """
        n_nodes, n_leaves, n_entries, n_details = counters
        n_own_details = n_details - sum(map(len, stolen_details))
        split_lengths = [n_nodes, n_nodes, n_nodes, n_nodes, n_nodes, n_own_details]
        leaf_lengths = [n_leaves, n_leaves, n_leaves, n_leaves + 1, n_entries, n_entries]
        starts = self._used
        self._used = ends = list(map(operator.add, starts, split_lengths + leaf_lengths))
        arrays = [array[start:end] for array, start, end in zip(self._arrays, starts, ends, strict=True)]
        if copy:
            arrays = [array.copy() for array in arrays]
        if stolen_details:
            arrays[_DETAILS] = np.concatenate([arrays[_DETAILS], *stolen_details])
        return Splits._make(arrays[:_FIRST_LEAF_ARRAY]), Leaves._make(arrays[_FIRST_LEAF_ARRAY:])
