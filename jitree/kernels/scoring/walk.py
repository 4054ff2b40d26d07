"""The general scorer: one row at a time, through any kind of node, on a dense or sparse table."""

import numpy as np

from jitree.kernels.matrix import Matrix
from jitree.kernels.nodes import EVERY_BRANCH, Nodes, branch_of, child_count, leaf_of
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I64
from jitree.kernels.runtime.structs import Struct


class Walk(Struct):
    trees: list[Nodes]
    table: Matrix
    rows_per_task: int
    width: int  # of one row's value: outputs * most classes
    voting_classes: int  # if not 0, each tree casts one vote for each output's run of this many classes
    most_pending: int  # room for the branches that a shared-out row has yet to follow
    totals: F64  # (rows, width): the sum over the trees
    ends: I64  # (rows, trees): the node at which each row ends


@inline
def add_leaf(nodes: Nodes, leaf: int, share: float, totals: F64, width: int) -> None:
    if len(nodes.value_start) == 0:
        for output in range(width):
            totals[output] += share * nodes.value_amount[leaf * width + output]
    else:
        for entry in range(nodes.value_start[leaf], nodes.value_start[leaf + 1]):
            totals[nodes.value_column[entry]] += share * nodes.value_amount[entry]


@kernel
def add_tree(walk: Walk, nodes: Nodes, row: int, totals: F64, pending: np.ndarray) -> None:
    """Add one tree's answer for the row, which is a mixture of leaves if a missing value shares the row out."""
    node, share, height = 0, 1.0, 0
    while True:
        first = nodes.link[node]
        if first < 0:
            add_leaf(nodes, ~first, share, totals, walk.width)
        else:
            branch = branch_of(nodes, node, walk.table, row)
            if branch != EVERY_BRANCH:
                node = first + branch
                continue
            end, weight = first + child_count(nodes, node), 0.0
            for child in range(first, end):
                weight += nodes.weight[child]
            for child in range(first, end):
                if nodes.weight[child] > 0:
                    pending[height, 0], pending[height, 1] = child, share * nodes.weight[child] / weight
                    height += 1
        if height == 0:
            return
        height -= 1
        node, share = int(pending[height, 0]), pending[height, 1]


@kernel
def cast_votes(walk: Walk, answer: np.ndarray, totals: F64) -> None:
    for start in range(0, walk.width, walk.voting_classes):
        winner = start
        for column in range(start, start + walk.voting_classes):
            if answer[column] > answer[winner]:
                winner = column
        totals[winner] += 1.0
    answer[:] = 0.0


@inline
def _rows(walk: Walk, task: int) -> range:
    return range(task * walk.rows_per_task, min((task + 1) * walk.rows_per_task, walk.table.n_rows))


@routine
def add_values(walk: Walk, task: int) -> None:
    pending = np.empty((walk.most_pending, 2))
    for tree in range(len(walk.trees)):
        for row in _rows(walk, task):
            add_tree(walk, walk.trees[tree], row, walk.totals[row * walk.width :], pending)


@routine
def add_votes(walk: Walk, task: int) -> None:
    pending, answer = np.empty((walk.most_pending, 2)), np.zeros(walk.width)
    for tree in range(len(walk.trees)):
        for row in _rows(walk, task):
            add_tree(walk, walk.trees[tree], row, answer, pending)
            cast_votes(walk, answer, walk.totals[row * walk.width :])


@routine
def find_ends(walk: Walk, task: int) -> None:
    for tree in range(len(walk.trees)):
        for row in _rows(walk, task):
            walk.ends[row * len(walk.trees) + tree] = leaf_of(walk.trees[tree], walk.table, row)
