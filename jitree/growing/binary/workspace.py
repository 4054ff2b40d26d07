"""The memory that workers grow trees in.

Everything is sized for the worst case. The system backs only the pages that are written, so what a fit does not use
costs nothing.
"""

import mmap
from typing import Any, NamedTuple

import numpy as np

from jitree.growing.binary.options import add_optional_scratch
from jitree.growing.binary.settings import Settings
from jitree.kernels.binary import worker as state
from jitree.kernels.binary.search import dense as columns
from jitree.kernels.binary.search import histogram
from jitree.kernels.runtime.spans import CACHE_LINE, scratch
from jitree.kernels.sampling import Draw
from jitree.kernels.table import sorting
from jitree.kernels.tree.nodes import HEADER
from jitree.model.bootstrap import Bootstrap
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

STACK_ROOM = 64  # above the tasks that a worker is handed: the smaller child goes first, so this is ample
_ARENA_NODES = 1 << 20  # small trees share an arena, so that pauses for a new one are rare
_MAPPED_BYTES = 1 << 21


def _reserved(size: int, dtype: Any) -> np.ndarray:
    """Scratch that may go mostly unused. NumPy's could be a recycled block or huge pages, which are backed whole."""
    length = size * np.dtype(dtype).itemsize
    if length < _MAPPED_BYTES:
        return scratch(size, dtype)
    return np.frombuffer(mmap.mmap(-1, length + 4 * CACHE_LINE, access=mmap.ACCESS_COPY), dtype)


def new_sapling(plan: state.Plan, bootstrap: Bootstrap | None, shared: bool) -> state.Sapling:
    n_rows = plan.table.n_rows
    sapling = state.Sapling(shared=shared, tree=-1, capacity=n_rows + 32, counters=scratch(3, np.int64))
    sapling.rows, sapling.pairs = scratch(2 * sapling.capacity, np.int32), scratch(4 * sapling.capacity, np.float64)
    # The second buffer of rows is idle while the first is filled.
    sapling.draw = bootstrap.draw(sapling.rows[sapling.capacity :].view(np.uint32)) if bootstrap else Draw()
    return sapling


def _new_slot(n_rows: int, most_categories: int) -> state.Slot:
    slot = state.Slot(keys=_reserved(n_rows, np.uint16), values=_reserved(n_rows, np.float64))
    slot.listed = scratch(most_categories + 1, np.int32)
    slot.bounds = scratch(state.MOST_COARSE_BINS, np.float64)
    slot.sums = scratch(max(state.MOST_CELLS, 2 * state.MOST_BINS), np.float64)
    return slot


def new_worker(plan: state.Plan, sapling: state.Sapling, most_categories: int) -> state.Worker:
    n_rows, n_columns, width = plan.table.n_rows, plan.table.n_columns, plan.n_outputs * max(plan.n_classes, 1)
    worker = state.Worker(plan=plan, sapling=sapling, stack=np.zeros(STACK_ROOM, state.TASK))
    worker.slots, worker.sorter = (
        [_new_slot(n_rows, most_categories) for _ in range(state.KEPT + 1)],
        sorting.new_sorter(n_rows, _reserved),
    )
    sizes = {
        np.float64: {
            "value_amount": width,
            "totals": width,
            "class_weights": width,
            "histogram": 2 * histogram.SECOND_HALF,
            "gains": state.MOST_BINS,
            "side_sums": 4 * width,
            "side_scores": max(7 * (n_rows + 8), state.MOST_BINS),
            "category_sums": 2 * (most_categories + 1),
        },
        np.int32: {
            "value_column": width,
            "labels": n_rows * plan.n_outputs,
            "class_numbers": width,
            "columns": n_columns,
            "swaps": n_columns,
            "tiny_keys": state.GROUP * columns.TINY,
            "row_categories": n_rows,
            "category_places": most_categories + 1,
            "unresolved": 3 * state.UNRESOLVED,
        },
        np.uint16: {"negative": n_rows, "indices": n_rows},
    }
    for dtype, fields in sizes.items():
        for name, size in fields.items():
            setattr(worker, name, _reserved(size, dtype))
    worker.columns[:n_columns] = np.arange(n_columns)
    add_optional_scratch(worker, most_categories)
    return worker


