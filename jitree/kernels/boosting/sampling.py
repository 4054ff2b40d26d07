"""Drawing the rows that a tree grows on, and quantising their gradients and hessians to pairs of 32-bit integers.

The draw is gradient-based importance sampling. A row's probability rises with its absolute gradient, and a drawn row is
weighted by the inverse of its probability, so that sums over the sample are unbiased.
"""

import numpy as np

from jitree.kernels.boosting.gradients import absolute
from jitree.kernels.boosting.state import (
    TRAINING,
    UNUSED,
    BoostingJob,
    current_margin,
    margin_offset,
    shard_bounds,
    sum_over_shards,
)
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import (
    Vector,
    bits,
    broadcast,
    compress_store,
    convert,
    evens,
    interleaved,
    lane_indices,
    load,
    odds,
    store,
    total,
    view,
    where,
)
from jitree.kernels.runtime.spans import I32, reinterpret
from jitree.kernels.runtime.thread_team import part_of
from jitree.kernels.runtime.words import count_ones

GRADIENT_SHARE = 0.85  # This share of the rows' probability follows their gradients, and the rest is spread evenly.
NEVER_DRAWN = 2.0  # A random number that is above every probability.

N_SAMPLE_SUMS = 3
HESSIANS, ABS_GRADIENTS, SQUARED_GRADIENTS = range(N_SAMPLE_SUMS)  # Their order in a shard's `sample_sums`.

# The sample's h, and its absolute g, are each scaled to this sum. That leaves room in 31 bits for rounding to add one
# more from each row.
QUANTISED_SUM = 2.0**29
MIN_SUM = 1e-28  # A smaller sum is scaled as if it were this, so that the scale fits in a float32.
MAX_L2 = 2.0**50  # In units of h. The product of two sides' h + l2 must fit in a float32.
INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1


@inline
def uniforms(keys: Vector, seed: int) -> Vector:
    """A pseudo-random float32 in [0, 1) for each int32 key: the top 24 bits of a hash of the key and the seed."""
    mixed = view(keys, np.uint32) * 0x9E3779B1 + seed
    mixed = (mixed ^ (mixed >> 16)) * 0x85EBCA6B
    mixed = (mixed ^ (mixed >> 13)) * 0xC2B2AE35
    return convert(view(mixed >> 8, np.int32), np.float32) * 2.0**-24


@kernel
def _draw_shard(job: BoostingJob, shard: int, floor: float, slope: float, unsampled: I32) -> None:
    """Draw each training row with the probability min(floor + slope * |gradient|, 1), and list the rows in `order`.

    Each row's reweighted hessian and gradient are left in `pairs` as two float32s, for `quantise_gradients`. A hessian
    of NaN there marks a row that was not drawn.
    """
    rows = job.rows
    seed = job.tree_seed
    offset = margin_offset(rows, current_margin(job))
    float_pairs = reinterpret(rows.pairs, np.float32)
    start, end = shard_bounds(rows, shard)
    order = rows.order[start:]
    n_sampled = n_unsampled = 0
    hessian_sum = abs_gradient_sum = squared_gradient_sum = broadcast(0.0, np.float32, 8)
    for row in range(start, end, 8):
        gradient = load(rows.gradients, offset + row, 8)
        hessian = load(rows.hessians, offset + row, 8)
        roles = convert(load(rows.roles, row, 8), np.int32)
        row_numbers = lane_indices(np.int32, 8) + row
        probability = min(absolute(gradient) * slope + floor, 1.0)
        random = where(roles == TRAINING, uniforms(row_numbers, seed), NEVER_DRAWN)
        is_sampled = random < probability
        is_unsampled = (random >= probability) & (roles != UNUSED)
        compress_store(order, n_sampled, row_numbers, bits(is_sampled))
        compress_store(unsampled, n_unsampled, row_numbers, bits(is_unsampled))
        n_sampled += count_ones(bits(is_sampled))
        n_unsampled += count_ones(bits(is_unsampled))

        weight = where(is_sampled, 1.0 / probability, 0.0)
        gradient = gradient * weight
        hessian = hessian * weight
        store(float_pairs, 2 * row, interleaved(where(is_sampled, hessian, np.nan), gradient))
        hessian_sum += hessian
        abs_gradient_sum += absolute(gradient)
        squared_gradient_sum += gradient * gradient
    order[n_sampled : n_sampled + n_unsampled] = unsampled
    rows.n_sampled[shard] = n_sampled
    rows.n_used[shard] = n_sampled + n_unsampled
    sums = rows.sample_sums[N_SAMPLE_SUMS * shard :]
    sums[HESSIANS] = total(hessian_sum)
    sums[ABS_GRADIENTS] = total(abs_gradient_sum)
    sums[SQUARED_GRADIENTS] = total(squared_gradient_sum)


