"""Boosted quantiles never cross, and cover what they say on new rows."""

from functools import cache

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import d2_pinball_score, mean_pinball_loss

import jitree
from tests.support.tables import table

BAND = [0.05, 0.95]


def booster(quantile, **parameters):
    return jitree.BoostedTreesRegressor(loss="quantile", quantile=quantile, random_state=0, **parameters)


def waves(n_rows, seed):
    """The noise grows with the third column."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 5))
    return X, 10 * X[:, 0] + 5 * np.sin(6 * X[:, 1]) + rng.normal(size=n_rows) * (0.5 + X[:, 2])


def skewed(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, np.exp(X[:, 0] + X[:, 1] / 2 + rng.normal(size=n_rows))


@cache
def default_band(make):
    return booster(BAND).fit(*make(1000, 0))


def covered(band, y):
    return np.mean((band[:, 0] <= y) & (y <= band[:, 1]))


def pinball(band, y):
    return np.mean([mean_pinball_loss(y, own, alpha=level) for own, level in zip(band.T, BAND, strict=True)])


def lightgbm_band(X, y, X_new):
    models = [LGBMRegressor(objective="quantile", alpha=level, verbose=-1, n_jobs=1).fit(X, y) for level in BAND]
    return np.column_stack([model.predict(X_new) for model in models])


@pytest.mark.parametrize(("make", "levels"), [(waves, [0.5, 0.6]), (skewed, [0.1, 0.11, 0.12, 0.9])])
def test_levels_never_cross(make, levels):
    model = booster(levels, n_estimators=60).fit(*make(1000, 0))
    X, y = make(5000, 1)
    predictions = model.predict(X)
    assert predictions.shape == (5000, len(levels))
    assert (np.diff(predictions) >= 0).all()
    assert_allclose((y[:, None] <= predictions).mean(axis=0), levels, atol=0.04)
    assert all((np.diff(stage) >= 0).all() for stage in model.staged_predict(X[:50]))


@pytest.mark.parametrize(("make", "most_width"), [(waves, 4.5), (skewed, 12)])
def test_a_band_covers_what_it_says_with_no_more_loss_than_lightgbms(make, most_width):
    X, y = make(5000, 1)
    band = default_band(make).predict(X)
    assert 0.87 <= covered(band, y) <= 0.93
    assert np.diff(band).mean() < most_width
    assert pinball(band, y) <= pinball(lightgbm_band(*make(1000, 0), X), y)


def test_a_band_of_house_prices_beside_lightgbms():
    X, y = table("california_housing")
    X = X.select_dtypes("number")
    X_train, y_train, X_new, y_new = X[::16], y[::16], X[1::4], y[1::4]
    band = booster(BAND, n_estimators=100).fit(X_train, y_train).predict_interval(X_new, 0.9)
    assert 0.87 <= covered(band, y_new) <= 0.93
    assert pinball(band, y_new) <= pinball(lightgbm_band(X_train, y_train, X_new), y_new)


def test_two_models_of_one_level_each_cover_too():
    X, y = waves(5000, 1)
    band = np.column_stack([booster(level, n_estimators=100).fit(*waves(1000, 0)).predict(X) for level in BAND])
    assert 0.87 <= covered(band, y) <= 0.93


def test_a_band_covers_new_groups():
    rng = np.random.default_rng(0)
    customers = np.arange(6000) // 6
    X = rng.normal(size=(1000, 3))[customers] + rng.normal(0, 0.01, (6000, 3))
    y = X[:, 0] + rng.normal(size=1000)[customers] + rng.normal(0, 0.1, 6000)
    model = booster(BAND, n_estimators=60).fit(X[:2400], y[:2400], groups=customers[:2400])
    assert 0.86 <= covered(model.predict(X[2400:]), y[2400:]) <= 0.94


def test_a_level_is_a_share_of_the_weight(rng):
    y = rng.uniform(size=2000)
    model = booster([0.25, 0.64], n_estimators=5).fit(np.zeros((2000, 1)), y, sample_weight=y)
    assert_allclose(model.predict([[0]])[0], [0.5, 0.8], atol=0.03)  # The weight below t is t².


@pytest.mark.parametrize(("sign", "level"), [(1, 0.95), (-1, 0.05)])
def test_an_outer_level_follows_a_steep_trend_in_few_rounds(sign, level, rng):
    x = rng.uniform(0, 10, 1000)
    model = booster(level, n_estimators=100).fit(x[:, None], sign * x**3 + rng.normal(size=1000))
    assert_allclose(model.predict([[2], [5]]), [sign * 10, sign * 127], atol=5)


def test_levels_follow_a_monotonic_constraint():
    model = booster(BAND, n_estimators=30, monotonic_cst=[0, 1, 0, 0, 0]).fit(*waves(500, 0))
    X = np.full((100, 5), 0.5)
    X[:, 1] = np.linspace(0, 1, 100)
    rises = np.diff(model.predict(X), axis=0)
    assert (rises >= 0).all()


def test_validation_rows_choose_the_last_round():
    X, y = waves(600, 0)
    model = booster(BAND, n_estimators=30).fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    losses = model.history_["validation_loss"]
    assert losses.idxmin() == model.n_estimators_
    assert losses.min() == pytest.approx(pinball(model.predict(X[400:]), y[400:]))


def test_the_score_and_the_interval_of_a_list_of_levels():
    model = default_band(waves)
    X, y = waves(200, 1)
    band = model.predict(X)
    scores = [d2_pinball_score(y, own, alpha=level) for own, level in zip(band.T, BAND, strict=True)]
    assert model.score(X, y) == pytest.approx(np.mean(scores))
    assert_array_equal(model.predict_interval(X, 0.9), band)
    with pytest.raises(ValueError, match=r"coverage=0\.8 needs the levels 0\.1 and 0\.9"):
        model.predict_interval(X, 0.8)


def test_calibrate_moves_the_levels_to_rows_that_have_drifted():
    X, y = waves(3000, 1)
    y += 2
    model = jitree.calibrate(default_band(waves), X[:1000], y[:1000])
    assert_allclose((y[1000:, None] <= model.predict(X[1000:])).mean(axis=0), BAND, atol=0.02)


@pytest.mark.parametrize("levels", [[0.9, 0.1], [0.5, 0.5], [], [5, 95], [0, 0.5], [np.nan], [[0.1, 0.9]], ["0.5"]])
def test_a_bad_list_of_levels_is_refused(levels):
    with pytest.raises(ValueError, match=r"quantile must (list levels between 0 and 1, in rising order|be a number)"):
        booster(levels).fit(*waves(20, 0))


def test_a_list_of_levels_is_refused_under_another_loss():
    with pytest.raises(ValueError, match="needs loss='quantile', but loss='squared_error'"):
        jitree.BoostedTreesRegressor(quantile=BAND).fit(*waves(20, 0))
