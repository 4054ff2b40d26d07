import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold

import jitree
from tests.support.decisions import customers, loans, uneven_noise
from tests.support.everyone import classifies, each, inside, make, problem, regresses
from tests.support.shipped import CALIBRATIONS, fitted, hard_rows
from tests.support.tables import table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CALIBRATED_CLASSIFIERS = [kind for kind in CALIBRATIONS if "intervals" not in kind]


def classes(n_classes, n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, np.digitize(X[:, 0] + rng.normal(size=n_rows), sorted([1, -1, 0][: n_classes - 1]))


class SmoothedLogOdds(FrozenEstimator):
    """Gives scikit-learn the scores that a sigmoid takes from a tree or a forest."""

    def decision_function(self, X):
        smoothings = np.array([terms[2] for terms in self.curves])
        probabilities = self.estimator.predict_proba(X)[:, -len(smoothings) :]
        return np.log((probabilities + smoothings) / (1 - probabilities + smoothings)).squeeze()


@each(classifies)
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_equal_scikit_learns(kind, method, n_classes):
    model = make(kind, min_samples_leaf=5).fit(*classes(n_classes, 300, 0))
    held, (X, _) = classes(n_classes, 300, 1), classes(n_classes, 100, 2)
    before, ours = model.predict_proba(X), jitree.calibrate(model, *held, method=method)
    frozen = FrozenEstimator(model)
    if method == "sigmoid" and "Boosted" not in kind:
        frozen = SmoothedLogOdds(model)
        frozen.curves = inside(ours).calibrators.terms
    theirs = CalibratedClassifierCV(frozen, method=method).fit(*held)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12 if method == "isotonic" else 1e-4)
    assert_array_equal(model.predict_proba(X), before)
    assert type(ours) is type(model) and ours.threshold_ is None and not hasattr(model, "threshold_")


@pytest.mark.parametrize("kind", CALIBRATED_CLASSIFIERS)
@pytest.mark.filterwarnings("ignore::jitree.DataWarning")
def test_every_way_of_scoring_agrees(kind, tmp_path):
    model = fitted(kind)
    X = hard_rows(model, 60)
    probabilities = model.predict_proba(X)
    predicted = model.predict(X)
    assert_array_equal([model.predict_proba_one(row) for row in X.to_dict("records")], probabilities)
    assert_array_equal([model.predict_one(row) for row in X.to_dict("records")], predicted)
    assert_array_equal(jitree.dask.predict(model, dd.from_pandas(X, 2)).compute(scheduler="sync"), predicted)
    assert_array_equal(jitree.dask.predict_proba(model, dd.from_pandas(X, 2)).compute(scheduler="sync"), probabilities)
    X.to_parquet(tmp_path / "rows")
    for with_probabilities in False, True:
        jitree.score_parquet(model, tmp_path / "rows", tmp_path / "scored", probabilities=with_probabilities)
        assert_array_equal(pd.read_parquet(tmp_path / "scored")["prediction"], predicted)
    assert_array_equal(pd.read_parquet(tmp_path / "scored").iloc[:, 1:], probabilities)
    assert model.score(X, predicted) == 1 and pickle.loads(pickle.dumps(model)).threshold_ == model.threshold_
    if hasattr(model, "staged_predict"):
        assert_array_equal(list(model.staged_predict(X))[-1], predicted)
        assert_array_equal(list(model.staged_predict_proba(X))[-1], probabilities)


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample"])
def test_out_of_bag_answers_calibrate_a_rare_class(class_weight):
    forest = jitree.RandomForestClassifier(60, min_samples_leaf=10, class_weight=class_weight, random_state=0)
    model, (X, y) = jitree.calibrate(forest.fit(*loans()), *loans(), oob=True), loans(20_000, 1)
    assert model.predict_proba(X)[:, 0].mean() == pytest.approx(np.mean(y == "default"), rel=0.15)
    assert metrics.log_loss(y, model.predict_proba(X)) < metrics.log_loss(y, np.full(len(y), np.mean(y == "paid")))


