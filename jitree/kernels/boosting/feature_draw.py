"""Drawing the features that a node may test.

This is selection sampling: each allowed feature in turn is taken if u * n_remaining < n_wanted, for a uniform u.
Among thousands of features, a block of them hardly changes n_wanted. So SIMD can nearly always decide the whole block
at once, with the same result.
"""

import numpy as np

from jitree.kernels.boosting.state import BoostingJob, drawn_features, may_split
from jitree.kernels.random import FIRST_MULTIPLIER, SECOND_MULTIPLIER, STEP, random_below
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.simd import Vector, bits, convert, lane_indices, load, store, view
from jitree.kernels.runtime.spans import U8
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import count_ones

BLOCK = 32
WHOLE_BLOCK = (1 << BLOCK) - 1
MIN_BLOCK_FEATURES = 2048  # With fewer left to draw from, too many blocks are in doubt.
ROUNDING = 2.0**-21  # Float32 gets u * n_remaining right to within this share of n_remaining.


@inline
def _allow_features(job: BoostingJob, which: int) -> int:
    """Mark the features that any interaction constraints allow, and count them."""
    is_allowed = drawn_features(job, which)
    if not job.routines.allow_features:
        is_allowed[:] = job.is_feature
        return job.n_features
    call(job.routines.allow_features, job, which)
    n_allowed = 0
    for feature in range(len(is_allowed)):
        n_allowed += is_allowed[feature]
    return n_allowed


@inline
def _rough_uniforms(random_state: int) -> Vector:
    """The first 24 bits of `random.uniform`, for each of the next BLOCK states. Its last step does not change those."""
    mixed = view((lane_indices(np.int64, BLOCK) + 1) * STEP + random_state, np.uint64)
    mixed = (mixed ^ (mixed >> 30)) * FIRST_MULTIPLIER
    mixed = (mixed ^ (mixed >> 27)) * SECOND_MULTIPLIER
    return convert(convert(view(mixed >> 40, np.int64), np.int32), np.float32) * 2.0**-24


@inline
def _draw_block(is_drawn: U8, random_state: int, n_wanted: int, n_remaining: int) -> int:
    """Decide BLOCK features at once, and return how many are taken; or -1 if any is in doubt, or is not allowed."""
    if n_remaining < MIN_BLOCK_FEATURES or bits(load(is_drawn, 0, BLOCK) != 0) != WHOLE_BLOCK:
        return -1
    products = _rough_uniforms(random_state) * convert(n_remaining - lane_indices(np.int32, BLOCK), np.float32)
    error = ROUNDING * n_remaining
    is_taken = products < n_wanted - BLOCK - error
    if bits(is_taken) != bits(products < n_wanted + error):
        return -1
    store(is_drawn, 0, convert(is_taken, np.uint8))
    return count_ones(bits(is_taken))


@kernel
def draw_features(job: BoostingJob, node: int, which: int) -> None:
    """Mark the features that a node may test: a share of those that are allowed, or none if it cannot be split."""
    is_drawn = drawn_features(job, which)
    if not may_split(job, node):
        is_drawn[:] = 0
        return
    n_remaining = _allow_features(job, which)
    n_wanted = (job.max_features * n_remaining + job.n_features - 1) // job.n_features  # This rounds up.
    if n_wanted == n_remaining:
        return
    random_state = job.tree_seed + STEP * (node << 32)
    for start in range(0, len(is_drawn), BLOCK):
        n_taken = _draw_block(is_drawn[start:], random_state, n_wanted, n_remaining)
        if n_taken >= 0:
            random_state += STEP * BLOCK
            n_wanted -= n_taken
            n_remaining -= BLOCK
            continue
        for feature in range(start, min(start + BLOCK, len(is_drawn))):
            if is_drawn[feature]:
                random_state += STEP
                is_taken = random_below(random_state, n_remaining) < n_wanted
                is_drawn[feature] = is_taken
                n_wanted -= is_taken
                n_remaining -= 1
