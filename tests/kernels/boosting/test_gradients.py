"""The kernels' gradients and hessians against finite differences of the losses, and the losses against scikit-learn."""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics

from jitree.kernels.boosting import gradients as kernels
from jitree.kernels.boosting.state import TRAINING, BoostingJob, TreeUnderConstruction
from tests.kernels.boosting import plain
from tests.support.everyone import answers
from tests.support.random_tables import uneven
from tests.support.shipped import base_scores


def formula_and_shape(name):
    if plain.level_of(name):
        return kernels.PINBALL, plain.level_of(name)
    if plain.power_of(name):
        return kernels.TWEEDIE, plain.power_of(name)
    if name == "huber":
        return kernels.HUBER, plain.DELTA
    if name == "shares":
        return kernels.FRACTIONAL_LOG_LOSS, 0
    return kernels.LOG_LOSS if "classes" in name else kernels.SQUARED, 0


def by_the_kernel(name, margins, y, weight):
    """One row's loss, gradients and hessians. The kernel gets eight copies of the row, to fill a SIMD vector."""
    n_margins = len(margins)
    job = BoostingJob.with_scratch(
        {"members": 1, "trees_per_round": n_margins, "class_lanes": 0, "shards": 1, "leaves": 8}
    )
    job.formula, job.shape = formula_and_shape(name)
    job.n_margins = job.trees_per_round = n_margins
    job.tree = TreeUnderConstruction(leaf_values=np.zeros(8))
    job.team.n_parts = 1
    rows = job.rows
    rows.n_shards = 1
    rows.shard_size = 8
    rows.roles = np.full(8, TRAINING, np.uint8)
    rows.y = np.full(8, float(y))
    rows.weights = np.full(8, weight)
    rows.margins = np.repeat(margins, 8)
    rows.leaf_indices = np.zeros(8, np.int32)
    rows.gradients = np.zeros(8 * n_margins, np.float32)
    rows.hessians = np.zeros(8 * n_margins, np.float32)
    kernels.compute_gradients(job)
    return rows.loss_sums[0] / 8, rows.gradients[::8], rows.hessians[::8]


@pytest.mark.parametrize("name", plain.LOSSES)
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(-6, 6), min_size=4, max_size=4), st.floats(0, 40), st.floats(0.01, 100))
def test_derivatives_equal_finite_differences(name, margins, y, weight):
    margins = np.array(margins[: 4 if name == "four classes" else 1])
    step = 1e-3
    y = int(y) % plain.LOSSES[name]["n_classes"] if "classes" in name else y
    y = y / 40 if name == "shares" else y
    assume(name != "huber" or abs(abs(y - margins[0]) - plain.DELTA) > step)
    assume(not plain.level_of(name) or abs(y - margins[0]) > step)

    def loss(shifts):
        return weight * plain.row_losses(name, margins + shifts, np.full(len(margins), y))

    shifts = step * np.eye(len(margins))
    below = loss(-shifts)
    at = loss(0 * shifts)
    above = loss(shifts)
    kernel_loss, gradients, hessians = by_the_kernel(name, margins, y, weight)
    slack = 1e-6 * (abs(at[0]) + weight)
    assert_allclose(kernel_loss, at[0], 1e-6, slack)
    assert_allclose(gradients, (above - below) / (2 * step), 1e-5, slack)
    curvature = (above - 2 * at + below) / step**2
    # Where a loss is straight, something must stand in for its hessian.
    if plain.level_of(name):
        curvature = weight
    elif name == "huber" and abs(y - margins[0]) > plain.DELTA:
        curvature = weight * plain.DELTA / abs(y - margins[0])
    assert_allclose(hessians, curvature, 1e-4, slack)


def scikit_learns_metric(name):
    if "classes" in name:
        return metrics.log_loss
    if plain.power_of(name):
        return partial(metrics.mean_tweedie_deviance, power=plain.power_of(name))
    if name == "huber":
        return lambda y, p, sample_weight: np.average(special.huber(plain.DELTA, y - p), weights=sample_weight)
    if name == "shares":
        return lambda y, p, sample_weight: np.average(-y * np.log(p) - (1 - y) * np.log1p(-p), weights=sample_weight)
    if name == "quantile":
        return partial(metrics.mean_pinball_loss, alpha=plain.level_of(name))
    return {"squared": metrics.mean_squared_error, "absolute": metrics.mean_absolute_error}[name]


@pytest.mark.parametrize("name", plain.LOSSES)
def test_the_history_has_scikit_learns_metrics(name, rng):
    X = rng.normal(size=(300, 2))
    weights = uneven(rng, 300)
    y = plain.targets(name, X[:, 0] + rng.normal(size=300), rng)
    model = plain.booster(name, n_estimators=5)
    model.fit(X[:200], y[:200], weights[:200], X_val=X[200:], y_val=y[200:], sample_weight_val=weights[200:])
    metric = scikit_learns_metric(name)
    parts = (slice(200), slice(200, None))
    predictions = answers(model, X)
    if plain.power_of(name):  # The history is from before the base score moves to give the right total.
        predictions *= np.average(y[:200], weights=weights[:200]) / np.exp(base_scores(model)[0])
    wanted = [metric(y[part], predictions[part], sample_weight=weights[part]) for part in parts]
    assert_allclose(model.history_.loc[model.n_estimators_], wanted, 1e-5)
