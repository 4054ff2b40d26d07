"""Leaf values under absolute and quantile loss.

These losses have no curvature, so a Newton step gives only a direction. Each leaf is refitted to a weighted quantile of
its rows' residuals, which quickselect finds. Here `entries` holds a residual and then a weight for each row.
"""

from jitree.kernels.boosting.leaves import COUNT, GRADIENT, leaf_sums_of
from jitree.kernels.boosting.state import TRAINING, BoostingJob, Node, count_leaves, shard_bounds, weight_of
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import load, store
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.thread_team import part_of, run_step

JUST_UNDER_ONE = 1 - 1e-12  # It lowers the wanted weight, so that rounding cannot turn a tie into a longer step.
DISTANCE = GRADIENT  # Once a leaf has its Newton step, that sum's place holds the sum of its rows' absolute margins.


@inline
def _move_below(entries: F64, start: int, end: int, pivot: float, or_equal: bool) -> tuple[int, float]:
    """Move the residuals below the pivot to the front of a range. Return where they end, and their total weight."""
    boundary = start
    weight_below = 0.0
    for i in range(start, end):
        # Branch-free: every entry is swapped to the boundary, which then moves past it only if it is below.
        entry = load(entries, 2 * i, 2)
        residual = entries[2 * i]
        is_below = (residual < pivot) | (or_equal & (residual == pivot))
        weight_below += entries[2 * i + 1] * is_below
        store(entries, 2 * i, load(entries, 2 * boundary, 2))
        store(entries, 2 * boundary, entry)
        boundary += is_below
    return boundary, weight_below


@kernel
def _weighted_quickselect(entries: F64, wanted_weight: float) -> float:
    """The smallest residual such that the residuals up to it weigh at least `wanted_weight`."""
    start, end = 0, len(entries) // 2
    while True:
        first = entries[2 * start]
        middle = entries[2 * ((start + end) >> 1)]
        last = entries[2 * (end - 1)]
        pivot = max(min(first, middle), min(max(first, middle), last))  # The median of the three.
        boundary, weight_below = _move_below(entries, start, end, pivot, False)
        if weight_below >= wanted_weight and boundary > start:
            end = boundary
            continue
        start, weight_equal = _move_below(entries, boundary, end, pivot, True)
        wanted_weight -= weight_below + weight_equal
        is_stuck = start == boundary  # In a diverging fit the pivot may be NaN, which not even its own entry equals.
        if wanted_weight <= 0 or start == end or is_stuck:
            return pivot


@inline
def _longest_unsupported_step(job: BoostingJob, leaf: Node) -> float:
    """Return how far a leaf may step at the word of a few rows. Rows that have come a long way may go as far again."""
    distance = 0.0
    for shard in range(job.rows.n_shards):
        distance += leaf_sums_of(job, shard, leaf.leaf_index)[DISTANCE]
    return max(job.max_unsupported_step, distance / leaf.n_rows)


@kernel
def _supported_step(job: BoostingJob, entries: F64) -> float:
    """Return the longest step that enough residuals reach. Rows are counted, since a heavy outlier is still one."""
    n_rows = len(entries) // 2
    n_needed = job.supporting_rows[min(n_rows, len(job.supporting_rows) - 1)]
    if n_rows < n_needed:
        return 0.0
    for i in range(n_rows):
        entries[2 * i + 1] = 1.0
    return _weighted_quickselect(entries, n_rows - n_needed + 1.0)


@routine
def collect_residuals(job: BoostingJob, part: int) -> None:
    """Copy the residuals and weights of one thread's shards into `tree.residuals`, grouped by leaf.

    `refit_leaves` has replaced each shard's COUNT for each leaf by the position at which those rows go.
    """
    rows = job.rows
    entries = job.tree.residuals
    first_shard, end_shard = part_of(job.team, part, rows.n_shards)
    for shard in range(first_shard, end_shard):
        start, end = shard_bounds(rows, shard)
        for row in range(start, end):
            if rows.roles[row] == TRAINING:
                sums = leaf_sums_of(job, shard, rows.leaf_indices[row])
                position = int(sums[COUNT])
                sums[COUNT] += 1
                sums[DISTANCE] += abs(rows.margins[row])
                entries[2 * position] = rows.y[row] - rows.margins[row]
                entries[2 * position + 1] = weight_of(rows, row)


@routine
def select_quantiles(job: BoostingJob, part: int) -> None:
    """Set the values of those leaves whose residuals start in one thread's share of all the residuals.

    Where several steps have the least loss, a leaf takes the shortest. L2 shrinks the step as it would a mean.
    """
    tree = job.tree
    n_residuals = tree.residual_starts[job.max_leaves]
    share_start, share_end = part_of(job.team, part, n_residuals)
    for node in range(tree.n_nodes):
        leaf = tree.nodes[node]
        start = tree.residual_starts[leaf.leaf_index]
        if leaf.left_child < 0 and share_start <= start < share_end:
            entries = tree.residuals[2 * start : 2 * (start + int(leaf.n_rows))]
            # Mirror the residuals if the Newton step points down. The shortest best step is then always the lowest.
            sign = 1.0 if leaf.value > 0 else -1.0
            for i in range(0, len(entries), 2):
                entries[i] *= sign
            level = job.shape if sign > 0 else 1 - job.shape
            step = max(_weighted_quickselect(entries, level * leaf.weight * JUST_UNDER_ONE), 0.0)
            limit = _longest_unsupported_step(job, leaf)
            if step > limit:
                step = min(step, max(_supported_step(job, entries), limit))
            leaf.value = sign * step * leaf.weight / (leaf.weight + job.l2)


@routine
def refit_leaves(job: BoostingJob, n_parts: int) -> None:
    """Replace the leaves' Newton steps by quantiles. The leader runs this, and shares the work out in `n_parts`."""
    # As in a counting sort, running totals turn the counts into positions: by leaf, and within a leaf by shard.
    position = 0
    for leaf_index in range(count_leaves(job.tree)):
        job.tree.residual_starts[leaf_index] = position
        for shard in range(job.rows.n_shards):
            sums = leaf_sums_of(job, shard, leaf_index)
            n_rows = int(sums[COUNT])
            sums[COUNT] = position
            sums[DISTANCE] = 0.0
            position += n_rows
    job.tree.residual_starts[job.max_leaves] = position
    run_step(job.team, job.routines.collect_residuals, job, n_parts)
    run_step(job.team, job.routines.select_quantiles, job, n_parts)