def test_out_of_bag_calibration_follows_the_groups():
    X, y, owners = customers()
    forest = jitree.RandomForestClassifier(60, random_state=0).fit(X, y, groups=owners)
    new, truth, _ = customers(2000, 1)
    probabilities = jitree.calibrate(forest, X, y, oob=True).predict_proba(new)
    assert probabilities.max(axis=1).mean() == pytest.approx(np.mean(probabilities.argmax(axis=1) == truth), abs=0.04)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", None])
@pytest.mark.parametrize("labels", [{"default": 1, "paid": 0}, {"default": "default", "paid": "paid"}])
def test_a_threshold_is_the_best_for_its_goal(method, labels):
    (X, y), (held, truth) = ((X, pd.Series(y).map(labels)) for X, y in (loans(1500), loans(1500, 1)))
    forest, rare = make("RandomForestClassifier", min_samples_leaf=30).fit(X, y), truth == labels["default"]
    goals = {"f1": metrics.f1_score, "balanced_accuracy": metrics.balanced_accuracy_score}
    for goal, score in goals.items():
        model = jitree.calibrate(forest, held, truth, method=method, threshold=goal)
        probabilities = model.predict_proba(held)
        own = probabilities[:, model.classes_.tolist().index(labels["default"])]
        assert_array_equal(model.predict(held) == labels["default"], own >= model.threshold_)
        others = [score(rare, own >= cut) for cut in np.unique(own)[::9]]
        assert score(rare, model.predict(held) == labels["default"]) >= max(others) - 1e-12


def test_costs_give_the_cheapest_class():
    forest, held = make("RandomForestClassifier", min_samples_leaf=30).fit(*loans(1500)), loans(1500, 1)
    assert jitree.calibrate(forest, *held, threshold={"default": 9}).threshold_ == 0.1
    model = jitree.calibrate(forest, *held, threshold={"default": 9}, method=None)
    paid, costs = forest.predict_proba(held[0])[:, 1], np.where(held[1] == "default", 9, 1)
    assert costs @ (model.predict(held[0]) != held[1]) == min(costs @ ((paid >= cut) != (costs == 1)) for cut in paid)
    X, y = classes(3, 300, 1)
    model = jitree.calibrate(make("RandomForestClassifier").fit(*classes(3, 300, 0)), X, y, threshold={0: 5, 2: 2})
    assert_array_equal(model.predict(X), (model.predict_proba(X) * [5, 1, 2]).argmax(axis=1))
    assert model.threshold_ == {0: 5, 1: 1, 2: 2}


def test_a_new_threshold_can_keep_the_curves_and_a_refit_drops_all():
    forest, (X, y) = make("RandomForestClassifier", warm_start=True).fit(*loans(900)), loans(900, 1)
    model = jitree.calibrate(forest, X, y)
    again = jitree.calibrate(model, X, y, method=None, threshold=0.95)
    assert_array_equal(again.predict_proba(X), model.predict_proba(X))
    assert_array_equal(jitree.calibrate(again, X, y).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="voting has changed"):
        model.set_params(voting="hard").predict(X)
    for each_one in again, forest:
        each_one.set_params(n_estimators=6).fit(X, y)
    assert_array_equal(again.predict_proba(X), forest.predict_proba(X))
    assert not hasattr(again, "threshold_")


@pytest.mark.parametrize(
    ("kind", "scale"), [("RandomForestClassifier", "probability"), ("BoostedTreesClassifier", "log-odds")]
)
def test_shap_says_that_it_leaves_the_calibration_out(kind, scale):
    model, (X, y) = make(kind).fit(*loans(900)), loans(200, 1)
    result = jitree.shap_values(jitree.calibrate(model, X, y), X)
    assert result.scale == f"uncalibrated {scale}"
    assert_array_equal(result.values, jitree.shap_values(model, X).values)
    assert jitree.shap_values(jitree.calibrate(model, X, y, method=None, threshold=0.9), X).scale == scale


