"""The kernels' gradients and hessians against finite differences of the losses, and the losses against scikit-learn."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

from jitree.kernels.boosting import gradients as losses
from jitree.kernels.boosting.state import TRAINS, Boosting, Sapling
from tests.kernels.boosting import plain
from tests.support.everyone import answers
from tests.support.random_tables import uneven

FORMULAS = {"two classes": losses.LOG_LOSS, "four classes": losses.LOG_LOSS, "squared": losses.SQUARED}


def by_the_kernel(name, margins, y, weight):
    """One row's loss, gradients and hessians."""
    n_margins, level = len(margins), plain.level_of(name)
    job = Boosting.with_room({"members": 1, "margins": n_margins, "shards": 1, "slots": 8, "columns": 8})
    job.formula = FORMULAS.get(name, losses.PINBALL if level else losses.TWEEDIE)
    job.shape, job.n_margins, job.sapling = level or plain.power_of(name) or 0, n_margins, Sapling(steps=np.zeros(8))
    rows, job.crew.n_parts = job.rows, 1
    rows.n_shards, rows.shard_size, rows.roles = 1, 8, np.full(8, TRAINS, np.uint8)
    rows.y, rows.weights, rows.margins = np.full(8, float(y)), np.full(8, weight), np.repeat(margins, 8)
    rows.slots, (rows.gradients, rows.hessians) = np.zeros(8, np.int32), np.zeros((2, 8 * n_margins), np.float32)
    losses.weigh(job)
    return rows.losses[0] / 8, rows.gradients[: 8 * n_margins : 8], rows.hessians[: 8 * n_margins : 8]


@pytest.mark.parametrize("name", plain.LOSSES)
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(-6, 6), min_size=4, max_size=4), st.floats(0, 40), st.floats(0.01, 100))
def test_derivatives_equal_finite_differences(name, margins, y, weight):
    margins, step = np.array(margins[: 4 if name == "four classes" else 1]), 1e-3
    y = int(y) % plain.LOSSES[name]["n_classes"] if "classes" in name else y
    assume(not plain.level_of(name) or abs(y - margins[0]) > step)

    def loss(shifts):
        return weight * plain.row_losses(name, margins + shifts, np.full(len(margins), y))

    shifts = step * np.eye(len(margins))
    below, at, above = loss(-shifts), loss(0 * shifts), loss(shifts)
    own, gradients, hessians = by_the_kernel(name, margins, y, weight)
    slack = 1e-6 * (abs(at[0]) + weight)
    assert_allclose(own, at[0], 1e-6, slack)
    assert_allclose(gradients, (above - below) / (2 * step), 1e-5, slack)
    assert_allclose(hessians, weight if plain.level_of(name) else (above - 2 * at + below) / step**2, 1e-4, slack)


@pytest.mark.parametrize("name", plain.LOSSES)
def test_the_history_has_scikit_learns_metrics(name, rng):
    X, weights = rng.normal(size=(300, 2)), uneven(rng, 300)
    y, parts = plain.targets(name, X[:, 0] + rng.normal(size=300), rng), (slice(200), slice(200, None))
    model = plain.booster(name, n_estimators=5)
    model.fit(X[:200], y[:200], weights[:200], X_val=X[200:], y_val=y[200:], sample_weight_val=weights[200:])
    metric, options = {
        "squared": (metrics.mean_squared_error, {}),
        "absolute": (metrics.mean_absolute_error, {}),
        "quantile": (metrics.mean_pinball_loss, {"alpha": 0.8}),
    }.get(name) or (
        (metrics.log_loss, {})
        if "classes" in name
        else (metrics.mean_tweedie_deviance, {"power": plain.power_of(name)})
    )
    wanted = [metric(y[part], answers(model, X[part]), sample_weight=weights[part], **options) for part in parts]
    assert_allclose(model.history_.loc[5], wanted, 1e-5)
