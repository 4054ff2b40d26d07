import numpy as np
import pandas as pd
import pytest

import jitree
from tests.support.decisions import loans


def noise(rng, n_rows):
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc")).assign(rare=rng.random(n_rows) < 0.05)
    return X.assign(**{f"of {count}": pd.Categorical(rng.integers(count, size=n_rows)) for count in (3, 40)})


def test_pure_noise_is_seldom_selected():
    rng, n_fooled = np.random.default_rng(0), 0
    for number in range(100):
        forest, y = (
            (jitree.RandomForestRegressor, jitree.RandomForestClassifier)[number % 2](n_jobs=1),
            rng.integers(3, size=100),
        )
        n_fooled += jitree.select_features(forest.set_params(n_estimators=1), noise(rng, 100), y, n_repeats=19)[
            "selected"
        ].any()
    assert n_fooled <= 10


def test_it_finds_weak_columns_interactions_and_a_rare_classs_cause(rng):
    X = noise(rng, 800)
    y = 0.7 * (X["of 3"] == 1) + np.sign(X["a"] * X["b"]) + rng.normal(size=800)
    found = jitree.select_features(jitree.RandomForestRegressor(40), X, y, n_repeats=19)
    assert found.columns.tolist() == ["importance", "p_value", "selected"]
    assert found.index[found["selected"]].tolist() == ["a", "b", "of 3"] and found["p_value"].min() == 0.05
    pd.testing.assert_frame_equal(
        found, jitree.select_features(jitree.RandomForestRegressor(40, n_jobs=1), X, y, n_repeats=19)
    )
    found = jitree.select_features(jitree.RandomForestClassifier(min_samples_leaf=5), *loans(4000), n_repeats=19)
    assert {"rate"} <= set(found.index[found["selected"]]) <= {"rate", "grade"}


def test_bad_arguments_are_refused(rng):
    with pytest.raises(ValueError, match="at least 1 / "):
        jitree.select_features(jitree.RandomForestRegressor(), noise(rng, 9), range(9), alpha=0.001)
    with pytest.raises(TypeError, match="needs a jitree forest"):
        jitree.select_features(jitree.DecisionTreeRegressor(), noise(rng, 9), range(9))
    with pytest.raises(ValueError, match="Too few rows"):
        jitree.select_features(jitree.BoostedTreesRegressor(), noise(rng, 9), range(9))


def test_boosted_trees_find_interactions_and_seldom_select_noise(rng):
    X = noise(rng, 600)
    y = 1.5 * (X["of 3"] == 1) + X["a"] * X["b"] + rng.normal(size=600)
    found = jitree.select_features(jitree.BoostedTreesRegressor(), X, y, n_repeats=19)
    assert found.index[found["selected"]].tolist() == ["a", "b", "of 3"]

    booster = jitree.BoostedTreesClassifier(n_estimators=5, n_jobs=1)
    tables = [(noise(rng, 100), rng.integers(2, size=100)) for _ in range(10)]
    assert sum(jitree.select_features(booster, *table, n_repeats=19)["selected"].any() for table in tables) <= 1


def test_a_column_that_only_repeats_the_offset_is_not_selected(rng):
    X = noise(rng, 1000).assign(exposure=lambda X: X["c"] + 0.1 * rng.normal(size=1000))
    y = rng.poisson(np.exp(X["exposure"] + 0.5 * X["a"]))
    booster = jitree.BoostedTreesRegressor(loss="poisson", n_estimators=20, offset="exposure", monotonic_cst={"a": 1})
    found = jitree.select_features(booster.set_params(interaction_cst=[["a", "b"]]), X, y, n_repeats=19)
    assert found.index[found["selected"]].tolist() == ["a", "exposure"]


@pytest.mark.parametrize("metric", ["error", "brier"])
def test_twins_are_shuffled_together(metric, rng):
    X = noise(rng, 1000).assign(twin=lambda X: X["b"] * 2)
    forest, y = jitree.RandomForestClassifier(30, random_state=0).fit(X, X["b"] > 0), X["b"] > 0
    alone = jitree.oob_importance(forest, X, y, metric=metric)["mean"]
    together = jitree.oob_importance(forest, X, y, metric=metric, column_groups={"both": ["twin", "b"]})["mean"]
    assert together.index.tolist() == ["a", "both", "c", "rare", "of 3", "of 40"]
    assert (
        together["both"] == pytest.approx(0.5 if metric == "error" else 0.25, abs=0.05)
        and alone.max() < 0.7 * together["both"]
    )
    assert together["a"] == alone["a"]
    with pytest.raises(ValueError, match="none that another group has"):
        jitree.oob_importance(forest, X, y, column_groups={"one": ["a", "b"], "two": ["b"]})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-200, 1e80, 1e160])
def test_the_scale_of_the_targets_does_not_matter(scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    y = X[:, 0] + rng.normal(size=200)
    forest = jitree.RandomForestRegressor(20, random_state=0)
    found = jitree.select_features(forest, X, y * scale, n_repeats=19)
    assert found["selected"].tolist() == [True, False, False, False, False]

    plain = jitree.oob_importance(forest.fit(X, y), X, y, metric="absolute_error")
    scaled = jitree.oob_importance(forest.fit(X, y * scale), X, y * scale, metric="absolute_error")
    np.testing.assert_allclose(scaled.iloc[0] / scale, plain.iloc[0], rtol=0.1)
