"""Laying trees out for the shallow scorer: numbering their distinct tests, and listing their leaves from the left."""

from typing import Annotated

import numpy as np

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import float_bits
from jitree.kernels.scoring.row_masks import EVERY_ROW, FIRST_CUT, WORDS
from jitree.kernels.tree.nodes import KIND, MISSING_RIGHT, SUBSET, Nodes

TURNS_AT_ONCE = 8  # Each tree's turns are padded with zeros to a multiple of this. No row takes such a turn.
STRIP = 8  # The margins of a vector leaf that are added together.

# A leaf's *turn* is the last right turn on the way to it. `test` is where its split's row mask starts.
# `depth` is WORDS times the number of right turns before it. The first leaf's turn is one that every row takes.
TURN = np.dtype([("test", np.uint32), ("depth", np.uint32)])

_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # Any large odd number would do.


class ShallowTrees(Struct):
    """Trees with their leaves in order from left to right."""

    leaf_starts: I64  # Where each tree's leaves start, and then their total number.
    turn_starts: I64  # The same for their turns.
    turns: Annotated[np.ndarray, TURN]
    leaf_nodes: I32  # Each leaf's node number in its tree.
    width: int  # The numbers in a leaf.
    leaf_values: F64  # Shaped (leaves,) if that is 1, and otherwise (strips, leaves, STRIP) and padded with zeros.


class Arrangement(Struct):
    """The work of filling `trees`. A turn gets FIRST_CUT + its test's number, which Python then replaces."""

    nodes: Nodes  # The nodes and leaves of all the trees, end to end. Their links count within each tree.
    trees: ShallowTrees
    # The distinct tests so far, each as the first node that has it.
    test_nodes: I32 = scratch_field("splits")
    n_tests: int
    hash_bits: int
    slots: I32 = scratch_field("slots")  # A hash table of 2^hash_bits test numbers, each plus 1.
    # A stack of the splits whose right turns are still to come, and the number of right turns before each.
    pending: I32 = scratch_field("depth")
    pending_depths: I32 = scratch_field("depth")


@inline
def _test_key(nodes: Nodes, node: int) -> tuple[int, int]:
    """Return two numbers that are equal for splits with the same test. Equal subsets share one record."""
    rule = nodes.rule[node] & (KIND | MISSING_RIGHT)
    operand = nodes.detail[node] if rule & KIND == SUBSET else float_bits(nodes.threshold[node])
    return (nodes.feature[node] << 8) | rule, operand


@inline
def _test_number(job: Arrangement, node: int) -> int:
    """Return the number of a split's test, which is the next unused one if the test is new."""
    kind, operand = _test_key(job.nodes, node)
    last_slot = (1 << job.hash_bits) - 1
    mixed = ((kind * _HASH_MULTIPLIER) ^ operand ^ (operand >> 32)) * _HASH_MULTIPLIER
    slot = (mixed >> (64 - job.hash_bits)) & last_slot
    while job.slots[slot]:
        number = job.slots[slot] - 1
        other_kind, other_operand = _test_key(job.nodes, job.test_nodes[number])
        if other_kind == kind and other_operand == operand:
            return number
        slot = (slot + 1) & last_slot
    job.test_nodes[job.n_tests] = node
    job.n_tests += 1
    job.slots[slot] = job.n_tests
    return job.n_tests - 1


@inline
def _copy_values(job: Arrangement, source_leaf: int, leaf: int) -> None:
    trees = job.trees
    width = trees.width
    values = job.nodes.value_amount[source_leaf * width :]
    if width == 1:
        trees.leaf_values[leaf] = values[0]
        return
    for first in range(0, width, STRIP):
        start = first * len(trees.leaf_nodes) + leaf * STRIP
        trees.leaf_values[start : start + min(STRIP, width - first)] = values[first:]


@inline
def _arrange_tree(job: Arrangement, tree: int) -> None:
    """Visit one tree's leaves from left to right."""
    trees = job.trees
    first_leaf = trees.leaf_starts[tree]
    first_node = 2 * first_leaf - tree  # A tree of n leaves has 2n - 1 nodes.
    links = job.nodes.link[first_node:]
    turns = trees.turns[trees.turn_starts[tree] :]
    turns[0].test = EVERY_ROW
    node = 0
    depth = 1
    n_pending = 0
    for position in range(trees.leaf_starts[tree + 1] - first_leaf):
        if position:
            n_pending -= 1
            split = job.pending[n_pending]
            turns[position].test = FIRST_CUT + _test_number(job, first_node + split)
            turns[position].depth = WORDS * job.pending_depths[n_pending]
            node = links[split] + 1
            depth = job.pending_depths[n_pending] + 1
        while links[node] >= 0:
            job.pending[n_pending] = node
            job.pending_depths[n_pending] = depth
            n_pending += 1
            node = links[node]
        trees.leaf_nodes[first_leaf + position] = node
        _copy_values(job, first_leaf + ~links[node], first_leaf + position)


@routine
def arrange(job: Arrangement, n_trees: int) -> None:
    """Fill the trees' turns and leaves, and list the distinct tests."""
    for tree in range(n_trees):
        _arrange_tree(job, tree)
