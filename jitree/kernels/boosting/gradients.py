"""Computing each row's gradient, hessian and loss from its margins, for a SIMD vector of eight rows at a time.

docs/boosting.md has the formulas. A loss here leaves out any term that depends only on the target, and Python adds
those back: see `Loss.omitted_terms`.
"""

import numpy as np

from jitree.kernels.boosting.state import HELD_OUT, TRAINING, BoostingJob, RowData, margin_offset, shard_bounds
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.logarithm import exp, log
from jitree.kernels.runtime.simd import Vector, broadcast, convert, gather, load, store, total, where
from jitree.kernels.runtime.thread_team import part_of

# The `formula` of a record in jitree/losses.py. Under GIVEN, Python fills in the derivatives between launches.
SQUARED, PINBALL, LOG_LOSS, TWEEDIE, HUBER, FRACTIONAL_LOG_LOSS, GIVEN = range(7)
EXP_DEGREE = 7  # The degree of the exponential's series. It is enough, because derivatives are kept in float32.
MIN_LOG_ODDS = -50.0  # The softmax goes no lower, so that float32 can hold its exponentials.


@inline
def absolute(x: Vector) -> Vector:
    return max(x, 0.0 - x)


@inline
def _load_weights(rows: RowData, row: int) -> Vector:
    return load(rows.weights, row, 8) if len(rows.weights) else broadcast(1.0, np.float64, 8)


@inline
def _log1p(x: Vector) -> Vector:
    """log(1 + x) for x in [0, 1], to float32's precision, by the series of 2 atanh(x / (2 + x))."""
    ratio = x / (2.0 + x)
    series = broadcast(2 / 13, np.float64, 8)
    for power in range(11, 0, -2):
        series = series * (ratio * ratio) + 2 / power
    return ratio * series


