"""Each criterion's arithmetic. The other kernels are written in terms of these functions, and so serve any criterion.

One side of a split has a weight W and some *sums* L_j. For classification, L_j is the weight of class j. For regression
it is Σ w y for output j, where y is measured from the node's mean unless the criterion is `positive`. The side's
*score* is minus its loss, leaving out anything that adds up over rows and so is the same for every split. A split's
*gain* is its two sides' scores less the node's.

    formula   score                        classification   regression
    SQUARES   Σ L_j² / W                   Gini             squared error
    LOGS      Σ L_j log(L_j / W)           entropy          Poisson deviance
    MEDIANS   not a function of the sums                    absolute error: see `absolute`

A new formula needs a number, and a branch in `term` and `side_score`. It also needs one in `class_loss` and
`class_scales` for classification, or in `row_loss` and `sum_magnitude` for regression. A function that has no branch
for a formula returns NaN, so that it never gives another formula's answer.

An argument that is annotated as a SIMD `Vector` may also be a float.
"""

import numpy as np

from jitree.kernels.binary.inputs import Targets
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.logarithm import LOG_FLOOR, log
from jitree.kernels.runtime.simd import Vector

FORMULAS = SQUARES, LOGS, MEDIANS = range(3)
EPSILON = 2.0**-52  # the machine epsilon of float64


@inline
def term(formula: int, amount: Vector) -> Vector:
    """Return one sum's term in a score: L² or L log L. A term must be finite at zero."""
    if formula == SQUARES:
        return amount * amount
    if formula == LOGS:
        return amount * log(amount)
    return amount * np.nan


@inline
def side_score(targets: Targets, terms: Vector, summed: Vector, weight: Vector) -> Vector:
    """Return a side's score from the total of its terms, the total of its sums, and its weight, which may be zero."""
    if targets.formula == SQUARES:
        return terms / max(LOG_FLOOR, weight)
    if targets.formula == LOGS:
        return terms - summed * log(weight)
    return terms * np.nan


@inline
def sum_floor(targets: Targets) -> float:
    """Return the value that each of a side's sums must exceed. A `positive` criterion's leaf may not predict zero."""
    return 0.0 if targets.positive else -np.inf


@inline
def class_loss(formula: int, share: float) -> float:
    """Return the loss of one unit of weight, in a class that has this share of the node's weight."""
    if formula == SQUARES:
        return 1.0 - share
    if formula == LOGS:
        return -log(share)
    return np.nan


@inline
def class_scales(formula: int, weight: float) -> tuple[float, float]:
    """Return two scales for a classification node of this weight.

    The first is the size of a score's terms for each unit of weight, which sets the tolerance. The second is the score
    that one unit of impurity is worth: entropy is reported in bits, but scored with natural logarithms.
    """
    if formula == SQUARES:
        return 1.0, 1.0
    if formula == LOGS:
        return 1.0 + abs(log(weight)), np.log(2.0)
    return np.nan, np.nan


@inline
def row_loss(formula: int, weight: float, y: float, mean: float) -> float:
    """Return a row's loss about the mean: its weight times the `divergence` of the criterion in jitree/criteria.py."""
    if formula == SQUARES:
        return weight * (y - mean) ** 2
    if formula == LOGS:
        return weight * y * log(y / mean)
    return np.nan


@inline
def sum_magnitude(formula: int, summed: float, weight: float) -> float:
    """Return the size of the terms that cancel in one output's gain, beyond the node's loss. It sets the tolerance."""
    if formula == SQUARES:
        return 0.0
    if formula == LOGS:
        return summed * (1.0 + abs(log(summed)) + abs(log(weight)))
    return np.nan


# The rest is SQUARES for a node that has residuals, w (y - mean). The node weighs W. A cut sends left a weight L, and
# residuals that sum to S. All the residuals sum to zero, so the gain is S² / L + S² / (W - L) = S² W / (L (W - L)).


@inline
def weight_product(left_weight: Vector, weight: float) -> Vector:
    """Return L (W - L), kept positive even where rounding has swallowed a very light side."""
    return max(EPSILON * weight * weight, left_weight * (weight - left_weight))


@inline
def residual_gain(left_weight: Vector, left_sum: Vector, weight: float) -> Vector:
    """Return a cut's gain, S² W / (L (W - L))."""
    return left_sum * left_sum * weight / weight_product(left_weight, weight)


@inline
def gain_is_below(left_sum: float, weight: float, product: float, needed: float) -> bool:
    """Return whether `residual_gain` is below `needed`, without a division. `product` is the cut's `weight_product`."""
    return left_sum * left_sum * weight < needed * product
