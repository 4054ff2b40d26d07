"""Binary trees as one 64-bit word for each node, for the batch scorer.

The upper half is the *test*: first child, column, kind and the missing side. The lower half is the *bound*:

    CUT     the highest float32 that goes left
    FEW     a bit for each category that goes left, all of which have codes below 32
    MANY    where the subset's record starts in the tree's `details`
    LEAF    HOLDS plus what it holds: its class if it has just one, else the number of classes plus the leaf's number

A leaf is its own first child, and its bound is a NaN, which no value is above. So a row that has arrived stays put.

A MANY subset also has a table of bits in `sets`, where it takes no more room than its record: a mask, and then a bit
for each category code under that mask. The mask is negated if the table is too small to tell the listed codes apart,
when a set bit only says that the record is worth searching.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import bit_length, choose, single_bits
from jitree.kernels.tree.nodes import HEADER, KIND, MISSING_RIGHT, SUBSET, Nodes, is_listed

CUT, FEW, MANY, LEAF = range(4)
KINDS = 3
KIND_BITS = 2
GOES_RIGHT = 4
FLAG_BITS = 3
HOLDS, MOST_HELD = 0x7F800001, (1 << 23) - 2  # the first NaN, and how many follow it
SIGN = 1 << 31


class PackedForest(Struct):
    trees: list[Nodes]
    words: I64
    parents: I32  # of each pair of children, by (position of the first in `words`) >> 1
    tree_step: int  # between two trees' words; even
    child_shift: int  # in a test
    n_labels: int  # the number of classes, or 0
    width: int  # of one row's value
    votes: bool  # every leaf stands for its likeliest class
    has_subsets: bool
    sets: I32  # two for each entry of the trees' `details`
    set_starts: I64  # of each tree


@inline
def _cut_bound(threshold: float) -> int:
    rounded = np.float32(threshold)
    word = single_bits(rounded)
    rank = choose(word < 0, -(word & (SIGN - 1)), word) - (rounded > threshold)  # among the float32s, counted from zero
    return choose(rank < 0, SIGN - rank, rank)


@kernel
def _subset(nodes: Nodes, node: int, sets: I32) -> tuple[int, int]:
    start = nodes.detail[node]
    codes = nodes.details[start + HEADER :]
    count = int(nodes.details[start + 1])
    highest = int(codes[count - 1]) if count else 0
    n_bits = min(bit_length(highest | 31), bit_length(32 * (2 * (count + HEADER) - 1)) - 1)
    table = sets[2 * start :]
    mask = (1 << n_bits) - 1
    is_new = table[0] == 0
    table[0] = mask if highest <= mask else ~mask
    for entry in range(count * is_new):
        code = int(codes[entry]) & mask
        table[1 + (code >> 5)] |= 1 << (code & 31)
    return (MANY, start) if highest >= 32 else (FEW, table[1] & 0xFFFFFFFF)


@inline
def in_subset(forest: PackedForest, tree: int, start: int, value: float) -> bool:
    table = forest.sets[forest.set_starts[tree] + 2 * start :]
    code = int(value)
    mask = max(table[0], ~table[0])
    listed = table[1 + ((code & mask) >> 5)] >> (code & 31) & 1
    if listed & table[0] >> 31:
        details = forest.trees[tree].details
        return is_listed(details, start + HEADER, int(details[start + 1]), value)
    return (listed != 0) & (code <= mask)


@inline
def _held(forest: PackedForest, nodes: Nodes, leaf: int) -> int:
    if not forest.n_labels:
        return leaf
    best = start = nodes.value_start[leaf]
    if not forest.votes:
        whole = (nodes.value_start[leaf + 1] == start + 1) & (nodes.value_amount[start] == 1.0)
        return choose(whole, nodes.value_column[start], forest.n_labels + leaf)
    for entry in range(start + 1, nodes.value_start[leaf + 1]):
        lead = nodes.value_amount[entry] - nodes.value_amount[best]
        if lead > 0 or (lead == 0 and nodes.value_column[entry] < nodes.value_column[best]):
            best = entry
    return nodes.value_column[best]


@routine
def pack(forest: PackedForest, number: int) -> None:
    nodes = forest.trees[number]
    start = number * forest.tree_step
    shift = forest.child_shift
    words = forest.words[start:]
    parents = forest.parents[start >> 1 :]
    sets = forest.sets[forest.set_starts[number] :]
    for node in range(len(nodes.link)):
        # Leaves and splits come in no order that a CPU could predict, so both words are made and one is chosen.
        link = nodes.link[node]
        rule = nodes.rule[node]
        kind, bound = _subset(nodes, node, sets) if rule & KIND == SUBSET else (CUT, _cut_bound(nodes.threshold[node]))
        test = link << shift | nodes.feature[node] << FLAG_BITS | GOES_RIGHT * (rule & MISSING_RIGHT != 0) | kind
        leaf = (node << shift | LEAF) << 32 | HOLDS + _held(forest, nodes, max(~link, 0))
        words[node] = choose(link < 0, leaf, test << 32 | bound)
        parents[choose(link < 0, len(nodes.link), link) >> 1] = node
