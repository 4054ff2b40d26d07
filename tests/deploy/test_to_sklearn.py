import pickle

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import jitree
from tests.support.calendars import orders
from tests.support.everyone import NAMES, answers, each, flat_trees, make, problem
from tests.support.shipped import fitted
from tests.support.versions import recent_sklearn

NAMESAKES = [name for name in NAMES if name.startswith(("Decision", "Extra", "Random"))]


def hard_rows(model, rng):
    """Float32s at and beside every threshold, and gaps."""
    cuts = np.concatenate([tree.threshold[np.isfinite(tree.threshold)] for tree in flat_trees(model)])
    rows = rng.choice(cuts, (500, model.n_features_in_)).astype(np.float32)
    rows = np.nextafter(rows, rows + rng.integers(-1, 2, rows.shape).astype(np.float32))
    return np.where(rng.random(rows.shape) < 0.1, np.float32("nan"), rows)


@recent_sklearn
@each(among=NAMESAKES)
@pytest.mark.parametrize("options", [{}, {"voting": "hard", "min_samples_leaf": 3, "monotonic_cst": [1, 0, 0, 0]}])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_it_agrees_on_every_float32(kind, options, n_outputs, rng):
    X, y = problem(kind)
    X[rng.random(X.shape) < [0, 0.2, 0.2, 0]] = np.nan
    if n_outputs == 2:
        y = np.column_stack([y, np.arange(120) % 3])
        options = options | {"monotonic_cst": None}
    ours = make(kind, **options).fit(X, y)
    theirs = pickle.loads(pickle.dumps(jitree.to_sklearn(ours)))
    rows = hard_rows(ours, rng)
    assert type(theirs).__name__ == kind and type(theirs).__module__.startswith("sklearn")
    assert_array_equal(theirs.apply(rows), ours.apply(rows))
    for one, other in zip(answers(theirs, rows), answers(ours, rows), strict=True):
        assert_allclose(one, other, atol=1e-14)
    assert_allclose(theirs.predict(rows), ours.predict(rows), atol=1e-14)
    if not options.get("voting"):
        assert_allclose(theirs.feature_importances_, ours.feature_importances_, atol=1e-12)
        assert_allclose(jitree.from_sklearn(theirs).predict(rows), ours.predict(rows), atol=1e-14)


@each(among=["DecisionTreeRegressor", "RandomForestClassifier"])
def test_shap_takes_it_with_names_and_booleans(kind, rng):
    X, y = problem(kind)
    X = pd.DataFrame(X.astype(np.float32), columns=list("abcd")).assign(a=X[:, 0] > 0.4, b=X[:, 0] < -0.3)
    ours = make(kind).fit(X, y)
    theirs = jitree.to_sklearn(ours)
    assert theirs.feature_names_in_.tolist() == list("abcd")
    assert_allclose(answers(theirs, X), answers(ours, X))
    assert_allclose(
        shap.TreeExplainer(theirs).shap_values(X.astype(float)), jitree.shap_values(ours, X).values, atol=1e-6
    )


@each(among=["DecisionTreeRegressor", "RandomForestRegressor"])
def test_friedman_mse_goes_to_scikit_learn(kind):
    X = np.arange(8.0)[:, None]
    y = np.arange(8.0) ** 2
    ours = make(kind, criterion="friedman_mse").fit(X, y)
    theirs = jitree.to_sklearn(ours)
    assert_array_equal(theirs.predict(X), ours.predict(X))
    clone(theirs)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("tree", "tests on the categories of 'select'"),
        ("surrogate tree", "surrogate tests"),
        ("oblique forest", "oblique tests"),
        ("id3", "multiway tests"),
        ("boosted means", "boosted trees"),
        ("calibrated two-class forest", "a calibration"),
    ],
)
def test_other_models_are_refused_by_name(kind, cause):
    with pytest.raises(ValueError, match=cause):
        jitree.to_sklearn(fitted(kind))


def test_calendar_features_are_refused_by_their_column_if_a_tree_tests_them():
    X = orders()[0][["placed"]].dropna()

    with pytest.raises(ValueError, match=r"'placed \(weekday\)'.*column 'placed'; fit on.*\{'placed': 'ignore'\}"):
        jitree.to_sklearn(jitree.DecisionTreeClassifier().fit(X, X["placed"].dt.day_of_week >= 5))
    X["size"] = np.arange(len(X))
    model = jitree.DecisionTreeClassifier().fit(X, X["size"] > 99)
    assert jitree.to_sklearn(model).predict(X.assign(placed=0)).tolist() == model.predict(X).tolist()
