"""C4.5's error-based pruning, which works from the leaves up and needs no validation rows.

A leaf is charged the upper confidence bound of its training errors. Each split then stays, becomes a leaf or, with
*subtree raising*, is replaced by its heaviest branch, whichever has the fewest estimated errors.

Without raising, only the nodes' statistics are read, so any tree can be pruned. With it, the training rows are carried
down the tree again, and a raised branch is recounted and pruned afresh. `prune_by_errors` returns early when it has
done its share of work, or when an array is full, and the next call carries on.
"""

import numpy as np

from jitree.kernels.multiway.rows import (
    TOLERANCE,
    RowFlow,
    add_missing_entries,
    partition_entries,
    push,
    push_children,
    record_statistics,
    sum_class_weights,
    training_errors,
)
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.tree.nodes import MISSING_SEEN

# What can happen to a split.
KEPT = 0
REPLACED = 1  # by a leaf
RAISED = 2  # Its heaviest branch took its place.

LOG_WIDTH = 5  # A line of the log is (node, estimated errors before, estimated errors after, action, leaves lost).
_WORK_PER_CALL = 1 << 23  # Python gets control after this much, so that Ctrl-C works.
_MARGIN = 0.1 + TOLERANCE  # The simpler tree wins unless it has more than this many extra estimated errors.


class ErrorPruning(Struct):
    flow: RowFlow  # On its stack, ~node stands for a split whose children have been pruned.
    confidence: float  # C4.5's confidence factor
    z_score: float  # the standard normal value that is exceeded with probability `confidence`
    raising: bool  # whether to try subtree raising
    errors: F64  # the estimated errors of each subtree that has been pruned
    n_leaves: I32  # of each such subtree
    original_node: I32  # where each node's test stood before any raising
    log: F64  # (decisions, LOG_WIDTH)
    n_logged: int


@inline
def _wilson_bound(weight: float, errors: float, z: float) -> float:
    """Return `weight` times the upper Wilson bound on the error rate, with a continuity correction of half an error."""
    if errors + 0.5 >= weight:
        return max(weight, errors)
    rate = (errors + 0.5) / weight
    spread = z * z / weight
    return weight * (rate + spread / 2 + np.sqrt(spread * (rate * (1 - rate) + spread / 4))) / (1 + spread)


@kernel
def _estimated_errors(job: ErrorPruning, weight: float, errors: float) -> float:
    """Return the pessimistic estimate of the errors of a leaf with this training weight and these training errors."""
    if weight < TOLERANCE:
        return 0.0
    if errors >= 1:
        return _wilson_bound(weight, errors, job.z_score)
    # With no errors, the exact binomial bound is weight * (1 - confidence ** (1 / weight)). Interpolate from there.
    with_no_errors = -weight * np.expm1(np.log(job.confidence) / weight)
    with_one_error = _wilson_bound(weight, 1.0, job.z_score)
    return with_no_errors + errors * (with_one_error - with_no_errors)


@inline
def _errors_as_leaf(job: ErrorPruning, node: int) -> float:
    return _estimated_errors(job, job.flow.weight[node], training_errors(job.flow, node))


@kernel
def _heaviest_child(flow: RowFlow, node: int) -> int:
    """Return the child with the most training weight, and the last on a tie."""
    heaviest = flow.link[node]
    for child in range(heaviest + 1, heaviest + flow.n_children[node]):
        if flow.weight[child] >= flow.weight[heaviest] - TOLERANCE:
            heaviest = child
    return heaviest


@kernel
def _errors_if_raised(job: ErrorPruning, node: int, child: int) -> float:
    """Return the estimated errors of the child's subtree on all the node's rows; NaN if the entries need more room."""
    flow = job.flow
    n_stacked_before = flow.n_stacked  # This traversal borrows the top of the main one's stack.
    flow.start[child] = flow.start[node]
    flow.end[child] = flow.end[node]
    flow.free_from[child] = flow.free_from[node]
    push(flow, child)
    total = 0.0
    while flow.n_stacked > n_stacked_before:
        flow.n_stacked -= 1
        visited = flow.stack[flow.n_stacked]
        if not add_missing_entries(flow, visited):
            flow.n_stacked = n_stacked_before
            return np.nan
        if flow.n_children[visited]:
            partition_entries(flow, visited)
            flow.work += flow.end[visited] - flow.start[visited]
        else:
            weight, majority_weight = sum_class_weights(flow, visited)
            total += _estimated_errors(job, weight, weight - majority_weight)
    return total