@routine
def draw_sample(job: BoostingJob, part: int) -> None:
    """Draw the sample in one thread's shards. Before their cap at 1, the probabilities average `sample_fraction`."""
    rows = job.rows
    gradient_share = GRADIENT_SHARE if job.sample_fraction < 1 else 0.0
    floor = job.sample_fraction * (1 - gradient_share)
    abs_gradient_sum = sum_over_shards(job, rows.abs_gradient_sums[current_margin(job) :], job.trees_per_round)
    slope = 0.0
    if abs_gradient_sum > 0:
        n_drawn_by_gradient = job.sample_fraction * gradient_share * job.n_training_rows
        slope = min(n_drawn_by_gradient / abs_gradient_sum, 1e30)  # The slope must fit in a float32.
    first_shard, end_shard = part_of(job.team, part, rows.n_shards)
    for shard in range(first_shard, end_shard):
        _draw_shard(job, shard, floor, slope, job.scratches[part].spare_rows)


@kernel
def choose_scales(job: BoostingJob) -> None:
    """Choose how the sample is quantised, and convert the limits on a split to those units."""
    tree = job.tree
    sums = job.rows.sample_sums
    hessian_sum = sum_over_shards(job, sums[HESSIANS:], N_SAMPLE_SUMS)
    abs_gradient_sum = sum_over_shards(job, sums[ABS_GRADIENTS:], N_SAMPLE_SUMS)
    squared_gradient_sum = sum_over_shards(job, sums[SQUARED_GRADIENTS:], N_SAMPLE_SUMS)
    tree.h_scale = QUANTISED_SUM / max(hessian_sum, MIN_SUM)
    tree.g_scale = QUANTISED_SUM / max(abs_gradient_sum, MIN_SUM)
    tree.chance_gain = squared_gradient_sum * tree.g_scale * tree.g_scale / QUANTISED_SUM
    tree.l2 = min(job.l2 * tree.h_scale, MAX_L2)
    # The bound on one row's h is lowered a little, since the rows are scaled in float32.
    scaled_min_hessian = job.min_hessian * tree.h_scale * (1 - 1e-6)
    min_row_h = max(int(min(scaled_min_hessian, QUANTISED_SUM)), 1)
    tree.min_h = min(min_row_h * job.min_rows, INT32_MAX)


@routine
def quantise_gradients(job: BoostingJob, part: int) -> None:
    """Scale and round the float32s that `draw_sample` left in `pairs`, in place, and sum each shard's sample.

    Every row gets an h of at least 1, so that a bin is empty exactly when its h is 0.
    """
    rows = job.rows
    floats = reinterpret(rows.pairs, np.float32)
    integers = reinterpret(rows.pairs, np.int32)
    # A vector of 16 lanes holds eight rows, with h in the even lanes and g in the odd.
    scales = interleaved(broadcast(job.tree.h_scale, np.float32, 8), broadcast(job.tree.g_scale, np.float32, 8))
    minimums = interleaved(broadcast(1, np.int32, 8), broadcast(INT32_MIN, np.int32, 8))
    zeros = broadcast(0, np.int32, 16)
    first_shard, end_shard = part_of(job.team, part, rows.n_shards)
    for shard in range(first_shard, end_shard):
        sums = zeros
        start, end = shard_bounds(rows, shard)
        for index in range(2 * start, 2 * end, 16):
            scaled = load(floats, index, 16) * scales
            is_number = scaled == scaled  # A row that was not drawn has NaN for its h, and 0 for its g.
            away_from_zero = where(scaled < 0.0, scaled - 0.5, scaled + 0.5)  # The conversion then truncates.
            quantised = max(convert(where(is_number, away_from_zero, 0.0), np.int32), minimums)
            store(integers, index, quantised)
            sums += where(is_number, quantised, 0)
        g = total(odds(sums, zeros))
        h = total(evens(sums, zeros))
        rows.root_pairs[shard] = (g << 32) + h
