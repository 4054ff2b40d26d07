"""`warm_start` of boosted trees: their own models, loaded ones, and other libraries'."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier
from sklearn.metrics import log_loss, mean_squared_error

import jitree
from jitree import BoostedTreesClassifier, BoostedTreesRegressor
from tests.support.reviews import reviews
from tests.support.samples import messy

X, y = make_friedman1(1800, noise=1, random_state=0)
y = y + 5
FIRST, SECOND, LAST = slice(600), slice(600, 1200), slice(1200, None)


def squared(y, margin):
    return margin - y, np.ones(len(y))


def warm(n_estimators, kind=BoostedTreesRegressor, **parameters):
    return kind(n_estimators=n_estimators, warm_start=True, random_state=0, **parameters)


def error(model, rows=LAST):
    return mean_squared_error(y[rows], model.predict(X[rows]))


def reloaded(model, folder):
    jitree.save(model, folder / "model")
    return jitree.load(folder / "model")


@pytest.mark.parametrize(
    "parameters",
    [{}, {"style": "deep", "max_samples": 0.5}, {"loss": "huber"}, {"loss": squared}, {"offset": 9}],
    ids=["plain", "random", "huber", "function", "offset"],
)
def test_two_fits_equal_one(parameters):
    model = warm(12, **parameters).fit(X[FIRST], y[FIRST]).set_params(n_estimators=20).fit(X[FIRST], y[FIRST])
    whole = clone(model).fit(X[FIRST], y[FIRST])
    assert_allclose(model.predict(X), whole.predict(X), 1e-6)
    assert_allclose(model.feature_importances_, whole.feature_importances_, 1e-5)
    assert model.history_.index.tolist() == list(range(13, 21)) and model.settings_ == whole.settings_
    assert_allclose(model.history_, whole.history_[12:], 1e-4)


@pytest.mark.parametrize("cuts", [[19], [16, 22]])
def test_so_they_do_for_classes_in_a_sparse_matrix(cuts):
    table, classes = sparse.csr_array(X * (X > 0.5)), np.digitize(y, cuts)
    model = warm(5, BoostedTreesClassifier).fit(table, classes).set_params(n_estimators=9).fit(table, classes)
    assert_allclose(model.predict_proba(table), clone(model).fit(table, classes).predict_proba(table), 1e-6)


def test_a_loaded_model_keeps_its_trees_and_reads_a_table_as_it_did(tmp_path):
    table, _, amount = messy(600)
    first = warm(6).fit(table[:300], amount[:300])
    for model in (reloaded(first, tmp_path), pickle.loads(pickle.dumps(first))):
        model.set_params(n_estimators=30).fit(table[300:].iloc[:, ::-1], amount[300:])
        assert_array_equal(list(model.staged_predict(table))[5], first.predict(table))
        assert model.score(table, amount) > first.score(table, amount) + 0.1
        assert_array_equal(reloaded(model, tmp_path).predict(table), model.predict(table))


def test_new_trees_may_use_a_column_that_the_old_ones_did_not(rng):
    table = pd.DataFrame({"size": rng.normal(size=300), "kind": rng.choice(list("abc"), 300)})
    target = 10 * (table["size"] > 0) + (table["kind"] == "b")
    model = warm(1, max_leaf_nodes=2, learning_rate=1.0).fit(table, target)
    assert_allclose(model.set_params(n_estimators=6).fit(table, target).predict(table), target, atol=0.05)


def test_it_continues_on_free_text(rng):
    table, target = reviews(rng)[:2]
    model = warm(3).fit(table, target * 1.0)
    before = model.score(table, target)
    assert model.set_params(n_estimators=20).fit(table, target * 1.0).score(table, target) > before


def test_under_a_log_link_the_total_stays_right():
    model = warm(5, loss="tweedie", offset=9).fit(X[FIRST], y[FIRST])
    model.set_params(n_estimators=10).fit(X[SECOND], 2 * y[SECOND])
    assert_allclose(model.predict(X[SECOND]).sum(), 2 * y[SECOND].sum())


@pytest.mark.parametrize("rows", [FIRST, SECOND], ids=["same rows", "new rows"])
def test_quantiles_improve_and_keep_their_coverage(rows, tmp_path):
    model = warm(30, loss="quantile", quantile=[0.1, 0.9]).fit(X[FIRST], y[FIRST])
    before = model.score(X[LAST], y[LAST])
    model = reloaded(model.set_params(n_estimators=70).fit(X[rows], y[rows]), tmp_path)
    assert model.n_estimators_ == 70 and model.score(X[LAST], y[LAST]) > before
    assert_allclose((y[LAST, None] <= model.predict(X[LAST])).mean(axis=0), [0.1, 0.9], atol=0.05)


def test_a_calibration_is_dropped():
    is_high = y > 19
    first = warm(5, BoostedTreesClassifier).fit(X[FIRST], is_high[FIRST])
    models = [jitree.calibrate(first, X[LAST], is_high[LAST]), pickle.loads(pickle.dumps(first))]
    calibrated, plain = (model.set_params(n_estimators=9).fit(X[FIRST], is_high[FIRST]) for model in models)
    assert_array_equal(calibrated.predict_proba(X), plain.predict_proba(X))
    assert not hasattr(calibrated, "threshold_")


# Early stopping.


def test_validation_rows_stop_it_unless_the_model_has_seen_them():
    model = warm(10, learning_rate=0.4).fit(X[FIRST], y[FIRST]).set_params(n_estimators=500)
    with pytest.raises(ValueError, match="already learnt from those rows"):
        model.fit(X[SECOND], y[SECOND], X_val=X[:200], y_val=y[:200])
    model.fit(X[SECOND], y[SECOND], X_val=X[LAST], y_val=y[LAST])
    assert 10 < model.n_estimators_ == model.history_["validation_loss"].idxmin() < 500
    assert_allclose(model.history_["validation_loss"].min(), error(model), 1e-5)


@pytest.mark.parametrize("parameters", [{}, {"loss": squared}, {"loss": "quantile"}])
def test_it_adds_nothing_that_does_not_help(parameters):
    model = warm(60, **parameters).fit(X[FIRST], y[FIRST])
    before = model.predict(X)
    model.set_params(n_estimators=90).fit(X[SECOND], -y[SECOND], X_val=X[LAST], y_val=y[LAST])
    assert model.n_estimators_ == 60
    assert_array_equal(model.predict(X), before)


def test_the_search_holds_out_only_rows_that_the_model_has_not_seen():
    model = warm(40, max_leaf_nodes=100, learning_rate=0.5).fit(X[FIRST], y[FIRST])
    assert error(model, FIRST) < 0.01
    with pytest.raises(ValueError, match="none can be held out"):
        model.set_params(n_estimators=None, max_leaf_nodes=None).fit(X[FIRST], y[FIRST])
    before = error(model)
    model.fit(X[:1200], y[:1200])
    assert error(model) < before
    assert_allclose(model.history_["validation_loss"].min(), error(model), 0.25)  # The seen rows would halve it.


# Other libraries' models.


def check_continued(ours, expected, table, target, folder):
    """More rounds keep the library's answers at its last round, lower the loss, and can be stored."""
    classifies = hasattr(ours, "classes_")
    staged, loss = ("staged_predict_proba", log_loss) if classifies else ("staged_predict", mean_squared_error)
    n_rounds = ours.n_estimators_
    ours.set_params(warm_start=True, n_estimators=n_rounds + 25, random_state=0).fit(table[:1200], target[:1200])
    stages = list(getattr(reloaded(ours, folder), staged)(table))
    assert_allclose(stages[n_rounds - 1], expected, 1e-4, 1e-5)
    assert loss(target[LAST], stages[-1][LAST]) < 0.9 * loss(target[LAST], expected[LAST])
    assert_allclose(ours.history_["training_loss"].iloc[-1], loss(target[:1200], stages[-1][:1200]), 1e-3)


