"""The formulas that score splits, for a SIMD vector of eight candidates at once.

A node with sums g and h that takes a step s lowers the loss by about -(g s + (h + l2) s² / 2). Its *score* is twice
that. The Newton step s = -g / (h + l2) has the highest score, g² / (h + l2), but monotonic constraints may clip it. A
split's *gain* is the sum of its two sides' scores, minus the score of the node.
"""

from typing import NamedTuple

import numpy as np

from jitree.kernels.boosting.state import BIN_STRIDE, BoostingJob
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.simd import Vector, convert, evens, load, odds, where
from jitree.kernels.runtime.spans import I32


class NodeTotals(NamedTuple):
    """A node's sums, and the limits on its splits. A tuple is passed by value, so its fields stay in registers."""

    g: int
    h: int
    l2: float
    min_h: int  # The least h that a side may have.
    lower: float  # A step must lie between these two bounds.
    upper: float


@inline
def totals_of(job: BoostingJob, node: int) -> NodeTotals:
    tree = job.tree
    record = tree.nodes[node]
    return NodeTotals(record.g, record.h, tree.l2, tree.min_h, record.lower, record.upper)


@inline
def bounded_step(totals: NodeTotals, g: int, h: int) -> float:
    """The Newton step for the sums g and h, clipped to the node's bounds."""
    return min(max(-g / (h + totals.l2), totals.lower), totals.upper)


@inline
def node_score(totals: NodeTotals) -> float:
    step = bounded_step(totals, totals.g, totals.h)
    return -step * (2 * totals.g + step * (totals.h + totals.l2))


@inline
def load_bin(histogram: I32, bin_index: int) -> tuple[Vector, Vector]:
    """The g and the h of one bin, in each feature of the group at which `histogram` starts."""
    first_four_pairs = load(histogram, BIN_STRIDE * bin_index, 8)
    last_four_pairs = load(histogram, BIN_STRIDE * bin_index + 8, 8)
    return odds(first_four_pairs, last_four_pairs), evens(first_four_pairs, last_four_pairs)


@inline
def split_scores(totals: NodeTotals, g: Vector, h: Vector, directions: Vector, is_constrained: bool) -> Vector:
    """The sum of both sides' scores, given the left side's g and h. A split that is not allowed gets minus infinity."""
    left_g = convert(g, np.float32)
    right_g = convert(totals.g - g, np.float32)
    left_h = convert(h, np.float32) + totals.l2
    right_h = convert(totals.h - h, np.float32) + totals.l2
    is_heavy_enough = min(h, totals.h - h) >= totals.min_h
    if not is_constrained:
        # This is left_g² / left_h + right_g² / right_h, over a common denominator to save a division.
        scores = (left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h)
        return where(is_heavy_enough, scores, -np.inf)
    left_step = min(max(0.0 - left_g / left_h, totals.lower), totals.upper)
    right_step = min(max(0.0 - right_g / right_h, totals.lower), totals.upper)
    left_score = left_step * (left_g * -2.0 - left_step * left_h)
    right_score = right_step * (right_g * -2.0 - right_step * right_h)
    is_monotonic = (right_step - left_step) * directions >= 0.0
    return where(is_heavy_enough & is_monotonic, left_score + right_score, -np.inf)
