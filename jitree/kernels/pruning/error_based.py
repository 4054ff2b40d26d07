"""C4.5's error-based pruning, bottom-up on the training rows.

Without subtree raising it reads only the nodes' statistics, so it suits any tree. With it, rows are carried down
again, and a raised branch is recounted and pruned afresh. It stops when its work is spent or it needs more room, and
carries on at the next call.
"""

import numpy as np

from jitree.kernels.multiway.rows import TOLERANCE, RowFlow, deal, gather_rows, push, record, tally, training_errors
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.tree.nodes import MISSING_SEEN

KEPT = 0
REPLACED = 1
RAISED = 2
LOG_FIELDS = ("node", "before", "after", "action", "leaves_lost")
_LOG_WIDTH = len(LOG_FIELDS)
_WORK_PER_CALL = 1 << 23
_MARGIN = 0.1 + TOLERANCE  # the simpler tree wins within this many errors


class ErrorPruning(Struct):
    flow: RowFlow  # on its stack, ~node stands for a node whose children are done
    confidence: float
    deviate: float  # the standard normal value that is exceeded with that probability
    raising: bool
    errors: F64  # estimated, for each finished subtree
    n_leaves: I32
    origin: I32  # the node at which each test first stood
    log: F64
    n_logged: int


@inline
def _wilson_bound(weight: float, errors: float, z: float) -> float:
    if errors + 0.5 >= weight:
        return max(weight, errors)
    rate = (errors + 0.5) / weight
    spread = z * z / weight
    return weight * (rate + spread / 2 + np.sqrt(spread * (rate * (1 - rate) + spread / 4))) / (1 + spread)


@kernel
def _estimated_errors(job: ErrorPruning, weight: float, errors: float) -> float:
    if weight < TOLERANCE:
        return 0.0
    if errors >= 1:
        return _wilson_bound(weight, errors, job.deviate)
    with_none = -weight * np.expm1(np.log(job.confidence) / weight)
    return with_none + errors * (_wilson_bound(weight, 1.0, job.deviate) - with_none)


@kernel
def _heaviest_child(flow: RowFlow, node: int) -> int:
    heaviest = flow.link[node]
    for child in range(heaviest + 1, heaviest + flow.n_children[node]):
        if flow.weight[child] >= flow.weight[heaviest] - TOLERANCE:
            heaviest = child
    return heaviest


@kernel
def _errors_if_raised(job: ErrorPruning, node: int, child: int) -> float:
    """The estimated errors of the child's subtree on all the node's rows; NaN if there is no room to find out."""
    flow = job.flow
    floor = job.flow.height
    total = 0.0
    flow.start[child], flow.end[child] = flow.start[node], flow.end[node]
    flow.top[child] = flow.top[node]
    push(flow, child)
    while flow.height > floor:
        flow.height -= 1
        visited = flow.stack[flow.height]
        if not gather_rows(flow, visited):
            flow.height = floor
            return np.nan
        if flow.n_children[visited]:
            deal(flow, visited)
            flow.work += flow.end[visited] - flow.start[visited]
        else:
            weight, heaviest = tally(flow, visited)
            total += _estimated_errors(job, weight, weight - heaviest)
    return total


@kernel
def _enter(job: ErrorPruning, node: int) -> None:
    flow = job.flow
    if job.raising:
        if not gather_rows(flow, node):
            return
        record(flow, node, tally(flow, node)[0])
    flow.height -= 1
    if flow.n_children[node] == 0:
        job.errors[node] = _estimated_errors(job, flow.weight[node], training_errors(flow, node))
        job.n_leaves[node] = 1
        return
    push(flow, ~node)
    if job.raising:
        flow.rule[node] |= MISSING_SEEN * deal(flow, node)
    else:
        for branch in range(flow.n_children[node] - 1, -1, -1):
            push(flow, flow.link[node] + branch)


@inline
def _raise(job: ErrorPruning, node: int, child: int) -> None:
    flow = job.flow
    flow.feature[node], flow.threshold[node] = flow.feature[child], flow.threshold[child]
    flow.link[node], flow.n_children[node] = flow.link[child], flow.n_children[child]
    flow.rule[node], job.origin[node] = flow.rule[child], job.origin[child]
    push(flow, node)


@kernel
def _decide(job: ErrorPruning, node: int) -> None:
    flow = job.flow
    as_tree = 0.0
    n_leaves = 0
    for child in range(flow.link[node], flow.link[node] + flow.n_children[node]):
        as_tree = as_tree + job.errors[child]
        n_leaves = n_leaves + job.n_leaves[child]
    as_leaf = _estimated_errors(job, flow.weight[node], training_errors(flow, node))
    heaviest = _heaviest_child(flow, node)
    as_branch = np.inf
    if job.raising and flow.n_children[heaviest]:  # raising a leaf is the same as becoming one
        as_branch = _errors_if_raised(job, node, heaviest)
        if np.isnan(as_branch):
            return
    flow.height -= 1
    entry = job.log[job.n_logged * _LOG_WIDTH :]
    entry[0] = job.origin[node]
    entry[1] = as_tree
    entry[2] = as_leaf
    entry[3] = KEPT
    entry[4] = 0
    job.n_logged += 1
    job.errors[node] = as_tree
    job.n_leaves[node] = n_leaves
    if as_leaf <= min(as_tree, as_branch) + _MARGIN:
        entry[3] = REPLACED
        entry[4] = n_leaves - 1
        job.errors[node] = as_leaf
        job.n_leaves[node] = 1
        flow.n_children[node] = 0
    elif as_branch <= as_tree + _MARGIN:
        entry[2], entry[3], entry[4] = as_branch, RAISED, n_leaves - job.n_leaves[heaviest]
        _raise(job, node, heaviest)


@routine
def prune_by_errors(job: ErrorPruning, task: int) -> None:
    flow = job.flow
    flow.work = 0
    while flow.height and flow.work < _WORK_PER_CALL and flow.rows_wanted <= len(flow.row):
        if (job.n_logged + 1) * _LOG_WIDTH > len(job.log):
            return
        node = flow.stack[flow.height - 1]
        if node >= 0:
            _enter(job, node)
        else:
            _decide(job, ~node)