def test_a_trees_views_name_the_classes_that_it_predicts():
    tree, (X, y) = jitree.DecisionTreeClassifier(max_leaf_nodes=4, min_samples_leaf=99).fit(*loans()), loans(900, 1)
    model = jitree.calibrate(tree, X, y, threshold=0.1)
    rules = jitree.export_rules(model).set_index("node")
    assert_array_equal(rules["prediction"][model.apply(X)], model.predict(X))
    assert "class: default" in jitree.export_text(model) and "class: default" not in jitree.export_text(tree)
    assert "the class follows the calibration" in jitree.export_svg(model)


@each(regresses)
def test_intervals_cover_and_follow_the_noise(kind):
    model = make(kind, n_estimators=20, min_samples_leaf=10).fit(*uneven_noise(1000))
    calibrated, (X, y) = jitree.calibrate(model, *uneven_noise(4000, 1)), uneven_noise(8000, 2)
    assert_array_equal(calibrated.predict(X), model.predict(X))
    for coverage in 0.8, 0.9:
        low, high = calibrated.predict_interval(X, coverage).T
        inside, is_noisy = (low <= y) & (y <= high), X[:, 1] > 0.5
        assert inside.mean() == pytest.approx(coverage, abs=0.02)
        assert inside[is_noisy].mean() == pytest.approx(coverage, abs=0.04)
        assert (high - low)[is_noisy].mean() > 1.3 * (high - low)[~is_noisy].mean()


def test_mean_coverage_on_the_real_tables():
    covered = []
    for name in "ames", "california_housing", "diamonds", "king_county":
        X, y = (part.sample(2900, random_state=0) for part in table(name))
        for train, test in KFold(3).split(X):
            rows = X.iloc[train], y.iloc[train]
            model = jitree.calibrate(
                jitree.RandomForestRegressor(50, max_features=0.3, random_state=0).fit(*rows), *rows, oob=True
            )
            ends = [model.predict_interval(X.iloc[test], coverage).T for coverage in (0.8, 0.9)]
            covered.append([y.iloc[test].between(*own).mean() for own in ends])
    assert_allclose(np.mean(covered, axis=0), [0.8, 0.9], atol=0.02)


def test_intervals_are_saved_and_written(tmp_path):
    (X, y), held = uneven_noise(300), uneven_noise(300, 1)
    model = jitree.calibrate(make("RandomForestRegressor", criterion="poisson").fit(X, abs(y)), held[0], abs(held[1]))
    jitree.save(model, tmp_path / "model")
    pd.DataFrame(X, columns=list("abc")).to_parquet(tmp_path / "rows")
    jitree.score_parquet(jitree.load(tmp_path / "model"), tmp_path / "rows", tmp_path / "scored", coverage=0.95)
    ends = model.predict_interval(X, 0.95)
    assert_array_equal(pd.read_parquet(tmp_path / "scored")[["lower", "upper"]], ends)
    assert_array_equal(model.predict_interval(sparse.csc_array(X), 0.95), ends)
    assert ends.min() == 0
    for coverage, cause in (90, "between 0 and 1"), (0.999, "needs 999 calibration rows"):
        with pytest.raises(ValueError, match=cause):
            model.predict_interval(X, coverage)
    with pytest.raises(ValueError, match=r"no intervals.*jitree\.calibrate"):
        model.fit(X, abs(y)).predict_interval(X)


@each()
def test_the_training_table_in_another_order_is_refused(kind):
    X, y = problem(kind)
    with pytest.raises(ValueError, match=r"rows that the .* was fitted on"):
        jitree.calibrate(make(kind).fit(X, y), X[::-1], y[::-1])


def test_models_that_cannot_be_calibrated_so_are_refused():
    X, y = classes(3, 200, 0)
    with pytest.raises(TypeError, match="oob=True needs a forest"):
        jitree.calibrate(make("BoostedTreesClassifier").fit(X, y), X, y, oob=True)
    for kind, target, options, cause in [
        ("RandomForestClassifier", y, {"threshold": "f1"}, "needs two classes, but there are 3"),
        ("RandomForestRegressor", y, {"threshold": 0.5}, "for classifiers"),
        ("RandomForestRegressor", X, {}, "needs one output"),
    ]:
        with pytest.raises(ValueError, match=cause):
            jitree.calibrate(make(kind).fit(X, target), X + 1, target, **options)
