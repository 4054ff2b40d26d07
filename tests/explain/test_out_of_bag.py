import pickle
from copy import copy

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.base import clone

import jitree
from jitree.metrics import METRICS
from tests.explain.cases import FORESTS, fit, messy_table
from tests.support.decisions import loans
from tests.support.reference_metrics import REFERENCES
from tests.support.versions import recent_sklearn

OUT_OF_BAG = [jitree.oob_importance, jitree.oob_curve]


@pytest.mark.parametrize("name", FORESTS)
def test_importance_is_near_zero_for_a_random_id(name):
    default = jitree.oob_importance(*fit(name))["mean"]
    assert default["id"] < 0.15 * default[["size", "colour"]].min()  # below 0 where the id harms the probabilities
    importance = jitree.oob_importance(*fit(name), metric="error" if hasattr(fit(name)[0], "classes_") else None)
    assert importance.columns.tolist() == ["mean", "std"]
    assert importance.index.tolist() == fit(name)[1].columns.tolist()
    assert abs(importance["mean"]["id"]) < 0.15 * importance["mean"][["size", "colour"]].min()
    assert importance.loc["constant"].tolist() == [0, 0]


@pytest.mark.parametrize("name", FORESTS)
def test_the_curve_ends_at_the_out_of_bag_score(name):
    forest, X, y = fit(name)
    curve = jitree.oob_curve(copy(forest).set_params(**{"class_weight": None} if "class" in name else {}), X, y)
    scale = 1 if hasattr(forest, "classes_") else y.var()
    assert curve[30] == pytest.approx((1 - forest.oob_score_) * scale)


@pytest.mark.parametrize("metric", REFERENCES)
@pytest.mark.parametrize("class_weight", [None, "balanced_subsample"])
def test_the_curve_ends_at_each_metric_of_the_out_of_bag_answers(metric, class_weight):
    X, y = messy_table()
    if METRICS[metric].classifies:
        forest, y = jitree.RandomForestClassifier(class_weight=class_weight), np.digitize(y, np.quantile(y, [0.2, 0.5]))
    else:
        forest, class_weight = jitree.RandomForestRegressor(), None
    forest.set_params(n_estimators=31, min_samples_leaf=5, oob_score=True, random_state=0).fit(X, y)
    answers = getattr(forest, "oob_decision_function_" if METRICS[metric].classifies else "oob_prediction_")
    expected = REFERENCES[metric](y, answers, class_weight and 1 / np.bincount(y)[y])
    assert jitree.oob_curve(forest, X, y, metric=metric)[31] == pytest.approx(expected)
    assert jitree.oob_importance(forest, X, y, metric=metric)["mean"].idxmax() in ("size", "colour")


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample"])
@pytest.mark.filterwarnings("error::jitree.DataWarning")
def test_a_rare_class_is_judged_by_its_probabilities(class_weight):
    (X, y), (new, truth) = loans(), loans(30_000, 1)
    forest = jitree.RandomForestClassifier(class_weight=class_weight, min_samples_leaf=3, random_state=0).fit(X, y)
    for metric in None, "auc":
        assert jitree.oob_importance(forest, X, y, metric=metric)["mean"].idxmax() == "rate"
    expected = REFERENCES["auc"](1 * (truth == "paid"), forest.predict_proba(new))
    assert jitree.oob_curve(forest, X, y, metric="auc")[100] == pytest.approx(expected, abs=0.04)
    if class_weight:
        assert jitree.oob_importance(forest, X, y)["mean"].idxmax() == "rate"
        assert 0.3 < jitree.oob_curve(forest, X, y, metric="error")[100] < 0.51  # The rare class has half the weight.


@pytest.mark.filterwarnings("error::jitree.DataWarning")
def test_a_rare_class_that_is_found_does_not_warn():
    X = loans(2000)[0]
    forest = jitree.RandomForestClassifier(20, random_state=0).fit(X, X["rate"] > 19)
    assert jitree.oob_importance(forest, X, X["rate"] > 19)["mean"].idxmax() == "rate"


@pytest.mark.parametrize("name", FORESTS)
def test_near_rows_have_like_targets(name):
    forest, X, _ = fit(name)
    y, near = messy_table()[1], jitree.proximity(forest, X)
    assert near.shape == (len(X), len(X)) and np.diff(near.indptr).max() == 10
    assert np.corrcoef(*(y[rows] for rows in near.nonzero()))[0, 1] > 0.6


@recent_sklearn
def test_a_forest_from_scikit_learn_has_its_own_out_of_bag_rows():
    X, y = messy_table()
    X = X[["size", "id"]]
    original = ensemble.RandomForestRegressor(25, oob_score=True, random_state=0).fit(X, y)
    curve = jitree.oob_curve(jitree.from_sklearn(original), X, y)
    assert curve[25] == pytest.approx(np.mean((original.oob_prediction_ - y) ** 2))


