"""Pruning by C4.5's pessimistic estimate of the errors, with or without subtree raising."""

import numpy as np
from scipy.special import ndtri

from jitree.growing.multiway.workspace import case_weight, finished_tree, start_flow, widen_arena, widened
from jitree.growing.pruning.outcome import Log, Pruned, PruningCurve
from jitree.growing.training import Training
from jitree.kernels.pruning.error_based import KEPT, LOG_FIELDS, RAISED, ErrorPruning, prune_by_errors
from jitree.model.flat_tree import FlatTree


def by_estimated_errors(tree: FlatTree, training: Training, confidence: float, raising: bool) -> Pruned:
    """`raising` needs a multiway tree, and the rows that grew it."""
    unit = case_weight(training.weights)
    size = tree.node_count
    width = len(LOG_FIELDS)
    cases = np.ones(training.n_rows) if training.weights is None else training.weights / unit
    flow = start_flow(training, cases, size)
    for name in ("feature", "threshold", "link", "rule"):
        getattr(flow, name)[:] = getattr(tree.splits, name)
    flow.n_children[:] = tree.children[:, 1]
    flow.weight[:] = tree.weighted_n_node_samples / unit
    flow.value[:] = tree.value.ravel()
    job = ErrorPruning(flow=flow, confidence=confidence, deviate=-ndtri(confidence), raising=raising)
    job.errors = np.zeros(size)
    job.n_leaves = np.zeros(size, np.int32)
    job.origin = np.arange(size, dtype=np.int32)
    job.log = np.empty(size * width)
    while flow.height:
        widen_arena(flow)
        if (job.n_logged + 1) * width > len(job.log):
            job.log = widened(job.log, 2 * len(job.log))
        prune_by_errors(job)

    node, before, after, action, leaves_lost = job.log[: job.n_logged * width].reshape(-1, width).T
    acted = action != KEPT
    saved = np.append(0.0, np.cumsum((before - after)[acted]))
    leaves = tree.n_leaves - np.append(0, np.cumsum(leaves_lost[acted]))
    return Pruned(
        finished_tree(flow, size, training, unit) if raising else tree.pruned(flow.n_children == 0)[0],
        Log(tree, node.astype(int), before, after, acted, action == RAISED),
        PruningCurve("estimated errors", leaves, job.errors[0] + saved[-1] - saved),
    )
