"""Each criterion's arithmetic. No other kernel knows which criterion it serves.

A side of a split has a weight W and some sums L_j: the weight of each class, or each output's Σ w y, about the node's
mean unless the criterion is `positive`. Its *score* is minus its loss, give or take terms that add up over rows. So a
split gains its two sides' scores less the node's.

    formula   score                 for classes   for targets
    SQUARES   Σ L_j² / W            Gini          squared error
    LOGS      Σ L_j log(L_j / W)    entropy       Poisson deviance
    MEDIANS   no function of sums                 absolute error: see `absolute`

A new formula needs a number, and a branch in `term` and `side_score`; then in `class_loss` and `class_scales` for
classes, or in `row_loss` and `sum_magnitude` for targets. Where it lacks one the answer is NaN, never another's.
Whatever takes `Vector` takes a float too.
"""

import numpy as np

from jitree.kernels.binary.inputs import Targets
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.logarithm import SMALLEST, log
from jitree.kernels.runtime.simd import Vector

FORMULAS = SQUARES, LOGS, MEDIANS = range(3)
EPSILON = 2.0**-52


@inline
def term(formula: int, amount: Vector) -> Vector:
    """One sum's part in a score. It must be finite at zero."""
    if formula == SQUARES:
        return amount * amount
    if formula == LOGS:
        return amount * log(amount)
    return amount * np.nan


@inline
def side_score(targets: Targets, terms: Vector, summed: Vector, weight: Vector) -> Vector:
    """From the total of a side's terms, the total of its sums, and its weight, which may be zero."""
    if targets.formula == SQUARES:
        return terms / max(SMALLEST, weight)
    if targets.formula == LOGS:
        return terms - summed * log(weight)
    return terms * np.nan


@inline
def subset_score(targets: Targets, terms: Vector, summed: Vector, weight: Vector) -> Vector:
    """`side_score`, as the search of every subset rounds it. A seed's tree must not change, even in a near tie."""
    if targets.formula == LOGS:
        return (terms * weight - summed * term(LOGS, weight)) / max(SMALLEST, weight)
    return side_score(targets, terms, summed, weight)


@inline
def sum_floor(targets: Targets) -> float:
    """A side is allowed only if each of its sums is above this: a `positive` criterion's leaf may not answer zero."""
    return 0.0 if targets.positive else -np.inf


@inline
def class_loss(formula: int, share: float) -> float:
    """The loss of a unit of weight, in a class that has this share of the node."""
    if formula == SQUARES:
        return 1.0 - share
    if formula == LOGS:
        return -log(share)
    return np.nan


@inline
def class_scales(formula: int, weight: float) -> tuple[float, float]:
    """The size of a score's terms per unit of weight, which sets the tolerance; and the score of a unit of impurity."""
    if formula == SQUARES:
        return 1.0, 1.0
    if formula == LOGS:
        return 1.0 + abs(log(weight)), np.log(2.0)
    return np.nan, np.nan


@inline
def row_loss(formula: int, weight: float, y: float, mean: float) -> float:
    """The record's `divergence`, times the row's weight."""
    if formula == SQUARES:
        return weight * (y - mean) ** 2
    if formula == LOGS:
        return weight * y * log(y / mean)
    return np.nan


@inline
def sum_magnitude(formula: int, summed: float, weight: float) -> float:
    """The size of the terms that cancel in one output's gain, beyond the node's loss. It sets the tolerance."""
    if formula == SQUARES:
        return 0.0
    if formula == LOGS:
        return summed * (1.0 + abs(log(summed)) + abs(log(weight)))
    return np.nan


@inline
def balance(left: Vector, weight: float) -> Vector:
    """L (W - L), kept positive where rounding has swallowed a very light side."""
    return max(EPSILON * weight * weight, left * (weight - left))


@inline
def residual_gain(left: Vector, sums: Vector, weight: float) -> Vector:
    """SQUARES with one sum: a cut that sends left weight L, and residuals w (y - mean) that sum to S."""
    return sums * sums * weight / balance(left, weight)


@inline
def gains_less(sums: float, weight: float, cut_balance: float, needed: float) -> bool:
    """Whether that gain, for a cut with this `balance`, is below `needed`. It spares a division."""
    return sums * sums * weight < needed * cut_balance
