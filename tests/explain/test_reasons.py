"""The reasons for a class all speak for it, with one sign in trees, forests and boosted trees."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jitree

MODELS = {
    "tree": lambda: jitree.DecisionTreeClassifier(min_samples_leaf=20),
    "forest": lambda: jitree.RandomForestClassifier(30, min_samples_leaf=5, random_state=0),
    "boosted": lambda: jitree.BoostedTreesClassifier(n_estimators=40, random_state=0),
}


def applicants(seed=0):
    """Return rows, and a risk that a and b raise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(1000, 5)), columns=list("abcde"))
    return X, X["a"] + rng.normal(size=1000) + X["b"]


@pytest.mark.parametrize("kind", MODELS)
def test_a_favourable_factor_is_no_reason_for_a_default(kind):
    X, risk = applicants()
    model = MODELS[kind]().fit(X, np.where(risk > 1.5, "default", "repaid"))
    result = jitree.shap_values(model, pd.DataFrame([[4.0, -1, 0, 0, 0], [3, 1, 0, 0, 0]], columns=X.columns))
    against = result.reasons(3, target="default").loc[0]
    assert against["column"].iloc[0] == "a" and "b" not in against["column"].tolist()
    assert result.reasons(1, target="repaid").loc[0, "column"].tolist() == ["b"]
    column, _, effect, output = result.reasons(1).loc[1, 1]
    assert (column, output) == ("a", "default") and effect > 0


@pytest.mark.parametrize("kind", MODELS)
def test_reasons_follow_the_threshold(kind):
    X, risk = applicants()
    new, new_risk = applicants(1)
    model = jitree.calibrate(MODELS[kind]().fit(X, risk > 1.5), new, new_risk > 1.5, threshold=0.1)
    outputs = jitree.shap_values(model, new).reasons(1)["output"].droplevel("rank")
    assert outputs.tolist() == model.predict(new)[outputs.index].astype(str).tolist()
    assert np.sum((outputs == "True") & (model.predict_proba(new)[outputs.index, 1] < 0.5)) > 50


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("edges", [[1.5], [-1, 1]])
def test_the_reasons_for_any_class_are_its_positive_shap_values(kind, edges):
    X, risk = applicants()
    model = MODELS[kind]().fit(X, np.digitize(risk, edges))
    result = jitree.shap_values(model, X[:50])
    by_class = result.values if result.values.ndim == 3 else np.stack([-result.values, result.values], axis=2)
    for label in model.classes_:
        reasons = result.reasons(5, target=label)
        listed = np.zeros((50, 5))
        listed[reasons.index.get_level_values("row"), X.columns.get_indexer(reasons["column"])] = reasons["effect"]
        np.testing.assert_allclose(listed, np.maximum(by_class[:, :, label], 0), atol=1e-11)
        assert reasons["effect"].groupby("row").is_monotonic_decreasing.all()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_row_may_have_no_reason(form):
    tree = jitree.DecisionTreeClassifier().fit([[0.5], [1.5]], ["no", "yes"])
    reasons = jitree.shap_values(tree, form([[0.5]])).reasons(target="yes")
    assert reasons.empty and list(reasons) == ["column", "value", "effect", "output"]