@inline
def _binary_log_loss(margin: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    """The gradient, hessian and loss for two classes. The exponent is never positive, so nothing overflows."""
    wrong_log_odds = where(y > 0.0, 0.0 - margin, margin)  # In favour of the class that the row does not have.
    rarer_odds = exp(0.0 - absolute(wrong_log_odds), EXP_DEGREE)  # In favour of the less likely class.
    larger_probability = 1.0 / (1.0 + rarer_odds)
    smaller_probability = rarer_odds * larger_probability
    wrong_probability = where(wrong_log_odds > 0.0, larger_probability, smaller_probability)
    gradient = where(y > 0.0, 0.0 - wrong_probability, wrong_probability)
    hessian = smaller_probability * larger_probability
    loss = max(wrong_log_odds, 0.0) + _log1p(rarer_odds)
    return gradient, hessian, loss


@inline
def _fractional_log_loss(margin: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    """The same for a target in [0, 1], which counts as that share of the second class and the rest of the first."""
    rarer_odds = exp(0.0 - absolute(margin), EXP_DEGREE)
    larger_probability = 1.0 / (1.0 + rarer_odds)
    smaller_probability = rarer_odds * larger_probability
    gradient = where(margin > 0.0, (1.0 - y) - smaller_probability, smaller_probability - y)
    loss = max(margin, 0.0) - margin * y + _log1p(rarer_odds)
    return gradient, smaller_probability * larger_probability, loss


@inline
def _tweedie(margin: Vector, y: Vector, power: float) -> tuple[Vector, Vector, Vector]:
    """The gradient, hessian and loss of half the Tweedie deviance. A power of 1 is Poisson's, and 2 is gamma's."""
    mean = exp(margin, EXP_DEGREE)
    mean_term = mean if power == 1 else exp(margin * (2 - power), EXP_DEGREE)  # mean ** (2 - power)
    target_term = y if power == 1 else y * mean_term / mean  # y * mean ** (1 - power)
    gradient = mean_term - target_term
    hessian = mean_term * (2 - power) + target_term * (power - 1)
    # The loss is the gradient's integral over the margin.
    mean_integral = margin if power == 2 else mean_term / (2 - power)
    target_integral = y * margin if power == 1 else target_term / (1 - power)
    return gradient, hessian, mean_integral - target_integral


@inline
def _pinball_change(margin: Vector, y: Vector, level: float) -> Vector:
    """Return the pinball loss of the margin, less that of a margin of 0. One huge target cannot swamp a sum of these.

    The difference is the same for every target beyond both margins, so the target is first clipped to between them.
    """
    clipped = min(max(y, min(margin, 0.0)), max(margin, 0.0))
    return max(margin - clipped, 0.0) - max(0.0 - clipped, 0.0) - margin * level


@inline
def _huber_loss(error: Vector, delta: float) -> Vector:
    slope = min(absolute(error), delta)
    return slope * (absolute(error) - slope * 0.5)


@inline
def _huber(margin: Vector, y: Vector, delta: float) -> tuple[Vector, Vector, Vector]:
    """Return the gradient, a hessian, and the Huber loss less that of a margin of 0, as `_pinball_change` does.

    Beyond delta the true hessian is 0. Delta over the error stands in for it, as in iteratively reweighted least
    squares: a step is then in proportion to the errors, however small delta is, and never overshoots.
    """
    error = margin - y
    gradient = min(max(error, -delta), delta)
    hessian = delta / max(absolute(error), delta)
    clipped = min(max(y, min(margin, 0.0) - delta), max(margin, 0.0) + delta)
    return gradient, hessian, _huber_loss(margin - clipped, delta) - _huber_loss(clipped, delta)


@inline
def _derivatives_and_loss(formula: int, shape: float, margin: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    """The unweighted gradient, hessian and loss, under any loss that has one margin."""
    if formula == LOG_LOSS:
        return _binary_log_loss(margin, y)
    if formula == TWEEDIE:
        return _tweedie(margin, y, shape)
    error = margin - y
    one = broadcast(1.0, np.float64, 8)
    if formula == SQUARED:
        return error, one, error * error * 0.5
    if formula == PINBALL:
        slope = where(error < 0.0, one * -shape, 0.0)
        slope = where(error > 0.0, 1 - shape, slope)
        return slope, one, _pinball_change(margin, y, shape)
    if formula == HUBER:
        return _huber(margin, y, shape)
    if formula == FRACTIONAL_LOG_LOSS:
        return _fractional_log_loss(margin, y)
    unknown = one * np.nan  # A formula without a branch must fail its tests, and not pass for another loss.
    return unknown, unknown, unknown


@inline
def _store_derivatives(rows: RowData, index: int, gradient: Vector, hessian: Vector, weight: Vector) -> Vector:
    """Store the weighted derivatives as float32, and return the absolute weighted gradients."""
    weighted_gradient = convert(gradient * weight, np.float32)
    weighted_hessian = convert(hessian * weight, np.float32)
    store(rows.gradients, index, weighted_gradient)
    store(rows.hessians, index, weighted_hessian)
    return absolute(weighted_gradient)


@kernel
def single_margin_gradients(job: BoostingJob, shard: int) -> None:
    rows = job.rows
    formula = job.formula
    shape = job.shape
    training_loss = held_out_loss = broadcast(0.0, np.float64, 8)
    abs_gradient_sum = broadcast(0.0, np.float32, 8)
    start, end = shard_bounds(rows, shard)
    for row in range(start, end, 8):
        margin = load(rows.margins, row, 8)
        gradient, hessian, loss = _derivatives_and_loss(formula, shape, margin, load(rows.y, row, 8))
        roles = convert(load(rows.roles, row, 8), np.int64)
        weight = _load_weights(rows, row)
        training_weight = where(roles == TRAINING, weight, 0.0)
        abs_gradient_sum += _store_derivatives(rows, row, gradient, hessian, training_weight)
        training_loss += loss * training_weight
        held_out_loss += where(roles == HELD_OUT, loss * weight, 0.0)
    rows.loss_sums[2 * shard] = total(training_loss)
    rows.loss_sums[2 * shard + 1] = total(held_out_loss)
    rows.abs_gradient_sums[shard] = total(abs_gradient_sum)


@inline
def _softmax(rows: RowData, row: int, y: Vector, n_classes: int, class_stride: int) -> tuple[Vector, Vector]:
    """Leave each class's exp(margin - largest margin) in `rows.gradients`. Return their sum, and the log loss."""
    largest_margin = load(rows.margins, row, 8)
    true_margin = largest_margin
    for code in range(1, n_classes):
        margin = load(rows.margins, code * class_stride + row, 8)
        largest_margin = max(largest_margin, margin)
        true_margin = where(y == code, margin, true_margin)
    odds_sum = broadcast(0.0, np.float64, 8)
    for code in range(n_classes):
        log_odds = max(load(rows.margins, code * class_stride + row, 8) - largest_margin, MIN_LOG_ODDS)
        odds = convert(exp(log_odds, EXP_DEGREE), np.float32)
        store(rows.gradients, code * class_stride + row, odds)
        odds_sum += convert(odds, np.float64)
    return odds_sum, largest_margin - true_margin + log(odds_sum)


@kernel
def multiclass_gradients(job: BoostingJob, shard: int) -> None:
    rows = job.rows
    n_classes = job.n_margins
    class_stride = margin_offset(rows, 1)
    training_loss = held_out_loss = broadcast(0.0, np.float64, 8)
    abs_gradient_sums = rows.abs_gradient_sums[shard * n_classes : (shard + 1) * n_classes]
    abs_gradient_sums[:] = 0.0
    start, end = shard_bounds(rows, shard)
    for row in range(start, end, 8):
        y = load(rows.y, row, 8)
        odds_sum, loss = _softmax(rows, row, y, n_classes, class_stride)
        roles = convert(load(rows.roles, row, 8), np.int64)
        weight = _load_weights(rows, row)
        training_weight = where(roles == TRAINING, weight, 0.0)
        training_loss += loss * training_weight
        held_out_loss += where(roles == HELD_OUT, loss * weight, 0.0)
        inverse_sum = 1.0 / odds_sum
        for code in range(n_classes):
            index = code * class_stride + row
            probability = convert(load(rows.gradients, index, 8), np.float64) * inverse_sum
            gradient = where(y == code, probability - 1.0, probability)
            hessian = probability * (1.0 - probability)
            abs_gradient_sums[code] += total(_store_derivatives(rows, index, gradient, hessian, training_weight))
    rows.loss_sums[2 * shard] = total(training_loss)
    rows.loss_sums[2 * shard + 1] = total(held_out_loss)


@routine
def compute_gradients(job: BoostingJob, part: int) -> None:
    """Add the previous tree to the margins. If that tree ended a round, compute the rows' derivatives and losses."""
    rows = job.rows
    leaf_values = job.tree.leaf_values
    previous_margin = (job.tree_number - 1) % job.n_margins
    margins = rows.margins[margin_offset(rows, previous_margin) :]
    first_shard, end_shard = part_of(job.team, part, rows.n_shards)
    for shard in range(first_shard, end_shard):
        start, end = shard_bounds(rows, shard)
        for row in range(start, end, 8):
            steps = gather(leaf_values, load(rows.leaf_indices, row, 8))
            store(margins, row, load(margins, row, 8) + steps)
        if job.formula == GIVEN:
            continue
        if job.n_margins == 1:
            single_margin_gradients(job, shard)
        elif previous_margin == job.n_margins - 1:
            multiclass_gradients(job, shard)
