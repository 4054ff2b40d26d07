"""Packing binary trees into one 64-bit word for each node, for the packed scorer.

A word's upper half is the *test*. From its highest bits down, it holds the node's first child, its column, one bit that
is set if a missing value goes right, and two bits for its kind. The lower half is the *bound*, which goes by the kind:

    CUT           the highest float32 that goes left
    SMALL_SUBSET  a bit for each category that goes left, all of which have codes below 32
    LARGE_SUBSET  where the subset's record starts in the tree's `details`
    LEAF          FIRST_NAN plus the leaf's *payload*

A regression leaf's payload is its leaf index. A classification leaf's is its class, if it stands for only one, and
otherwise the number of classes plus its leaf index. A leaf is its own first child, and its bound reads as a NaN, which
no value exceeds. So a row that has reached a leaf stays there, however many more steps it takes.

A subset also has a bitset in `sets`, which takes no more space than its record. The first item is a mask, and the
others have a bit set at `code & mask` for each category that goes left. If the highest such code exceeds the mask,
codes can collide. The mask is then stored as its complement, and a set bit means only that the record is worth
searching.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import bit_length, choose, float32_bits
from jitree.kernels.tree.nodes import HEADER, KIND, MISSING_RIGHT, SUBSET, Nodes, is_listed

# The kinds of packed node.
CUT = 0
SMALL_SUBSET = 1
LARGE_SUBSET = 2
LEAF = 3

# The lowest bits of a test.
KIND_BITS = 2
KIND_MASK = (1 << KIND_BITS) - 1
MISSING_GOES_RIGHT = 1 << KIND_BITS
FLAG_BITS = KIND_BITS + 1  # The column starts at this bit.

FIRST_NAN = 0x7F800001  # The lowest bits that read as a float32 NaN.
MAX_PAYLOAD = (1 << 23) - 2  # How many NaNs follow that one, and so the largest payload.
SIGN_BIT = 1 << 31  # Of a float32.


class PackedForest(Struct):
    trees: list[Nodes]
    words: I64  # Node i of tree t is words[t * tree_step + i].
    parents: I32  # The parent of each pair of children, at half the position of the first child in `words`.
    tree_step: int  # An even number that is larger than any tree's number of nodes.
    child_shift: int  # The bit of a test at which the first child starts.
    n_labels: int  # The number of classes, or 0 for regression.
    width: int  # The numbers in one row's prediction.
    trees_per_round: int  # Either 1, or `width` if each tree adds to only one of those: tree i to number i modulo this.
    votes: bool  # Whether every leaf stands for its likeliest class alone, as in hard voting.
    has_subsets: bool
    sets: I32  # The subsets' bitsets. There are two items for each item of the trees' `details`, in the same order.
    set_starts: I64  # Where each tree's part of `sets` starts.


@inline
def _cut_bound(threshold: float) -> int:
    """Return the bits of the highest float32 that does not exceed the threshold, without branching."""
    nearest = np.float32(threshold)
    word = float32_bits(nearest)
    # A float32's rank is its signed distance from zero, counted in float32s. Subtracting 1 steps to the one below.
    rank = choose(word < 0, -(word & (SIGN_BIT - 1)), word)
    rank -= nearest > threshold
    return choose(rank < 0, SIGN_BIT - rank, rank)


@kernel
def _pack_subset(nodes: Nodes, node: int, sets: I32) -> tuple[int, int]:
    """Write the bitset of a subset test, and return the node's kind and bound."""
    start = nodes.detail[node]
    codes = nodes.details[start + HEADER :]
    n_codes = int(nodes.details[start + 1])
    highest = int(codes[n_codes - 1]) if n_codes else 0

    # The bitset's size is a power of two: enough for the highest code, if that fits in the space after the mask.
    capacity = 32 * (2 * (n_codes + HEADER) - 1)
    mask_bits = min(bit_length(highest | 31), bit_length(capacity) - 1)
    mask = (1 << mask_bits) - 1

    bitset = sets[2 * start :]
    is_new = bitset[0] == 0  # Boosted trees share their records, so another node may have filled it.
    bitset[0] = mask if highest <= mask else ~mask
    if is_new:
        for entry in range(n_codes):
            bit = int(codes[entry]) & mask
            bitset[1 + (bit >> 5)] |= 1 << (bit & 31)
    if highest >= 32:
        return LARGE_SUBSET, start
    return SMALL_SUBSET, bitset[1] & 0xFFFFFFFF


@inline
def in_subset(forest: PackedForest, tree: int, start: int, value: float) -> bool:
    """Return whether a category is in the large subset whose record is at `start`, and so goes left."""
    bitset = forest.sets[forest.set_starts[tree] + 2 * start :]
    code = int(value)
    mask = max(bitset[0], ~bitset[0])
    bit = (bitset[1 + ((code & mask) >> 5)] >> (code & 31)) & 1
    may_collide = bitset[0] >> 31  # All ones if the mask is stored as its complement, and otherwise 0.
    if bit & may_collide:
        details = forest.trees[tree].details
        return is_listed(details, start + HEADER, int(details[start + 1]), value)
    return (bit != 0) & (code <= mask)


@inline
def _payload(forest: PackedForest, nodes: Nodes, leaf: int) -> int:
    if not forest.n_labels:
        return leaf
    start = nodes.value_start[leaf]
    if not forest.votes:
        is_pure = (nodes.value_start[leaf + 1] == start + 1) & (nodes.value_amount[start] == 1.0)
        return choose(is_pure, nodes.value_column[start], forest.n_labels + leaf)
    # Find the likeliest class. The entries come in any order, and a tie goes to the first class.
    best = start
    for entry in range(start + 1, nodes.value_start[leaf + 1]):
        lead = nodes.value_amount[entry] - nodes.value_amount[best]
        if lead > 0 or (lead == 0 and nodes.value_column[entry] < nodes.value_column[best]):
            best = entry
    return nodes.value_column[best]


@routine
def pack(forest: PackedForest, tree: int) -> None:
    """Fill one tree's part of `words`, `parents` and `sets`."""
    nodes = forest.trees[tree]
    start = tree * forest.tree_step
    child_shift = forest.child_shift
    words = forest.words[start:]
    parents = forest.parents[start >> 1 :]
    sets = forest.sets[forest.set_starts[tree] :]
    for node in range(len(nodes.link)):
        # Leaves and splits come in no order that a CPU could predict. So each node's word is made both ways, and the
        # right one is chosen without a branch.
        link = nodes.link[node]
        rule = nodes.rule[node]
        is_leaf = link < 0

        if rule & KIND == SUBSET:
            kind, bound = _pack_subset(nodes, node, sets)
        else:
            kind = CUT
            bound = _cut_bound(nodes.threshold[node])
        missing_flag = MISSING_GOES_RIGHT if rule & MISSING_RIGHT else 0
        test = (link << child_shift) | (nodes.feature[node] << FLAG_BITS) | missing_flag | kind

        leaf_test = (node << child_shift) | LEAF
        leaf_bound = FIRST_NAN + _payload(forest, nodes, max(~link, 0))

        words[node] = choose(is_leaf, (leaf_test << 32) | leaf_bound, (test << 32) | bound)
        first_child = choose(is_leaf, len(nodes.link), link)  # A leaf writes to a spare item after the tree's own.
        parents[first_child >> 1] = node
