"""Boosted trees on inputs that could end a fit too soon, too late or never: heavy rows, outliers and rare values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import jitree
from jitree import BoostedTreesClassifier, BoostedTreesRegressor


def noisy(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("abcde"))
    return X, X["a"].to_numpy() + rng.normal(size=n_rows)


NEW_X, NEW_Y = noisy(5000, 1)


def test_validation_rows_stop_a_given_number_of_rounds():
    X, y = noisy(1000)
    X_val, y_val = noisy(500, 2)
    model = BoostedTreesClassifier(n_estimators=2000, random_state=0).fit(X, y > 0, X_val=X_val, y_val=y_val > 0)
    assert model.n_estimators_ == model.history_.validation_loss.idxmin() and len(model.history_) < 100
    assert log_loss(NEW_Y > 0, model.predict_proba(NEW_X)) < 0.525
    assert model.set_params(n_estimators=5).fit(X, y > 0, X_val=X_val, y_val=y_val > 0).n_estimators_ == 5


def test_a_heavy_row_does_not_end_the_search(rng):
    X, _ = noisy(2000)
    y, new_y = (rows.a * rows.b + 0.1 * rng.normal(size=len(rows)) > 0 for rows in (X, NEW_X))
    model = BoostedTreesClassifier(random_state=0).fit(X, y, np.append(10_000, np.ones(1999)))
    assert log_loss(new_y, model.predict_proba(NEW_X)) < 0.23


@pytest.mark.parametrize("form", ["huge weights", "validation row", "group"])
def test_nor_does_it_in_other_forms(form):
    X, y = noisy(600)
    y = X["a"].to_numpy() + 0.1 * y
    y[0] = -3 * y[0]
    model = BoostedTreesRegressor(style="deep", random_state=0)
    if form == "huge weights":
        model.fit(X, y, np.r_[1, 1e7, 1e6, np.ones(597)])
    elif form == "validation row":
        model.fit(X[200:], y[200:], X_val=X[:200], y_val=y[:200], sample_weight_val=np.append(1e4, np.ones(199)))
    else:
        rows = np.append(np.arange(600), np.zeros(1000, int))
        model.fit(X.iloc[rows], y[rows], groups=rows)
    assert model.score(NEW_X, 1.1 * NEW_X["a"]) > 0.95


@pytest.mark.parametrize(("n_rare", "wanted"), [(3, 0.02), (15, 0.03)])
def test_a_tiny_balanced_class_does_not_stop_the_others_being_learnt(n_rare, wanted):
    X, _ = noisy(2000)
    y = np.where(np.arange(2000) < n_rare, 2, X.a * X.b > 0)
    common = BoostedTreesClassifier(class_weight="balanced", random_state=0).fit(X, y).predict_proba(NEW_X)[:, :2]
    assert log_loss(NEW_X.a * NEW_X.b > 0, common / common.sum(axis=1, keepdims=True)) < wanted


def test_the_rarer_of_two_classes_keeps_its_weight_in_the_search():
    X, _ = noisy(600)
    model = BoostedTreesClassifier(class_weight="balanced", random_state=0).fit(X, np.arange(600) < 8)
    assert model.history_.validation_loss[1] == pytest.approx(np.log(2), abs=0.06) and model.n_estimators_ < 200


@pytest.mark.parametrize(("n_outliers", "size"), [(1, 1e12), (1, 1e30), (50, -1e300)])
def test_outliers_do_not_move_the_median(n_outliers, size):
    X, y = noisy(1000)
    y[:n_outliers] = size
    model = BoostedTreesRegressor(loss="absolute_error", random_state=0).fit(X, y)
    assert np.abs(model.predict(NEW_X) - NEW_Y).mean() < 0.82


@pytest.mark.parametrize(("share", "n_rounds", "wanted"), [(0.1, 500, 1.1), (0.1, None, 0.83), (0.3, None, 1.15)])
@pytest.mark.parametrize("seed", [0, 3])
def test_nor_do_many_that_share_a_leaf_by_chance(seed, share, n_rounds, wanted):
    X, y = noisy(1000, seed)
    y[: int(1000 * share)] = -1e30
    model = BoostedTreesRegressor(loss="absolute_error", n_estimators=n_rounds, random_state=0).fit(X, y)
    assert np.abs(model.predict(NEW_X) - NEW_Y).mean() < wanted


def test_a_quantile_follows_a_far_cluster_and_many_categories_but_no_outlier(rng):
    shops = rng.integers(0, 100, 3000)
    X = pd.DataFrame({"shop": pd.Categorical(shops), "far": np.arange(3000) >= 2960})
    centres = rng.normal(size=100)[shops] + 1e4 * X["far"].to_numpy()
    y = centres + 0.1 * rng.normal(size=3000)
    y[:3] = 1e20
    model = BoostedTreesRegressor(loss="quantile", quantile=0.7, n_estimators=150, random_state=0).fit(X, y)
    errors = np.abs(model.predict(X) - centres)
    assert np.median(errors) < 0.15 and errors[:2960].max() < 1 and np.median(errors[2960:]) < 200


@pytest.mark.parametrize("rows", [slice(75, None, 33334), np.random.default_rng(0).choice(10**6, 10)])
def test_a_rare_flag_in_a_million_rows_is_learnt(rows):
    flag = np.zeros(10**6)
    flag[rows] = 1
    model = BoostedTreesRegressor(n_estimators=50, random_state=0).fit(flag[:, None], 100 * flag)
    assert_allclose(model.predict([[0], [1]]), [0, 99], atol=0.5)


def test_so_is_a_rare_middle_value_a_rare_gap_and_a_rare_extreme(rng):
    X = np.c_[rng.choice([0.0, 2.0], 400_000), np.ones(400_000), rng.normal(size=400_000)]
    rare = np.array([[1, 1, 0], [0, np.nan, 0], [0, 1, -999]])
    X[[7, 8, 9]] = rare
    model = BoostedTreesRegressor(n_estimators=3, learning_rate=1, l2_regularization=0, random_state=0)
    assert_allclose(
        model.fit(X, np.isin(np.arange(len(X)), [7, 8, 9])).predict([*rare, [0, 1, 0]]), [1, 1, 1, 0], 0, 0.01
    )


def test_a_long_tail_has_bins_of_its_own():
    x = np.random.default_rng(0).lognormal(0, 1.5, 10_000)
    largest = np.sort(x)[-30:]
    errors = np.abs(BoostedTreesRegressor(random_state=0).fit(x[:, None], x).predict(largest[:, None]) / largest - 1)
    assert np.median(errors) < 0.05 and errors.max() < 0.2


@pytest.mark.parametrize("light", [np.linspace(10, 1000, 10_000), np.r_[-5000:-9, 10:5000]], ids=["end", "middle"])
def test_heavy_rows_have_bins_of_their_own(light):
    x = np.append(np.linspace(0, 1, 20), light)
    is_heavy = np.arange(len(x)) < 20
    model = BoostedTreesRegressor(n_estimators=100, random_state=0)
    model.fit(x[:, None], 1.0 * (is_heavy & (x > 0.5)), np.where(is_heavy, 500, 1))
    assert_allclose(model.predict([[0.2], [0.8]]), [0, 1], atol=0.01)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile"])
@pytest.mark.parametrize(("rate", "n_rounds"), [(10, 500), (10, None), (3, 50), (1e308, 500)])
def test_a_diverging_fit_is_refused(loss, rate, n_rounds):
    model = BoostedTreesRegressor(loss=loss, learning_rate=rate, n_estimators=n_rounds, random_state=0)
    with pytest.raises(ValueError, match=r"diverged at learning_rate=.*Lower learning_rate"):
        model.fit(*noisy(1000))
    assert not hasattr(model, "history_")


@pytest.mark.parametrize("metric", [None, "absolute_error"])
def test_tuning_passes_over_a_rate_that_diverges(metric):
    model = BoostedTreesRegressor(n_estimators=400, random_state=0)
    assert jitree.tune(model, *noisy(100), grid={"learning_rate": [10, 0.01]}, metric=metric).learning_rate == 0.01


@pytest.mark.parametrize("given", [{}, {"loss": "quantile", "quantile": 0.9, "monotonic_cst": {"a": 1}}], ids=len)
def test_the_settings_give_a_like_model(given):
    X, y = noisy(600)
    model = BoostedTreesRegressor(random_state=0, **given).fit(X, y)
    like = BoostedTreesRegressor(**model.settings_, random_state=1).fit(X, y)
    assert like.settings_ == model.settings_ and like.n_estimators_ == model.n_estimators_
    assert np.std(like.predict(NEW_X) - model.predict(NEW_X)) < 0.2 and like.loss == model.loss


def test_the_settings_of_a_fit_without_a_search_give_the_same_model():
    X, y = noisy(300)
    model = BoostedTreesClassifier(n_estimators=9, class_weight="balanced", random_state=0).fit(X, y > 1)
    same = BoostedTreesClassifier(**model.settings_, random_state=0).fit(X, y > 1)
    assert_array_equal(same.predict_proba(X), model.predict_proba(X))
