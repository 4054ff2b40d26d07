"""Node values that do not follow from the leaves' sums: medians, and values clipped by monotonic constraints."""

import numpy as np

from jitree.growing.training import Training
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree.node_medians import NodeMedians, find_medians
from jitree.kernels.tree.structure import Bounds, pass_down_bounds
from jitree.model.flat_tree import FlatTree


def with_medians(tree: FlatTree, training: Training, weights: np.ndarray | None) -> FlatTree:
    """Return the tree with each node's weighted median as its value, and its mean absolute error as its impurity.

    `weights` are those that the rows had in this tree's sample.
    """
    weights = np.ones(training.n_rows) if weights is None else np.ascontiguousarray(weights)
    job = NodeMedians(nodes=tree.nodes, table=as_matrix(training.X), parents=tree.parents(), weights=weights)
    with np.errstate(over="ignore"):  # asking for the weights also derives squared errors, which go unused here
        job.node_weights = tree.weighted_n_node_samples
    rows = np.flatnonzero(weights)
    value = np.empty_like(tree.value)
    impurity = np.zeros(tree.node_count)
    for output, y in enumerate(training.y.T):
        job.y = np.ascontiguousarray(y)
        job.rows = rows[np.argsort(y[rows], kind="stable")]
        job.shares, job.medians, job.errors = np.zeros((3, tree.node_count))
        find_medians(job)
        value[:, output, 0] = job.medians
        impurity += job.errors / tree.n_outputs
    return tree.with_statistics(value=value, impurity=impurity)


def with_bounds(tree: FlatTree, monotonic: np.ndarray) -> FlatTree:
    """Return the tree with each node's value clipped to the bounds that the monotonic splits above it set.

    For two classes, the value that is bounded is the probability of the second.
    """
    value = tree.value.copy()
    columns = np.maximum(tree.feature, 0)  # a leaf's feature is negative, and its direction is never used
    bounds = Bounds(first_child=tree.splits.link, direction=monotonic[columns])
    bounds.values = np.ascontiguousarray(value[:, 0, -1])
    bounds.lower = np.full(tree.node_count, -np.inf)
    bounds.upper = np.full(tree.node_count, np.inf)
    pass_down_bounds(bounds)
    value[:, 0, -1] = np.clip(bounds.values, bounds.lower, bounds.upper)
    if tree.max_n_classes == 2:
        value[:, 0, 0] = 1 - value[:, 0, 1]
    return tree.with_statistics(value=value)
