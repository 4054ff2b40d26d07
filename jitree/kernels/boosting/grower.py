"""The leader's part in growing a tree: it splits the leaf that gains most, until there are enough."""

import numpy as np

from jitree.kernels.binary.frontier import pop, push
from jitree.kernels.boosting.gains import step_of, whole_of
from jitree.kernels.boosting.sides import tabulate
from jitree.kernels.boosting.state import BINS, GROUP, Boosting, Branch, bounds_of, group_of, margin_of
from jitree.kernels.random import STEP, below
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.logarithm import log
from jitree.kernels.runtime.simd import load, store
from jitree.kernels.runtime.spans import F64, U8
from jitree.kernels.runtime.thread_team import share
from jitree.kernels.runtime.words import choose

ROWS_PER_PART = 1024  # fewer are parted sooner than another thread could hear of them
VISITS_PER_PART = 512  # of one row or bin in one group
ROWS_PER_SPARE = 4096  # fewer do not repay a histogram of their own
HEAD_START, COMMON_SHARE = 5.0, 0.05  # every column counts as having gained this much, and this part of the mean


@kernel
def _draw_columns(job: Boosting, node: int, drawn: U8) -> None:
    """Each in turn is taken by the chance that leaves just enough, unless the node may not be split at all."""
    own = job.sapling.nodes[node]
    state = job.tree_seed + STEP * (node << 32)
    n_wanted = job.max_features * (own.depth < job.max_depth and own.n_rows >= 2 * job.min_rows)
    n_left = job.n_columns
    for number in range(job.n_groups):
        for lane in range(group_of(job, number).width):
            state += STEP
            taken = drawn[number * GROUP + lane] = below(state, n_left) < n_wanted
            n_wanted = n_wanted - taken
            n_left = n_left - 1


