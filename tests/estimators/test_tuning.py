import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import jitree
from jitree.growing.binary import codes
from jitree.metrics import METRICS
from jitree.tuning import trials
from tests.support.decisions import customers, loans
from tests.support.everyone import answers
from tests.support.noisy import noisy
from tests.support.reference_metrics import REFERENCES
from tests.support.tables import table


@pytest.fixture(autouse=True)
def small_trials(monkeypatch):
    monkeypatch.setattr(trials, "_MAX_TREES", 32)


def noisy_step(n_rows, seed=0):
    """One column of twelve matters, under heavy noise: large leaves and many columns do best."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 12))
    return X, (X[:, 0] > 0) + rng.normal(size=n_rows)


def test_tuning_lowers_held_out_error_and_ranks_once(monkeypatch):
    calls = []
    rank_table = codes.rank_table
    monkeypatch.setattr(codes, "rank_table", lambda *given: calls.append(1) or rank_table(*given))
    forest = jitree.RandomForestRegressor(50, random_state=0)
    train = noisy_step(600)
    test = noisy_step(3000, 1)
    tuned = jitree.tune(forest, *train)
    assert len(calls) == 1 and not hasattr(forest, "n_features_in_")
    assert tuned.min_samples_leaf > 5
    assert tuned.score(*test) > forest.fit(*train).score(*test) + 0.02
    best = tuned.tuning_.loc[tuned.tuning_["error"].idxmin()]
    assert all(best[name] == getattr(tuned, name) for name in ("max_features", "min_samples_leaf", "max_samples"))
    assert best["error"] == pytest.approx(np.mean((tuned.predict(test[0]) - test[1]) ** 2), rel=0.15)


@pytest.mark.parametrize(
    "forest",
    [
        jitree.RandomForestClassifier(10, oob_score=False, max_features=1.0),
        jitree.RandomForestClassifier(10, algorithm="c45"),
        jitree.ExtraTreesClassifier(10),
        jitree.ObliqueForestClassifier(10),
    ],
    ids=["cart", "c45", "extra", "oblique"],
)
def test_a_tuned_forest_is_a_plain_fit_with_its_parameters(forest, tmp_path):
    X, y = noisy_step(120)
    X = pd.DataFrame(X[:, :3]).assign(level=list("abcde") * 24).rename(columns=str)
    y = y > 0
    tuned = jitree.tune(forest.set_params(random_state=0), X, y, np.arange(120) % 3)
    np.testing.assert_array_equal(tuned.predict_proba(X), clone(tuned).fit(X, y, np.arange(120) % 3).predict_proba(X))
    jitree.save(tuned, tmp_path / "model")
    pd.testing.assert_frame_equal(jitree.load(tmp_path / "model").tuning_, tuned.tuning_)


def test_a_constraint_that_the_trials_would_ignore_is_not_searched():
    with pytest.raises(ValueError, match="cannot search 'interaction_cst'"):
        jitree.tune(jitree.BoostedTreesRegressor(), *noisy_step(40), grid={"interaction_cst": ["no_interactions"]})


def test_a_grid_of_ones_own():
    tuned = jitree.tune(jitree.RandomForestRegressor(10), *noisy_step(400), grid={"max_depth": [None, 8, 2]})
    assert tuned.max_depth == 2 and list(tuned.tuning_.columns) == ["max_depth", "error"]
    with pytest.raises(ValueError, match="cannot search 'depth'"):
        jitree.tune(jitree.RandomForestRegressor(), *noisy_step(40), grid={"depth": [1]})
    with pytest.raises(TypeError, match="needs a jitree forest"):
        jitree.tune(jitree.DecisionTreeRegressor(), *noisy_step(40))


@pytest.mark.parametrize("metric", REFERENCES)
@pytest.mark.parametrize("family", ["RandomForest", "BoostedTrees"])
def test_a_trials_error_is_the_metric_on_the_folds(metric, family):
    X, y = noisy_step(1500)
    y, task = (1 * (y > 1), "Classifier") if METRICS[metric].classifies else (100 + 50 * y, "Regressor")
    model = getattr(jitree, family + task)(n_estimators=50, min_samples_leaf=30, max_features=1.0, random_state=0)
    y[1200:] = 0  # in neither part, so it must not matter
    pair = np.arange(600), np.arange(600, 1200)
    tuned = jitree.tune(model, X, y, grid={"max_depth": [2]}, metric=metric, cv=[pair])
    expected = REFERENCES[metric](y[600:1200], answers(clone(tuned).fit(X[:600], y[:600]), X[600:1200]))
    assert tuned.tuning_["error"][0] == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)])
@pytest.mark.parametrize("kind", [jitree.ExtraTreesClassifier, jitree.BoostedTreesClassifier])
def test_groups_keep_tuning_from_rewarding_memory(kind, cv):
    X, y, owners = customers(200)
    grid = {"min_samples_leaf": [1, 8]}
    tuned = jitree.tune(kind(random_state=0), X, y, grid=grid, metric="error", groups=owners, cv=cv)
    assert tuned.tuning_["error"].min() > 0.15


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
@pytest.mark.filterwarnings("error::jitree.DataWarning")
def test_class_weights_make_the_rare_class_count(class_weight):
    forest = jitree.RandomForestClassifier(40, class_weight=class_weight, random_state=0)
    X, y = loans(20_000, 1)
    tuned = jitree.tune(forest, *loans(3000), grid={"min_samples_leaf": [1, 10, 100]})
    codes = 1 * (y == "paid")
    expected = REFERENCES["brier"](codes, tuned.predict_proba(X), 1 / np.bincount(codes)[codes])
    assert tuned.min_samples_leaf == 100 and tuned.tuning_["error"].min() == pytest.approx(2 * expected, rel=0.1)


@pytest.mark.filterwarnings("ignore::jitree.DataWarning")
def test_time_order_on_flights():
    X, delay = table("flights")
    X = X.drop(columns="dep_delay")
    late = delay >= 15
    rows = X[X["month"] <= 9].sample(8000, random_state=0).sort_values(["month", "day"]).index
    later = X[X["month"] > 9].sample(20_000, random_state=0).index
    forest = jitree.RandomForestClassifier(40, random_state=0)
    grid = {"min_samples_leaf": [1, 10, 100]}
    tuned = jitree.tune(forest, X.loc[rows], late[rows], grid=grid, metric="auc", cv=TimeSeriesSplit(3))
    forest.fit(X.loc[rows], late[rows])
    before, after = (roc_auc_score(late[later], each.predict_proba(X.loc[later])[:, 1]) for each in (forest, tuned))
    assert after > before + 0.02


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cv": 1}, "cv must be"),
        ({"cv": "time"}, "cv must be"),
        ({"cv": []}, "at least one fold"),
        ({"groups": [0] * 40}, "one group"),
    ],
)
def test_bad_folds_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        jitree.tune(jitree.RandomForestRegressor(), *noisy_step(40), **options)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_a_column_of_rare_values_does_not_crowd_out_the_signal(n_classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000), "ticket": pd.Categorical(rng.integers(0, 400, 3000))})
    y = X["x"] + rng.normal(size=3000)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    kind = jitree.RandomForestClassifier if n_classes else jitree.RandomForestRegressor
    forest = kind(20, max_features=None, max_depth=3, random_state=0).fit(X[:1000], y[:1000])
    assert forest.feature_importances_[1] < 0.1


@pytest.mark.parametrize("scale", [2.0**-660, 2.0**530])
@pytest.mark.parametrize("kind", [jitree.RandomForestRegressor, jitree.BoostedTreesRegressor])
def test_the_targets_scale_changes_no_choice(kind, scale):
    table, target = noisy(200)
    model = kind(n_estimators=60, min_samples_leaf=1, random_state=0)
    assert jitree.tune(model, table, target * scale, grid={"min_samples_leaf": [1, 20]}).min_samples_leaf == 20
