"""Parameters and targets that cannot work together are refused by name, and their nearest valid forms work."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import jitree

X = pd.DataFrame({"a": np.arange(30.0) % 7, "b": np.arange(30.0) % 5})
CLASSES = np.arange(30) % 3
TWO_OUTPUTS = np.column_stack([CLASSES, CLASSES % 2])
TWICE = pd.Series([1, -1], ["a", "a"])


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (jitree.RandomForestClassifier(bootstrap=False, oob_score=True), CLASSES, "only available if bootstrap=True"),
        (jitree.RandomForestClassifier(max_samples=2**31), CLASSES, "asks for 2,147,483,648 draws"),
        (jitree.RandomForestClassifier(30, oob_score=True), TWO_OUTPUTS, "multiclass-multioutput"),
        (jitree.DecisionTreeClassifier(pruning="error_based"), TWO_OUTPUTS, "does not support multiple outputs"),
        (jitree.DecisionTreeClassifier(class_weight={0: 2}), TWO_OUTPUTS, "should be a list of dicts"),
        (jitree.DecisionTreeClassifier(), sparse.csr_matrix(TWO_OUTPUTS), r"pass y.toarray\(\)"),
        (jitree.DecisionTreeRegressor(criterion="poisson"), CLASSES - 1, "negative"),
        (jitree.DecisionTreeRegressor(criterion="poisson"), CLASSES * 0, "not positive"),
        (jitree.DecisionTreeRegressor(monotonic_cst=[1, 0]), TWO_OUTPUTS, "not supported with multiple outputs"),
        (jitree.DecisionTreeRegressor(monotonic_cst=[1]), CLASSES, r"shape \(1,\) but X has 2 features"),
        (jitree.DecisionTreeRegressor(monotonic_cst=TWICE), CLASSES, "monotonic_cst.*'a'"),
        (jitree.IsolationForest(max_samples=1.5), None, "max_samples=1.5 is a share of the rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_fit_says_why_and_leaves_the_model_unfitted(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "n_features_in_")


def test_pruning_cannot_set_aside_the_only_row():
    with pytest.raises(ValueError, match="only 1 sample"):
        jitree.DecisionTreeRegressor(pruning="reduced_error").fit(X[:1], [1.0])


def test_a_warm_start_cannot_add_a_class():
    forest = jitree.RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, CLASSES % 2)
    before = forest.predict_proba(X)
    with pytest.raises(ValueError, match="warm_start cannot add classes"):
        forest.set_params(n_estimators=5).fit(X, CLASSES)
    assert_array_equal(forest.predict_proba(X), before)


def test_a_warm_start_cannot_remove_isolation_trees():
    forest = jitree.IsolationForest(5, warm_start=True, random_state=0).fit(X)
    with pytest.raises(ValueError, match="n_estimators=4 must be at least 5"):
        forest.set_params(n_estimators=4).fit(X)
    assert [columns.tolist() for columns in forest.estimators_features_] == [[0, 1]] * 5


def test_an_isolation_sample_larger_than_the_table_is_the_whole_table():
    with pytest.warns(UserWarning, match=r"max_samples \(99\) is greater than the number of rows \(30\)"):
        forest = jitree.IsolationForest(5, max_samples=99, random_state=0).fit(X)
    whole = jitree.IsolationForest(5, max_samples=30, random_state=0).fit(X)
    assert forest.max_samples_ == 30
    assert_array_equal(forest.score_samples(X), whole.score_samples(X))


def test_tune_needs_a_value_for_each_parameter():
    with pytest.raises(ValueError, match="no values for 'max_depth'"):
        jitree.tune(jitree.RandomForestClassifier(3), X, CLASSES, grid={"max_depth": []})


def test_tune_never_chooses_a_forest_with_no_out_of_bag_rows():
    forest = jitree.RandomForestClassifier(20, replace=False, random_state=0)
    tuned = jitree.tune(forest, X, CLASSES, grid={"max_samples": [0.5, 1.0]})
    errors = tuned.tuning_.groupby("max_samples")["error"].min()
    assert tuned.max_samples == 0.5
    assert errors[0.5] < errors[1.0] == np.inf
