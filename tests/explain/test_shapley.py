import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.exceptions import NotFittedError

import jitree
from jitree.explain import quadrature
from tests.explain.cases import MODELS, fit, messy_table


def answers(model, X):
    if hasattr(model, "decision_function"):  # boosted trees add up on the margin
        return model.decision_function(X)
    if not hasattr(model, "classes_"):
        return model.predict(X)
    shares = model.predict_proba(X)
    return np.hstack(shares) if isinstance(shares, list) else shares


def assert_adds_up(model, X, atol=1e-12):
    found = jitree.shap_values(model, X)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), answers(model, X), rtol=0, atol=atol)
    return found


@pytest.mark.parametrize("name", MODELS)
def test_every_model_adds_up_and_gives_a_constant_column_nothing(name):
    model, X, _ = fit(name)
    found = assert_adds_up(model, X)
    assert found.feature_names == list(X.columns)
    assert not found.values[:, X.columns.get_loc("constant")].any()
    assert np.abs(found.values).reshape(len(X), X.shape[1], -1).mean(axis=(0, 2)).argmax() < 2


@pytest.mark.parametrize(
    ("original", "target"),
    [
        (tree.DecisionTreeRegressor(), "number"),
        (tree.DecisionTreeClassifier(), "two classes"),
        (ensemble.RandomForestClassifier(18), "four classes"),
        (ensemble.ExtraTreesRegressor(3), "two numbers"),
    ],
)
def test_values_and_shapes_equal_the_shap_packages(original, target):
    import shap

    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 40)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + rng.normal(size=len(X))
    y = {"number": y, "two classes": y > 0, "four classes": np.digitize(y, [-1, 0, 1])}.get(target, np.c_[y, y**2])
    original.set_params(random_state=0).fit(X, y, rng.random(len(X)))
    expected = shap.TreeExplainer(original)(X[:37])
    found = jitree.shap_values(jitree.from_sklearn(original), X[:37]).to_explanation()
    assert isinstance(found, shap.Explanation)
    np.testing.assert_allclose(found.values, expected.values, atol=1e-10, strict=True)
    np.testing.assert_allclose(found.base_values, expected.base_values, atol=1e-10, strict=True)


def test_an_explanation_shows_the_users_values_and_can_be_sliced_by_class():
    model, X, _ = fit("forest of classes")
    explanation = jitree.shap_values(model, X.iloc[:20, ::-1]).to_explanation()
    assert explanation[:, :, "high"].values.shape == (20, X.shape[1])
    assert explanation.display_data[:, 1].tolist() == X["colour"][:20].fillna("missing").tolist()


def test_threads_and_batches_change_no_bit():
    X, y = messy_table()
    forest = jitree.RandomForestRegressor(35, random_state=0, n_jobs=1).fit(X, y)
    alone = jitree.shap_values(forest, X).values
    np.testing.assert_array_equal(jitree.shap_values(forest.set_params(n_jobs=2), X).values, alone)
    np.testing.assert_array_equal(jitree.shap_values(forest, X[40:43]).values, alone[40:43])


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_several_outputs_with_different_numbers_of_classes(voting):
    X, y = messy_table()
    targets = pd.DataFrame({"sign": y > 0, "band": np.digitize(y, [-1, 1]), "same": 1})
    forest = jitree.RandomForestClassifier(4, min_samples_leaf=4, voting=voting, random_state=0)
    found = assert_adds_up(forest.fit(X, targets), X)
    assert found.output_names == ["sign=False", "sign=True", "band=0", "band=1", "band=2", "same=1"]


def test_a_sparse_table_gives_the_dense_values():
    X = sparse.random_array((200, 30), density=0.2, format="csr", random_state=0)
    forest = jitree.RandomForestRegressor(3, random_state=0).fit(X, X.sum(axis=1))
    assert forest[0].get_depth() > 5
    np.testing.assert_array_equal(assert_adds_up(forest, X).values, jitree.shap_values(forest, X.toarray()).values)


def test_a_path_of_hundreds_of_columns_keeps_its_digits():
    X = np.eye(600)
    model = jitree.DecisionTreeClassifier().fit(X, np.arange(600) % 2)
    assert model.get_depth() == 300
    assert_adds_up(model, X[::60])


@pytest.mark.parametrize("n", [8, 16, 200])
def test_the_quadrature_is_exact_and_ignores_scipys_last_bits(n, monkeypatch):
    roots, weights = quadrature.legendre_rule(n)
    powers = np.arange(0, 2 * n, 2)
    np.testing.assert_allclose(weights @ roots[:, None] ** powers, 2 / (powers + 1), rtol=1e-12)
    monkeypatch.setattr(quadrature, "roots_legendre", lambda n: (roots + 3e-16, None))
    np.testing.assert_array_equal(quadrature.legendre_rule(n), (roots, weights))


def test_a_large_offset_in_the_target_costs_no_digits():
    X, y = messy_table()
    y = (y * 4).round()
    near, far = (jitree.DecisionTreeRegressor(max_depth=2).fit(X, y + offset) for offset in (0, 2.0**30))
    np.testing.assert_allclose(jitree.shap_values(far, X).values, jitree.shap_values(near, X).values, atol=1e-6)


def test_a_refit_is_explained_afresh():
    X, y = messy_table()
    model = jitree.DecisionTreeRegressor()
    for target in y, -y, 0 * y:
        assert_adds_up(model.fit(X, target), X)


def test_what_cannot_be_explained_is_refused():
    X, y = messy_table()
    with pytest.raises(TypeError, match="from_sklearn"):
        jitree.shap_values(tree.DecisionTreeRegressor(), X)
    with pytest.raises(NotFittedError):
        jitree.shap_values(jitree.DecisionTreeRegressor(), X)
    with pytest.raises(ValueError, match="colour"):
        jitree.shap_values(jitree.DecisionTreeRegressor().fit(X, y), X.drop(columns="colour"))
