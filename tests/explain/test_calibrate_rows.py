"""`calibrate` knows the rows that a model has seen, and its probabilities and intervals hold for new ones."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn import ensemble
from sklearn.metrics import log_loss

import jitree
from tests.support.everyone import inside
from tests.support.noisy import noisy

X, y = noisy(1000)
NEW_X, NEW_Y = noisy(5000, seed=1)
MORE_X, MORE_Y = noisy(1000, seed=2)


def coverage(intervals, truth=NEW_Y):
    return np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1]))


@pytest.fixture(scope="module")
def forest():
    return pickle.loads(pickle.dumps(jitree.RandomForestRegressor(random_state=0).fit(X, y)))


def test_a_forest_is_calibrated_out_of_bag_on_its_own_table(forest):
    assert 0.87 < coverage(jitree.calibrate(forest, X, y).predict_interval(NEW_X, coverage=0.9)) < 0.93
    classifier = jitree.RandomForestClassifier(random_state=0).fit(X, y > 0)
    assert log_loss(NEW_Y > 0, jitree.calibrate(classifier, X, y > 0).predict_proba(NEW_X)) < 0.55


@pytest.mark.parametrize("n_copies", [1, 3])
def test_boosted_trees_are_calibrated_on_their_own_table_by_cross_fitting(n_copies):
    table = pd.concat([X] * n_copies)
    target = np.tile(y, n_copies)
    overfitted = {"n_estimators": 40, "learning_rate": 0.4, "max_leaf_nodes": 20, "random_state": 0}
    model = pickle.loads(pickle.dumps(jitree.BoostedTreesRegressor(**overfitted).fit(table, target)))
    calibrated = jitree.calibrate(model, table.assign(leak=target), target)
    assert 0.87 < coverage(calibrated.predict_interval(NEW_X, coverage=0.9)) < 0.93
    np.testing.assert_array_equal(calibrated.predict(NEW_X), model.predict(NEW_X))

    classifier = jitree.BoostedTreesClassifier(**overfitted, class_weight={True: 5, False: 1}).fit(table, target > 0)
    probabilities = jitree.calibrate(classifier, table, target > 0).predict_proba(NEW_X)
    assert log_loss(NEW_Y > 0, probabilities) < 0.59 and abs(probabilities[:, 1].mean() - 0.5) < 0.04


@pytest.mark.parametrize("extra", ["groups", "sample_weight", "warm_start"])
def test_a_fit_that_cannot_be_repeated_is_not_cross_fitted(extra):
    model = jitree.BoostedTreesRegressor(n_estimators=30)
    if extra == "warm_start":
        model.fit(MORE_X, MORE_Y).set_params(warm_start=True, n_estimators=60).fit(X, y)
    else:
        model.fit(X, y, **{extra: 1 + np.arange(1000) // 4})
    with pytest.raises(ValueError, match="no groups, sample_weight"):
        jitree.calibrate(model, X, y)


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        (kind, rows)
        for kind in ("DecisionTreeRegressor", "ExtraTreesRegressor", "BoostedTreesRegressor")
        for rows in (slice(None), slice(500), slice(1, 60, 2), slice(None, None, -1))
        if (kind, rows) != ("BoostedTreesRegressor", slice(None))
    ],
)
def test_training_rows_are_refused(kind, rows):
    model = getattr(jitree, kind)(random_state=0, **{} if "Decision" in kind else {"n_estimators": 30}).fit(X, y)
    with pytest.raises(ValueError, match="was fitted on"):
        jitree.calibrate(model, X[rows].astype(np.float32), y[rows])


@pytest.mark.parametrize(("n_seen", "n_new"), [(1000, 250), (100, 900)])
def test_training_rows_among_new_ones_are_left_out(forest, n_seen, n_new):
    table = pd.concat([X[:n_seen], MORE_X[:n_new]])
    calibrated = jitree.calibrate(forest, table, np.append(y[:n_seen], MORE_Y[:n_new]))
    assert 0.8 * n_new < len(inside(calibrated).intervals.ratios) <= n_new
    assert 0.86 < coverage(calibrated.predict_interval(NEW_X, coverage=0.9)) < 0.95


def lookups(n_rows, n_products, seed):
    """Return rows that each have the values of one of a few products, and a target of their own."""
    products = np.random.default_rng(0).normal(size=(n_products, 3))
    rng = np.random.default_rng(seed)
    table = products[rng.integers(0, n_products, n_rows)]
    return table, table[:, 0] + rng.normal(size=n_rows)


@pytest.mark.parametrize("form", ["plain", "products", "few values", "huge", "wide and sparse"])
def test_every_new_row_counts_even_if_it_repeats_naturally(form):
    def table(seed):
        if form == "products":
            return lookups(1000, 400, seed)
        X, y = noisy(1000, seed)
        if form == "wide and sparse":
            return sparse.random_array((1000, 3000), density=0.003, format="csr", rng=seed), y
        return {"plain": (X, y), "few values": (X > 0, X["a"] > 0), "huge": (X * 1e200, y)}[form]

    tree = jitree.DecisionTreeRegressor(random_state=0).fit(*table(0))
    assert len(inside(jitree.calibrate(tree, *table(1))).intervals.ratios) == 1000


def test_a_few_natural_repeats_do_not_excuse_training_rows():
    table, targets = lookups(1000, 20_000, 0)
    tree = jitree.DecisionTreeRegressor(random_state=0).fit(table, targets)
    with pytest.raises(ValueError, match="was fitted on"):
        jitree.calibrate(tree, table[:600], targets[:600])


@pytest.mark.parametrize("columns", ["a", "abcde"])
def test_a_small_tree_that_fits_its_rows_exactly_knows_them(columns):
    labels = NEW_X[list(columns)].sum(axis=1) > 0
    tree = jitree.DecisionTreeClassifier(random_state=0).fit(NEW_X, labels)
    with pytest.raises(ValueError, match="was fitted on"):
        jitree.calibrate(tree, NEW_X[:1000], labels[:1000])


def test_a_small_model_keeps_few_bytes_to_know_its_rows():
    fingerprint = inside(jitree.DecisionTreeRegressor(max_depth=4).fit(NEW_X, NEW_Y)).notes.fingerprint
    assert fingerprint.bloom_filter is None and fingerprint.hashes.nbytes <= 512


@pytest.mark.parametrize(("leaf", "intercept"), [(20, -5), (1, -5), (50, 0)])
def test_calibration_does_not_spoil_good_probabilities(leaf, intercept):
    def rows(n_rows, seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_rows, 3))
        return X, rng.random(n_rows) < expit(3 * X[:, 0] + X[:, 1] + intercept)

    forest = jitree.RandomForestClassifier(min_samples_leaf=leaf, random_state=0).fit(*rows(3000, 0))
    calibrated = jitree.calibrate(forest, *rows(3000, 1))
    X, y = rows(20_000, 2)
    assert log_loss(y, calibrated.predict_proba(X)) < log_loss(y, forest.predict_proba(X))


@pytest.mark.parametrize("kind", ["RandomForestRegressor", "BoostedTreesRegressor"])
def test_intervals_of_counts_are_never_negative(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = rng.poisson(np.exp(X[:, 0]))
    model = getattr(jitree, kind)(n_estimators=50, random_state=0).fit(X[:1000], y[:1000])
    intervals = jitree.calibrate(model, X[1000:2000], y[1000:2000]).predict_interval(X[2000:], coverage=0.9)
    assert intervals.min() == 0 and (intervals[:, 0] <= intervals[:, 1]).all()
    assert coverage(intervals, y[2000:]) > 0.87


@pytest.mark.parametrize("columns", ["abcde", "ab", "a"])
def test_a_default_forests_quantiles_cover_their_share(columns):
    forest = jitree.RandomForestRegressor(quantiles=True, random_state=0).fit(X[list(columns)], y)
    assert 0.87 < coverage(forest.predict_quantiles(NEW_X[list(columns)], [0.05, 0.95])) < 0.93


def test_quantiles_are_widened_only_as_far_as_they_need():
    forest = jitree.RandomForestRegressor(quantiles=True, random_state=0)
    assert inside(forest.fit(X, X.to_numpy() @ np.arange(1, 6))).leaf_rows["widening"] == 0
    forest.fit(pd.concat([X[:400]] * 5), np.tile(y[:400], 5))
    assert 0.87 < coverage(forest.predict_quantiles(NEW_X, [0.05, 0.95])) < 0.93


def test_quantiles_are_refused_under_a_monotonic_constraint():
    forest = jitree.RandomForestRegressor(3, quantiles=True, monotonic_cst=[1]).fit(X[["a"]], y)
    with pytest.raises(ValueError, match="monotonic_cst in column 'a'"):
        forest.predict_quantiles(X[["a"]], 0.5)


def imported(name):
    if name == "xgboost":
        return jitree.from_xgboost(pytest.importorskip(name).XGBClassifier(n_estimators=9, n_jobs=1).fit(X, y > 0))
    if name == "lightgbm":
        return jitree.from_lightgbm(pytest.importorskip(name).LGBMRegressor(n_jobs=1, verbose=-1).fit(X, y))
    return jitree.from_sklearn(getattr(ensemble, name)(n_estimators=20, random_state=0).fit(X, y))


@pytest.mark.parametrize("name", ["ExtraTreesRegressor", "GradientBoostingRegressor", "xgboost", "lightgbm"])
def test_an_imported_model_knows_its_training_rows_by_its_leaves_counts(name):
    model = imported(name)
    as_target = (lambda values: values > 0) if name == "xgboost" else np.asarray
    seen = [(X, y), (X[::-1], y[::-1])]
    if name in ("ExtraTreesRegressor", "lightgbm"):
        seen += [(X[:800], y[:800]), (pd.concat([X, MORE_X[:250]]), np.append(y, MORE_Y[:250]))]
    for table, target in seen:
        with pytest.raises(ValueError, match="was fitted on"):
            jitree.calibrate(model, table, as_target(target))
    for n_rows in 50, 950, 1000, 1050:
        assert inside(jitree.calibrate(model, NEW_X[:n_rows], as_target(NEW_Y[:n_rows]))).calibration


def test_an_imported_forest_is_calibrated_out_of_bag_unasked():
    calibrated = jitree.calibrate(imported("RandomForestRegressor"), X, y)
    assert 0.87 < coverage(calibrated.predict_interval(NEW_X, coverage=0.9)) < 0.93


@pytest.mark.parametrize("scale", [1e-200, 1e160])
def test_scores_do_not_depend_on_the_targets_scale(scale):
    plain, scaled = (jitree.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y * k) for k in (1, scale))
    assert scaled.oob_score_ == pytest.approx(plain.oob_score_, abs=0.02)
    assert scaled.score(NEW_X, NEW_Y * scale) == pytest.approx(plain.score(NEW_X, NEW_Y), abs=0.02)
