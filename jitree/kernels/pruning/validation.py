"""A tree's loss on validation rows, kept up to date while its splits are opened and closed.

A row that takes one path loses a known amount at each node on it, so these losses are summed by node once. A row that
a missing value shares out is answered by a mixture of leaves, which is right or wrong only as a whole: each node lists
such visitors, and their mixtures are revised one by one. The loss is therefore that of `predict` itself.
"""

import numpy as np

from jitree.kernels.matrix import Matrix
from jitree.kernels.nodes import EVERY_BRANCH, Nodes, branch_of
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct

MISCLASSIFIED, SQUARED, ABSOLUTE = 0, 1, 2
OPEN_IF_BETTER, CLOSE_IF_BETTER, CLOSE = 0, 1, 2
_ROUNDING = 1e-12  # relative
_WORK_PER_CALL = 1 << 22


class Judge(Struct):
    nodes: Nodes
    n_children: I32
    parent: I32
    value: F64  # (nodes, width)
    width: int
    answer: F64  # (nodes, outputs): the class code or the value
    n_outputs: int
    table: Matrix
    truth: F64  # (rows, outputs)
    weight: F64
    measure: int
    power: int  # each row's loss is raised to this
    closed: U8
    position: int  # how far the current routine has come
    work: int
    # Rows that take one path.
    own: F64  # their loss at each node as a leaf
    current: F64  # their loss under each node, as it now stands
    # Rows that are shared out.
    n_shared: int
    shared_row: I32
    mixture: F64  # (shared rows, width)
    shared_loss: float
    visit_end: I64  # by node
    visitor: I32
    visit_share: F64
    # The decisions.
    policy: int
    order: I32
    change: F64  # for each of them, the loss with the split closed less that with it open; NaN if never reached
    # Scratch.
    was_shared: bool  # the last row to be spread
    reached: I32
    reached_share: F64
    difference: F64


@kernel
def _spread(judge: Judge, root: int, share: float, row: int, through_closed: bool) -> int:
    """List the nodes that a row reaches from `root` on, with its share at each."""
    nodes, count, position = judge.nodes, 1, 0
    judge.reached[0], judge.reached_share[0], judge.was_shared = root, share, False
    while position < count:
        node, share = judge.reached[position], judge.reached_share[position]
        first, position = nodes.link[node], position + 1
        if first < 0 or (judge.closed[node] and node != root and not through_closed):
            continue
        branch = branch_of(nodes, node, judge.table, row)
        if branch != EVERY_BRANCH:
            judge.reached[count], judge.reached_share[count], count = first + branch, share, count + 1
            continue
        judge.was_shared = True
        for child in range(first, first + judge.n_children[node]):
            if nodes.weight[child] > 0:
                judge.reached[count] = child
                judge.reached_share[count], count = share * nodes.weight[child] / nodes.weight[node], count + 1
    judge.work += count
    return count


@inline
def _loss(judge: Judge, node: int, row: int) -> float:
    total = 0.0
    for output in range(judge.n_outputs):
        error = abs(judge.answer[node * judge.n_outputs + output] - judge.truth[row * judge.n_outputs + output])
        total += np.float64(error > 0) if judge.measure == MISCLASSIFIED else error ** (1 + (judge.measure == SQUARED))
    return judge.weight[row] * (total / judge.n_outputs) ** judge.power


@kernel
def _mixture_loss(judge: Judge, shared: int, sign: float) -> float:
    """The loss of a shared row's mixture, with `sign` times `difference` added."""
    winner, best, row = 0, -1.0, judge.shared_row[shared]
    for label in range(judge.width):
        share = judge.mixture[shared * judge.width + label] + sign * judge.difference[label]
        if share > best + _ROUNDING:
            winner, best = label, share
    return judge.weight[row] * (winner != judge.truth[row])


