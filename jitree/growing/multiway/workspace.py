"""Memory for carrying rows down a multiway tree, and the `FlatTree` that comes of it."""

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

MOST_BYTES = 2**31  # for one tree's nodes, and again for its shared-out rows
_NODE_FIELDS = {
    np.int32: ("feature", "link", "n_children", "parent", "n_unknown", "stack"),
    np.int64: ("n_rows", "start", "end", "top"),
    np.float64: ("threshold", "weight", "portion"),
    np.uint8: ("rule",),
}
_NODE_BYTES = sum(np.dtype(dtype).itemsize * len(names) for dtype, names in _NODE_FIELDS.items())
_ROW_BYTES = 12


def case_weight(weights: np.ndarray | None) -> float:
    """The weight of one case. C4.5's rules count cases, so weights that average under 1 are read as relative."""
    return 1.0 if weights is None else min(1.0, float(weights[weights > 0].mean()))


def widened(array: np.ndarray, size: int) -> np.ndarray:
    wider = np.zeros(size, array.dtype)
    wider[: len(array)] = array
    return wider


def start_flow(training: Training, cases: np.ndarray, n_nodes: int) -> RowFlow:
    """Every row that has weight, waiting at the root."""
    rows = np.flatnonzero(cases).astype(np.int32)
    n_classes = int(training.n_classes[0])
    flow = RowFlow.with_room(
        {"rows": len(rows), "classes": n_classes},
        table=as_matrix(training.X),
        labels=training.y[:, 0].astype(np.int32),
        n_classes=n_classes,
        row=rows,
        amount=cases[rows],
        value=np.zeros(n_nodes * n_classes),
        height=1,
        **{name: np.zeros(n_nodes, dtype) for dtype, names in _NODE_FIELDS.items() for name in names},
    )
    flow.end[0] = flow.top[0] = len(rows)
    return flow


def most_nodes(flow: RowFlow) -> int:
    return MOST_BYTES // (_NODE_BYTES + 8 * flow.n_classes)


def widen_nodes(flow: RowFlow, n_nodes: int) -> None:
    flow.value = widened(flow.value, n_nodes * flow.n_classes)
    for names in _NODE_FIELDS.values():
        for name in names:
            setattr(flow, name, widened(getattr(flow, name), n_nodes))


def widen_arena(flow: RowFlow) -> None:
    """Make the room for rows that a kernel asked for, if it did."""
    if flow.rows_wanted <= len(flow.row):
        return
    size = min(2 * flow.rows_wanted, MOST_BYTES // _ROW_BYTES + 4 * len(flow.labels))
    if size < flow.rows_wanted:
        raise ValueError("Sharing out the rows with missing values needs too much memory at this depth; set max_depth.")
    flow.row, flow.amount = widened(flow.row, size), widened(flow.amount, size)


def finished_tree(flow: RowFlow, n_nodes: int, training: Training, unit: float) -> FlatTree:
    """The nodes that the root still reaches, with their weights back in the user's `unit`."""
    feature = flow.feature[:n_nodes]
    n_categories = training.schema.n_categories
    records = np.column_stack([np.full(len(n_categories), float(nodes.HEADER)), n_categories]).ravel()
    threshold, link, rule = (field[:n_nodes] for field in (flow.threshold, flow.link, flow.rule))
    grown = Splits(feature, threshold, link, rule, feature * nodes.HEADER, records)
    splits, old = grown.renumbered(flow.n_children[:n_nodes] == 0)
    value = flow.value.reshape(-1, 1, flow.n_classes)[old]
    entropy = entr(value).sum(axis=(1, 2)) / np.log(2) + 0.0
    statistics = Statistics(flow.n_rows[old], flow.weight[old] * unit, entropy, value)
    return FlatTree.from_statistics(splits, statistics, len(n_categories), training.n_classes, ENTROPY)
