"""A node's pairs, totalled by bin. One group's totals take 16 KB, and so stay in the fastest cache."""

import numpy as np

from jitree.kernels.boosting.state import GROUP, BinGroup, Boosting, bounds_of, group_of, histogram_of
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import load, repeated, store
from jitree.kernels.runtime.spans import I32, I64, prefetch
from jitree.kernels.runtime.thread_team import part_of

AHEAD = 24  # rows
BATCH = 2048  # rows enough to be worth bringing a group's totals into cache for


@inline
def _add_rows(group: BinGroup, order: I32, start: int, end: int, pairs: I64, totals: I64, width: int) -> None:
    words = group.by_row
    step = group.row_step
    for i in range(start, end):
        row = order[i]
        coming = order[i + AHEAD]
        prefetch(words, coming * step)
        prefetch(pairs, coming)
        word = words[row * step]
        pair = pairs[row]
        for lane in range(GROUP):
            if lane < width:
                totals[(word >> 8 * lane & 255) * GROUP + lane] += pair


@inline
def _count_rows(group: BinGroup, order: I32, start: int, end: int, totals: I64) -> None:
    words = group.by_row
    step = group.row_step
    for i in range(start, end):
        word = words[order[i] * step]
        for lane in range(GROUP):
            totals[(word >> 8 * lane & 255) * GROUP + lane] += 1


@kernel
def _add_shards(job: Boosting, group: BinGroup, slot: int, first: int, last: int, totals: I64) -> None:
    order = job.rows.order
    pairs = job.rows.pairs
    for shard in range(first, last):
        start = bounds_of(job, shard)[2 * slot]
        end = bounds_of(job, shard)[2 * slot + 1]
        if job.sapling.counting:
            _count_rows(group, order, start, end, totals)
        elif group.width == GROUP:
            _add_rows(group, order, start, end, pairs, totals, GROUP)
        else:
            _add_rows(group, order, start, end, pairs, totals, group.width)


@kernel
def fill(job: Boosting, groups: tuple[int, int], shards: tuple[int, int], histogram: I64) -> None:
    """Total the built node's rows in these shards, for these groups."""
    slot = job.sapling.nodes[job.sapling.built].slot
    first, end = shards
    while first < end:
        last = first
        n_rows = 0
        while last < end and n_rows < BATCH:
            bounds = bounds_of(job, last)
            last = last + 1
            n_rows = n_rows + bounds[2 * slot + 1] - bounds[2 * slot]
        for number in range(groups[0], groups[1]):
            group = group_of(job, number)
            totals = histogram[group.offset :]
            for place in range(0, group.n_bins * GROUP * (first == shards[0]), GROUP):
                store(totals, place, repeated(0, np.int64, GROUP))
            _add_shards(job, group, slot, first, last, totals)
        first = last


@inline
def target_of(job: Boosting) -> I64:
    return job.sapling.counts if job.sapling.counting else histogram_of(job, job.sapling.built)


@routine
def fill_spares(job: Boosting, part: int) -> None:
    """Share out a large node by its rows, so that no two threads read the same ones."""
    histogram = job.hands[part].spare_histogram if part else target_of(job)
    fill(job, (0, job.n_groups), part_of(job.crew, part, job.rows.n_shards), histogram)


@kernel
def complete(job: Boosting, group: BinGroup) -> None:
    """Add the spares to the built node's totals, and take those from the parent's, which become its sibling's."""
    sapling = job.sapling
    built = target_of(job)
    places = range(group.offset, group.offset + group.n_bins * GROUP, GROUP)
    for part in range(1, sapling.n_spares):
        spare = job.hands[part].spare_histogram
        for place in places:
            store(built, place, load(built, place, GROUP) + load(spare, place, GROUP))
    if sapling.derived >= 0:
        derived = histogram_of(job, sapling.derived)
        for place in places:
            store(derived, place, load(derived, place, GROUP) - load(built, place, GROUP))
