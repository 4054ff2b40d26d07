"""Building a sparse table's histograms, in time that follows a node's entries. sparse_state.py has their layout."""

import numpy as np

from jitree.kernels.boosting.state import GROUP_SIZE, BoostingJob, ThreadScratch, row_ranges_of
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.simd import bits, broadcast, convert, load, store, where
from jitree.kernels.runtime.spans import F32, I32, I64, prefetch
from jitree.kernels.runtime.words import lowest_bit

PREFETCH_DISTANCE = 8  # In rows. `RowData.order` is padded, so it can be read twice this far past its end.
GROUPS_PER_STEP = 8  # So many groups are looked at together, one to each lane of a SIMD vector.


@inline
def lanes_before(end: int, start: int) -> int:
    """A mask of the lanes that lie before `end`, in a vector of groups that starts at `start`."""
    return (1 << min(end - start, GROUPS_PER_STEP)) - 1


@inline
def _cell_range(job: BoostingJob, slot: int, group_index: int) -> tuple[int, int]:
    line_starts = job.sparse.line_starts
    first_line = slot * line_starts[job.n_groups]
    return GROUP_SIZE * (first_line + line_starts[group_index]), GROUP_SIZE * (
        first_line + line_starts[group_index + 1]
    )


@inline
def pairs_of(job: BoostingJob, slot: int, group_index: int) -> I64:
    """One group's cells in a slot."""
    start, end = _cell_range(job, slot, group_index)
    return job.tree.sparse_histograms.pairs[start:end]


@inline
def counts_of(job: BoostingJob, slot: int, group_index: int) -> I32:
    """The numbers of rows in those cells. The span has no items unless the search counts rows."""
    start, end = _cell_range(job, slot, group_index)
    return job.tree.sparse_histograms.row_counts[start:end]


@inline
def sizes_of(job: BoostingJob, slot: int) -> F32:
    return job.tree.sparse_histograms.sizes[slot * job.n_groups :]


@kernel
def _clear(job: BoostingJob, slot: int, first_group: int, end_group: int) -> None:
    """Empty the groups that the slot's last node filled."""
    sizes = sizes_of(job, slot)
    for start in range(first_group, end_group, GROUPS_PER_STEP):
        filled = bits(load(sizes, start, GROUPS_PER_STEP) > 0.0) & lanes_before(end_group, start)
        while filled:
            group_index = start + lowest_bit(filled)
            filled &= filled - 1
            sizes[group_index] = 0.0
            pairs = pairs_of(job, slot, group_index)
            counts = counts_of(job, slot, group_index)
            for cell in range(0, len(pairs), GROUP_SIZE):
                store(pairs, cell, broadcast(0, np.int64, GROUP_SIZE))
            for cell in range(0, len(counts), GROUP_SIZE):
                store(counts, cell, broadcast(0, np.int32, GROUP_SIZE))