@kernel
def _enter(job: ErrorPruning, node: int) -> None:
    """Visit the node at the top of the stack on the way down. It stays there if the entries need more room."""
    flow = job.flow
    if job.raising:
        if not add_missing_entries(flow, node):
            return
        weight, _ = sum_class_weights(flow, node)
        record_statistics(flow, node, weight)
    flow.n_stacked -= 1
    if flow.n_children[node] == 0:
        job.errors[node] = _errors_as_leaf(job, node)
        job.n_leaves[node] = 1
        return
    push(flow, ~node)
    if not job.raising:
        push_children(flow, node)
    elif partition_entries(flow, node):
        flow.rule[node] |= MISSING_SEEN


@inline
def _raise_branch(job: ErrorPruning, node: int, child: int) -> None:
    """Give the node the child's test and children, and push it to be recounted and pruned again."""
    flow = job.flow
    flow.feature[node] = flow.feature[child]
    flow.threshold[node] = flow.threshold[child]
    flow.link[node] = flow.link[child]
    flow.n_children[node] = flow.n_children[child]
    flow.rule[node] = flow.rule[child]
    job.original_node[node] = job.original_node[child]
    push(flow, node)


@inline
def _log_decision(job: ErrorPruning, node: int, before: float, after: float, action: int, leaves_lost: int) -> None:
    line = job.log[job.n_logged * LOG_WIDTH :]
    line[0] = job.original_node[node]
    line[1] = before
    line[2] = after
    line[3] = action
    line[4] = leaves_lost
    job.n_logged += 1


@kernel
def _decide(job: ErrorPruning, node: int) -> None:
    """Visit the split at the top of the stack on the way up. It stays there if the entries need more room."""
    flow = job.flow
    as_subtree = 0.0
    n_leaves = 0
    for child in range(flow.link[node], flow.link[node] + flow.n_children[node]):
        as_subtree += job.errors[child]
        n_leaves += job.n_leaves[child]
    as_leaf = _errors_as_leaf(job, node)
    heaviest = _heaviest_child(flow, node)
    as_branch = np.inf
    if job.raising and flow.n_children[heaviest]:  # To raise a leaf would be the same as becoming one.
        as_branch = _errors_if_raised(job, node, heaviest)
        if np.isnan(as_branch):
            return

    flow.n_stacked -= 1
    job.errors[node] = as_subtree
    job.n_leaves[node] = n_leaves
    if as_leaf <= min(as_subtree, as_branch) + _MARGIN:
        _log_decision(job, node, as_subtree, as_leaf, REPLACED, n_leaves - 1)
        job.errors[node] = as_leaf
        job.n_leaves[node] = 1
        flow.n_children[node] = 0
    elif as_branch <= as_subtree + _MARGIN:
        _log_decision(job, node, as_subtree, as_branch, RAISED, n_leaves - job.n_leaves[heaviest])
        _raise_branch(job, node, heaviest)
    else:
        _log_decision(job, node, as_subtree, as_leaf, KEPT, 0)


@routine
def prune_by_errors(job: ErrorPruning, task: int) -> None:
    """Carry on pruning the tree. It is finished when its stack is empty."""
    flow = job.flow
    flow.work = 0
    while flow.n_stacked and flow.work < _WORK_PER_CALL:
        log_is_full = (job.n_logged + 1) * LOG_WIDTH > len(job.log)
        if log_is_full or flow.entries_wanted > len(flow.entry_row):
            return
        node = flow.stack[flow.n_stacked - 1]
        if node >= 0:
            _enter(job, node)
        else:
            _decide(job, ~node)
