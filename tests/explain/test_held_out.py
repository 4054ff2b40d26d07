"""`permutation_importance`, on rows that the model has not seen."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import mean_poisson_deviance
from sklearn.pipeline import make_pipeline

import jitree
from tests.support.noisy import noisy

X, y = noisy(1000)
NEW_X, NEW_Y = noisy(2000, seed=1)


@pytest.fixture(scope="module")
def forest():
    return jitree.RandomForestRegressor(20, random_state=0).fit(X, y)


def plain_rise(model, X, y, column, loss, weights=None):
    """Return the loss over every pairing of a row with another's value, less that of the rows as they are."""
    shuffled = [loss(y, model.predict(X.assign(**{column: value})), sample_weight=weights) for value in X[column]]
    return np.mean(shuffled) - loss(y, model.predict(X), sample_weight=weights)


@pytest.mark.parametrize("kind", ["DecisionTree", "RandomForest", "BoostedTrees"])
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_memorised_noise_scores_near_zero(kind, task):
    target, new_target = (y > 0, NEW_Y > 0) if task == "Classifier" else (y, NEW_Y)
    model = getattr(jitree, kind + task)(random_state=0, **{} if kind == "DecisionTree" else {"n_estimators": 30})
    found = jitree.permutation_importance(model.fit(X, target), NEW_X, new_target)
    assert found.columns.tolist() == ["mean", "std"] and found.index.tolist() == list("abcde")
    scores = found["mean"] / found["std"]
    assert scores["a"] > 10 and scores.drop("a").abs().max() < 4


def test_the_rise_is_that_of_the_models_own_weighted_loss(rng):
    counts = rng.poisson(np.exp(X["a"]))
    model = jitree.BoostedTreesRegressor(loss="poisson", n_estimators=30, random_state=0).fit(X, counts)
    rows = NEW_X[:200]
    new_counts = rng.poisson(np.exp(rows["a"]))
    weights = np.where(rows["a"] > 0, 5.0, 1.0)
    found = [
        jitree.permutation_importance(model, rows, new_counts, sample_weight=weights, random_state=seed)["mean"]["a"]
        for seed in range(10)
    ]
    expected = plain_rise(model, rows, new_counts, "a", mean_poisson_deviance, weights)
    assert np.mean(found) == pytest.approx(expected, rel=0.05)


def test_rows_without_weight_take_no_part(forest):
    weights = np.arange(2000) < 500
    found = jitree.permutation_importance(forest, NEW_X, NEW_Y, sample_weight=weights)
    pd.testing.assert_frame_equal(found, jitree.permutation_importance(forest, NEW_X[:500], NEW_Y[:500]))


@pytest.mark.parametrize("groups", [None, {"pair": [7, 0]}])
def test_a_sparse_table_gives_the_dense_ones_figures(groups):
    table = sparse.random_array((600, 30), density=0.1, format="csr", rng=0)
    dense = table.toarray()
    target = dense[:, 0] - dense[:, 7]
    model = jitree.RandomForestRegressor(10, random_state=0).fit(table[:300], target[:300])
    found = jitree.permutation_importance(model, table[300:], target[300:], column_groups=groups)
    expected = jitree.permutation_importance(model, dense[300:], target[300:], column_groups=groups)
    pd.testing.assert_frame_equal(found, expected)
    assert set(found["mean"].nlargest(1 if groups else 2).index) == ({"pair"} if groups else {"feature_0", "feature_7"})


def test_a_raw_table_goes_by_column_or_by_feature():
    table, target = jitree.datasets.load("tickets")
    model = jitree.RandomForestClassifier(10, random_state=0).fit(table[::2], target[::2])
    found = jitree.permutation_importance(model, table[1::2], target[1::2])["mean"]
    types = model.columns_["type"]
    assert (found[types == "ignore"] == 0).all() and (found[types.isin(["text", "date"])] > 0).all()
    by_feature = jitree.permutation_importance(model, table[1::2], target[1::2], by="feature")
    assert by_feature.index.tolist() == [name for names in model.columns_["features"] for name in names]


def test_the_scale_of_the_targets_does_not_matter(forest):
    scaled = jitree.RandomForestRegressor(20, random_state=0).fit(X, y * 2.0**-400)
    found = jitree.permutation_importance(scaled, NEW_X, NEW_Y * 2.0**-400, metric="absolute_error")
    expected = jitree.permutation_importance(forest, NEW_X, NEW_Y, metric="absolute_error")
    np.testing.assert_allclose(found * 2.0**400, expected, rtol=1e-6)


def test_bad_arguments_are_refused(forest):
    with pytest.raises(ValueError, match="two rows or more"):
        jitree.permutation_importance(forest, NEW_X[:1], NEW_Y[:1])
    with pytest.raises(ValueError, match="metric of a regressor"):
        jitree.permutation_importance(forest, NEW_X, NEW_Y, metric="auc")
    with pytest.raises(ValueError, match="none of the model's classes"):
        jitree.permutation_importance(jitree.DecisionTreeClassifier().fit(X, y > 0), X[:2], ["p", "q"])


def test_a_pipeline_is_judged_and_calibrated_by_the_users_own_table():
    pipeline = make_pipeline(PCA(), jitree.BoostedTreesRegressor(n_estimators=30, random_state=0)).fit(X, y)
    found = jitree.permutation_importance(pipeline, NEW_X, NEW_Y)["mean"]
    assert found["a"] > 1 and found.drop("a").max() < 0.1
    assert jitree.permutation_importance(pipeline, NEW_X, NEW_Y, by="feature").index[0] == "pca0"
    assert jitree.select_features(pipeline, X, y, n_repeats=3, alpha=0.25).index[0] == "pca0"

    calibrated = jitree.calibrate(pipeline, X, y)
    low, high = calibrated[-1].predict_interval(calibrated[:-1].transform(NEW_X), coverage=0.9).T
    assert 0.87 < np.mean((low <= NEW_Y) & (high >= NEW_Y)) < 0.93
