"""Leaves for absolute and quantile loss, which have no curvature: each steps to a quantile of its residuals."""

from jitree.kernels.boosting.leaves import COUNT, sums_of
from jitree.kernels.boosting.state import TRAINS, Boosting
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import load, store
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.thread_team import part_of, share


@inline
def _move_below(pairs: F64, start: int, end: int, pivot: float, or_equal: bool) -> tuple[int, float]:
    """Put first the residuals below the pivot, without a branch. Return where they end, and their weight."""
    boundary = start
    weight = 0.0
    for i in range(start, end):
        pair = load(pairs, 2 * i, 2)
        is_below = (pairs[2 * i] < pivot) | (or_equal & (pairs[2 * i] == pivot))
        weight += pairs[2 * i + 1] * is_below
        store(pairs, 2 * i, load(pairs, 2 * boundary, 2))
        store(pairs, 2 * boundary, pair)
        boundary += is_below
    return boundary, weight


@kernel
def _select(pairs: F64, wanted: float) -> float:
    """The least residual for which those up to it weigh at least that much."""
    start, end = 0, len(pairs) // 2
    while True:
        a = pairs[2 * start]
        b = pairs[(start + end) & -2]
        c = pairs[2 * end - 2]
        pivot = max(min(a, b), min(max(a, b), c))
        boundary, weight = _move_below(pairs, start, end, pivot, False)
        if weight >= wanted and boundary > start:
            end = boundary
            continue
        start, equal = _move_below(pairs, boundary, end, pivot, True)
        wanted -= weight + equal
        if wanted <= 0 or start == end:
            return pivot


@routine
def list_residuals(job: Boosting, part: int) -> None:
    """A shard's count for each leaf has become its place in the list."""
    rows = job.rows
    pairs = job.sapling.residuals
    first, end = part_of(job.crew, part, rows.n_shards)
    for shard in range(first, end):
        for row in range(shard * rows.shard_size, (shard + 1) * rows.shard_size):
            if rows.roles[row] == TRAINS:
                sums = sums_of(job, shard, rows.slots[row])
                place = 2 * int(sums[COUNT])
                sums[COUNT] = sums[COUNT] + 1
                pairs[place] = rows.y[row] - rows.margins[row]
                pairs[place + 1] = rows.weights[row] if len(rows.weights) else 1.0


@routine
def select_quantiles(job: Boosting, part: int) -> None:
    """Of several best steps, a leaf takes the shortest. L2 shrinks it as it would a mean."""
    n_rows = job.sapling.leaf_starts[job.max_leaves]
    first, end = part_of(job.crew, part, n_rows)
    for node in range(job.sapling.n_nodes):
        own = job.sapling.nodes[node]
        start = job.sapling.leaf_starts[job.sapling.nodes[node].slot]
        if own.link < 0 and first <= start < end:
            pairs = job.sapling.residuals[2 * start : 2 * (start + int(own.n_rows))]
            sign = 1.0 if own.value > 0 else -1.0
            for i in range(0, len(pairs), 2):
                pairs[i] *= sign
            level = job.shape if sign > 0 else 1 - job.shape
            step = max(_select(pairs, level * own.weight * (1 - 1e-12)), 0.0)
            own.value = sign * step * own.weight / (own.weight + job.l2)


@routine
def step_to_quantiles(job: Boosting, n_parts: int) -> None:
    place = 0
    for slot in range((job.sapling.n_nodes + 1) // 2):
        job.sapling.leaf_starts[slot] = place
        for shard in range(job.rows.n_shards):
            sums = sums_of(job, shard, slot)
            sums[COUNT], place = place, place + int(sums[COUNT])
    job.sapling.leaf_starts[job.max_leaves] = place
    share(job.crew, job.steps.list_residuals, job, n_parts)
    share(job.crew, job.steps.select_quantiles, job, n_parts)
