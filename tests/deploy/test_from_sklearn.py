import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.exceptions import NotFittedError

import jitree
from jitree.deploy.from_sklearn import unrounded

MODELS = [
    tree.DecisionTreeClassifier(),
    tree.DecisionTreeClassifier(criterion="log_loss", max_leaf_nodes=12),
    tree.DecisionTreeRegressor(criterion="absolute_error"),
    tree.ExtraTreeClassifier(),
    tree.ExtraTreeRegressor(),
    ensemble.RandomForestClassifier(5, min_samples_leaf=3, class_weight="balanced"),
    ensemble.RandomForestRegressor(5, criterion="poisson"),
    ensemble.RandomForestRegressor(5, max_samples=0.5),
    ensemble.ExtraTreesClassifier(5, criterion="entropy"),
    ensemble.ExtraTreesRegressor(5),
]


def data(classify, n_outputs=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4)) * [1, 1e-3, 1e6, 10]
    y = np.abs(X[:, :n_outputs] / X[:, :n_outputs].std(axis=0) + rng.normal(size=(200, n_outputs))) + 0.1
    X[rng.random(X.shape) < [0.2, 0.1, 0, 0]] = np.nan
    return X, (np.array(["a", "b", "c"])[np.minimum(y.astype(int), 2)] if classify else y).squeeze()


def rows_at_thresholds(X, source):
    """Rows a hair either side of where float32 rounding takes a value across a threshold, and rows with gaps."""
    rng = np.random.default_rng(1)
    rows = np.tile(X, (6, 1))
    splits = np.flatnonzero((source.feature >= 0) & np.isfinite(source.threshold))
    for row in rows:
        for node in rng.choice(splits, 3):
            edge = rng.choice([source.threshold[node], unrounded(source.threshold)[node]])
            row[source.feature[node]] = rng.choice([edge, np.nextafter(edge, np.inf), np.nextafter(edge, -np.inf)])
    rows[rng.random(rows.shape) < 0.05] = np.nan
    return rows


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("original", MODELS, ids=lambda model: type(model).__name__)
def test_answers_are_the_originals(original, n_outputs):
    classify = hasattr(original, "predict_proba")
    X, y = data(classify, n_outputs)
    original.set_params(random_state=0).fit(X, y)
    model = jitree.from_sklearn(original)
    first = getattr(original, "estimators_", [original])[0].tree_
    rows = rows_at_thresholds(X, first)
    assert type(model).__name__ == type(original).__name__
    assert_array_equal(model.predict(rows), original.predict(rows))
    if classify:
        assert_array_equal(model.predict_proba(rows), original.predict_proba(rows))
    ours = getattr(model, "estimators_", [model])[0].tree_
    assert_allclose(np.sort(ours.impurity), np.sort(first.impurity), atol=1e-9)
    assert_array_equal(np.sort(ours.n_node_samples), np.sort(first.n_node_samples))
    if original.criterion != "absolute_error":
        assert_allclose(model.feature_importances_, original.feature_importances_, atol=1e-9)


def test_rounding_is_folded_exactly():
    rng = np.random.default_rng(2)
    thresholds = np.append(rng.normal(size=2000) * 10.0 ** rng.integers(-46, 37, 2000), [0.0, 1.0, -1.0, 2.0**24])
    moved = unrounded(thresholds)
    assert (moved.astype(np.float32) <= thresholds).all()
    assert (np.nextafter(moved, np.inf).astype(np.float32) > thresholds).all()
    assert unrounded(np.array([np.inf]))[0] == np.inf


@pytest.mark.parametrize("weighted", [False, True])
def test_a_forest_keeps_names_samples_and_out_of_bag_answers(weighted):
    X, y = data(classify=True)
    frame = pd.DataFrame(X, columns=list("pqrs"))
    original = ensemble.RandomForestClassifier(40, oob_score=True, random_state=0)
    model = jitree.from_sklearn(original.fit(frame, y, np.linspace(1, 2, len(y)) if weighted else None))
    assert_array_equal(model.predict(frame[list("srqp")]), original.predict(frame))
    assert_array_equal(model.estimators_samples_, np.sort(original.estimators_samples_))
    assert model.oob_score_ == original.oob_score_


def test_sparse_rows():
    X = sparse.random(100, 8, 0.3, format="csr", random_state=0)
    original = tree.DecisionTreeRegressor(random_state=0).fit(X, np.arange(100.0))
    assert_array_equal(jitree.from_sklearn(original).predict(X), original.predict(X))


def test_other_models_are_refused():
    with pytest.raises(TypeError, match="GradientBoostingRegressor"):
        jitree.from_sklearn(ensemble.GradientBoostingRegressor())
    with pytest.raises(NotFittedError):
        jitree.from_sklearn(tree.DecisionTreeClassifier())