def with_categories():
    frame = pd.DataFrame(X).add_prefix("x ")
    frame["x 3"] = pd.Categorical(np.array(list("qwertyuiop"))[(10 * X[:, 3]).astype(int)])
    return frame


def test_it_continues_lightgbm(tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    frame, classes = with_categories(), np.digitize(y, [16, 22])
    theirs = lightgbm.LGBMClassifier(n_estimators=4, verbose=-1, n_jobs=1).fit(frame[:1200], classes[:1200])
    check_continued(jitree.from_lightgbm(theirs), theirs.predict_proba(frame), frame, classes, tmp_path)
    forest = lightgbm.LGBMRegressor(boosting_type="rf", num_leaves=4, n_estimators=4, verbose=-1, n_jobs=1)
    forest.set_params(subsample=0.5, subsample_freq=1).fit(X[:1200], y[:1200])
    check_continued(jitree.from_lightgbm(forest), forest.predict(X), X, y, tmp_path)


def test_it_continues_xgboost_whose_absent_entries_are_missing(tmp_path):
    xgboost = pytest.importorskip("xgboost")
    wide = sparse.hstack([sparse.csr_array(np.where(X < 0.2, 0, X - 0.6)), sparse.csr_array((1800, 90))], "csr")
    wide.data[wide.data > 0.38] = -9
    for table in (wide, wide.toarray()[:, :10]):
        theirs = xgboost.XGBRegressor(n_estimators=2, max_depth=1, missing=-9, n_jobs=1).fit(table[:1200], y[:1200])
        check_continued(jitree.from_xgboost(theirs), theirs.predict(table), table, y, tmp_path)


def test_it_continues_scikit_learn(tmp_path):
    frame = with_categories()
    theirs = HistGradientBoostingClassifier(max_iter=4).fit(frame[:1200], y[:1200] > 19)
    check_continued(jitree.from_sklearn(theirs), theirs.predict_proba(frame), frame, y > 19, tmp_path)
    theirs = GradientBoostingRegressor(n_estimators=4).fit(X[:1200], y[:1200])
    check_continued(jitree.from_sklearn(theirs), theirs.predict(X), X, y, tmp_path)
    with pytest.raises(ValueError, match="does not record which rows"):
        jitree.from_sklearn(theirs).set_params(warm_start=True, n_estimators=None).fit(X, y)


# What cannot be continued.


@pytest.mark.parametrize(
    ("change", "table", "message"),
    [
        ({"n_estimators": 2}, X, "n_estimators=2 must be at least n_estimators_=3"),
        ({"loss": "poisson"}, X, "loss from 'quantile' to 'poisson'"),
        ({"quantile": 0.9}, X, "quantile from 0.5 to 0.9"),
        ({"offset": 1}, X, "offset from None to 'feature_1'"),
        ({}, X[:, :4], "X has 4 features"),
    ],
)
def test_a_refusal_leaves_the_model_as_it_was(change, table, message):
    model = warm(3, loss="quantile").fit(X[:100], y[:100])
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"n_estimators": 5} | change).fit(table, y)
    assert model.n_estimators_ == 3


