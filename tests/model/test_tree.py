"""`Tree`, as users read it."""

import copy
import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

import jitree
from tests.support.everyone import each, make, shares_missing_rows
from tests.support.versions import recent_sklearn


def table(rng, n_rows=400):
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "z": rng.normal(size=n_rows)})
    X["town"] = pd.Series(rng.choice(["Ayr", "Bath", "Cork", "Derry"], n_rows), dtype=object)
    X["code"] = pd.Categorical(np.where(X["town"] < "C", 30, rng.choice([20, 10], n_rows)))
    y = (X["x"] + X["z"] + X["town"].isin(["Ayr", "Cork"]) > 0.5) * 1
    return X.mask(rng.random(X.shape) < 0.1), y


def child_for(test, row):
    """By nothing but what the docstrings of `NodeTest`, `Term` and `Surrogate` say."""
    x = row[test.column]
    if test.kind == "oblique":
        known = [term for term in test.terms if not pd.isna(row[term.column])]
        x = sum(
            t.weight * ((row[t.column] if t.category is None else row[t.column] == t.category) - t.centre)
            for t in known
        )
    if not pd.isna(x):
        if test.kind == "multiway":
            return test.children[test.categories.index(x)]
        return test.children[x not in test.categories if test.kind == "subset" else int(x > test.threshold)]
    for other in test.surrogates:
        x = row[other.column]
        listed = other.left + other.right
        if not pd.isna(x) and (x in listed or not listed):
            return test.children[x in other.right if listed else (x > other.threshold) != other.flipped]
    return test.children[test.missing_branch]


@each()
def test_the_tests_route_the_users_own_values_as_the_model_does(kind, rng):
    X, y = table(rng)
    model = make(kind).fit(X, y)
    X = X.dropna() if shares_missing_rows(kind) else X
    tree = pickle.loads(pickle.dumps(getattr(model, "estimators_", [model])[0].tree_))
    for row, end in zip(X.itertuples(index=False), model.apply(X).reshape(len(X), -1)[:, 0], strict=True):
        node = 0
        while test := tree.test(node):
            node = child_for(test, row)
        assert node == end


def test_a_test_is_read_only_and_a_node_must_exist(rng):
    tree = make("DecisionTreeClassifier", max_depth=1).fit(*table(rng)).tree_
    assert isinstance(tree.test(np.int64(0)), jitree.NodeTest) and tree.test(1) is None
    with pytest.raises(dataclasses.FrozenInstanceError):
        tree.test(0).threshold = 1.0
    for node in (-1, 3, 0.0):
        with pytest.raises(ValueError, match="from 0 to 2"):
            tree.test(node)


def test_reading_a_tree_in_a_loop_derives_its_statistics_once(rng):
    model = make("DecisionTreeRegressor").fit(*table(rng))
    assert model.tree_.value is model.tree_.value


def test_a_tree_that_format_1_pickled_on_its_own_opens():
    tree = pickle.loads((Path(__file__).parents[1] / "stored" / "bare-tree-1.pickle").read_bytes())
    twin = jitree.DecisionTreeClassifier().fit(*jitree.datasets.load("play_tennis")).tree_
    assert type(tree) is jitree.Tree and tree.test(0).categories == (0,)  # it has codes, and no names for them
    for field in ("feature", "threshold", "children_right", "value", "impurity", "missing_go_to_left"):
        assert_array_equal(getattr(tree, field), getattr(twin, field))


def assert_read_only(tree):
    arrays = {name: getattr(tree, name, None) for name in dir(tree) if not name.startswith("_")}
    arrays = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    assert len(arrays) >= 8
    for name, array in arrays.items():
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 9
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)
        with pytest.raises(AttributeError, match="read-only"):
            setattr(tree, name, array.copy())


@each()
def test_no_array_of_a_tree_can_be_edited(kind, rng, tmp_path):
    model = make(kind, ccp_alpha=0.002).fit(*table(rng))
    jitree.save(model, tmp_path / "model")
    for own in (model, jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        tree = getattr(own, "estimators_", [own])[0].tree_
        for same in (tree, copy.deepcopy(tree), pickle.loads(pickle.dumps(tree))):
            assert_read_only(same)


def test_an_imported_tree_shares_nothing_with_the_original(rng):
    X = rng.normal(size=(50, 2))
    original = DecisionTreeClassifier(random_state=0).fit(X, X[:, 0] > 0)
    model = jitree.from_sklearn(original)
    original.tree_.threshold[0] = 9
    original.tree_.value[:] = 0
    assert_read_only(model.tree_)
    assert_array_equal(model.predict(X), X[:, 0] > 0)


@each(among=["DecisionTreeClassifier", "RandomForestClassifier"])
def test_the_arrays_that_calls_return_are_the_callers_own(kind, rng):
    X, y = table(rng)
    model = make(kind).fit(X, y)

    def results():
        shap = jitree.shap_values(model, X[:5])
        samples = getattr(model, "estimators_samples_", [])
        answers = model.predict_proba(X[:5]), model.predict_proba_one(X.iloc[0]), model.predict(X), model.apply(X)
        return [*answers, model.feature_importances_, shap.values, shap.base_values, *samples]

    before = copy.deepcopy(results())
    for array in results():
        array[:] = 7
    np.testing.assert_equal(results(), before)


@pytest.mark.parametrize(("setting", "expected"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)])
@recent_sklearn
def test_sparse_results_follow_scikit_learns_setting(setting, expected, rng):
    X, y = table(rng, 50)
    forest = make("RandomForestClassifier").fit(X, y)
    with sklearn.config_context(sparse_interface=setting):
        results = [forest.decision_path(X)[0], forest[0].decision_path(X)]
        results += [jitree.proximity(forest, X, n_neighbors) for n_neighbors in (3, None)]
    assert set(map(type, results)) == {expected}