class Worst(NamedTuple):
    """The most that one tree, or for `details` one node, can need."""

    nodes: int
    entries: int
    details: int

    @classmethod
    def of(cls, plan: state.Plan, settings: Settings, most_categories: int) -> "Worst":
        n_rows = plan.table.n_rows
        leaves = min(max(n_rows // plan.min_leaf, 1), 2 ** min(plan.max_depth, 31), settings.max_leaf_nodes or n_rows)
        entries = plan.n_outputs * min(n_rows, leaves * max(plan.n_classes, 1))
        return cls(2 * leaves, entries, HEADER + most_categories if most_categories else 0)

    @property
    def is_large(self) -> bool:
        """Such a tree has an arena to itself, which is used again once the tree is parked."""
        return self.nodes > _ARENA_NODES


class Arena:
    """A sapling's output arrays. Finished trees are views of them, so nothing is copied."""

    def __init__(self, sapling: state.Sapling, plan: state.Plan, worst: Worst, n_trees: int) -> None:
        self._sapling, self._classifies = sapling, plan.n_classes > 0
        copies = 1 if worst.is_large else min(n_trees, max(2, _ARENA_NODES // worst.nodes))
        nodes, leaves, entries = copies * worst.nodes, copies * worst.nodes, copies * worst.entries
        layout = {
            "feature": (nodes, np.int32),
            "threshold": (nodes, np.float64),
            "link": (nodes, np.int32),
            "rule": (nodes, np.uint8),
            "detail": (nodes if worst.details else 0, np.int32),
            "details": (nodes + worst.details if worst.details else 0, np.float64),
            "leaf_rows": (leaves, np.int32),
            "leaf_weight": (leaves, np.float64),
            "leaf_impurity": (0 if self._classifies else leaves, np.float64),
            "value_start": (leaves if self._classifies else 0, np.int32),
            "value_column": (entries if self._classifies else 0, np.int32),
            "value_amount": (entries, np.float64),
        }
        allocate = _reserved if worst.is_large else np.zeros
        self._whole = {name: allocate(size, dtype)[:size] for name, (size, dtype) in layout.items()}
        self._unused = dict(self._whole)
        self.rewind()

    def rewind(self) -> None:
        """Write the next tree over those that were taken."""
        self._whole["detail"][: len(self._whole["detail"]) - len(self._unused["detail"])] = 0  # few nodes set theirs
        self._unused = dict(self._whole)
        for name, array in self._unused.items():
            setattr(self._sapling, name, array)
        self._sapling.counters[:] = 0

    def has_room(self, worst: Worst) -> bool:
        return len(self._unused["link"]) >= worst.nodes and len(self._unused["value_amount"]) >= worst.entries

    def reserve_details(self, needed: int) -> None:
        """The pool of records has no useful worst case, so it grows when a tree comes near its end."""
        pool, used = self._unused["details"], self._sapling.counters[state.DETAILS]
        if len(pool) - used < needed:
            larger = np.zeros(2 * (used + needed) + len(self._unused["link"]))
            larger[: len(pool)] = pool  # between trees, `used` is the last tree's and may lie past the end
            self._whole["details"] = self._unused["details"] = self._sapling.details = larger

    def _take(self, name: str, count: int) -> np.ndarray:
        array = self._unused[name]
        self._unused[name] = array[count:]
        return array[:count]

    def take_tree(self, n_nodes: int, leaves_and_entries: int, n_details: int) -> tuple[Splits, Leaves]:
        """The next tree in the arrays, given its final counters."""
        n_leaves, n_entries = divmod(leaves_and_entries, 1 << 32)
        by_node = [self._take(name, n_nodes) for name in ("feature", "threshold", "link", "rule", "detail")]
        by_leaf = [self._take(name, n_leaves) for name in ("leaf_rows", "leaf_weight", "leaf_impurity")]
        values = [self._take("value_start", n_leaves + 1)]
        values += [self._take(name, n_entries) for name in ("value_column", "value_amount")]
        return Splits._make([*by_node, self._take("details", n_details)]), Leaves._make(by_leaf + values)
