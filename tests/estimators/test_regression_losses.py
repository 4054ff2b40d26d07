"""What a boosted regressor's losses are for: right totals, shares, outliers, and the user's own function."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone

import jitree
from tests.support.claims import poisson_derivatives, policies


def booster(loss, **parameters):
    return jitree.BoostedTreesRegressor(loss=loss, random_state=0, **parameters)


def line(rng, n_rows=400):
    X = rng.normal(size=(n_rows, 3))
    return X, 3 * X[:, 0] + rng.normal(size=n_rows)


# Totals under a log link.


def test_tweedie_predictions_add_up_to_the_claims(rng):
    X = rng.normal(size=(25_000, 8))
    y = rng.gamma(rng.poisson(0.1 * np.exp(0.5 * X[:, 0] + 0.3 * X[:, 1])), 1000)
    model = booster("tweedie").fit(X[:5000], y[:5000])
    assert model.predict(X[:5000]).sum() == pytest.approx(y[:5000].sum())
    assert model.predict(X[5000:]).mean() == pytest.approx(y[:5000].mean(), 0.04)


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_weighted_predictions_add_up_after_any_number_of_rounds(loss, rng):
    X = rng.normal(size=(8000, 3))
    y = np.exp(X[:, 0] / 2) * rng.gamma(0.5, size=8000)
    weights = rng.integers(0, 4, 2000)
    model = booster(loss, n_estimators=15).fit(X[:2000], y[:2000], weights)
    total = np.average(y[:2000], weights=weights)
    assert np.average(model.predict(X[:2000]), weights=weights) == pytest.approx(total)
    assert model.predict(X[2000:]).mean() == pytest.approx(total, 0.05)


# Shares.


@pytest.mark.parametrize("n_trials", [20, 1])
def test_log_loss_gives_the_probability_behind_shares(n_trials, rng):
    x = rng.normal(size=1000 if n_trials > 1 else 5000)
    model = booster("log_loss").fit(x[:, None], rng.binomial(n_trials, expit(3 * x)) / n_trials)
    grid = np.linspace(-2, 2, 200)[:, None]
    assert np.abs(model.predict(grid) - expit(3 * grid[:, 0])).mean() < 0.03
    assert_allclose(expit(model.decision_function(grid)), model.predict(grid))
    low, high = model.predict([[-99], [99]])
    assert 0 < low < high < 1


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("log_loss", [0, 0.5, 12, 1], "targets to be from 0 to 1, but y has 12 at row 2"),
        ("log_loss", [0, -0.1, 1, 1], "but y has -0.1 at row 1"),
        ("gamma", [1, 2, 3, 0], "needs targets above 0, but y has 0 at row 3"),
    ],
)
def test_targets_outside_a_loss_are_refused(loss, y, message):
    with pytest.raises(ValueError, match=message):
        booster(loss).fit(np.eye(4), y)


# Huber loss.


@pytest.mark.parametrize("unit", [1, 1e-200])
def test_huber_loss_finds_its_delta_and_resists_outliers(unit, rng):
    X, y = line(rng, 1000)
    y[::25] += 1e6
    model = booster("huber", n_estimators=60).fit(X, y * unit)
    assert 1.2 < model.settings_["delta"] / unit < 1.9  # It is 1.345 standard deviations of the errors.
    assert np.abs(model.predict(X) / unit - 3 * X[:, 0]).mean() < 0.5


def test_huber_loss_with_a_large_delta_is_the_squared_error(rng):
    X, y = line(rng)
    huber = booster("huber", delta=1e3, n_estimators=10).fit(X, y)
    assert_allclose(huber.predict(X), booster("squared_error", n_estimators=10).fit(X, y).predict(X), atol=1e-5)


# The user's own function.


def squared_derivatives(y, margin):
    return margin - y, 1


def test_a_function_stops_early_and_predicts_as_the_named_loss_does(rng):
    X, y = line(rng)
    named, own = (
        booster(loss, n_estimators=300).fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
        for loss in ("squared_error", squared_derivatives)
    )
    assert own.n_estimators_ == named.n_estimators_ < 300
    assert_allclose(own.predict(X), named.predict(X), atol=1e-4)
    assert_allclose(2 * own.history_, named.history_, 1e-4)  # These are the derivatives of half the squared error.


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(-5, 5), st.floats(-2, 2))
def test_the_history_of_a_function_follows_its_loss_in_any_units(seed, log_factor, shift):
    """The fit sees only derivatives, so this checks them against the differences of the loss from round to round."""
    X, y, _ = policies(100, seed)
    factor = 10**log_factor

    def derivatives(y, margin):
        return factor * (np.exp(margin + shift) - y), factor * np.exp(margin + shift)

    model = booster(derivatives, n_estimators=4, learning_rate=0.05).fit(X[["age", "power"]], y)
    stages = model.staged_predict(X[["age", "power"]])
    losses = [factor * np.mean(np.exp(margin + shift) - y * margin) for margin in stages]
    assert_allclose(np.diff(model.history_["training_loss"]), np.diff(losses), 0.01)


def test_a_function_gets_the_search_too():
    X, y, expected = policies(1000)
    errors = [
        np.abs(margins(X) - np.log(expected)).mean()
        for margins in (
            booster(poisson_derivatives, learning_rate=0.2, style="sparing").fit(X, y).predict,
            booster("poisson", learning_rate=0.2, style="sparing").fit(X, y).decision_function,
        )
    ]
    assert errors[0] == pytest.approx(errors[1], 0.15)


def test_a_loss_that_a_constant_cannot_change_starts_from_zero(rng):
    X, y = line(rng)
    model = booster(lambda y, margin: ((margin - y) - np.mean(margin - y), 1), n_estimators=30).fit(X, y + 50)
    assert abs(model.predict(X).mean()) < 0.1
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, margin: margin - y, "a gradient and a hessian for each of the 400 rows"),
        (lambda y, margin: None, "as two arrays; got None"),
        (lambda y, margin: (np.mean((margin - y) ** 2), 1), "a gradient and a hessian for each"),
        (lambda y, margin: (margin - y, np.ones(399)), "a gradient and a hessian for each"),
        (lambda y, margin: (margin - y + 0j, 1), "a gradient and a hessian for each"),
        (lambda y, margin: (np.where(y == y[7], np.nan, margin - y), 1), "gradient nan and the hessian 1 at row 7"),
        (lambda y, margin: (margin - y, np.where(margin > 3, np.inf, 1)), "the hessian inf at row"),
        (lambda y, margin: (margin - y, 0), "has no hessian above 0"),
        (lambda margin, y: (margin - y, 1), "gradient that falls as the margin rises"),
        (lambda y, margin: ((y > 0) - expit(margin), 0.25), "gradient that falls as the margin rises"),
    ],
)
def test_a_function_with_a_bad_result_is_refused(function, message, rng):
    with pytest.raises(ValueError, match=message):
        booster(function, n_estimators=20).fit(*line(rng))


def test_a_model_is_stored_without_a_function_that_has_no_pickle(rng, tmp_path):
    X, y = line(rng)
    model = booster(lambda y, margin: (margin - y, 1), n_estimators=3).fit(X, y)
    jitree.save(model, tmp_path / "model")
    for stored in (jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(stored.predict(X), model.predict(X))
        with pytest.raises(ValueError, match=r"call set_params\(loss=function\)"):
            clone(stored).fit(X, y)
    assert copy.deepcopy(model).loss is model.loss


def test_a_pickle_keeps_a_function_that_has_a_name(rng):
    model = booster(squared_derivatives, n_estimators=3).fit(*line(rng))
    assert pickle.loads(pickle.dumps(model)).loss is squared_derivatives
