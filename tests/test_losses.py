"""Every record of a loss, through the estimators and the kernel. A new record is covered with no change here."""

import pickle
from dataclasses import asdict, fields
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

import jitree
from jitree.kernels.boosting.gradients import compute_gradients
from jitree.kernels.boosting.state import TRAINING, BoostingJob, TreeUnderConstruction
from jitree.losses import LOSS_PARAMETERS, REGRESSION_LOSSES, RegressionLossName, loss_named, losses_for
from tests.kernels.boosting import plain
from tests.support.everyone import inside

N_ROWS = 200  # The kernel takes whole SIMD vectors, of eight rows.
STEP = 1e-3  # How far a margin is moved to each side.

NAMES = [name for name in REGRESSION_LOSSES if name != "custom"]  # That one has no formula in the kernel.
# Each loss with a number of classes. Two classes have one margin and more have one each, which the kernel keeps apart.
CASES = [(name, 0) for name in NAMES] + [("log_loss", 2), ("log_loss", 3)]


def problem(n_classes):
    """A table, targets and weights. The numbers are positive and skewed, so each loss has its own best constant."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 3))
    signal = X[:, 0] + 0.3 * rng.normal(size=N_ROWS)
    y = np.digitize(signal, [-0.5, 1.0][: n_classes - 1]) if n_classes else np.exp(signal)
    return X, y, rng.uniform(0.5, 2.0, N_ROWS)


def margins_of(loss, prediction):
    if loss.link == "identity":
        return np.array([prediction])
    if loss.link == "logistic":
        return np.array([logit(prediction)])
    logs = np.log(np.atleast_1d(prediction))
    return np.diff(logs) if len(logs) == 2 else logs


def by_the_kernel(loss, margins, y, weights):
    """The rows' mean loss when they all have these margins, and its gradient in each margin."""
    n_rows = len(y)
    n_margins = len(margins)
    job = BoostingJob.with_scratch(
        {"members": 1, "trees_per_round": n_margins, "class_lanes": 0, "shards": 1, "leaves": 8}
    )
    job.formula = loss.formula
    job.shape = loss.shape
    job.n_margins = job.trees_per_round = n_margins
    job.tree = TreeUnderConstruction(leaf_values=np.zeros(8))
    job.team.n_parts = 1
    rows = job.rows
    rows.n_shards = 1
    rows.shard_size = n_rows
    rows.roles = np.full(n_rows, TRAINING, np.uint8)
    rows.y = y.astype(np.float64)
    rows.weights = weights
    rows.margins = np.repeat(margins, n_rows)
    rows.leaf_indices = np.zeros(n_rows, np.int32)
    rows.gradients = np.zeros(n_rows * n_margins, np.float32)
    rows.hessians = np.zeros(n_rows * n_margins, np.float32)
    compute_gradients(job)
    return rows.loss_sums[0] / n_rows, rows.gradients.reshape(n_margins, n_rows).mean(axis=1, dtype=np.float64)


def assert_is_stored(loss, model, X, path):
    jitree.save(model, path)
    for same in (model, jitree.load(path), pickle.loads(pickle.dumps(model))):
        assert inside(same).loss == loss
        assert_array_equal(same.predict(X), model.predict(X))


def assert_gradient_matches_finite_differences(loss, margins, y, weight):
    """For one row, which the kernel gets eight times."""
    row = np.full(8, y), np.full(8, weight)
    _, gradient = by_the_kernel(loss, margins, *row)
    for index, shift in enumerate(STEP * np.eye(len(margins))):
        below, _ = by_the_kernel(loss, margins - shift, *row)
        above, _ = by_the_kernel(loss, margins + shift, *row)
        assert_allclose(gradient[index], (above - below) / (2 * STEP), rtol=1e-3, atol=1e-4)


def assert_gradient_changes_sign(loss, margins, y, weights):
    for index, shift in enumerate(STEP * np.eye(len(margins))):
        _, below = by_the_kernel(loss, margins - shift, y, weights)
        _, above = by_the_kernel(loss, margins + shift, y, weights)
        assert below[index] < 0 < above[index]


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_a_record_agrees_with_the_estimators_the_files_and_the_kernel(name, n_classes, tmp_path):
    record = losses_for(n_classes > 0)[name]
    # No parameter has its default, so one that is lost must show.
    loss = record(**{field.name: 1.2 * (field.default or 0.5) for field in fields(record)})
    X, y, weights = problem(n_classes)
    if loss.link == "logistic":
        y = y**4 / (1 + y**4)
    kind = jitree.BoostedTreesClassifier if n_classes else jitree.BoostedTreesRegressor
    model = kind(loss=name, n_estimators=10, learning_rate=0.3, random_state=0, **asdict(loss)).fit(X, y, weights)
    assert_is_stored(loss, model, X, tmp_path / "model")

    training_loss = model.history_["training_loss"]
    assert training_loss.iloc[-1] < 0.7 * training_loss.iloc[0]
    if not n_classes:
        mean_loss = np.average(loss.metric_of(y, model.predict(X)), weights=weights)
        assert mean_loss == pytest.approx(training_loss.iloc[-1], 0.1 if loss.link == "exp" else 1e-5)

    best_margins = margins_of(loss, loss.best_constant(y, weights))
    assert_gradient_changes_sign(loss, best_margins, y, weights)
    for row, distance in enumerate([-1.5, -0.4, 0.2, 0.9, 2.0]):
        margins = best_margins.copy()
        margins[-1] += distance
        assert_gradient_matches_finite_differences(loss, margins, y[row], weights[row])


def test_the_type_of_a_regressors_loss_lists_the_records():
    assert sorted(get_args(RegressionLossName)) == sorted(NAMES)


def test_every_record_has_a_slow_twin_whose_derivatives_are_checked_by_finite_differences():
    assert {twin["loss"] for twin in plain.LOSSES.values() if "loss" in twin} == set(NAMES)


def test_the_regressor_has_every_parameter_of_a_loss():
    assert LOSS_PARAMETERS
    assert set(LOSS_PARAMETERS) <= jitree.BoostedTreesRegressor().get_params().keys()


@pytest.mark.parametrize("name", ["squared", None, ["poisson"]])
def test_an_unknown_name_is_refused(name):
    with pytest.raises(ValueError, match="loss must be one of 'squared_error', "):
        loss_named(name, {}, classifies=False)


def test_decision_function_follows_the_fitted_loss_and_not_a_later_parameter():
    X, y, _ = problem(0)
    with_link = jitree.BoostedTreesRegressor(loss="poisson", n_estimators=3, random_state=0).fit(X, y)
    log_predictions = np.log(with_link.predict(X))
    assert_allclose(with_link.set_params(loss="squared_error").decision_function(X), log_predictions, atol=1e-12)

    without_link = jitree.BoostedTreesRegressor(loss="squared_error", n_estimators=3, random_state=0).fit(X, y)
    assert not hasattr(without_link.set_params(loss="poisson"), "decision_function")
