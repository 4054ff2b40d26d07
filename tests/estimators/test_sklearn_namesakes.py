"""Every parameter, method and attribute of scikit-learn's trees and forests, with the same meaning."""

import inspect
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.utils import get_tags

import jitree
from tests.support.everyone import NAMES, answers, classifies, each, has, is_forest, make, problem
from tests.support.versions import recent_sklearn

THEIRS = {name: getattr(module, name) for module in (tree, ensemble) for name in NAMES if hasattr(module, name)}
OTHER_DEFAULTS = {"verbose": None, "categorical_features": "from_dtype"}


@each(among=THEIRS)
def test_parameters_methods_and_attributes_are_all_there(kind):
    ours = getattr(jitree, kind)()
    theirs = THEIRS[kind]()
    defaults = theirs.get_params()
    assert {name: ours.get_params()[name] for name in defaults} == {
        name: OTHER_DEFAULTS.get(name, value) for name, value in defaults.items()
    }
    X, y = problem(kind, 40)
    for model in (ours, theirs):
        model.set_params(**{"n_estimators": 30, "bootstrap": True, "oob_score": True} if is_forest(kind) else {})
        model.fit(X, y)
    # These hold constructor arguments of scikit-learn's base classes, which the estimator itself does not take.
    inherited = {"estimator", "estimator_params", "class_weight"} - defaults.keys()
    for name in (name for name in dir(theirs) if not name.startswith("_") and name not in inherited):
        found = getattr(ours, name)
        expected = getattr(theirs, name)
        if inspect.ismethod(expected):
            wanted = list(inspect.signature(expected).parameters)
            assert list(inspect.signature(found).parameters)[: len(wanted)] == wanted, name
        elif name.endswith("_") and not name.startswith("estimator"):
            assert np.shape(found) == np.shape(expected), name


CHANGES = [
    {"criterion": "entropy"},
    {"criterion": "log_loss"},
    {"criterion": "absolute_error"},
    {"criterion": "poisson"},
    {"max_depth": 2},
    {"min_samples_split": 20},
    {"min_samples_split": 0.3},
    {"min_samples_leaf": 9},
    {"min_samples_leaf": 0.1},
    {"min_weight_fraction_leaf": 0.1},
    {"max_leaf_nodes": 5},
    {"min_impurity_decrease": 0.01},
    {"ccp_alpha": 0.015},
    {"class_weight": "balanced"},
    {"class_weight": {0: 5}},
    {"monotonic_cst": [1, -1, 0, 0]},
]
RANDOM_CHANGES = [
    {"splitter": "random"},
    {"max_features": 1},
    {"max_features": 0.75},
    {"max_features": 2, "random_state": 1},
    {"n_estimators": 2},
    {"bootstrap": False},
    {"bootstrap": True, "max_samples": 0.5},
    {"bootstrap": True, "max_samples": 30},
    {"bootstrap": True, "class_weight": "balanced_subsample", "max_depth": 2},
]


def applicable(kind, changes):
    """The changes that scikit-learn's estimator accepts."""
    for change in changes:
        try:
            THEIRS[kind](**change)._validate_params()
        except (TypeError, ValueError):
            continue
        yield change


def positive_problem(kind):
    X, y = problem(kind, 200)
    X = X.astype(np.float32)
    return X, ((X[:, 0] + X[:, 1] ** 2 > 1.5) ^ (np.arange(200) % 9 == 0)) * 1 if classifies(kind) else np.exp(y)


@each(among=THEIRS)
def test_no_parameter_is_ignored(kind):
    X, y = positive_problem(kind)
    asked = problem(kind, seed=1)[0]
    for change in applicable(kind, CHANGES + RANDOM_CHANGES):
        *context, (name, value) = change.items()
        before = make(kind, **dict(context))
        if before.get_params()[name] != value:
            after = make(kind, **change)
            assert not np.array_equal(answers(before.fit(X, y), asked), answers(after.fit(X, y), asked)), change


