"""Each loss's gradient, hessian and value, for eight rows at a time. Terms in the target alone are left out."""

import numpy as np

from jitree.kernels.boosting.state import HELD, TRAINS, BoostedRows, Boosting
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.logarithm import exp, log
from jitree.kernels.runtime.simd import Vector, convert, gather, load, repeated, store, total, where
from jitree.kernels.runtime.thread_team import part_of

SQUARED, PINBALL, LOG_LOSS, TWEEDIE = range(4)  # the `formula` of a record in jitree/losses.py
DEGREE = 7  # of the exponential's series: derivatives are kept in float32


@inline
def size_of(x: Vector) -> Vector:
    return max(x, 0.0 - x)


@inline
def weights_of(rows: BoostedRows, row: int) -> Vector:
    return load(rows.weights, row, 8) if len(rows.weights) else repeated(1.0, np.float64, 8)


@inline
def _log1p(x: Vector) -> Vector:
    """For x in [0, 1], to float32's precision: the series of 2 atanh(x / (2 + x))."""
    ratio = x / (2.0 + x)
    series = repeated(2 / 13, np.float64, 8)
    for odd in range(11, 0, -2):
        series = series * (ratio * ratio) + 2 / odd
    return ratio * series


@inline
def _logistic(margin: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    against = where(y > 0.0, 0.0 - margin, margin)
    odds = exp(0.0 - size_of(against), DEGREE)
    likelier = 1.0 / (1.0 + odds)
    wrong = where(against > 0.0, likelier, odds * likelier)
    return where(y > 0.0, 0.0 - wrong, wrong), odds * likelier * likelier, max(against, 0.0) + _log1p(odds)


@inline
def _tweedie(margin: Vector, y: Vector, power: float) -> tuple[Vector, Vector, Vector]:
    """Half the deviance. A power of 1 is Poisson's, and 2 is gamma's."""
    mean = exp(margin, DEGREE)
    rising = mean if power == 1 else exp(margin * (2 - power), DEGREE)
    falling = y if power == 1 else y * rising / mean
    loss = (margin if power == 2 else rising / (2 - power)) - (y * margin if power == 1 else falling / (1 - power))
    return rising - falling, rising * (2 - power) + falling * (power - 1), loss


@inline
def _terms(formula: int, shape: float, margin: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    if formula == LOG_LOSS:
        return _logistic(margin, y)
    if formula == TWEEDIE:
        return _tweedie(margin, y, shape)
    error = margin - y
    one = repeated(1.0, np.float64, 8)
    if formula == SQUARED:
        return error, one, error * error * 0.5
    if formula == PINBALL:
        slope = where(error > 0.0, 1 - shape, where(error < 0.0, one * -shape, 0.0))
        return slope, one, slope * error
    unknown = one * np.nan  # a formula without a branch must fail its tests, not pass for another loss
    return unknown, unknown, unknown


@inline
def _keep(rows: BoostedRows, place: int, gradient: Vector, hessian: Vector, weight: Vector) -> Vector:
    gradient = convert(gradient * weight, np.float32)
    hessian = convert(hessian * weight, np.float32)
    store(rows.gradients, place, gradient)
    store(rows.hessians, place, hessian)
    return size_of(gradient)


@kernel
def _weigh_shard(job: Boosting, shard: int) -> None:
    rows = job.rows
    formula = job.formula
    shape = job.shape
    own = held = repeated(0.0, np.float64, 8)
    sizes = repeated(0.0, np.float32, 8)
    for row in range(shard * rows.shard_size, (shard + 1) * rows.shard_size, 8):
        gradient, hessian, loss = _terms(formula, shape, load(rows.margins, row, 8), load(rows.y, row, 8))
        roles = convert(load(rows.roles, row, 8), np.int64)
        weight = weights_of(rows, row)
        trained = where(roles == TRAINS, weight, 0.0)
        sizes += _keep(rows, row, gradient, hessian, trained)
        own = own + loss * trained
        held = held + where(roles == HELD, loss * weight, 0.0)
    rows.losses[2 * shard], rows.losses[2 * shard + 1], rows.sizes[shard] = total(own), total(held), total(sizes)


@kernel
def _weigh_classes(job: Boosting, shard: int) -> None:
    rows = job.rows
    n_classes = job.n_margins
    step = job.rows.n_shards * job.rows.shard_size
    own = held = repeated(0.0, np.float64, 8)
    sizes = rows.sizes[shard * n_classes : (shard + 1) * n_classes]
    sizes[:] = 0.0
    for row in range(shard * rows.shard_size, (shard + 1) * rows.shard_size, 8):
        y = load(rows.y, row, 8)
        top = load(rows.margins, row, 8)
        true = top
        whole = repeated(0.0, np.float64, 8)
        for code in range(1, n_classes):
            margin = load(rows.margins, code * step + row, 8)
            top = max(top, margin)
            true = where(y == code, margin, true)
        for code in range(n_classes):
            odds = exp(max(load(rows.margins, code * step + row, 8) - top, -50.0), DEGREE)  # float32 has room for that
            store(rows.gradients, code * step + row, convert(odds, np.float32))
            whole += convert(convert(odds, np.float32), np.float64)
        roles = convert(load(rows.roles, row, 8), np.int64)
        weight = weights_of(rows, row)
        trained = where(roles == TRAINS, weight, 0.0)
        loss = top - true + log(whole)
        inverse = 1.0 / whole
        own = own + loss * trained
        held = held + where(roles == HELD, loss * weight, 0.0)
        for code in range(n_classes):
            chance = convert(load(rows.gradients, code * step + row, 8), np.float64) * inverse
            gradient = where(y == code, chance - 1.0, chance)
            sizes[code] += total(_keep(rows, code * step + row, gradient, chance * (1.0 - chance), trained))
    rows.losses[2 * shard], rows.losses[2 * shard + 1] = total(own), total(held)


@routine
def weigh(job: Boosting, part: int) -> None:
    """Add the last tree to the margins. If that ends a round, work out the rows' losses and derivatives."""
    rows = job.rows
    steps = job.sapling.steps
    margin = (job.tree - 1) % job.n_margins
    margins = rows.margins[margin * rows.n_shards * rows.shard_size :]
    first, end = part_of(job.crew, part, rows.n_shards)
    for shard in range(first, end):
        for row in range(shard * rows.shard_size, (shard + 1) * rows.shard_size, 8):
            store(margins, row, load(margins, row, 8) + gather(steps, load(rows.slots, row, 8)))
        if job.n_margins == 1:
            _weigh_shard(job, shard)
        elif margin == job.n_margins - 1:
            _weigh_classes(job, shard)