@inline
def _add_rows(
    job: BoostingJob, slot: int, start: int, end: int, stripes: tuple[int, int], marks: bool, counts_rows: bool
) -> None:
    """Add some stripes of the rows in `order[start:end]` to a slot. With `marks`, note the groups that they touch."""
    bins = job.sparse
    histograms = job.tree.sparse_histograms
    first_cell, _ = _cell_range(job, slot, 0)
    sums = histograms.pairs[first_cell:]
    counts = histograms.row_counts[first_cell:]
    is_touched = histograms.is_touched
    group_of_line = bins.group_of_line
    cells = bins.entry_cells
    n_stripes = bins.n_stripes
    starts = bins.row_starts[stripes[0] :]
    ends = bins.row_starts[stripes[1] :]
    order = job.rows.order
    pairs = job.rows.pairs
    for i in range(start, end):
        prefetch(starts, order[i + 2 * PREFETCH_DISTANCE] * n_stripes)
        later_entry = starts[order[i + PREFETCH_DISTANCE] * n_stripes]
        prefetch(cells, later_entry)
        prefetch(cells, later_entry + 16)  # This is the next cache line.
        row = order[i]
        pair = pairs[row]
        for entry in range(starts[row * n_stripes], ends[row * n_stripes]):
            cell = cells[entry]
            sums[cell] += pair
            if counts_rows:
                counts[cell] += 1
            if marks:
                is_touched[group_of_line[cell // GROUP_SIZE]] = 1


@kernel
def build_sparse_histogram(job: BoostingJob, slot: int, node: int, stripes: tuple[int, int]) -> None:
    """Sum a node's entries in a range of stripes, and set `is_touched` for the groups that may have any."""
    bins = job.sparse
    record = job.tree.nodes[node]
    first_group, end_group = bins.stripe_starts[stripes[0]], bins.stripe_starts[stripes[1]]
    _clear(job, slot, first_group, end_group)
    # A node with more entries than there are cells touches most groups, so it is not worth noting which.
    touches_most = record.n_rows * bins.entries_per_row > GROUP_SIZE * len(bins.group_of_line)
    job.tree.sparse_histograms.is_touched[first_group:end_group] = touches_most
    for shard in range(job.rows.n_shards):
        ranges = row_ranges_of(job, shard)
        start, end = ranges[2 * record.leaf_index], ranges[2 * record.leaf_index + 1]
        # `_add_rows` is inlined, so constant flags give each case a loop with no branch in it.
        if job.tree.counts_rows and touches_most:
            _add_rows(job, slot, start, end, stripes, False, True)
        elif job.tree.counts_rows:
            _add_rows(job, slot, start, end, stripes, True, True)
        elif touches_most:
            _add_rows(job, slot, start, end, stripes, False, False)
        else:
            _add_rows(job, slot, start, end, stripes, True, False)


@inline
def subtract_group(job: BoostingJob, slot: int, from_slot: int, group_index: int) -> None:
    """Histogram subtraction, in place, for one group."""
    pairs, from_pairs = pairs_of(job, slot, group_index), pairs_of(job, from_slot, group_index)
    for cell in range(0, len(pairs), GROUP_SIZE):
        store(from_pairs, cell, load(from_pairs, cell, GROUP_SIZE) - load(pairs, cell, GROUP_SIZE))
    counts, from_counts = counts_of(job, slot, group_index), counts_of(job, from_slot, group_index)
    for cell in range(0, len(counts), GROUP_SIZE):
        store(from_counts, cell, load(from_counts, cell, GROUP_SIZE) - load(counts, cell, GROUP_SIZE))


@inline
def _unpack(cells: np.ndarray, zero_bins: I32, node_total: int, histogram: I64) -> None:
    """Write a group's cells as bins. Each zero bin gets what its feature's cells leave of the node's total."""
    zero_bin = convert(load(zero_bins, 0, GROUP_SIZE), np.int64)
    n_lines = len(cells) // GROUP_SIZE
    empty = broadcast(0, np.int64, GROUP_SIZE)
    rest = empty + node_total
    for line in range(n_lines):
        rest -= convert(load(cells, line * GROUP_SIZE, GROUP_SIZE), np.int64)
    store(histogram, 0, empty)
    previous_line = empty
    for bin_index in range(1, n_lines + 2):
        this_line = empty
        if bin_index <= n_lines:
            this_line = convert(load(cells, (bin_index - 1) * GROUP_SIZE, GROUP_SIZE), np.int64)
        sums = where(zero_bin > bin_index, this_line, where(zero_bin < bin_index, previous_line, rest))
        store(histogram, bin_index * GROUP_SIZE, sums)
        previous_line = this_line


@kernel
def unpack_group(job: BoostingJob, slot: int, node: int, group_index: int, scratch: ThreadScratch) -> None:
    """Put in the scratch one group and its histograms, as a dense table would have them."""
    bins = job.sparse
    record = job.tree.nodes[node]
    pairs = pairs_of(job, slot, group_index)
    zero_bins = bins.zero_bins[group_index * GROUP_SIZE :]
    _unpack(pairs, zero_bins, (record.g << 32) + record.h, scratch.unpacked_histogram)
    if job.tree.counts_rows:
        _unpack(counts_of(job, slot, group_index), zero_bins, int(record.n_rows), scratch.unpacked_counts)
    group = scratch.unpacked_group
    group.n_bins = len(pairs) // GROUP_SIZE + 2
    group.histogram_offset = GROUP_SIZE * (bins.line_starts[group_index] + 2 * group_index)  # It seeds the random cuts.
    group.n_unordered_bins = bins.n_unordered_bins
    group.directions = job.directions[group_index * GROUP_SIZE :]
