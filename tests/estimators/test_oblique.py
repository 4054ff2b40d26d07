import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score

import jitree
from jitree import ObliqueForestClassifier, ObliqueForestRegressor, ObliqueTreeClassifier, ObliqueTreeRegressor

SCALES = np.array([1e-6, 1e3, 1, 1e6, 0.01, 50])
ORIGINS = np.array([0, 1e5, 0, -1e7, 3, 0])
ALL = [ObliqueTreeClassifier, ObliqueTreeRegressor, ObliqueForestClassifier, ObliqueForestRegressor]


def plane(n_rows, seed=0):
    Z = np.random.default_rng(seed).normal(size=(n_rows, 6))
    return Z, Z @ [1, -2, 1.5, 0.7, -1, 1]


def small(kind, **parameters):
    return kind(**{"n_estimators": 4} if "Forest" in kind.__name__ else {}, random_state=0, **parameters)


def target_for(kind, score):
    return score > 0.3 if "Classifier" in kind.__name__ else score


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("seed", range(3))
def test_two_levels_find_a_slanted_plane_in_badly_scaled_columns(seed):
    Z, score = plane(3000, seed)
    X, y = Z * SCALES + ORIGINS, score > 0.3
    assert ObliqueTreeClassifier(max_depth=2).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.96


def test_oblique_models_beat_axis_ones_on_the_plane():
    Z, score = plane(2000)
    pairs = [
        (ObliqueTreeRegressor(max_depth=4), jitree.DecisionTreeRegressor(max_depth=4)),
        (ObliqueForestRegressor(20), jitree.RandomForestRegressor(20)),
        (ObliqueForestClassifier(20), jitree.RandomForestClassifier(20)),
    ]
    for models in pairs:
        y = target_for(type(models[0]), score)
        fitted = [model.set_params(random_state=0).fit(Z[:1000], y[:1000]) for model in models]
        oblique, axis = (1 - model.score(Z[1000:], y[1000:]) for model in fitted)
        assert oblique < 0.75 * axis


@pytest.mark.parametrize("kind", ALL)
def test_the_scale_of_columns_and_weights_does_not_matter(kind):
    Z, score = plane(600)
    y = target_for(kind, score + np.sin(5 * Z[:, 0]))[:400]
    weights = 1 + np.arange(400) % 3
    expected = answers(small(kind, min_samples_leaf=5).fit(Z[:400], y, weights), Z)
    for X, scale in (Z * SCALES + ORIGINS, 1e-12), (Z * [1e-200, 1e200, 1, 1, 1, 1], 1e12):
        assert np.allclose(answers(small(kind, min_samples_leaf=5).fit(X[:400], y, weights * scale), X), expected)


@pytest.mark.parametrize("kind", ALL)
def test_threads_and_pickles_change_no_bit(kind):
    Z, score = plane(12_000)
    y = target_for(kind, score + np.sin(5 * Z[:, 0]))
    one, two = (small(kind, min_samples_leaf=20, n_jobs=n_jobs).fit(Z, y) for n_jobs in (1, 2))
    assert np.array_equal(answers(one, Z + 0.1), answers(pickle.loads(pickle.dumps(two)), Z + 0.1))
    assert np.array_equal(one.apply(Z), two.apply(Z))


def test_one_column_is_kept_when_it_does_as_well():
    Z, _ = plane(500)
    for model in ObliqueTreeClassifier(), ObliqueTreeRegressor():
        text = jitree.export_text(model.fit(Z, (Z[:, 2] > 0.5) * 1.0))
        assert model.get_depth() == 1 and text.startswith("|--- feature_2 <= 0.")


def test_categories_and_missing_values_enter_a_readable_formula():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(20, 70, 2000), "pay": rng.normal(5e4, 1e4, 2000)})
    X["town"] = rng.choice(["Ayr", "Bath", "Cork"], 2000)
    y = X.age / 15 + X.pay / 1e4 + 2 * (X.town == "Bath") > 8.5
    X.loc[::25, "pay"] = np.nan
    model = ObliqueTreeClassifier(max_depth=1).fit(X, y)
    first = jitree.export_text(model).splitlines()[0]
    assert model.score(X, y) > 0.97
    assert all(part in first for part in ("* age", "* pay", "[town = Bath]", "missing values count as average"))


def test_max_terms_keeps_the_strongest_columns():
    Z, score = plane(2000)
    test = ObliqueTreeRegressor(max_depth=1, max_terms=2).fit(Z, score).tree_.test(0)
    assert [term.column for term in test.terms] == [1, 2]


def test_three_classes_in_slanted_bands():
    Z, score = plane(1500)
    assert cross_val_score(ObliqueTreeClassifier(max_depth=2), Z, np.digitize(score, [-1.5, 1.5]), cv=3).mean() > 0.94


@pytest.mark.parametrize("pruning", ["pre", "reduced_error", "cost_complexity", "error_based"])
def test_pruning_cuts_back_noise(pruning):
    Z, score = plane(800)
    y = (score > 0) ^ (np.arange(800) % 10 == 0)
    pruned = ObliqueTreeClassifier(pruning=pruning, cv=3, random_state=0).fit(Z, y)
    assert pruned.get_n_leaves() < ObliqueTreeClassifier().fit(Z, y).get_n_leaves() * 0.75
    assert pruned.score(Z, score > 0) > 0.9


def test_a_forest_has_out_of_bag_scores_and_trees():
    Z, score = plane(600)
    forest = ObliqueForestClassifier(30, oob_score=True, random_state=0).fit(Z, score > 0)
    assert forest.oob_score_ > 0.88
    assert np.allclose(np.mean([tree.predict_proba(Z) for tree in forest.estimators_], 0), forest.predict_proba(Z))


@pytest.mark.parametrize("kind", ALL)
def test_what_is_not_supported_is_named(kind):
    Z, score = plane(50)
    with pytest.raises(TypeError, match="Oblique splits need dense data, but X is sparse"):
        kind().fit(sparse.csr_matrix(Z), score > 0)
    with pytest.raises(ValueError, match="max_terms"):
        kind(max_terms=1).fit(Z, score > 0)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("scales", [(1, 1, 1), (1e-6, 1e6, 1e9)])
def test_importances_are_shared_among_the_terms(kind, scales, tmp_path):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    y = 1 * (X[:, 0] + 0.9 * X[:, 1] > 0)
    model = kind(random_state=0, max_depth=4).fit(X * scales, y)
    assert model.feature_importances_ == pytest.approx([0.5, 0.45, 0.05], abs=0.1)
    jitree.save(model, tmp_path / "model")
    for restored in jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(restored.feature_importances_, model.feature_importances_)


def test_a_pruned_trees_importances_count_categories_too(rng):
    X = pd.DataFrame({"a": rng.normal(size=2000), "shop": rng.choice(["x", "y"], 2000)})
    model = ObliqueTreeClassifier(pruning="reduced_error", random_state=0).fit(X, X["a"] + 2 * (X["shop"] == "x") > 1)
    assert model.feature_importances_ == pytest.approx([0.45, 0.55], abs=0.1)
    np.testing.assert_allclose(model.tree_.compute_feature_importances(), model.feature_importances_)
