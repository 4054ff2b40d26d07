"""The general scorer, which takes one row at a time through any kind of node, on a dense or sparse table.

It is the only scorer for C4.5's fractional rows: a row with a missing value goes down every branch of a test, and each
branch gets a share of it in proportion to that branch's training weight.
"""

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, stored
from jitree.kernels.tree.nodes import EVERY_BRANCH, MISSING_RIGHT, Nodes, branch_of, child_count, leaf_of


class Walk(Struct):
    """One thread's work on a table."""

    trees: list[Nodes]
    table: Matrix
    rows_per_task: int
    width: int  # The numbers in one tree's prediction: outputs * the most classes of any output.
    trees_per_round: int  # Tree i adds to a row's totals number i modulo this. It is 1 for a forest.
    voting_classes: int  # With hard voting, the most classes of any output. Otherwise it is 0.
    # The results. Each routine fills one of these.
    totals: F64  # The sums over the trees, shaped (rows, trees_per_round, width).
    ends: I64  # The node at which each row ends, shaped (rows, trees).
    # Scratch.
    pending: I32 = scratch_field("pending")  # A stack of the nodes that a fractional row has yet to visit.
    pending_share: F64 = scratch_field("pending")  # The share of the row that reaches each of them.
    answer: F64 = scratch_field("width")  # One tree's probabilities, before it votes. It is zero between rows.
    dense_row: F64 = scratch_field("cells")  # A sparse row's values, by column. It is zero between rows.


@inline
def add_leaf(nodes: Nodes, leaf: int, share: float, totals: F64, width: int) -> None:
    """Add `share` times a leaf's value to one row's totals."""
    is_regression = len(nodes.value_start) == 0
    if is_regression:
        for output in range(width):
            totals[output] += share * nodes.value_amount[leaf * width + output]
    else:
        for entry in range(nodes.value_start[leaf], nodes.value_start[leaf + 1]):
            totals[nodes.value_column[entry]] += share * nodes.value_amount[entry]


@inline
def _push_children(walk: Walk, nodes: Nodes, node: int, share: float, n_pending: int) -> int:
    """Divide a row's share among a node's children by weight, and stack them. Return the stack's new length."""
    first_child = nodes.link[node]
    end = first_child + child_count(nodes, node)
    total_weight = 0.0
    for child in range(first_child, end):
        total_weight += nodes.weight[child]
    for child in range(first_child, end):
        if nodes.weight[child] > 0:
            walk.pending[n_pending] = child
            walk.pending_share[n_pending] = share * nodes.weight[child] / total_weight
            n_pending += 1
    return n_pending


@kernel
def add_tree(walk: Walk, nodes: Nodes, row: int, totals: F64) -> None:
    """Add one tree's answer to a row's totals. A fractional row's answer is a weighted mean of several leaves."""
    node = 0
    share = 1.0
    n_pending = 0
    while True:
        link = nodes.link[node]
        if link < 0:
            add_leaf(nodes, ~link, share, totals, walk.width)
        else:
            branch = branch_of(nodes, node, walk.table, row)
            if branch != EVERY_BRANCH:
                node = link + branch
                continue
            n_pending = _push_children(walk, nodes, node, share, n_pending)
        if n_pending == 0:
            return
        n_pending -= 1
        node = walk.pending[n_pending]
        share = walk.pending_share[n_pending]


@kernel
def _add_vote(walk: Walk, nodes: Nodes, row: int, totals: F64) -> None:
    """Add 1 to the total of the class that one tree predicts for each output. A tie goes to the first class."""
    answer = walk.answer
    add_tree(walk, nodes, row, answer)
    for start in range(0, walk.width, walk.voting_classes):
        best = start
        for column in range(start, start + walk.voting_classes):
            if answer[column] > answer[best]:
                best = column
        totals[best] += 1.0
    for column in range(walk.width):
        answer[column] = 0.0


@inline
def _task_rows(walk: Walk, task: int) -> range:
    start = task * walk.rows_per_task
    end = min(start + walk.rows_per_task, walk.table.n_rows)
    return range(start, end)


@inline
def _totals_of(walk: Walk, row: int, place: int) -> F64:
    """Return the totals of a row that the trees at this place in their rounds add to."""
    return walk.totals[(row * walk.trees_per_round + place) * walk.width :]


@routine
def add_values(walk: Walk, task: int) -> None:
    """Add every tree's answer to `totals`, for one task's rows."""
    for tree in range(len(walk.trees)):
        place = tree % walk.trees_per_round
        for row in _task_rows(walk, task):
            add_tree(walk, walk.trees[tree], row, _totals_of(walk, row, place))


@routine
def add_votes(walk: Walk, task: int) -> None:
    """Add every tree's vote to `totals`, for one task's rows."""
    for tree in range(len(walk.trees)):
        for row in _task_rows(walk, task):
            _add_vote(walk, walk.trees[tree], row, _totals_of(walk, row, 0))


@routine
def find_ends(walk: Walk, task: int) -> None:
    """Fill one task's rows of `ends`. A fractional row follows its heaviest branch."""
    for tree in range(len(walk.trees)):
        for row in _task_rows(walk, task):
            walk.ends[row * len(walk.trees) + tree] = leaf_of(walk.trees[tree], walk.table, row)


@inline
def _load_sparse_row(table: Matrix, row: int, dense_row: F64) -> None:
    for entry in range(table.line_start[row], table.line_start[row + 1]):
        dense_row[table.line_index[entry]] = stored(table, entry)


@inline
def _clear_sparse_row(table: Matrix, row: int, dense_row: F64) -> None:
    for entry in range(table.line_start[row], table.line_start[row + 1]):
        dense_row[table.line_index[entry]] = 0.0


@routine
def walk_sparse_rows(walk: Walk, task: int) -> None:
    """Do the work of `add_values` or `find_ends` for a CSR table, when every test is a plain cut.

    Each row is made dense once for all the trees, which saves a search of its entries at every node.
    """
    dense_row = walk.dense_row
    n_trees = len(walk.trees)
    for row in _task_rows(walk, task):
        _load_sparse_row(walk.table, row, dense_row)
        for tree in range(n_trees):
            nodes = walk.trees[tree]
            link = nodes.link
            feature = nodes.feature
            threshold = nodes.threshold
            node = 0
            while link[node] >= 0:
                x = dense_row[feature[node]]
                is_present = x == x
                goes_right = x > threshold[node] if is_present else (nodes.rule[node] & MISSING_RIGHT) != 0
                node = link[node] + goes_right
            if len(walk.ends):
                walk.ends[row * n_trees + tree] = node
            else:
                add_leaf(nodes, ~link[node], 1.0, _totals_of(walk, row, tree % walk.trees_per_round), walk.width)
        _clear_sparse_row(walk.table, row, dense_row)
