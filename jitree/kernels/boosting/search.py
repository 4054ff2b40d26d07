"""The best split of a node, and of its sibling, in one thread's share of the columns."""

import numpy as np

from jitree.kernels.boosting.cuts import describe_cut, scan_cuts
from jitree.kernels.boosting.gains import ROUNDING, own_score, whole_of
from jitree.kernels.boosting.histograms import complete, fill, target_of
from jitree.kernels.boosting.state import GROUP, Boosting, Hand, Split, group_of, histogram_of
from jitree.kernels.boosting.subsets import describe_subset, scan_subsets
from jitree.kernels.runtime.compile import kernel, routine
from jitree.kernels.runtime.simd import bits, load
from jitree.kernels.runtime.spans import reinterpret
from jitree.kernels.runtime.thread_team import part_of
from jitree.kernels.runtime.words import lowest_bit

PANEL = 8  # groups whose bins may share a cache line
# A subset of many categories fits noise, so it pays for each beyond two. It keeps enough to beat no split at all.
CHARGE = 0.7
LEAST_SHARE = 0.001


@kernel
def _offer(job: Boosting, number: int, node: int, which: int, hand: Hand) -> None:
    """Put the group's best split in the hand, if it beats the one there. The first column wins a tie."""
    group = group_of(job, number)
    offer = hand.offers[which]
    whole = whole_of(job, node)
    drawn = bits(load(job.sapling.drawn, (which * job.n_groups + number) * GROUP, GROUP) != 0)
    unordered = bits(load(group.n_unordered, 0, GROUP) != 0)
    own = own_score(whole)
    if drawn & ~unordered:
        scan_cuts(job, group, node, hand)
    while drawn:
        lane = lowest_bit(drawn)
        drawn = drawn & drawn - 1
        n_categories = scan_subsets(job, group, node, lane, hand) if unordered >> lane & 1 else 0
        gain = hand.gains[lane] - own
        toll = CHARGE * max(n_categories - 2, 0) + job.tolls[number * GROUP + lane]
        charged = max(gain - job.sapling.variance * toll, LEAST_SHARE * gain)
        if gain > ROUNDING * abs(own) and charged > offer.gain:
            offer.gain = charged
            offer.column = number * GROUP + lane
            offer.cut = hand.cuts[lane]
            offer.subset = hand.subsets[lane]


@kernel
def _describe(job: Boosting, node: int, offer: Split) -> None:
    group = group_of(job, offer.column // GROUP)
    lane = offer.column % GROUP
    totals = reinterpret(histogram_of(job, node)[group.offset + lane :], np.int32)
    if group.n_unordered[lane]:
        describe_subset(totals, group.n_unordered[lane], offer.subset, whole_of(job, node), offer)
    else:
        describe_cut(totals, group.n_bins, offer.cut, whole_of(job, node), offer)


@routine
def search(job: Boosting, part: int) -> None:
    sapling = job.sapling
    hand = job.hands[part]
    nodes = (sapling.built, sapling.derived)
    first, end = part_of(job.crew, part, job.n_groups)
    hand.offers[0].gain = hand.offers[1].gain = 0.0
    for panel in range(first, end, PANEL):
        if not sapling.n_spares:
            fill(job, (panel, min(panel + PANEL, end)), (0, job.rows.n_shards), target_of(job))
        for number in range(panel, min(panel + PANEL, end)):
            complete(job, group_of(job, number))
            for which in range(1 + (sapling.derived >= 0)):
                _offer(job, number, nodes[which], which, hand)
    for which in range(2):
        if hand.offers[which].gain > 0:
            _describe(job, nodes[which], hand.offers[which])
