"""The best subset of a column's categories: those whose gradients are, on average, at most some one category's."""

import numpy as np

from jitree.kernels.boosting.gains import Whole, scores, whole_of
from jitree.kernels.boosting.state import GROUP, MOST_UNORDERED, BinGroup, Boosting, Hand, Split, histogram_of
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.simd import bits, counting, largest, load, repeated, where
from jitree.kernels.runtime.spans import I32, reinterpret
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.tree.nodes import MISSING_RIGHT, MISSING_SEEN, SUBSET

G, H, N, BIN = range(0, 4 * MOST_UNORDERED, MOST_UNORDERED)  # the parts of `Hand.totals`


@inline
def _list_present(job: Boosting, group: BinGroup, node: int, lane: int, hand: Hand) -> int:
    totals = reinterpret(histogram_of(job, node)[group.offset + lane :], np.int32)
    listed = hand.totals
    counts = job.sapling.counts[group.offset + lane :]
    count = 0
    for number in range(group.n_unordered[lane]):
        listed[G + count], listed[H + count] = totals[2 * GROUP * number + 1], totals[2 * GROUP * number]
        listed[N + count] = counts[GROUP * number]
        listed[BIN + count] = number
        count += listed[H + count] != 0
    return count


@kernel
def scan_subsets(job: Boosting, group: BinGroup, node: int, lane: int, hand: Hand) -> int:
    """Leave the column's best score and subset in the hand. Comparing all pairs is quicker than sorting so few."""
    count = _list_present(job, group, node, lane, hand)
    listed = hand.totals
    ratios = hand.ratios
    whole = whole_of(job, node)
    for i in range(count):
        ratios[i] = listed[G + i] / listed[H + i]
    fewest = job.min_rows if job.sapling.counting else 0
    best = -np.inf
    limit = 0.0
    most = int(job.sapling.nodes[node].n_rows) - fewest
    for block in range(0, count, 8):
        own = load(ratios, block, 8)
        g = h = n = repeated(0, np.int32, 8)
        for i in range(count):
            is_left = own >= ratios[i]
            g += where(is_left, repeated(listed[G + i], np.int32, 8), 0)
            h += where(is_left, repeated(listed[H + i], np.int32, 8), 0)
            if fewest:
                n += where(is_left, repeated(listed[N + i], np.int32, 8), 0)
        allowed = (counting(np.int32, 8) < count - block) & (n >= fewest) & (n <= most)
        score = where(allowed, scores(whole, g, h, repeated(0.0, np.float32, 8), job.is_constrained), -np.inf)
        if largest(score) > best:
            best = largest(score)
            limit = ratios[block + lowest_bit(bits(score == largest(score)))]
    subset = 0
    for i in range(count):
        subset |= int(ratios[i] <= limit) << listed[BIN + i]
    hand.gains[lane] = best
    hand.subsets[lane] = subset
    return count


@kernel
def describe_subset(totals: I32, n_bins: int, subset: int, whole: Whole, split: Split) -> None:
    """`totals` starts at the column's own. Categories that the node lacks go to the heavier side."""
    g = h = absent = 0
    for number in range(n_bins):
        is_left = subset >> number & 1
        h = h + is_left * totals[2 * GROUP * number]
        g = g + is_left * totals[2 * GROUP * number + 1]
        absent |= int(totals[2 * GROUP * number] == 0) << number
    split.subset = subset | absent * (2 * h >= whole.h)
    split.left_g = g
    split.left_h = h
    split.rule = SUBSET | MISSING_RIGHT * (~split.subset & 1) | MISSING_SEEN * (~absent & 1)
