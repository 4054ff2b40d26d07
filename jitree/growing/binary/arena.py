"""The memory that trees are written to. It is sized for the worst case; only the pages that are written cost any."""

from typing import NamedTuple

import numpy as np

from jitree.growing.binary.routines import TrainingShape
from jitree.growing.binary.settings import Settings
from jitree.kernels.binary.surrogates.primary import longest_record
from jitree.kernels.binary.tree_buffer import DETAILS, TreeBuffer
from jitree.kernels.runtime.spans import reserved
from jitree.kernels.tree.nodes import HEADER, TERM
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

_ARENA_NODES = 1 << 20  # small trees share an arena, so that pauses for a new one are rare
_COPIED_NODES = 1 << 15  # the first trees are copied out, so that a small forest does not keep a large arena alive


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
    """A tree buffer's output arrays. Finished trees are views of them."""

    def __init__(self, tree: TreeBuffer, capacity: Capacity, n_trees: int) -> None:
        self._tree, self._capacity, classifies = tree, capacity, capacity.classifies
        copies = 1 if capacity.is_large else min(n_trees, max(2, _ARENA_NODES // capacity.nodes))
        nodes, leaves, entries = copies * capacity.nodes, copies * capacity.nodes, copies * capacity.entries
        layout = {  # in the order of `Splits` and `Leaves`
            "feature": (nodes, np.int32),
            "threshold": (nodes, np.float64),
            "link": (nodes, np.int32),
            "rule": (nodes, np.uint8),
            "detail": (nodes if capacity.details else 0, np.int32),
            "details": (nodes + capacity.details if capacity.details else 0, np.float64),
            "leaf_rows": (leaves, np.int32),
            "leaf_weight": (leaves, np.float64),
            "leaf_impurity": (0 if classifies else leaves, np.float64),
            "value_start": (leaves if classifies else 0, np.int32),
            "value_column": (entries if classifies else 0, np.int32),
            "value_amount": (entries, np.float64),
        }
        allocate = reserved if capacity.is_large else np.empty
        self._whole = {name: allocate(size, dtype)[:size] for name, (size, dtype) in layout.items()}
        if capacity.details:
            self._whole["detail"] = reserved(nodes, np.int32)[:nodes]  # it must start as zeros
        self._start()

    def _start(self) -> None:
        self._unused = dict(self._whole)
        for name, array in self._unused.items():
            if len(array):
                setattr(self._tree, name, array)

    def rewind(self) -> None:
        """Write the next tree over those that were taken."""
        self._whole["detail"][: len(self._whole["detail"]) - len(self._unused["detail"])] = 0  # few nodes set theirs
        self._tree.counters[:] = 0
        self._start()

    def has_room(self) -> bool:
        unused, capacity = self._unused, self._capacity
        return len(unused["link"]) >= capacity.nodes and len(unused["value_amount"]) >= capacity.entries

    def reserve_details(self, needed: int) -> None:
        """The pool of records has no useful worst case, so it grows when a tree comes near its end."""
        pool, used = self._unused["details"], self._tree.counters[DETAILS]
        if len(pool) - used < needed:
            larger = np.empty(2 * (used + needed) + len(self._unused["link"]))
            larger[: len(pool)] = pool  # between trees, `used` is the last tree's and may lie past the end
            self._whole["details"] = self._unused["details"] = self._tree.details = larger

    def take_tree(self, counters: list[int], lent: list[np.ndarray]) -> tuple[Splits, Leaves]:
        """The next tree in the arrays, given its final counters and the records that other workers wrote for it."""
        n_nodes, n_leaves, n_entries, n_details = counters
        counts = [n_nodes] * 5 + [n_details - sum(map(len, lent))] + [n_leaves] * 3 + [n_leaves + 1] + [n_entries] * 2
        arrays = [array[:count] for array, count in zip(self._unused.values(), counts, strict=True)]
        self._unused = {name: self._unused[name][count:] for name, count in zip(self._unused, counts, strict=True)}
        if len(self._whole["link"]) - len(self._unused["link"]) <= _COPIED_NODES:
            arrays = [array.copy() for array in arrays]
        details = np.concatenate([arrays[5], *lent]) if lent else arrays[5]
        return Splits._make([*arrays[:5], details]), Leaves(*arrays[6:])