def test_it_takes_no_new_class_and_warns_if_there_is_no_round_to_add():
    model = warm(3, BoostedTreesClassifier).fit(X, y > 19)
    with pytest.warns(UserWarning, match="without increasing n_estimators"):
        assert model.fit(X, y > 19).n_estimators_ == 3
    with pytest.raises(ValueError, match="cannot add classes"):
        model.set_params(n_estimators=5).fit(X, np.digitize(y, [16, 22]))


def test_two_margins_for_two_classes_are_refused():
    lightgbm = pytest.importorskip("lightgbm")
    theirs = lightgbm.train({"objective": "multiclass", "num_class": 2, "verbose": -1}, lightgbm.Dataset(X, y > 19), 2)
    with pytest.raises(ValueError, match="a margin for each of two classes"):
        jitree.from_lightgbm(theirs).set_params(warm_start=True, n_estimators=4).fit(X, (y > 19) * 1)


@pytest.mark.filterwarnings("ignore:.*(seen|new)")
@pytest.mark.parametrize("n_kinds", [2, 6, 80])
def test_rows_of_new_categories_are_learnt_as_they_are_scored(rng, n_kinds):
    codes = np.append(rng.integers(0, n_kinds, 6000), rng.integers(0, n_kinds + 3, 6000))
    table = pd.DataFrame({"kind": [f"kind {code}" if rng.random() > 0.05 else None for code in codes]})
    target = codes % 2 + 3.0 * (codes >= n_kinds)
    model = warm(3).fit(table[:6000], target[:6000]).set_params(n_estimators=12).fit(table[6000:], target[6000:])
    found = mean_squared_error(target[6000:], model.predict(table[6000:]))
    assert_allclose(found, model.history_["training_loss"].iloc[-1], 0.02)
