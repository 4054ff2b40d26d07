"""Giving a tree grown for absolute error its values and impurities."""

import numpy as np

from jitree.growing.training import Training
from jitree.kernels.matrix import as_matrix
from jitree.kernels.node_medians import NodeMedians, find_medians
from jitree.model.tree import Tree


def with_medians(tree: Tree, training: Training, weights: np.ndarray | None) -> Tree:
    """`weights` are those that this tree's rows had."""
    weights = np.ones(training.n_rows) if weights is None else np.ascontiguousarray(weights)
    job = NodeMedians(nodes=tree._nodes, table=as_matrix(training.X), parents=tree._parents(), weights=weights)
    with np.errstate(over="ignore"):  # this derives squared errors too, which are about to be replaced
        job.node_weights, rows = tree.weighted_n_node_samples, np.flatnonzero(weights)
    value, impurity = np.empty_like(tree.value), np.zeros(tree.node_count)
    for output, y in enumerate(training.y.T):
        job.y, job.rows = np.ascontiguousarray(y), rows[np.argsort(y[rows], kind="stable")]
        job.shares, job.medians, job.errors = np.zeros((3, tree.node_count))
        find_medians(job)
        value[:, output, 0] = job.medians
        impurity += job.errors / tree.n_outputs
    statistics = tree._statistics._replace(value=value, impurity=impurity)
    return Tree._from_statistics(tree._splits, statistics, tree.n_features, tree.n_classes, tree._criterion)
