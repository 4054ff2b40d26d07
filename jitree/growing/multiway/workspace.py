"""Allocating and enlarging a `RowFlow`, which holds a multiway tree and its rows, and turning it into a `FlatTree`."""

import numpy as np
from scipy.special import entr

from jitree.criteria import ENTROPY
from jitree.growing.training import Training
from jitree.kernels.multiway.rows import RowFlow
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits
from jitree.model.statistics import Statistics

_MAX_BYTES = 2**31  # One tree may use this much for its nodes, and as much again for copies of its shared-out rows.
_SPARE_ENTRIES_PER_ROW = 4  # The buffer of entries may pass that limit by this many for each row of the table.

# The fields of `RowFlow` that have one element for each node.
_NODE_FIELDS = {
    np.int32: ("feature", "link", "n_children", "parent", "n_missing", "stack"),
    np.int64: ("n_rows", "start", "end", "free_from"),
    np.float64: ("threshold", "weight", "missing_share"),
    np.uint8: ("rule",),
}
_NODE_BYTES = sum(np.dtype(dtype).itemsize * len(names) for dtype, names in _NODE_FIELDS.items())
_CLASS_BYTES = 8  # A node also has a float64 share for each class.
_ENTRY_BYTES = 12  # An entry is an int32 row and a float64 weight.


def weight_of_one_case(weights: np.ndarray | None) -> float:
    """Return the sample weight that counts as one case in C4.5's rules.

    This is 1, unless the weights average less. They are then read as relative, and their mean is one case.
    """
    return 1.0 if weights is None else min(1.0, float(weights[weights > 0].mean()))


def weights_in_cases(training: Training, case_weight: float) -> np.ndarray:
    return np.ones(training.n_rows) if training.weights is None else training.weights / case_weight


def enlarged(array: np.ndarray, size: int) -> np.ndarray:
    """Return a copy of the array, padded with zeros to this size."""
    larger = np.zeros(size, array.dtype)
    larger[: len(array)] = array
    return larger


def start_flow(training: Training, cases: np.ndarray, n_nodes: int) -> RowFlow:
    """Return a flow with room for `n_nodes`, whose root is on the stack and holds every row that has weight."""
    rows = np.flatnonzero(cases).astype(np.int32)
    n_classes = int(training.n_classes[0])
    node_arrays = {name: np.zeros(n_nodes, dtype) for dtype, names in _NODE_FIELDS.items() for name in names}
    flow = RowFlow.with_scratch(
        {"rows": len(rows), "classes": n_classes},
        table=as_matrix(training.X),
        labels=training.y[:, 0].astype(np.int32),
        n_classes=n_classes,
        entry_row=rows,
        entry_weight=cases[rows],
        value=np.zeros(n_nodes * n_classes),
        n_stacked=1,
        **node_arrays,
    )
    flow.end[0] = len(rows)
    flow.free_from[0] = len(rows)
    return flow


def max_nodes(flow: RowFlow) -> int:
    return _MAX_BYTES // (_NODE_BYTES + _CLASS_BYTES * flow.n_classes)


def enlarge_nodes(flow: RowFlow, n_nodes: int) -> None:
    flow.value = enlarged(flow.value, n_nodes * flow.n_classes)
    for names in _NODE_FIELDS.values():
        for name in names:
            setattr(flow, name, enlarged(getattr(flow, name), n_nodes))


def enlarge_entries(flow: RowFlow) -> None:
    """Enlarge the buffer of entries, if a kernel has asked for that."""
    if flow.entries_wanted <= len(flow.entry_row):
        return
    max_entries = _MAX_BYTES // _ENTRY_BYTES + _SPARE_ENTRIES_PER_ROW * len(flow.labels)
    if flow.entries_wanted > max_entries:
        raise ValueError("Sharing out the rows with missing values needs too much memory at this depth; set max_depth.")
    size = min(2 * flow.entries_wanted, max_entries)
    flow.entry_row = enlarged(flow.entry_row, size)
    flow.entry_weight = enlarged(flow.entry_weight, size)


def finished_tree(flow: RowFlow, n_nodes: int, training: Training, case_weight: float) -> FlatTree:
    """Return the nodes that the root still reaches as a tree, with their weights back on the user's scale."""
    feature = flow.feature[:n_nodes]
    n_categories = training.features.n_categories
    n_columns = len(n_categories)
    # A multiway test's record is only a header, [length, number of children], so one for each column serves all nodes.
    records = np.column_stack([np.full(n_columns, float(nodes.HEADER)), n_categories]).ravel()
    record_start = feature * nodes.HEADER
    grown = Splits(feature, flow.threshold[:n_nodes], flow.link[:n_nodes], flow.rule[:n_nodes], record_start, records)
    splits, old_numbers = grown.renumbered(flow.n_children[:n_nodes] == 0)

    value = flow.value.reshape(-1, 1, flow.n_classes)[old_numbers]
    entropy = entr(value).sum(axis=(1, 2)) / np.log(2) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    entropy[flow.weight[old_numbers] == 0] = 0.0  # An empty leaf predicts as its parent does, but has no rows to mix.
    statistics = Statistics(flow.n_rows[old_numbers], flow.weight[old_numbers] * case_weight, entropy, value)
    return FlatTree.from_statistics(splits, statistics, n_columns, training.n_classes, ENTROPY)
