"""The general scorer: one row at a time, through any kind of node, on a dense or sparse table."""

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, stored
from jitree.kernels.tree.nodes import EVERY_BRANCH, MISSING_RIGHT, Nodes, branch_of, child_count, leaf_of


class Walk(Struct):
    trees: list[Nodes]
    table: Matrix
    rows_per_task: int
    width: int  # of one row's value: outputs * most classes
    voting_classes: int  # if not 0, each tree casts one vote for each output's run of this many classes
    totals: F64  # (rows, width): the sum over the trees
    ends: I64  # (rows, trees): the node at which each row ends
    # One thread's scratch.
    pending: I32 = room("pending")  # the nodes that a shared-out row has yet to visit
    pending_share: F64 = room("pending")
    answer: F64 = room("width")  # one tree's, before it votes; zero between rows
    cells: F64 = room("cells")  # a sparse row, spread out; zero between rows


@inline
def add_leaf(nodes: Nodes, leaf: int, share: float, totals: F64, width: int) -> None:
    if len(nodes.value_start) == 0:
        for output in range(width):
            totals[output] += share * nodes.value_amount[leaf * width + output]
    else:
        for entry in range(nodes.value_start[leaf], nodes.value_start[leaf + 1]):
            totals[nodes.value_column[entry]] += share * nodes.value_amount[entry]


@kernel
def add_tree(walk: Walk, nodes: Nodes, row: int, totals: F64) -> None:
    """Add one tree's answer for the row, which is a mixture of leaves if a missing value shares the row out."""
    node = 0
    share = 1.0
    height = 0
    while True:
        first = nodes.link[node]
        if first < 0:
            add_leaf(nodes, ~first, share, totals, walk.width)
        else:
            branch = branch_of(nodes, node, walk.table, row)
            if branch != EVERY_BRANCH:
                node = first + branch
                continue
            end = first + child_count(nodes, node)
            weight = 0.0
            for child in range(first, end):
                weight += nodes.weight[child]
            for child in range(first, end):
                if nodes.weight[child] > 0:
                    walk.pending[height], walk.pending_share[height] = child, share * nodes.weight[child] / weight
                    height += 1
        if height == 0:
            return
        height -= 1
        node = walk.pending[height]
        share = walk.pending_share[height]


@kernel
def add_vote(walk: Walk, nodes: Nodes, row: int, totals: F64) -> None:
    answer = walk.answer
    add_tree(walk, nodes, row, answer)
    for start in range(0, walk.width, walk.voting_classes):
        winner = start
        for column in range(start, start + walk.voting_classes):
            if answer[column] > answer[winner]:
                winner = column
        totals[winner] += 1.0
    for column in range(walk.width):
        answer[column] = 0.0


@inline
def _rows(walk: Walk, task: int) -> range:
    return range(task * walk.rows_per_task, min((task + 1) * walk.rows_per_task, walk.table.n_rows))


@routine
def add_values(walk: Walk, task: int) -> None:
    for tree in range(len(walk.trees)):
        for row in _rows(walk, task):
            add_tree(walk, walk.trees[tree], row, walk.totals[row * walk.width :])


@routine
def add_votes(walk: Walk, task: int) -> None:
    for tree in range(len(walk.trees)):
        for row in _rows(walk, task):
            add_vote(walk, walk.trees[tree], row, walk.totals[row * walk.width :])


@routine
def find_ends(walk: Walk, task: int) -> None:
    for tree in range(len(walk.trees)):
        for row in _rows(walk, task):
            walk.ends[row * len(walk.trees) + tree] = leaf_of(walk.trees[tree], walk.table, row)


@inline
def _spread_row(table: Matrix, row: int, cells: F64, present: bool) -> None:
    for entry in range(table.line_start[row], table.line_start[row + 1]):
        cells[table.line_index[entry]] = stored(table, entry) if present else 0.0


@routine
def walk_sparse_rows(walk: Walk, task: int) -> None:
    """`add_values` or `find_ends` for trees of plain cuts on a CSR table. A row is spread out once, not searched."""
    cells = walk.cells
    n_trees = len(walk.trees)
    for row in _rows(walk, task):
        _spread_row(walk.table, row, cells, True)
        for tree in range(n_trees):
            nodes = walk.trees[tree]
            node = 0
            link = nodes.link
            feature = nodes.feature
            threshold = nodes.threshold
            while link[node] >= 0:
                x = cells[feature[node]]
                node = link[node] + (x > threshold[node] if x == x else nodes.rule[node] & MISSING_RIGHT != 0)
            if len(walk.ends):
                walk.ends[row * n_trees + tree] = node
            else:
                add_leaf(nodes, ~link[node], 1.0, walk.totals[row * walk.width :], walk.width)
        _spread_row(walk.table, row, cells, False)
