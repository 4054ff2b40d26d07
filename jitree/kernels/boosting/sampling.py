"""The rows that a tree grows on, and their gradients and hessians as pairs of 32-bit integers."""

import numpy as np

from jitree.kernels.boosting.gradients import size_of
from jitree.kernels.boosting.state import ABSENT, TRAINS, Boosting, margin_of, over_shards
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import (
    Vector,
    bits,
    convert,
    counting,
    evens,
    interleaved,
    load,
    odds,
    repeated,
    store,
    store_chosen,
    total,
    view,
    where,
)
from jitree.kernels.runtime.spans import reinterpret
from jitree.kernels.runtime.thread_team import part_of
from jitree.kernels.runtime.words import count_ones

TILT = 0.85  # the part of a row's chance that follows its gradient


@inline
def uniforms(numbers: Vector, seed: int) -> Vector:
    """A float32 in [0, 1) for each int32, by a hash."""
    mixed = view(numbers, np.uint32) * 0x9E3779B1 + seed
    mixed = (mixed ^ mixed >> 16) * 0x85EBCA6B
    mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35
    return convert(view(mixed >> 8, np.int32), np.float32) * 2.0**-24


@kernel
def _draw_shard(job: Boosting, shard: int, floor: float, slope: float, others: np.ndarray) -> None:
    """A row is drawn by a chance that rises with its gradient, and then weighs more by the inverse of that."""
    rows = job.rows
    start = shard * job.rows.shard_size
    seed = job.tree_seed
    offset = margin_of(job) * rows.n_shards * rows.shard_size
    pairs = reinterpret(rows.pairs, np.float32)
    drawn = rows.order[start:]
    n_drawn = 0
    n_others = 0
    h_sum = g_sum = squares = repeated(0.0, np.float32, 8)
    for row in range(start, start + rows.shard_size, 8):
        gradient = load(rows.gradients, offset + row, 8)
        hessian = load(rows.hessians, offset + row, 8)
        numbers = counting(np.int32, 8) + row
        roles = convert(load(rows.roles, row, 8), np.int32)
        chance = min(size_of(gradient) * slope + floor, 1.0)
        luck = where(roles == TRAINS, uniforms(numbers, seed), 2.0)
        is_drawn = luck < chance
        is_other = (luck >= chance) & (roles != ABSENT)
        store_chosen(drawn, n_drawn, numbers, bits(is_drawn))
        store_chosen(others, n_others, numbers, bits(is_other))
        n_drawn = n_drawn + count_ones(bits(is_drawn))
        n_others = n_others + count_ones(bits(is_other))
        weight = where(is_drawn, 1.0 / chance, 0.0)
        gradient, hessian = gradient * weight, hessian * weight
        store(pairs, 2 * row, interleaved(where(is_drawn, hessian, np.nan), gradient))  # NaN marks the others
        h_sum = h_sum + hessian
        g_sum = g_sum + size_of(gradient)
        squares += gradient * gradient
    drawn[n_drawn : n_drawn + n_others] = others
    rows.n_drawn[shard] = n_drawn
    rows.n_listed[shard] = n_drawn + n_others
    sizes = rows.drawn_sizes[3 * shard :]
    sizes[0], sizes[1], sizes[2] = total(h_sum), total(g_sum), total(squares)


@routine
def draw(job: Boosting, part: int) -> None:
    rows = job.rows
    tilt = TILT * (job.share < 1)
    size = over_shards(job, rows.sizes[margin_of(job) :], job.n_margins)
    slope = min(job.share * tilt * job.n_weighed / size, 1e30) if size > 0 else 0.0
    first, end = part_of(job.crew, part, rows.n_shards)
    for shard in range(first, end):
        _draw_shard(job, shard, job.share * (1 - tilt), slope, job.hands[part].spare_rows)


@routine
def round_pairs(job: Boosting, part: int) -> None:
    """Every row gets an h of at least 1, so that a bin is empty just when its h is 0."""
    rows = job.rows
    floats = reinterpret(job.rows.pairs, np.float32)
    integers = reinterpret(job.rows.pairs, np.int32)
    scales = interleaved(repeated(job.sapling.h_scale, np.float32, 8), repeated(job.sapling.g_scale, np.float32, 8))
    least = interleaved(repeated(1, np.int32, 8), repeated(-(2**31), np.int32, 8))
    first, end = part_of(job.crew, part, rows.n_shards)
    for shard in range(first, end):
        sums = repeated(0, np.int32, 16)
        for place in range(2 * shard * rows.shard_size, 2 * (shard + 1) * rows.shard_size, 16):
            scaled = load(floats, place, 16) * scales
            rounded = where(scaled == scaled, where(scaled < 0.0, scaled - 0.5, scaled + 0.5), 0.0)
            whole = max(convert(rounded, np.int32), least)
            store(integers, place, whole)
            sums += where(scaled == scaled, whole, 0)
        rows.root_pairs[shard] = (total(odds(sums, sums * 0)) << 32) + total(evens(sums, sums * 0))
