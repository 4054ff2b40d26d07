"""What a split gains, for eight at once. A side's score is twice what its Newton step takes off the loss."""

from typing import NamedTuple

import numpy as np

from jitree.kernels.boosting.state import Boosting
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.simd import Vector, convert, evens, load, odds, where
from jitree.kernels.runtime.spans import I32

ROUNDING = 1e-6  # of a node's own score: float32 cannot tell a smaller gain from none


class Whole(NamedTuple):
    """A node's sums and limits. It travels by value, so that they stay in registers."""

    g: int
    h: int
    l2: float
    least_h: int
    lower: float
    upper: float


@inline
def whole_of(job: Boosting, node: int) -> Whole:
    sapling = job.sapling
    own = job.sapling.nodes[node]
    return Whole(own.g, own.h, sapling.l2, sapling.least_h, own.lower, own.upper)


@inline
def step_of(whole: Whole, g: int, h: int) -> float:
    return min(max(-g / (h + whole.l2), whole.lower), whole.upper)


@inline
def own_score(whole: Whole) -> float:
    step = step_of(whole, whole.g, whole.h)
    return -step * (2 * whole.g + step * (whole.h + whole.l2))


@inline
def load_bin(totals: I32, number: int) -> tuple[Vector, Vector]:
    """The g and h of one bin in each of a group's columns."""
    low = load(totals, 16 * number, 8)
    high = load(totals, 16 * number + 8, 8)
    return odds(low, high), evens(low, high)


@inline
def scores(whole: Whole, g: Vector, h: Vector, directions: Vector, is_constrained: bool) -> Vector:
    """Both sides' scores together, from the left's sums; minus infinity for a split that is not allowed."""
    left_g = convert(g, np.float32)
    right_g = convert(whole.g - g, np.float32)
    left_h = convert(h, np.float32) + whole.l2
    right_h = convert(whole.h - h, np.float32) + whole.l2
    allowed = min(h, whole.h - h) >= whole.least_h
    if not is_constrained:
        return where(allowed, (left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h), -np.inf)
    left = min(max(0.0 - left_g / left_h, whole.lower), whole.upper)
    right = min(max(0.0 - right_g / right_h, whole.lower), whole.upper)
    both = left * (left_g * -2.0 - left * left_h) + right * (right_g * -2.0 - right * right_h)
    return where(allowed & ((right - left) * directions >= 0.0), both, -np.inf)