@kernel
def _search(job: Boosting, built: int, derived: int, counting: bool) -> None:
    """Find the best splits of a node and of its sibling, and put them on the frontier."""
    sapling = job.sapling
    crew = job.crew
    nodes = (built, derived)
    sapling.built = built
    sapling.derived = derived
    sapling.counting = counting
    sapling.n_spares = 0
    for which in range(1 + (derived >= 0)):
        _draw_columns(job, nodes[which], sapling.drawn[which * job.n_groups * GROUP :])
    n_rows = int(sapling.nodes[built].n_rows)
    if crew.size > 1 and n_rows >= 2 * ROWS_PER_SPARE and job.n_groups < 8 * crew.size:
        share(crew, job.steps.fill_spares, job, min(n_rows // ROWS_PER_SPARE, job.rows.n_shards))
        sapling.n_spares = crew.n_parts
    visits = n_rows * job.n_groups + job.histogram_size // 4
    share(crew, job.steps.search, job, min(job.n_groups, visits // VISITS_PER_PART))
    for which in range(1 + (derived >= 0)):
        best = job.hands[0].offers[which]
        for part in range(1, crew.n_parts):
            best = job.hands[part].offers[which] if job.hands[part].offers[which].gain > best.gain else best
        if best.gain > 0:
            sapling.splits[nodes[which]] = best
            sapling.frontier.gains[nodes[which]] = best.gain
            push(sapling.frontier, nodes[which])


@inline
def _sprout(child: Branch, parent: Branch, slot: int, g: int, h: int, n_rows: int) -> None:
    child.link = -1
    child.depth = parent.depth + 1
    child.slot = slot
    child.g = g
    child.h = h
    child.n_rows = n_rows
    child.lower, child.upper = parent.lower, parent.upper


@inline
def direction_of(job: Boosting, node: int) -> float:
    column = job.sapling.splits[node].column
    return group_of(job, column // GROUP).directions[column % GROUP]


@inline
def part_bounds(left: Branch, right: Branch, direction: float, middle: float) -> None:
    """A split on a constrained column keeps its two subtrees on either side of the middle of its children's steps."""
    if direction > 0:
        left.upper = right.lower = middle
    elif direction < 0:
        left.lower = right.upper = middle


@kernel
def _branch(job: Boosting, node: int, n_left: int, n_right: int) -> None:
    sapling = job.sapling
    parent = job.sapling.nodes[node]
    split = job.sapling.splits[node]
    first = sapling.n_nodes
    free = (sapling.n_nodes + 1) // 2
    kept = parent.slot
    left_slot = choose(n_left < n_right, free, kept)
    right_slot = choose(n_left < n_right, kept, free)
    for shard in range(job.rows.n_shards):
        bounds = bounds_of(job, shard)
        start = bounds[2 * kept]
        boundary = bounds[2 * free]
        end = bounds[2 * kept + 1]
        bounds[2 * left_slot] = start
        bounds[2 * left_slot + 1] = boundary
        bounds[2 * right_slot] = boundary
        bounds[2 * right_slot + 1] = end
    left = sapling.nodes[first]
    right = sapling.nodes[first + 1]
    whole = whole_of(job, node)
    _sprout(left, parent, left_slot, split.left_g, split.left_h, n_left)
    _sprout(right, parent, right_slot, parent.g - split.left_g, parent.h - split.left_h, n_right)
    middle = (step_of(whole, left.g, left.h) + step_of(whole, right.g, right.h)) / 2
    part_bounds(left, right, direction_of(job, node), middle)
    _earnings(job)[split.column] += split.gain / max(sapling.variance, 1e-300)
    parent.link = first
    sapling.n_nodes = first + 2


@kernel
def _plant(job: Boosting) -> None:
    rows = job.rows
    root = job.sapling.nodes[0]
    n_rows = 0
    pair = 0
    for shard in range(rows.n_shards):
        bounds = bounds_of(job, shard)
        start = shard * rows.shard_size
        bounds[0], bounds[1], n_rows = start, start + rows.n_drawn[shard], n_rows + rows.n_drawn[shard]
        pair += rows.root_pairs[shard]
    root.depth = -1
    root.lower = -np.inf
    root.upper = np.inf
    _sprout(root, root, 0, pair >> 32, pair & 0xFFFFFFFF, n_rows)
    job.sapling.n_nodes = 1
    job.sapling.frontier.size = 0


@inline
def _earnings(job: Boosting) -> F64:
    return job.earned[margin_of(job) * job.n_groups * GROUP :]


@kernel
def _set_tolls(job: Boosting) -> None:
    """As if a column were likely to matter in proportion to what it has gained so far. That quiets columns of noise."""
    earned = _earnings(job)
    most = 0.0
    whole = 0.0
    for column in range(job.n_groups * GROUP):
        most = max(most, earned[column])
        whole = whole + earned[column]
    start = HEAD_START + COMMON_SHARE * whole / job.n_columns
    for column in range(0, job.n_groups * GROUP, GROUP):
        store(job.tolls, column, log((most + start) / (load(earned, column, GROUP) + start)) * job.thrift)


@routine
def grow(job: Boosting, unused: int) -> None:
    """Histograms do not count rows. A split that turns out to leave too few on a side is sought again, with counts."""
    sapling = job.sapling
    most_nodes = 2 * job.max_leaves - 1
    _plant(job)
    _set_tolls(job)
    _search(job, 0, -1, False)
    while sapling.frontier.size and sapling.n_nodes < most_nodes:
        node = sapling.parent = pop(sapling.frontier)
        tabulate(sapling.splits[node], sapling.goes_right[node * BINS :])
        n_parts = min(int(sapling.nodes[node].n_rows) // ROWS_PER_PART, job.rows.n_shards)
        share(job.crew, job.steps.part_rows, job, n_parts)
        n_left = n_right = 0
        for part in range(job.crew.n_parts):
            n_left = n_left + job.hands[part].n_left
            n_right = n_right + job.hands[part].n_right
        if min(n_left, n_right) < job.min_rows:
            _search(job, node, -1, True)
            continue
        _branch(job, node, n_left, n_right)
        may_go_on = sapling.nodes[node].depth + 1 < job.max_depth and max(n_left, n_right) >= 2 * job.min_rows
        if may_go_on and sapling.n_nodes < most_nodes:
            smaller = int(n_left >= n_right)
            _search(job, sapling.n_nodes - 2 + smaller, sapling.n_nodes - 1 - smaller, False)