@kernel
def _find_difference(judge: Judge, node: int, shared: int, share: float) -> None:
    """What closing the node adds to a shared row's mixture."""
    width = judge.width
    for label in range(width):
        judge.difference[label] = share * judge.value[node * width + label]
    for position in range(1, _spread(judge, node, share, judge.shared_row[shared], False)):
        end = judge.reached[position]
        if judge.closed[end]:
            for label in range(width):
                judge.difference[label] -= judge.reached_share[position] * judge.value[end * width + label]


@routine
def place_rows(judge: Judge, task: int) -> None:
    """Sum the whole rows' losses by node; list the shared rows, and count their visits in `visit_end`."""
    judge.work = 0
    while judge.position < judge.table.n_rows and judge.work < _WORK_PER_CALL:
        row, judge.position = judge.position, judge.position + 1
        count = _spread(judge, 0, 1.0, row, True)
        for position in range(count):
            if judge.was_shared:
                judge.visit_end[judge.reached[position]] += 1
            else:
                judge.own[judge.reached[position]] += _loss(judge, judge.reached[position], row)
        if judge.was_shared:
            judge.shared_row[judge.n_shared] = row
            judge.n_shared += 1


@routine
def list_visits(judge: Judge, task: int) -> None:
    """Fill the visitors' lists, whose starts `visit_end` holds at first, and find each mixture."""
    judge.work = 0
    while judge.position < judge.n_shared and judge.work < _WORK_PER_CALL:
        shared, judge.position = judge.position, judge.position + 1
        for position in range(_spread(judge, 0, 1.0, judge.shared_row[shared], True)):
            node, share = judge.reached[position], judge.reached_share[position]
            judge.visitor[judge.visit_end[node]], judge.visit_share[judge.visit_end[node]] = shared, share
            judge.visit_end[node] += 1
            if judge.closed[node] and (node == 0 or not judge.closed[judge.parent[node]]):
                for label in range(judge.width):
                    judge.mixture[shared * judge.width + label] += share * judge.value[node * judge.width + label]
        judge.shared_loss += _mixture_loss(judge, shared, 0.0)


@kernel
def _shared_losses(judge: Judge, node: int, commit: bool) -> tuple[float, float]:
    """The visitors' loss with the node closed, and with it open. `commit` moves them to the state that it is not in."""
    sign, now, then = -1.0 if judge.closed[node] else 1.0, 0.0, 0.0
    for visit in range(judge.visit_end[node - 1] if node else 0, judge.visit_end[node]):
        shared = judge.visitor[visit]
        _find_difference(judge, node, shared, judge.visit_share[visit])
        now, then = now + _mixture_loss(judge, shared, 0.0), then + _mixture_loss(judge, shared, sign)
        for label in range(judge.width if commit else 0):
            judge.mixture[shared * judge.width + label] += sign * judge.difference[label]
    return (now, then) if judge.closed[node] else (then, now)


@routine
def decide(judge: Judge, task: int) -> None:
    """Take the splits in `order`: parents first to open them, children first to close them."""
    judge.work = 0
    while judge.position < len(judge.order) and judge.work < _WORK_PER_CALL:
        step, judge.position = judge.position, judge.position + 1
        node, below = judge.order[step], 0.0
        if node and judge.closed[judge.parent[node]]:
            continue
        for child in range(judge.nodes.link[node], judge.nodes.link[node] + judge.n_children[node]):
            below += judge.current[child]
        if_closed, if_open = _shared_losses(judge, node, False)
        if_closed, if_open = if_closed + judge.own[node], if_open + below
        judge.change[step] = 0.0 if abs(if_closed - if_open) <= _ROUNDING * if_open else if_closed - if_open
        better = judge.change[step] > 0 if judge.policy == OPEN_IF_BETTER else judge.change[step] < 0
        if better or judge.policy == CLOSE:
            _shared_losses(judge, node, True)
            judge.closed[node] = 1 - judge.closed[node]
        judge.current[node] = judge.own[node] if judge.closed[node] else below
