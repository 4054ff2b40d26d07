"""C4.5's error-based pruning, bottom-up on the training rows.

Without subtree raising it reads only the nodes' statistics, so it suits any tree. With it, rows are carried down
again, and a raised branch is recounted and pruned afresh. It stops when its work is spent or it needs more room, and
carries on at the next call.
"""

import numpy as np

from jitree.kernels.multiway.descent import (
    TOLERANCE,
    Descent,
    deal,
    gather_rows,
    note_missing,
    push,
    record,
    tally,
    training_errors,
)
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct

KEPT, REPLACED, RAISED = 0, 1, 2
LOG_FIELDS = ("node", "before", "after", "action", "leaves_lost")
_LOG_WIDTH = len(LOG_FIELDS)
_WORK_PER_CALL = 1 << 23
_MARGIN = 0.1 + TOLERANCE  # the simpler tree wins within this many errors


class ErrorPruning(Struct):
    descent: Descent  # on its stack, ~node stands for a node whose children are done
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
    rate, spread = (errors + 0.5) / weight, z * z / weight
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
def _heaviest_child(descent: Descent, node: int) -> int:
    heaviest = descent.link[node]
    for child in range(heaviest + 1, heaviest + descent.n_children[node]):
        if descent.weight[child] >= descent.weight[heaviest] - TOLERANCE:
            heaviest = child
    return heaviest


@kernel
def _errors_if_raised(job: ErrorPruning, node: int, child: int) -> float:
    """The estimated errors of the child's subtree on all the node's rows; NaN if there is no room to find out."""
    descent, floor, total = job.descent, job.descent.height, 0.0
    descent.start[child], descent.end[child] = descent.start[node], descent.end[node]
    descent.top[child] = descent.top[node]
    push(descent, child)
    while descent.height > floor:
        descent.height -= 1
        visited = descent.stack[descent.height]
        if not gather_rows(descent, visited):
            descent.height = floor
            return np.nan
        if descent.n_children[visited]:
            deal(descent, visited)
            descent.work += descent.end[visited] - descent.start[visited]
        else:
            weight, heaviest = tally(descent, visited)
            total += _estimated_errors(job, weight, weight - heaviest)
    return total


@kernel
def _enter(job: ErrorPruning, node: int) -> None:
    descent = job.descent
    if job.raising:
        if not gather_rows(descent, node):
            return
        record(descent, node, tally(descent, node)[0])
    descent.height -= 1
    if descent.n_children[node] == 0:
        job.errors[node] = _estimated_errors(job, descent.weight[node], training_errors(descent, node))
        job.n_leaves[node] = 1
        return
    push(descent, ~node)
    if job.raising:
        deal(descent, node)
        note_missing(descent, node)
    else:
        for branch in range(descent.n_children[node] - 1, -1, -1):
            push(descent, descent.link[node] + branch)


@inline
def _raise(job: ErrorPruning, node: int, child: int) -> None:
    descent = job.descent
    descent.feature[node], descent.threshold[node] = descent.feature[child], descent.threshold[child]
    descent.link[node], descent.n_children[node] = descent.link[child], descent.n_children[child]
    descent.rule[node], job.origin[node] = descent.rule[child], job.origin[child]
    push(descent, node)


@kernel
def _decide(job: ErrorPruning, node: int) -> None:
    descent, as_tree, n_leaves = job.descent, 0.0, 0
    for child in range(descent.link[node], descent.link[node] + descent.n_children[node]):
        as_tree, n_leaves = as_tree + job.errors[child], n_leaves + job.n_leaves[child]
    as_leaf = _estimated_errors(job, descent.weight[node], training_errors(descent, node))
    heaviest, as_branch = _heaviest_child(descent, node), np.inf
    if job.raising and descent.n_children[heaviest]:  # raising a leaf is the same as becoming one
        as_branch = _errors_if_raised(job, node, heaviest)
        if np.isnan(as_branch):
            return
    descent.height -= 1
    entry = job.log[job.n_logged * _LOG_WIDTH :]
    entry[0], entry[1], entry[2], entry[3], entry[4] = job.origin[node], as_tree, as_leaf, KEPT, 0
    job.n_logged += 1
    job.errors[node], job.n_leaves[node] = as_tree, n_leaves
    if as_leaf <= min(as_tree, as_branch) + _MARGIN:
        entry[3], entry[4] = REPLACED, n_leaves - 1
        job.errors[node], job.n_leaves[node], descent.n_children[node] = as_leaf, 1, 0
    elif as_branch <= as_tree + _MARGIN:
        entry[2], entry[3], entry[4] = as_branch, RAISED, n_leaves - job.n_leaves[heaviest]
        _raise(job, node, heaviest)


@routine
def prune_by_errors(job: ErrorPruning, task: int) -> None:
    descent = job.descent
    descent.work = 0
    while descent.height and descent.work < _WORK_PER_CALL and descent.rows_wanted <= len(descent.row):
        if (job.n_logged + 1) * _LOG_WIDTH > len(job.log):
            return
        node = descent.stack[descent.height - 1]
        if node >= 0:
            _enter(job, node)
        else:
            _decide(job, ~node)
