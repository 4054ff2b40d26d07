"""Errors on the rows that a tree did not draw: with one column shuffled, and as trees are added."""

import numpy as np

from jitree.kernels.random import STEP, below
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.scoring.rowwise import Walk, add_leaf, add_tree, add_vote
from jitree.kernels.table.matrix import Matrix, cell, stored
from jitree.kernels.tree.nodes import EVERY_BRANCH, HEADER, KIND, OBLIQUE, SHARED, SURROGATES, TERM, Nodes, branch_of

UNREAD = -1


class Truth(Struct):
    y: F64  # (rows, outputs); class codes for a classifier
    n_outputs: int
    n_classes: int  # the most of any output; 0 for regression


class Shuffle(Struct):
    """One tree's share of permutation importance."""

    nodes: Nodes
    rows: I64  # out of bag, in random order
    seed: int
    probe: Walk  # its table is one float64 row, which is the row at hand with one value replaced
    start: I32  # for each column, the node from which its value can change the row's path; or UNREAD
    read: I32  # the columns that have a start
    increase: F64  # the result: for each column, the sum over the rows of the added loss


class Shuffles(Struct):
    table: Matrix  # dense, or sparse by row
    truth: Truth
    trees: list[Shuffle]


class ErrorCurve(Struct):
    walk: Walk  # a run of trees; its totals carry over from the earlier runs
    truth: Truth
    left_out: U8  # (trees, rows)
    n_answers: I32  # for each row
    loss: F64  # for each row, of its answer so far
    loss_sums: F64  # (tasks, trees)
    row_counts: I64  # (tasks, trees): how many rows have an answer


@kernel
def _loss(truth: Truth, row: int, totals: F64, count: int) -> float:
    """The error rate or squared error of the answer `totals / count`, averaged over the outputs."""
    loss = 0.0
    for output in range(truth.n_outputs):
        target = truth.y[row * truth.n_outputs + output]
        if truth.n_classes == 0:
            loss += (totals[output] / count - target) ** 2
            continue
        start = winner = output * truth.n_classes
        for column in range(start + 1, start + truth.n_classes):
            if totals[column] > totals[winner]:
                winner = column
        loss += winner - start != target
    return loss / truth.n_outputs


@kernel
def _probe_loss(tree: Shuffle, truth: Truth, row: int, node: int) -> float:
    """The loss of the tree's answer for the probe, which is known to reach `node`."""
    nodes, probe = tree.nodes, tree.probe
    for column in range(probe.width):
        probe.totals[column] = 0.0
    while nodes.link[node] >= 0:
        branch = branch_of(nodes, node, probe.table, 0)
        if branch == EVERY_BRANCH:
            add_tree(probe, nodes, 0, probe.totals)
            return _loss(truth, row, probe.totals, 1)
        node = nodes.link[node] + branch
    add_leaf(nodes, ~nodes.link[node], 1.0, probe.totals, probe.width)
    return _loss(truth, row, probe.totals, 1)


@inline
def _note(tree: Shuffle, column: int, node: int, count: int) -> int:
    if tree.start[column] != UNREAD:
        return count
    tree.start[column], tree.read[count] = node, column
    return count + 1


@kernel
def _list_read_columns(tree: Shuffle) -> int:
    """Find the columns that the probe's path depends on. Shuffling any other changes nothing."""
    nodes, table = tree.nodes, tree.probe.table
    node = count = 0
    while nodes.link[node] >= 0:
        rule, column = nodes.rule[node], nodes.feature[node]
        if rule & (SHARED | SURROGATES) and np.isnan(table.doubles[column]):
            for column in range(table.n_columns):
                count = _note(tree, column, node, count)
            return count
        count = _note(tree, column, node, count)
        if rule & KIND == OBLIQUE:
            record = nodes.details[nodes.detail[node] :]
            for term in range(int(record[1])):
                count = _note(tree, int(record[HEADER + term * TERM]), node, count)
        node = nodes.link[node] + branch_of(nodes, node, table, 0)
    return count


@inline
def _copy_row(table: Matrix, row: int, values: F64, load: bool) -> None:
    """Load a row's stored cells, or clear them so that another row can be loaded."""
    if table.is_sparse:
        for position in range(table.line_start[row], table.line_start[row + 1]):
            values[table.line_index[position]] = stored(table, position) if load else 0.0
    elif load:
        for column in range(table.n_columns):
            values[column] = cell(table, row, column)


@routine
def shuffle_columns(job: Shuffles, index: int) -> None:
    """Each column is permuted by turning the shuffled rows through an offset of its own, which needs no memory."""
    tree, table = job.trees[index], job.table
    rows, values = tree.rows, tree.probe.table.doubles
    for position in range(len(rows)):
        row = rows[position]
        _copy_row(table, row, values, True)
        loss = _probe_loss(tree, job.truth, row, 0)
        for entry in range(_list_read_columns(tree)):
            column = tree.read[entry]
            donor = position + 1 + below(tree.seed + (column + 1) * STEP, len(rows) - 1)
            own, values[column] = values[column], cell(table, rows[donor % len(rows)], column)
            if values[column] != own:
                tree.increase[column] += _probe_loss(tree, job.truth, row, tree.start[column]) - loss
            values[column], tree.start[column] = own, UNREAD
        _copy_row(table, row, values, False)


@routine
def extend_curve(job: ErrorCurve, task: int) -> None:
    walk = job.walk
    n_rows, n_trees = walk.table.n_rows, len(walk.trees)
    for tree in range(n_trees):
        loss_sum, n_answered = 0.0, 0
        for row in range(task * walk.rows_per_task, min((task + 1) * walk.rows_per_task, n_rows)):
            if job.left_out[tree * n_rows + row]:
                totals = walk.totals[row * walk.width :]
                if walk.voting_classes:
                    add_vote(walk, walk.trees[tree], row, totals)
                else:
                    add_tree(walk, walk.trees[tree], row, totals)
                job.n_answers[row] += 1
                job.loss[row] = _loss(job.truth, row, totals, job.n_answers[row])
            loss_sum += job.loss[row]
            n_answered += job.n_answers[row] > 0
        job.loss_sums[task * n_trees + tree], job.row_counts[task * n_trees + tree] = loss_sum, n_answered
