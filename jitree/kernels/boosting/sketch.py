"""The gradients for a tree that serves all the classes, as in SketchBoost.

Such a tree is grown on a *sketch*: each row's gradient along one direction r in the space of its margins. With the
classes' probabilities p and the row's class y, the derivatives of the log loss along r are

    gradient = sum(p r) - r[y]        hessian = sum(p r²) - sum(p r)²

So the search for splits sees one number for each row, as under any other loss. The direction changes with each tree.
`vector_leaves` then gives each leaf a step for every class.

Here a row's margins lie together, padded to whole SIMD vectors, and a vector holds eight classes of one row.
"""

import numpy as np

from jitree.kernels.boosting.gradients import MIN_LOG_ODDS
from jitree.kernels.boosting.state import TRAINING, UNUSED, BoostingJob, encoded_class, shard_bounds, weight_of
from jitree.kernels.random import STEP, scramble
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.logarithm import EXP_SERIES, LOG_2, log
from jitree.kernels.runtime.simd import Vector, broadcast, convert, largest, load, store, total, view
from jitree.kernels.runtime.spans import F32, F64
from jitree.kernels.runtime.thread_team import part_of

SIDE_WEIGHT = 0.35  # A direction is 1 for one class, and plus or minus this for the others.
ROUNDER = 1.5 * 2.0**23  # Adding this rounds a float32 to an integer, and leaves that integer in the sum's lowest bits.
MANTISSA_BITS = 23


@inline
def _choose_direction(job: BoostingJob, direction: F32) -> None:
    """The classes take turns to lead. The others' signs are random, so that the tree also tells those apart."""
    state = scramble(job.seed - STEP * (job.tree_number + 1))
    for code in range(job.n_margins):
        direction[code] = SIDE_WEIGHT if scramble(state + STEP * code) & 1 else -SIDE_WEIGHT
    direction[encoded_class(job)] = 1.0


@inline
def _exp(x: Vector) -> Vector:
    """`logarithm.exp` in float32, of which a register holds twice as many. No lane may be below MIN_LOG_ODDS."""
    k_plus_rounder = x * (1 / LOG_2) + ROUNDER
    remainder = x - (k_plus_rounder - ROUNDER) * LOG_2
    series = remainder * EXP_SERIES[6] + EXP_SERIES[5]
    for power in range(4, -1, -1):
        series = series * remainder + EXP_SERIES[power]
    return view(view(series, np.int32) + (view(k_plus_rounder, np.int32) << MANTISSA_BITS), np.float32)


@inline
def _add_steps(margins: F64, steps: F64, n_lanes: int) -> float:
    """Add a leaf's steps to a row's margins, and return the largest margin."""
    highest = broadcast(-np.inf, np.float64, 4)
    for code in range(0, n_lanes, 4):
        moved = load(margins, code, 4) + load(steps, code, 4)
        store(margins, code, moved)
        highest = max(highest, moved)
    return largest(highest)


@inline
def _softmax(margins: F64, highest: float, probabilities: F32, n_lanes: int) -> float:
    """Fill in a row's probabilities, and return the sum of its exp(margin - highest)."""
    sums = broadcast(0.0, np.float32, 8)
    for code in range(0, n_lanes, 8):
        odds = _exp(max(convert(load(margins, code, 8) - highest, np.float32), MIN_LOG_ODDS))
        store(probabilities, code, odds)
        sums += odds
    odds_sum = total(sums)
    inverse_sum = 1.0 / odds_sum
    for code in range(0, n_lanes, 8):
        store(probabilities, code, load(probabilities, code, 8) * inverse_sum)
    return odds_sum


@inline
def _project(probabilities: F32, direction: F32, own_code: int, n_lanes: int) -> tuple[float, float]:
    """Return a row's gradient and hessian. Measuring r from r[y] keeps them exact when p[y] is nearly 1."""
    first_moments = second_moments = broadcast(0.0, np.float32, 8)
    for code in range(0, n_lanes, 8):
        distances = load(direction, code, 8) - direction[own_code]
        terms = load(probabilities, code, 8) * distances
        first_moments += terms
        second_moments += terms * distances
    gradient = total(first_moments)
    return gradient, max(total(second_moments) - gradient * gradient, 0.0)


@kernel
def _sketch_shard(job: BoostingJob, shard: int, direction: F32) -> None:
    rows = job.rows
    n_lanes = job.n_class_lanes
    training_loss = held_out_loss = abs_gradient_sum = 0.0
    start, end = shard_bounds(rows, shard)
    for row in range(start, end):
        if rows.roles[row] == UNUSED:
            continue
        margins = rows.margins[row * n_lanes :]
        probabilities = rows.probabilities[row * n_lanes :]
        own_code = int(rows.y[row])
        weight = weight_of(rows, row)
        highest = _add_steps(margins, job.tree.class_steps[rows.leaf_indices[row] * n_lanes :], n_lanes)
        odds_sum = _softmax(margins, highest, probabilities, n_lanes)
        log_sum = largest(log(broadcast(odds_sum, np.float64, 1)))  # Only a vector's has the same bits everywhere.
        loss = weight * (highest - margins[own_code] + log_sum)
        if rows.roles[row] != TRAINING:
            held_out_loss += loss
            continue
        training_loss += loss
        gradient, hessian = _project(probabilities, direction, own_code, n_lanes)
        rows.gradients[row] = weight * gradient
        rows.hessians[row] = weight * hessian
        abs_gradient_sum += weight * abs(gradient)
    rows.loss_sums[2 * shard] = training_loss
    rows.loss_sums[2 * shard + 1] = held_out_loss
    rows.abs_gradient_sums[shard] = abs_gradient_sum


@routine
def compute_sketch(job: BoostingJob, part: int) -> None:
    """Add the previous tree to the margins, and compute the rows' probabilities, losses and sketched derivatives."""
    direction = job.scratches[part].direction
    _choose_direction(job, direction)
    first_shard, end_shard = part_of(job.team, part, job.rows.n_shards)
    for shard in range(first_shard, end_shard):
        _sketch_shard(job, shard, direction)
