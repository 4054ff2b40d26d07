"""Binary trees as one 64-bit word for each node, for the batch scorer.

    | first child | side | place | bound (32 bits) |

A row is scored from its *keys*: unsigned integers that order as its values do, the sentinel 0 first and then one for
each column. A step reads the key at `place` and goes to the second child if the key is above `bound`. Rows with missing
values have a second run of keys, where those are highest and not lowest; `side` picks that run.

A category's key is TOP plus a slot number, and a subset's bound has a bit for each slot. Shifting the bound left by the
slot brings that bit to the top, so the same comparison serves.

A leaf reads the sentinel and is its own first child, so a row that has arrived stays put. Its bound says what it holds.
"""

import numpy as np

from jitree.kernels.nodes import HEADER, KIND, MISSING_RIGHT, SUBSET, Nodes
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import choose, single_bits

TOP = 1 << 31
LOW_HALF = (1 << 32) - 1
MISSING_SLOT, FIRST_SLOT, LAST_SLOT = 1, 2, 30  # later categories share the last slot
PARKED = LOW_HALF  # the bound of a subset too large for a word, which stops rows as a leaf does


class Packed(Struct):
    nodes: Nodes
    words: I64
    parents: I32  # by (first child >> 1)


class Packing(Struct):
    trees: list[Packed]
    place_bits: int
    n_labels: int  # the number of classes, or 0. A leaf's bound is its class if it has one, else n_labels + its number.
    votes: bool  # every leaf stands for its likeliest class


@inline
def _bound_of(threshold: float) -> int:
    """The key of the highest float32 that goes left."""
    rounded = np.float32(threshold)
    word = single_bits(rounded)
    return TOP + choose(word < 0, -(word & (TOP - 1)), word) - (rounded > threshold)


@inline
def _subset_bound(nodes: Nodes, node: int) -> int:
    start = nodes.detail[node]
    bound = 1 | (nodes.rule[node] & MISSING_RIGHT == 0) << (31 - MISSING_SLOT)  # bit 0 keeps a set bit above any key
    for entry in range(start + HEADER, start + HEADER + int(nodes.details[start + 1])):
        slot = FIRST_SLOT + int(nodes.details[entry])
        if slot >= LAST_SLOT:
            return PARKED
        bound |= 1 << (31 - slot)
    return bound


@inline
def _leaf_bound(job: Packing, nodes: Nodes, leaf: int) -> int:
    if not job.n_labels:
        return leaf
    best = start = nodes.value_start[leaf]
    if not job.votes:
        whole = (nodes.value_start[leaf + 1] == start + 1) & (nodes.value_amount[start] == 1.0)
        return choose(whole, nodes.value_column[start], job.n_labels + leaf)
    for entry in range(start + 1, nodes.value_start[leaf + 1]):
        lead = nodes.value_amount[entry] - nodes.value_amount[best]
        if lead > 0 or (lead == 0 and nodes.value_column[entry] < nodes.value_column[best]):
            best = entry
    return nodes.value_column[best]


@routine
def pack(job: Packing, number: int) -> None:
    tree, child_shift = job.trees[number], 33 + job.place_bits
    nodes, words, parents = tree.nodes, tree.words, tree.parents
    for node in range(len(nodes.link)):
        # Leaves and splits come in no order that a CPU could predict, so both words are made and one is chosen.
        link, rule = nodes.link[node], nodes.rule[node]
        place = (rule & MISSING_RIGHT != 0) << job.place_bits | (nodes.feature[node] + 1)
        bound = _subset_bound(nodes, node) if rule & KIND == SUBSET else _bound_of(nodes.threshold[node])
        at_rest = node << child_shift | choose(link < 0, _leaf_bound(job, nodes, max(~link, 0)), PARKED)
        words[node] = choose((link < 0) | (bound == PARKED), at_rest, link << child_shift | place << 32 | bound)
        parents[choose(link < 0, len(parents) - 1, link >> 1)] = node
