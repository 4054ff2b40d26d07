"""C4.5's error-based pruning, which uses a pessimistic estimate of the errors, with or without subtree raising."""

import numpy as np
from scipy.special import ndtri

from jitree.growing.multiway import workspace
from jitree.growing.pruning.outcome import Pruned, PruningCurve, PruningLog
from jitree.growing.training import Training
from jitree.kernels.multiway.rows import RowFlow
from jitree.kernels.pruning.error_based import KEPT, LOG_WIDTH, RAISED, ErrorPruning, prune_by_errors
from jitree.model.flat_tree import FlatTree


def _as_flow(tree: FlatTree, training: Training, case_weight: float) -> RowFlow:
    """Copy the tree into a `RowFlow`, with its weights counted in cases and the training rows at its root."""
    flow = workspace.start_flow(training, workspace.weights_in_cases(training, case_weight), tree.node_count)
    flow.feature[:] = tree.splits.feature
    flow.threshold[:] = tree.splits.threshold
    flow.link[:] = tree.splits.link
    flow.rule[:] = tree.splits.rule
    flow.n_children[:] = tree.children[:, 1]
    flow.weight[:] = tree.weighted_n_node_samples / case_weight
    flow.value[:] = tree.value.ravel()
    return flow


def _log_and_curve(tree: FlatTree, job: ErrorPruning) -> tuple[PruningLog, PruningCurve]:
    node, before, after, action, leaves_lost = job.log[: job.n_logged * LOG_WIDTH].reshape(-1, LOG_WIDTH).T
    pruned = action != KEPT
    log = PruningLog(tree, node.astype(int), before, after, pruned, raised=action == RAISED)
    # The curve has a point for the grown tree and one after each change. Its errors are counted back from the end.
    errors_saved = np.append(0.0, np.cumsum((before - after)[pruned]))
    errors = job.errors[0] + errors_saved[-1] - errors_saved
    leaves = tree.n_leaves - np.append(0, np.cumsum(leaves_lost[pruned]))
    return log, PruningCurve("estimated errors", leaves, errors)


def by_estimated_errors(tree: FlatTree, training: Training, confidence: float, raising: bool) -> Pruned:
    """Prune a classification tree. For `raising`, it must be a multiway tree, and `training` the rows that grew it."""
    n_nodes = tree.node_count
    case_weight = workspace.weight_of_one_case(training.weights)
    flow = _as_flow(tree, training, case_weight)
    job = ErrorPruning(
        flow=flow,
        confidence=confidence,
        z_score=-ndtri(confidence),
        raising=raising,
        errors=np.zeros(n_nodes),
        n_leaves=np.zeros(n_nodes, np.int32),
        original_node=np.arange(n_nodes, dtype=np.int32),
        log=np.empty(n_nodes * LOG_WIDTH),
    )
    while flow.n_stacked:
        workspace.enlarge_entries(flow)
        if (job.n_logged + 1) * LOG_WIDTH > len(job.log):
            job.log = workspace.enlarged(job.log, 2 * len(job.log))
        prune_by_errors(job)

    if raising:  # The nodes' tests and statistics may have changed.
        pruned_tree = workspace.finished_tree(flow, n_nodes, training, case_weight)
    else:
        pruned_tree, _ = tree.pruned(flow.n_children == 0)
    return Pruned(pruned_tree, *_log_and_curve(tree, job))
