"""The best cut in each of a group's columns, in one pass over their bins."""

import numpy as np

from jitree.kernels.boosting.gains import Whole, load_bin, scores, whole_of
from jitree.kernels.boosting.sampling import uniforms
from jitree.kernels.boosting.state import BINS, GROUP, BinGroup, Boosting, Hand, Split, histogram_of
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.simd import Vector, bits, convert, counting, load, repeated, store, where
from jitree.kernels.runtime.spans import I32, reinterpret
from jitree.kernels.tree.nodes import CUT, MISSING_RIGHT, MISSING_SEEN

LAP = 1 << 24


@inline
def _pitches(job: Boosting, group: BinGroup, totals: I32) -> Vector:
    """The chance that each of a column's cuts is tried: between any two bins that have rows."""
    n_filled = repeated(0, np.int32, GROUP)
    for number in range(1, group.n_bins):
        n_filled += min(load_bin(totals, number)[1], 1)
    return min(job.tries / convert(max(n_filled - 1, 1), np.float32), 1.0)


@inline
def _scan(
    job: Boosting, group: BinGroup, node: int, first_bin: int, hand: Hand, is_plain: bool, tries_all: bool
) -> None:
    """Missing values go left if the scan starts with their bin. A cut is noted plus BINS if they go right."""
    totals = reinterpret(histogram_of(job, node)[group.offset :], np.int32)
    counts = job.sapling.counts[group.offset :]
    whole = whole_of(job, node)
    directions = load(group.directions, 0, GROUP)
    is_constrained = job.is_constrained
    counts_rows = job.sapling.counting
    fewest = job.min_rows
    most = int(job.sapling.nodes[node].n_rows) - job.min_rows
    best = load(hand.gains, 0, GROUP)
    cuts = load(hand.cuts, 0, GROUP)
    g = h = n_left = pitches = places = repeated(0, np.int32, GROUP)
    if not tries_all:  # each filled bin moves a place on, from a random start, and a cut is tried when it wraps
        pitches = convert(_pitches(job, group, totals) * LAP, np.int32)
        luck = uniforms(counting(np.int32, GROUP) + group.offset, job.tree_seed + node * 0x632BE5AB)
        places = convert(luck * LAP, np.int32)
    noted = repeated(first_bin + BINS * first_bin - 1, np.int32, GROUP)
    for number in range(first_bin, group.n_bins):
        own_g, own_h = load_bin(totals, number)
        g = g + own_g
        h = h + own_h
        noted = noted + 1
        score = scores(whole, g, h, directions, is_constrained and not is_plain)
        if not is_plain and counts_rows:
            n_left += convert(load(counts, number * GROUP, GROUP), np.int32)
            score = where((n_left >= fewest) & (n_left <= most), score, -np.inf)
        if not tries_all:
            places = (places & LAP - 1) + where(own_h > 0, pitches, 0)
            score = where(places >= LAP, score, -np.inf)
        best, cuts = max(best, score), where(score > best, noted, cuts)
    store(hand.gains, 0, best)
    store(hand.cuts, 0, cuts)


@kernel
def scan_cuts(job: Boosting, group: BinGroup, node: int, hand: Hand) -> None:
    """Leave each column's best score and cut in the hand. The usual cases each get a loop with no branch."""
    hand.gains[:GROUP] = -np.inf
    has_missing = bits(load(histogram_of(job, node), group.offset, GROUP) != 0) != 0
    for first_bin in range(int(has_missing), -1, -1):
        if job.is_constrained or job.sapling.counting:
            _scan(job, group, node, first_bin, hand, False, job.tries == 0)
        elif job.tries:
            _scan(job, group, node, first_bin, hand, True, False)
        else:
            _scan(job, group, node, first_bin, hand, True, True)


@kernel
def describe_cut(totals: I32, n_bins: int, noted: int, whole: Whole, split: Split) -> None:
    """`totals` starts at the column's own. The cut moves to the middle of any empty bins after it."""
    cut = noted % BINS
    missing_left = noted < BINS
    step = 2 * GROUP
    g = h = 0
    for number in range(1 - missing_left, cut + 1):
        h = h + totals[number * step]
        g = g + totals[number * step + 1]
    after = cut + 1
    while after < n_bins and totals[after * step] == 0:
        after += 1
    split.cut = BINS - 1 if after == n_bins else (cut + after) // 2
    if totals[0] == 0:
        split.rule = CUT | MISSING_RIGHT * (2 * h < whole.h)
    elif h == totals[0] * missing_left:  # only the missing values go left, which is the same as their going right
        split.rule = CUT | MISSING_SEEN | MISSING_RIGHT
        split.cut = BINS - 1
        g = whole.g - g
        h = whole.h - h
    else:
        split.rule = CUT | MISSING_SEEN | MISSING_RIGHT * (not missing_left)
    split.left_g = g
    split.left_h = h
