"""A tree that several workers grow, and that still ends up with the very arrays that one would have written.

A tree starts as one *piece*, which has the tree's number. Its worker can lend the subtree that it would have come to
last, as a new piece, which gets room for its worst case from the top of the lender's. So the pieces lie in the order
that a lone worker would have grown them, and joining them only closes the gaps.

A piece's root stays where its parent put it. Its records of tests have no useful worst case, so they go to a pool of
the helper's own, and Python puts those end to end.
"""

from typing import Annotated

import numpy as np

from jitree.kernels.binary.node import Node, Task
from jitree.kernels.binary.tree_buffer import COUNTERS, DETAILS, ENTRIES, LEAVES, NODES, TreeBuffer
from jitree.kernels.runtime.atomics import fetch_add
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.spans import I64
from jitree.kernels.runtime.structs import Struct

NO_PIECE = -1
_FIELDS = (
    "tree",
    "worker",
    "lender",  # the piece that has its root
    "next",  # in the tree's arrays
    "root",
    "root_link",  # these two as its worker left them
    "root_detail",
    "shift",  # of its nodes, once it has been joined
    "is_whole",  # of a tree's first piece: it has taken in all the others
)
PIECE = np.dtype([(name, np.int64) for name in _FIELDS])


class PieceLog(Struct):
    pieces: Annotated[np.ndarray, PIECE]
    count: I64
    starts: I64  # (pieces, counters)
    ends: I64
    n_open: I64  # for each tree: the pieces that are still growing
    trees: list[TreeBuffer]  # for each worker: where it writes the pieces that it is lent


@inline
def start_piece(log: PieceLog, number: int, tree: int, worker: int) -> None:
    log.pieces[number].tree = tree
    log.pieces[number].worker = worker
    log.pieces[number].next = NO_PIECE
    fetch_add(log.n_open, tree, 1)


@inline
def _write_beside(tree: TreeBuffer, other: TreeBuffer) -> None:
    tree.feature = other.feature
    tree.threshold = other.threshold
    tree.link = other.link
    tree.rule = other.rule
    tree.detail = other.detail
    tree.leaf_rows = other.leaf_rows
    tree.leaf_weight = other.leaf_weight
    tree.leaf_impurity = other.leaf_impurity
    tree.value_start = other.value_start
    tree.value_column = other.value_column
    tree.value_amount = other.value_amount


@inline
def _give_room(tree: TreeBuffer, node: Node, task: Task, to: TreeBuffer) -> None:
    """The worst case, as in `Capacity`. Leaves get twice theirs, which leaves a place for the last one's end."""
    n_rows = task.end - task.start
    limits = node.limits
    targets = node.targets
    leaves = min(n_rows // limits.min_leaf, 1 << min(limits.max_depth - task.depth, 31))
    to.tops[:COUNTERS] = tree.tops
    tree.tops[NODES] -= 2 * leaves - 2
    tree.tops[LEAVES] -= 2 * leaves
    tree.tops[ENTRIES] -= targets.n_outputs * min(n_rows, leaves * max(targets.n_classes, 1))
    to.counters[:DETAILS] = tree.tops
    to.counters[DETAILS] = max(to.counters[DETAILS], 1)  # so that 0 can only mean a node with no record
    _write_beside(to, tree)


@kernel
def split_off(log: PieceLog, lender: int, tree: TreeBuffer, node: Node, task: Task, worker: int) -> int:
    """Make the task a new piece for that worker, and return its number."""
    number = fetch_add(log.count, 0, 1)
    piece = log.pieces[number]
    own = log.pieces[lender]
    start_piece(log, number, own.tree, worker)
    piece.lender = lender
    piece.root = task.node
    piece.next = own.next
    own.next = number
    _give_room(tree, node, task, log.trees[worker])
    log.starts[number * COUNTERS :][:COUNTERS] = log.trees[worker].counters
    return number


@inline
def end_piece(log: PieceLog, number: int, tree: TreeBuffer) -> bool:
    """Say whether it was its tree's last."""
    piece = log.pieces[number]
    log.ends[number * COUNTERS :][:COUNTERS] = tree.counters
    piece.root_link = tree.link[piece.root]
    piece.root_detail = tree.detail[piece.root] if len(tree.detail) else 0
    return fetch_add(log.n_open, piece.tree, -1) == 1


@inline
def _relink(tree: TreeBuffer, node: int, link: int, detail: int, start: I64, to: I64) -> None:
    tree.link[node] = link + (to[NODES] - start[NODES] if link >= 0 else start[LEAVES] - to[LEAVES])
    if len(tree.detail):
        tree.detail[node] = detail + to[DETAILS] - start[DETAILS] if detail else 0


@inline
def _move_piece(tree: TreeBuffer, start: I64, end: I64, to: I64) -> None:
    for old in range(start[NODES], end[NODES]):
        new = old + to[NODES] - start[NODES]
        tree.feature[new], tree.threshold[new], tree.rule[new] = tree.feature[old], tree.threshold[old], tree.rule[old]
        _relink(tree, new, tree.link[old], tree.detail[old] if len(tree.detail) else 0, start, to)
    for old in range(start[LEAVES], end[LEAVES]):
        new = old + to[LEAVES] - start[LEAVES]
        tree.leaf_rows[new], tree.leaf_weight[new] = tree.leaf_rows[old], tree.leaf_weight[old]
        if len(tree.value_start):
            tree.value_start[new + 1] = tree.value_start[old + 1] + to[ENTRIES] - start[ENTRIES]
        else:
            tree.leaf_impurity[new] = tree.leaf_impurity[old]
    for old in range(start[ENTRIES], end[ENTRIES]):
        new = old + to[ENTRIES] - start[ENTRIES]
        tree.value_amount[new] = tree.value_amount[old]
        if len(tree.value_column):
            tree.value_column[new] = tree.value_column[old]


@kernel
def join_pieces(log: PieceLog, first: int, tree: TreeBuffer) -> None:
    """Move the later pieces down to the end of the first, whose ends become the whole tree's."""
    whole = log.ends[first * COUNTERS :]
    number = log.pieces[first].next
    while number != NO_PIECE:
        piece = log.pieces[number]
        start = log.starts[number * COUNTERS :]
        end = log.ends[number * COUNTERS :]
        _move_piece(tree, start, end, whole)
        _relink(tree, piece.root + log.pieces[piece.lender].shift, piece.root_link, piece.root_detail, start, whole)
        piece.shift = whole[NODES] - start[NODES]
        number = piece.next
        for counter in range(COUNTERS):
            whole[counter] += end[counter] - start[counter]
    log.pieces[first].is_whole = 1
