import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import jitree
from jitree.estimators import tuning
from jitree.growing.binary import codes


@pytest.fixture(autouse=True)
def small_trials(monkeypatch):
    monkeypatch.setattr(tuning, "_MOST_TREES", 32)


def noisy_step(n_rows, seed=0):
    """One column of twelve matters, under heavy noise: large leaves and many columns do best."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 12))
    return X, (X[:, 0] > 0) + rng.normal(size=n_rows)


def test_tuning_lowers_held_out_error_and_ranks_once(monkeypatch):
    calls, rank_table = [], codes.rank_table
    monkeypatch.setattr(codes, "rank_table", lambda *given: calls.append(1) or rank_table(*given))
    forest, train, test = jitree.RandomForestRegressor(50, random_state=0), noisy_step(600), noisy_step(3000, 1)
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
    X, y = pd.DataFrame(X[:, :3]).assign(level=list("abcde") * 24).rename(columns=str), y > 0
    tuned = jitree.tune(forest.set_params(random_state=0), X, y, np.arange(120) % 3)
    np.testing.assert_array_equal(tuned.predict_proba(X), clone(tuned).fit(X, y, np.arange(120) % 3).predict_proba(X))
    jitree.save(tuned, tmp_path / "model")
    pd.testing.assert_frame_equal(jitree.load(tmp_path / "model").tuning_, tuned.tuning_)


def test_a_grid_of_ones_own():
    tuned = jitree.tune(jitree.RandomForestRegressor(10), *noisy_step(400), grid={"max_depth": [None, 8, 2]})
    assert tuned.max_depth == 2 and list(tuned.tuning_.columns) == ["max_depth", "error"]
    with pytest.raises(ValueError, match="cannot search 'depth'"):
        jitree.tune(jitree.RandomForestRegressor(), *noisy_step(40), grid={"depth": [1]})
    with pytest.raises(TypeError, match="needs a jitree forest"):
        jitree.tune(jitree.DecisionTreeRegressor(), *noisy_step(40))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_a_column_of_rare_values_does_not_crowd_out_the_signal(n_classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000), "ticket": pd.Categorical(rng.integers(0, 400, 3000))})
    y = X["x"] + rng.normal(size=3000)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    kind = jitree.RandomForestClassifier if n_classes else jitree.RandomForestRegressor
    forest = kind(20, max_features=None, max_depth=3, random_state=0).fit(X[:1000], y[:1000])
    assert forest.feature_importances_[1] < 0.1
