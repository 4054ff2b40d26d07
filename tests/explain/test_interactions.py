import numpy as np
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble

import jitree
from tests.support.shipped import awkward, fitted


@pytest.mark.parametrize(
    "kind", [ensemble.RandomForestRegressor, ensemble.RandomForestClassifier, ensemble.GradientBoostingRegressor]
)
def test_they_equal_the_shap_packages(kind, rng):
    X = rng.normal(size=(300, 5)).astype(np.float32)
    theirs = kind(n_estimators=20, random_state=0).fit(X, np.digitize(X[:, 0] * X[:, 1] + X[:, 2], [-0.5, 0.5]))
    ours = jitree.from_sklearn(theirs)
    found = jitree.shap_interactions(ours, X[:40]).values
    assert_allclose(found, shap.TreeExplainer(theirs).shap_interaction_values(X[:40]), atol=1e-10)
    assert_array_equal(jitree.shap_interactions(ours.set_params(n_jobs=1), X[:40]).values, found)


@pytest.mark.parametrize(
    "kind", ["c45 forest", "voting forest", "two outputs", "surrogate tree", "boosted classes", "boosted odds"]
)
def test_they_add_up_to_the_shapley_values(kind):
    model, X = fitted(kind), awkward(9)[0]
    pairs, single = jitree.shap_interactions(model, X), jitree.shap_values(model, X)
    assert_allclose(pairs.values.sum(axis=2), single.values, atol=1e-12)
    assert_array_equal(pairs.values, pairs.values.swapaxes(1, 2))
    assert_array_equal(pairs.base_values, single.base_values)
    assert (pairs.scale, pairs.output_names, pairs.feature_names) == (single.scale, single.output_names, list(X))


def test_what_is_too_large_or_oblique_is_refused(rng):
    X = rng.random((900, 1000))
    with pytest.raises(ValueError, match=r"would take 6\.7 GiB.*at most 536 rows"):
        jitree.shap_interactions(jitree.DecisionTreeRegressor().fit(X[:9], X[:9, 0]), X)
    with pytest.raises(ValueError, match="oblique"):
        jitree.shap_interactions(fitted("oblique tree"), awkward(5)[0])
