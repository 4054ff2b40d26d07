"""The best cut in each of a group's columns, in one pass over their bins."""

import numpy as np

from jitree.kernels.boosting.gains import Whole, load_bin, scores, whole_of
from jitree.kernels.boosting.sampling import uniforms
from jitree.kernels.boosting.state import BINS, GROUP, BinGroup, Boosting, Hand, Split, histogram_of
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.lanes import Lanes, bits, convert, counting, load, repeated, store, where
from jitree.kernels.runtime.spans import I32, reinterpret
from jitree.kernels.tree.nodes import CUT, MISSING_RIGHT, MISSING_SEEN


@inline
def _scan(
    job: Boosting, group: BinGroup, node: int, first_bin: int, best: Lanes, cuts: Lanes, is_plain: bool, tries_all: bool
) -> tuple[Lanes, Lanes]:
    """Missing values go left if the scan starts with their bin. A cut is noted plus BINS if they go right."""
    totals, counts = reinterpret(histogram_of(job, node)[group.offset :], np.int32), job.sapling.counts[group.offset :]
    whole, directions, is_constrained = whole_of(job, node), load(group.directions, 0, GROUP), job.is_constrained
    counting_rows, fewest, most = job.sapling.counting, job.min_rows, int(job.sapling.nodes[node].n_rows) - job.min_rows
    g = h = n_left = passed = repeated(0, np.int32, GROUP)
    # With few tries, a cut is tried only where the share of h on its left passes one of that many random marks.
    marks = uniforms(counting(np.int32, GROUP) + group.offset, job.tree_seed + node * 0x632BE5AB)
    pitch = job.tries / whole.h
    noted = repeated(first_bin + BINS * first_bin, np.int32, GROUP)
    for number in range(first_bin, group.n_bins):
        own_g, own_h = load_bin(totals, number)
        g, h = g + own_g, h + own_h
        score = scores(whole, g, h, directions, is_constrained and not is_plain)
        if not is_plain and counting_rows:
            n_left += convert(load(counts, number * GROUP, GROUP), np.int32)
            score = where((n_left >= fewest) & (n_left <= most), score, -np.inf)
        if not tries_all:
            before, passed = passed, convert(convert(h, np.float32) * pitch + marks, np.int32)
            score = where(passed > before, score, -np.inf)
        best, cuts, noted = max(best, score), where(score > best, noted, cuts), noted + 1
    return best, cuts


@kernel
def scan_cuts(job: Boosting, group: BinGroup, node: int, hand: Hand) -> None:
    """Leave each column's best score and cut in the hand."""
    best, cuts = repeated(-np.inf, np.float32, GROUP), repeated(0, np.int32, GROUP)
    has_missing = bits(load(histogram_of(job, node), group.offset, GROUP) != 0) != 0
    for first_bin in range(int(has_missing), -1, -1):
        if job.is_constrained or job.sapling.counting:
            best, cuts = _scan(job, group, node, first_bin, best, cuts, False, job.tries == 0)
        elif job.tries:
            best, cuts = _scan(job, group, node, first_bin, best, cuts, True, False)
        else:
            best, cuts = _scan(job, group, node, first_bin, best, cuts, True, True)
    store(hand.gains, 0, best)
    store(hand.cuts, 0, cuts)


@kernel
def describe_cut(totals: I32, n_bins: int, noted: int, whole: Whole, split: Split) -> None:
    """`totals` starts at the column's own. The cut moves to the middle of any empty bins after it."""
    cut, missing_left, step = noted % BINS, noted < BINS, 2 * GROUP
    g = h = 0
    for number in range(1 - missing_left, cut + 1):
        h, g = h + totals[number * step], g + totals[number * step + 1]
    after = cut + 1
    while after < n_bins and totals[after * step] == 0:
        after += 1
    split.cut = BINS - 1 if after == n_bins else (cut + after) // 2
    if totals[0] == 0:
        split.rule = CUT | MISSING_RIGHT * (2 * h < whole.h)
    elif h == totals[0] * missing_left:  # only the missing values go left, which is the same as their going right
        split.rule, split.cut, g, h = CUT | MISSING_SEEN | MISSING_RIGHT, BINS - 1, whole.g - g, whole.h - h
    else:
        split.rule = CUT | MISSING_SEEN | MISSING_RIGHT * (not missing_left)
    split.left_g, split.left_h = g, h
