"""Work stealing: several workers grow one tree, which ends up with the very arrays that one worker would have written.

A tree starts as a single subtree, its *first*, which has the tree's number. When another worker is idle, it is handed
the subtree that its owner would have grown last. That *stolen* subtree is written into the tree's own arrays: it gets
room for its worst case at the end of the owner's room. So the subtrees lie in the order in which a lone worker would
have grown them, and the worker that finishes last joins them just by closing the gaps.

A stolen subtree's root stays where its parent node put it. The records of its tests (`details`) have no useful worst
case, so they go to an array of the thief's own, and Python concatenates those.
"""

from typing import Annotated

import numpy as np

from jitree.kernels.binary.node import Node, Task
from jitree.kernels.binary.tree_buffer import COUNTERS, DETAILS, ENTRIES, LEAVES, NODES, TreeBuffer
from jitree.kernels.runtime.atomics import fetch_add
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.spans import I64
from jitree.kernels.runtime.structs import Struct

NO_SUBTREE = -1
SUBTREE = np.dtype(
    [
        ("tree", np.int64),  # the number of the tree that it is part of
        ("worker", np.int64),  # the index of the worker that grows it
        ("parent", np.int64),  # the subtree that it was stolen from, which holds its root
        ("next", np.int64),  # the subtree that follows it in the tree's arrays, or NO_SUBTREE
        ("root", np.int64),  # its root's node number, before joining
        ("root_link", np.int64),  # its root's `link` and `detail`, as its worker left them
        ("root_detail", np.int64),
        ("shift", np.int64),  # what joining added to the numbers of its nodes
        ("is_whole", np.int64),  # 1 in a tree's first subtree, once all the others have been joined to it
    ]
)


class SubtreeLog(Struct):
    subtrees: Annotated[np.ndarray, SUBTREE]  # every tree's first subtree, and then the stolen ones
    count: I64  # one shared word: how many of those are in use
    starts: I64  # (subtrees, COUNTERS): the tree buffer's counters when each subtree was started
    ends: I64  # the same when it was finished
    n_growing: I64  # for each tree: how many of its subtrees are unfinished
    buffers: list[TreeBuffer]  # for each worker: the buffer through which it writes stolen subtrees


@inline
def start_subtree(log: SubtreeLog, number: int, tree: int, worker: int) -> None:
    log.subtrees[number].tree = tree
    log.subtrees[number].worker = worker
    log.subtrees[number].next = NO_SUBTREE
    fetch_add(log.n_growing, tree, 1)


@inline
def _share_arrays(owner: TreeBuffer, thief: TreeBuffer) -> None:
    """Point the thief's buffer at all the owner's arrays but `details`."""
    thief.feature = owner.feature
    thief.threshold = owner.threshold
    thief.link = owner.link
    thief.rule = owner.rule
    thief.detail = owner.detail
    thief.leaf_rows = owner.leaf_rows
    thief.leaf_weight = owner.leaf_weight
    thief.leaf_impurity = owner.leaf_impurity
    thief.value_start = owner.value_start
    thief.value_column = owner.value_column
    thief.value_amount = owner.value_amount