def test_threads_change_no_bit():
    X, y = messy_table(2500)
    forest = jitree.RandomForestRegressor(6, quantiles=True, random_state=0).fit(X, y)
    results = []
    for n_jobs in 1, 2:
        forest.set_params(n_jobs=n_jobs)
        near = jitree.proximity(forest, X)
        results += [[near.indices, forest.predict_quantiles(X, 0.3), *(np.array(f(forest, X, y)) for f in OUT_OF_BAG)]]
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("analyse", OUT_OF_BAG)
def test_only_the_training_table_of_a_bootstrapped_forest_will_do(analyse):
    forest, X, y = fit("forest of classes")
    with pytest.raises(ValueError, match="had 400 rows, and X has 399"):
        analyse(forest, X[1:], y[1:])
    with pytest.raises(ValueError, match="do not fill the leaves"):
        analyse(forest, X[::-1], y[::-1])
    with pytest.raises(ValueError, match="classes that training did not"):
        analyse(forest, X, np.char.add(y, "er"))
    with pytest.raises(ValueError, match="bootstrap=False"):
        analyse(jitree.ExtraTreesClassifier(2).fit(X, y), X, y)
    with pytest.raises(TypeError, match="needs a forest"):
        analyse(*fit("c45"))


@pytest.mark.parametrize("n_neighbors", [0, 2.5, "all"])
def test_a_bad_number_of_neighbours_is_refused(n_neighbors):
    with pytest.raises(ValueError, match="n_neighbors"):
        jitree.proximity(*fit("forest")[:2], n_neighbors)


@pytest.mark.parametrize("name", [name for name, (_, parameters) in FORESTS.items() if "quantiles" in parameters])
def test_intervals_cover_new_rows(name):
    X, y = messy_table(seed=1)
    forest = clone(fit(name)[0]).set_params(min_samples_leaf=5).fit(*messy_table())
    low, high = forest.predict_quantiles(X, [0.05, 0.95]).T
    assert 0.83 < np.mean((low <= y) & (y <= high)) < 0.98
    assert np.mean(high - low) < 2 * y.std()


def test_quantile_shapes_follow_levels_and_outputs():
    X, y = messy_table()
    forest = jitree.RandomForestRegressor(5, quantiles=True, random_state=0).fit(X, np.c_[y, 2 * y])
    found = forest.predict_quantiles(X, [0.9, 0.1, 0.5])
    assert found.shape == (400, 2, 3)
    np.testing.assert_array_equal(found[:, 1], 2 * found[:, 0])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(forest)).predict_quantiles(X, 0.5), found[:, :, 2])


def test_a_saved_forest_explains_alike(tmp_path):
    forest, X, y = fit("forest")
    jitree.save(forest, tmp_path / "forest.jitree")
    loaded = jitree.load(tmp_path / "forest.jitree")
    np.testing.assert_array_equal(loaded.predict_quantiles(X, [0.1, 0.9]), forest.predict_quantiles(X, [0.1, 0.9]))
    np.testing.assert_array_equal(jitree.shap_values(loaded, X).values, jitree.shap_values(forest, X).values)
    np.testing.assert_array_equal(jitree.oob_importance(loaded, X, y), jitree.oob_importance(forest, X, y))


def test_a_warm_start_gives_the_quantiles_of_one_fit():
    forest, X, y = fit("forest")
    grown = jitree.RandomForestRegressor(7, quantiles=True, warm_start=True, random_state=0).fit(X, y)
    grown.set_params(n_estimators=30).fit(X, y)
    np.testing.assert_array_equal(grown.predict_quantiles(X, [0.2, 0.8]), forest.predict_quantiles(X, [0.2, 0.8]))
    grown.set_params(n_estimators=60).fit(X[:100], y[:100] + 100)
    low, high = grown.predict_quantiles(X, [0.49, 0.51]).T
    assert low.max() < 50 < high.min()


@pytest.mark.parametrize("q", [-0.1, 95, [0.5, np.nan], [[0.5]], "median", None])
def test_bad_levels_are_refused(q):
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit("forest")[0].predict_quantiles(fit("forest")[1], q)


def test_quantiles_must_be_asked_for_at_fit():
    X, y = messy_table()
    forest = jitree.RandomForestRegressor(2, quantiles=True).fit(X, y)
    with pytest.raises(ValueError, match="quantiles=True"):
        forest.set_params(quantiles=False).fit(X, y).predict_quantiles(X, 0.5)
