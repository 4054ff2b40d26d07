"""A tree's loss on validation rows, under any metric, as pruning opens and closes its splits.

This sets up one of two kernels: `kernels/pruning/auc.py` for the AUC, and `kernels/pruning/validation.py` for the
metrics that are a mean over the rows.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from jitree.growing.training import Training
from jitree.kernels.pruning.auc import RankedClass, RankedLeaves, add_first_leaves, decide_by_auc
from jitree.kernels.pruning.validation import Validation, decide, list_shared_rows, sum_whole_rows
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.table.matrix import as_matrix
from jitree.metrics import ERROR, Metric
from jitree.model.ensemble import Ensemble
from jitree.model.flat_tree import FlatTree
from jitree.model.units import exact_unit, unscaled


def unit_for(tree: FlatTree, rows: Training) -> float:
    """Return a unit for the targets in which neither the tree's impurities nor its losses on these rows overflow."""
    return exact_unit(np.append(tree.leaves.value_amount, rows.y))


def _run_to_end(routine: Routine, job: Validation | RankedLeaves, count: int) -> None:
    """Call a routine that works in short slices until it has dealt with `count` rows or splits."""
    job.position = 0
    while job.position < count:
        routine(job)


def _start_row_losses(
    tree: FlatTree, rows: Training, weights: np.ndarray, metric: Metric, closed: np.ndarray, power: int
) -> Validation:
    """Take the rows down the tree, and return the job that is then ready for `decide`."""
    n_nodes = tree.node_count
    width = tree.n_outputs * tree.max_n_classes
    counts_errors = metric.classifies and not metric.needs_probabilities
    # To count errors, a node's predicted class is enough, unless a shared-out row needs a mixture of probabilities.
    needs_values = tree.shares_rows or not counts_errors
    job = Validation.with_scratch(
        {"nodes": n_nodes, "width": width},
        nodes=tree.nodes,
        n_children=tree.splits.child_counts(),
        parent=tree.parents().astype(np.int32),
        value=np.ascontiguousarray(tree.value) if needs_values else np.empty(0),
        width=width,
        predicted_classes=np.ascontiguousarray(tree.predicted_classes, np.float64) if counts_errors else np.empty(0),
        table=as_matrix(rows.X),
        truth=metric.truth(rows.y, tree.max_n_classes),
        weight=weights / weights.sum(),
        power=power,
        closed=closed,
        leaf_loss=np.zeros(n_nodes),
        shared_row=np.empty(rows.n_rows, np.int32),
        visit_end=np.zeros(n_nodes, np.int64),
    )
    _run_to_end(sum_whole_rows, job, rows.n_rows)
    job.subtree_loss = job.leaf_loss.copy()

    visit_counts = job.visit_end
    n_visits = visit_counts.sum()
    job.visit_end = np.cumsum(visit_counts) - visit_counts
    job.visitor = np.empty(n_visits, np.int32)
    job.visit_share = np.empty(n_visits)
    job.mixture = np.zeros(job.n_shared * width)
    _run_to_end(list_shared_rows, job, job.n_shared)
    return job


def _class_weights_by_node(tree: FlatTree, rows: Training) -> np.ndarray:
    """Return the weight of the rows that reach each node, shaped (nodes, 1 + classes).

    Column 0 is for classes that the tree does not know. A row that would be shared out follows the heaviest branch.
    """
    end_nodes = Ensemble([tree]).rowwise.ends(rows.X, 1, 0)[:, 0]
    weights = ERROR.weights(rows.y, rows.weights)  # These are not balanced by class.
    columns = rows.y[:, 0].astype(np.intp) + 1
    by_row = sparse.csr_array((weights, (np.arange(rows.n_rows), columns)), (rows.n_rows, tree.max_n_classes + 1))
    return (tree.paths_to(end_nodes).T @ by_row).toarray()


def _start_auc(tree: FlatTree, rows: Training, closed: np.ndarray) -> RankedLeaves:
    """Take the rows down the tree, and return the job that is then ready for `decide_by_auc`."""
    n_nodes = tree.node_count
    class_weights = _class_weights_by_node(tree, rows)
    node_weights = class_weights.sum(axis=1)
    classes = []
    for code in np.flatnonzero(class_weights[0, 1:]):
        positives = class_weights[:, code + 1]
        negatives = node_weights - positives
        # Two classes are both ranked by the second's probability, so that rounding cannot give them different ties.
        scores = -tree.value[:, 0, 1] if code == 0 and tree.max_n_classes == 2 else tree.value[:, 0, code]
        ranked = RankedClass(
            rank=np.unique(scores, return_inverse=True)[1].astype(np.int32) + 1,
            positives=positives / positives[0],
            negatives=negatives / negatives[0],
            positive_sums=np.zeros(n_nodes + 1),
            negative_sums=np.zeros(n_nodes + 1),
        )
        classes.append(ranked)
    job = RankedLeaves.with_scratch(
        {"nodes": n_nodes},
        first_child=tree.splits.link,
        n_children=tree.splits.child_counts(),
        parent=tree.parents().astype(np.int32),
        classes=classes,
        closed=closed,
    )
    add_first_leaves(job)
    return job


class ValidationLoss:
    """The loss of a tree that starts whole or, with `root_only`, with every split closed.

    Losses are for the targets divided by `unit`, which `score` and `unscaled` undo. Each row's loss is raised to
    `power`. `first_loss` is the loss at the start, and `measure` names what `score` returns.
    """

    def __init__(
        self, tree: FlatTree, rows: Training, metric: Metric, unit: float, root_only: bool = False, power: int = 1
    ) -> None:
        metric.check_rows(rows.y, rows.weights, "a set of validation rows")
        self._metric = metric
        self._unit = unit
        self.measure = "accuracy" if metric is ERROR else metric.title
        self.weights = metric.weights(rows.y, rows.weights)

        is_leaf = tree.splits.link < 0
        closed = (is_leaf | root_only).astype(np.uint8)
        self._job: Validation | RankedLeaves
        if metric.is_auc:
            self._decide = decide_by_auc
            self._job = _start_auc(tree, rows, closed)
            self.first_loss = self._job.loss
        else:
            scaled_rows = replace(rows, y=rows.y / unit)
            self._decide = decide
            self._job = _start_row_losses(tree.in_unit(unit), scaled_rows, self.weights, metric, closed, power)
            whole_rows_loss = self._job.leaf_loss[0] if root_only else self._job.leaf_loss[is_leaf].sum()
            self.first_loss = self._job.shared_loss + whole_rows_loss

    def decide(self, order: np.ndarray, policy: int) -> np.ndarray:
        """Open or close these splits in turn, by one of the policies in `kernels/pruning/validation.py`.

        Return, for each, the loss with it closed less the loss with it open; NaN if its parent was closed.
        """
        job = self._job
        job.order = order.astype(np.int32)
        job.policy = policy
        job.change = np.full(len(order), np.nan)
        _run_to_end(self._decide, job, len(order))
        return job.change

    def unscaled(self, loss: np.ndarray) -> np.ndarray:
        """Convert losses to the units of the user's targets."""
        return unscaled(loss, self._unit, self._metric.unit_power)

    def score(self, loss: np.ndarray) -> np.ndarray:
        """Convert losses to what the user sees: accuracy for the error rate, and otherwise the metric itself."""
        if self._metric is ERROR:
            return np.clip(1.0 - loss, 0.0, 1.0)
        return self.unscaled(np.maximum(loss, 0.0))