@inline
def _give_room(owner: TreeBuffer, node: Node, task: Task, thief: TreeBuffer) -> None:
    """Give the thief the end of the owner's room: enough for the task's worst case, which is that of `Capacity`."""
    n_rows = task.end - task.start
    limits = node.limits
    targets = node.targets
    most_leaves = min(n_rows // limits.min_leaf, 1 << min(limits.max_depth - task.depth, 31))
    thief.room_ends[:COUNTERS] = owner.room_ends
    owner.room_ends[NODES] -= 2 * most_leaves - 2  # the root already has its place
    owner.room_ends[LEAVES] -= 2 * most_leaves  # doubled, so that `value_start` can also hold the last leaf's end
    owner.room_ends[ENTRIES] -= targets.n_outputs * min(n_rows, most_leaves * max(targets.n_classes, 1))
    thief.counters[:DETAILS] = owner.room_ends
    thief.counters[DETAILS] = max(thief.counters[DETAILS], 1)  # so that a `detail` of 0 can only mean no record
    _share_arrays(owner, thief)


@kernel
def split_off(log: SubtreeLog, parent: int, tree: TreeBuffer, node: Node, task: Task, thief: int) -> int:
    """Make a task of the subtree `parent` a new subtree, for the worker with index `thief`. Return its number."""
    number = fetch_add(log.count, 0, 1)
    subtree = log.subtrees[number]
    parent_subtree = log.subtrees[parent]
    start_subtree(log, number, parent_subtree.tree, thief)
    subtree.parent = parent
    subtree.root = task.node
    subtree.next = parent_subtree.next
    parent_subtree.next = number
    _give_room(tree, node, task, log.buffers[thief])
    log.starts[number * COUNTERS :][:COUNTERS] = log.buffers[thief].counters
    return number


@inline
def end_subtree(log: SubtreeLog, number: int, tree: TreeBuffer) -> bool:
    """Record that a subtree is finished. Return whether it was the last of its tree to finish."""
    subtree = log.subtrees[number]
    log.ends[number * COUNTERS :][:COUNTERS] = tree.counters
    subtree.root_link = tree.link[subtree.root]
    subtree.root_detail = tree.detail[subtree.root] if len(tree.detail) else 0
    return fetch_add(log.n_growing, subtree.tree, -1) == 1


@inline
def _relink(tree: TreeBuffer, node: int, link: int, detail: int, start: I64, to: I64) -> None:
    """Write a node's `link` and `detail`, corrected for its subtree's move from the counters `start` to `to`."""
    # A leaf's link is ~(its leaf index), so it moves the opposite way.
    link_shift = to[NODES] - start[NODES] if link >= 0 else start[LEAVES] - to[LEAVES]
    tree.link[node] = link + link_shift
    if len(tree.detail):
        tree.detail[node] = detail + to[DETAILS] - start[DETAILS] if detail else 0


@inline
def _move_subtree(tree: TreeBuffer, start: I64, end: I64, to: I64) -> None:
    """Move the nodes, leaves and value entries between the counters `start` and `end`, so that they begin at `to`."""
    for old in range(start[NODES], end[NODES]):
        new = old + to[NODES] - start[NODES]
        tree.feature[new] = tree.feature[old]
        tree.threshold[new] = tree.threshold[old]
        tree.rule[new] = tree.rule[old]
        detail = tree.detail[old] if len(tree.detail) else 0
        _relink(tree, new, tree.link[old], detail, start, to)
    for old in range(start[LEAVES], end[LEAVES]):
        new = old + to[LEAVES] - start[LEAVES]
        tree.leaf_rows[new] = tree.leaf_rows[old]
        tree.leaf_weight[new] = tree.leaf_weight[old]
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
def join_subtrees(log: SubtreeLog, first: int, tree: TreeBuffer) -> None:
    """Move a tree's stolen subtrees down to the end of its first, whose `ends` become those of the whole tree."""
    joined_end = log.ends[first * COUNTERS :]
    number = log.subtrees[first].next
    while number != NO_SUBTREE:
        subtree = log.subtrees[number]
        start = log.starts[number * COUNTERS :]
        end = log.ends[number * COUNTERS :]
        _move_subtree(tree, start, end, joined_end)
        root = subtree.root + log.subtrees[subtree.parent].shift  # the root has moved with the parent subtree
        _relink(tree, root, subtree.root_link, subtree.root_detail, start, joined_end)
        subtree.shift = joined_end[NODES] - start[NODES]
        for counter in range(COUNTERS):
            joined_end[counter] += end[counter] - start[counter]
        number = subtree.next
    log.subtrees[first].is_whole = 1