@each(among=["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_parameters_mean_the_same(kind):
    X, y = positive_problem(kind)
    weights = np.random.default_rng(0).random(200) + 0.5  # so that no two cuts tie
    for change in applicable(kind, CHANGES):
        change = {"max_depth": 4} | change
        ours = make(kind, **change).fit(X, y, weights)
        theirs = THEIRS[kind](**change, random_state=0)
        assert_allclose(answers(ours, X), answers(theirs.fit(X, y, weights), X), atol=1e-9, err_msg=str(change))


@each(among=["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_methods_mean_the_same(kind):
    X, y = positive_problem(kind)
    weights = np.random.default_rng(0).random(200) + 0.5
    options = {"max_depth": 3, "min_samples_leaf": 10}
    for target in (y, np.column_stack([y, np.digitize(X[:, 2], [-1, 1])])):
        ours, theirs = (model.fit(X, target, weights) for model in (make(kind, **options), THEIRS[kind](**options)))
        assert_allclose(ours.predict(X, check_input=False), theirs.predict(X))
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
        assert_array_equal(ours.decision_path(X).sum(axis=1), theirs.decision_path(X).sum(axis=1))
        for field in ("value", "impurity", "n_node_samples", "weighted_n_node_samples"):
            found, expected = (getattr(model.tree_, field)[model.apply(X)] for model in (ours, theirs))
            assert_allclose(found, expected, atol=1e-9, err_msg=field)
        depths = [model.tree_.compute_node_depths()[model.apply(X)] for model in (ours, theirs)]
        assert_array_equal(*depths)
        assert_allclose(*(model.tree_.compute_feature_importances(False) for model in (ours, theirs)), atol=1e-12)
        for method in ("get_depth", "get_n_leaves"):
            assert getattr(ours, method)() == getattr(theirs, method)()
        found, expected = (model.cost_complexity_pruning_path(X, target, weights) for model in (ours, theirs))
        assert_allclose(found.ccp_alphas, expected.ccp_alphas, atol=1e-12)
        assert_allclose(found.impurities, expected.impurities, atol=1e-12)


@each(lambda kind: is_forest(kind) and classifies(kind), THEIRS)
@recent_sklearn
def test_a_balanced_forest_evens_out_the_sample_weights_too(kind):
    X, y = problem(kind)
    for forest in (make(kind), THEIRS[kind](n_estimators=1)):
        forest.set_params(bootstrap=False, class_weight="balanced").fit(X, y, 1 + 5 * y)
        assert_allclose(forest[0].tree_.value[0], 0.5)


@each(among=NAMES)
def test_sparse_input_equals_dense_or_is_refused(kind):
    X, y = problem(kind)
    if not get_tags(make(kind)).input_tags.sparse:
        with pytest.raises((TypeError, ValueError), match=r"[Ss]parse"):
            make(kind).fit(sparse.csr_array(X), y)
        return
    X[abs(X) < 0.8] = 0
    expected = answers(make(kind).fit(X, y), X + (X != 0) * 0.1)
    for form in (sparse.csr_matrix, sparse.csc_array, sparse.coo_array):
        assert_allclose(answers(make(kind).fit(form(X), y), form(X + (X != 0) * 0.1)), expected, atol=1e-12)


@each(has("monotonic_cst"), NAMES)
def test_constraints_hold(kind):
    X, y = problem(kind)
    model = make(kind, monotonic_cst=[1, -1, 0, 0]).fit(X, y)
    before = answers(model, X).reshape(len(X), -1)[:, -1]
    for shift in ([0.3, 0, 0, 0], [0, -0.3, 0, 0]):
        assert (answers(model, X + shift).reshape(len(X), -1)[:, -1] >= before - 1e-12).all()


@each(is_forest)
def test_a_forest_is_its_trees(kind):
    X, y = problem(kind)
    forest = make(kind, n_estimators=25, bootstrap=True, oob_score=True).fit(X, y)
    each_tree = np.array([answers(member, X) for member in forest.estimators_])
    assert_allclose(answers(forest, X), each_tree.mean(axis=0), atol=1e-12)
    assert_array_equal(forest.apply(X).T, [member.apply(X) for member in forest])
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[1] : starts[2]] != forest[1].decision_path(X)).nnz == 0
    unseen = np.array([~np.isin(np.arange(len(X)), rows) for rows in forest.estimators_samples_])
    assert [member.tree_.n_node_samples[0] for member in forest] == (~unseen).sum(axis=1).tolist()
    found = forest.oob_decision_function_ if classifies(kind) else forest.oob_prediction_
    assert_allclose(found, [each_tree[unseen[:, row], row].mean(axis=0) for row in range(len(X))], atol=1e-12)
    assert forest.set_params(oob_score=lambda truth, _: truth.sum()).fit(X, y).oob_score_ == y.sum()


@each(is_forest)
def test_a_warm_start_equals_one_fit(kind):
    X, y = problem(kind)
    forest = make(kind, n_estimators=2, warm_start=True).fit(X, y).set_params(n_estimators=5).fit(X, y)
    assert_array_equal(answers(forest, X), answers(make(kind, n_estimators=5).fit(X, y), X))
    with pytest.warns(UserWarning, match="without increasing"):
        forest.fit(X, y)
    with pytest.raises(ValueError, match="n_estimators=1"):
        forest.set_params(n_estimators=1).fit(X, y)


def test_a_warm_start_on_other_samples_has_no_sound_oob_score():
    X, y = problem("RandomForestRegressor")
    for arguments in [(X[1:], y[1:]), (X, y, np.arange(len(y)) % 7 + 1)]:
        forest = jitree.RandomForestRegressor(30, oob_score=True, warm_start=True, random_state=0).fit(X, y)
        with warnings.catch_warnings(action="error"):
            forest.set_params(n_estimators=31).fit(X, y)
        with pytest.raises(ValueError, match="out-of-bag rows are not known"):
            forest.set_params(n_estimators=32).fit(*arguments)


@each(among=["DecisionTreeClassifier", "DecisionTreeRegressor"])
@recent_sklearn
def test_random_combinations_grow_scikit_learns_tree(kind):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, y = positive_problem(kind)
        weights = (rng.random(200) + 0.2) * (rng.random(200) > rng.choice([0, 0.3]))
        options = {
            name: value for change in applicable(kind, CHANGES) if rng.random() < 0.2 for name, value in change.items()
        }
        options = {"max_depth": 3, "min_samples_leaf": 4} | options
        if seed % 3 == 1:
            X[rng.random(X.shape) < 0.15] = np.nan
        elif seed % 3 == 2:
            X = sparse.csr_matrix(X * (abs(X) > 0.6))
        ours = make(kind, **options).fit(X, y, weights)
        theirs = THEIRS[kind](**options, random_state=0).fit(X, y, weights)
        close = {"atol": 1e-9, "err_msg": f"{seed}: {options}"}
        assert_allclose(answers(ours, X)[weights > 0], answers(theirs, X)[weights > 0], **close)
        for field in ("value", "impurity", "weighted_n_node_samples"):
            # Rounding makes scikit-learn split some pure nodes, so those are left out.
            impure = (getattr(model.tree_, field)[model.tree_.impurity > 1e-9] for model in (ours, theirs))
            assert_allclose(*(np.sort(figures, axis=None) for figures in impure), **close)


def test_the_refused_combinations_are_named():
    X, y = problem("RandomForestClassifier")
    for options, table, target, message in [
        ({"max_bins": 8}, sparse.csr_array(X), y, "max_bins.*sparse"),
        ({"missing": "surrogate"}, sparse.csr_array(X), y, "surrogate.*sparse|[Ss]parse.*surrogate"),
        ({"missing": "surrogate", "monotonic_cst": [1, 0, 0, 0]}, X, y, "surrogate.*monotonic_cst"),
        ({"monotonic_cst": [1, 0, 0, 0]}, X, np.arange(len(y)) % 3, "multiclass"),
        ({"monotonic_cst": [1], "categorical_features": "all"}, X[:, :1].round(), y, "categories have no order"),
        ({"algorithm": "id3"}, X, np.column_stack([y, y]), "multiple outputs"),
        ({"algorithm": "c45", "max_leaf_nodes": 4}, X, y, "max_leaf_nodes=4.*c45"),
        ({"bootstrap": False, "max_samples": 0.5}, X, y, "max_samples.*bootstrap"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            jitree.RandomForestClassifier(2, **options).fit(table, target)
