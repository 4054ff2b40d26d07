"""Finishing a tree: it was shaped by a sample, but every row that trains has a say in its leaves' values."""

import numpy as np

from jitree.kernels.boosting.grower import direction_of, part_bounds
from jitree.kernels.boosting.sides import part_list
from jitree.kernels.boosting.state import TRAINS, Boosting, Hand, bounds_of, margin_of, n_slots
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import convert, interleaved, load, quarter, store
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.thread_team import part_of
from jitree.kernels.tree.nodes import KIND, SUBSET

GRADIENT, HESSIAN, WEIGHT, COUNT = range(4)  # in `BoostedRows.leaf_sums`


@inline
def sums_of(job: Boosting, shard: int, slot: int) -> F64:
    return job.rows.leaf_sums[4 * (shard * n_slots(job) + slot) :]


@inline
def _label(slots: I32, listed: I32, slot: int) -> None:
    for i in range(len(listed)):
        slots[listed[i]] = slot


@kernel
def _total_shard(job: Boosting, shard: int) -> None:
    rows = job.rows
    offset = margin_of(job) * job.rows.n_shards * job.rows.shard_size
    gradients, hessians = rows.gradients[offset:], rows.hessians[offset:]
    slots = rows.slots
    sums = sums_of(job, shard, 0)
    sums[: 2 * (job.sapling.n_nodes + 1)] = 0.0
    for block in range(shard * rows.shard_size, (shard + 1) * rows.shard_size, 4):
        trains = convert(load(rows.roles, block, 4), np.int32) == TRAINS
        count = convert(convert(trains, np.int32), np.float64)
        weight = count * load(rows.weights, block, 4) if len(rows.weights) else count
        gradient = convert(load(gradients, block, 4), np.float64)
        hessian = convert(load(hessians, block, 4), np.float64)
        by_row = interleaved(interleaved(gradient, weight), interleaved(hessian, count))
        for i in range(4):
            place = 4 * slots[block + i]
            store(sums, place, load(sums, place, 4) + quarter(by_row, i))


@kernel
def _place_shard(job: Boosting, shard: int, hand: Hand) -> None:
    """Take down the tree the rows that were not drawn."""
    rows = job.rows
    nodes = job.sapling.nodes
    drawn = bounds_of(job, shard)
    others = hand.spare_bounds
    others[0], others[1] = shard * rows.shard_size + rows.n_drawn[shard], shard * rows.shard_size + rows.n_listed[shard]
    if rows.n_listed[shard] < rows.shard_size:  # rows with no weight are in no leaf, but still need a slot
        rows.slots[shard * rows.shard_size : (shard + 1) * rows.shard_size] = 0
    for node in range(job.sapling.n_nodes):
        first = nodes[node].link
        slot = nodes[node].slot
        start = others[2 * node]
        end = others[2 * node + 1]
        if first >= 0:
            boundary = start + part_list(job, node, rows.order[start:end], hand.spare_rows)
            others[2 * first] = start
            others[2 * first + 1] = boundary
            others[2 * first + 2] = boundary
            others[2 * first + 3] = end
        else:
            _label(rows.slots, rows.order[drawn[2 * slot] : drawn[2 * slot + 1]], slot)
            _label(rows.slots, rows.order[start:end], slot)


@routine
def place_rows(job: Boosting, part: int) -> None:
    first, end = part_of(job.crew, part, job.rows.n_shards)
    for shard in range(first, end):
        _place_shard(job, shard, job.hands[part])
        _total_shard(job, shard)


@kernel
def take_newton_steps(job: Boosting) -> None:
    for node in range(job.sapling.n_nodes):
        own = job.sapling.nodes[node]
        if own.link < 0:
            gradient = hessian = own.weight = own.n_rows = 0.0
            for shard in range(job.rows.n_shards):
                sums = sums_of(job, shard, own.slot)
                gradient, hessian = gradient + sums[GRADIENT], hessian + sums[HESSIAN]
                own.weight = own.weight + sums[WEIGHT]
                own.n_rows = own.n_rows + sums[COUNT]
            own.value = -gradient / max(hessian + job.l2, 1e-300)


@kernel
def _constrain(job: Boosting) -> None:
    """The values have changed since the search, so the bounds are passed down again."""
    nodes = job.sapling.nodes
    n_nodes = job.sapling.n_nodes
    for node in range(n_nodes - 1, -1, -1):
        if nodes[node].link >= 0:
            own = nodes[node]
            left = nodes[nodes[node].link]
            right = nodes[nodes[node].link + 1]
            own.weight = left.weight + right.weight
            own.value = (left.weight * left.value + right.weight * right.value) / own.weight
    for node in range(n_nodes):
        own = nodes[node]
        if own.link < 0:
            own.value = min(max(own.value, own.lower), own.upper)
            continue
        left, right = nodes[own.link], nodes[own.link + 1]
        left.lower, left.upper, right.lower, right.upper = own.lower, own.upper, own.lower, own.upper
        middle = min(max((left.value + right.value) / 2, own.lower), own.upper)
        part_bounds(left, right, direction_of(job, node), middle)


@kernel
def write_tree(job: Boosting) -> None:
    sapling = job.sapling
    grown = job.grown[job.n_grown :]
    for node in range(sapling.n_nodes):
        own = sapling.nodes[node]
        own.value = min(max(own.value * job.rate, -job.longest_step), job.longest_step) if own.link < 0 else 0.0
    if job.is_constrained:
        _constrain(job)
    for node in range(sapling.n_nodes):
        own = sapling.nodes[node]
        split = sapling.splits[node]
        written = grown[node]
        written.link = own.link
        written.column = split.column
        written.rule = split.rule
        written.test = split.subset if split.rule & KIND == SUBSET else split.cut
        written.value = own.value
        written.weight = own.weight
        written.n_rows = own.n_rows
        if own.link < 0:
            sapling.steps[own.slot] = own.value
    job.n_grown += sapling.n_nodes
