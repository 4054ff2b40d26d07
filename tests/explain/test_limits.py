"""The explaining tools at their limits: huge targets, too few rows, and options that do not fit the model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jitree

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(150, 3)), columns=["signal", "noise", "more noise"])
Y = np.exp(X["signal"].to_numpy())
LABELS = np.where(Y > 1, "yes", "no")


def test_calibrate_needs_two_classes():
    model = jitree.DecisionTreeClassifier().fit(X, ["same"] * 150)
    with pytest.raises(ValueError, match="two classes or more, but the model knows only 'same'"):
        jitree.calibrate(model, X + 1, ["same"] * 150)


def test_intervals_need_enough_rows():
    model = jitree.DecisionTreeRegressor(max_depth=2).fit(X, Y)
    with pytest.raises(ValueError, match=r"Too few rows: calibrate needs \d+, and has 3"):
        jitree.calibrate(model, X[:3], Y[:3])


@pytest.mark.parametrize("metric", ["error", "brier"])
def test_importance_needs_rows_that_the_trees_left_out(metric):
    forest = jitree.RandomForestClassifier(3, replace=False, max_samples=1.0).fit(X, LABELS)
    with pytest.raises(ValueError, match="needs out-of-bag rows"):
        jitree.oob_importance(forest, X, LABELS, metric=metric)


def test_selection_by_auc_with_a_count_of_columns():
    forest = jitree.RandomForestClassifier(20, max_features=2)
    table = jitree.select_features(forest, X, LABELS, metric="auc", n_repeats=19)
    assert table["selected"].tolist() == [True, False, False]
    assert table.loc["signal", "p_value"] == pytest.approx(1 / 20)


def test_reasons_refuse_a_target_that_the_values_lack():
    classes = jitree.shap_values(jitree.DecisionTreeClassifier().fit(X, LABELS), X[:2])
    with pytest.raises(ValueError, match="must be one of 'no', 'yes'; got 'maybe'"):
        classes.reasons(target="maybe")
    numbers = jitree.shap_values(jitree.DecisionTreeRegressor().fit(X, Y), X[:2])
    with pytest.raises(ValueError, match="no target to choose"):
        numbers.reasons(target=0)


def test_a_reason_shows_an_infinite_value():
    model = jitree.DecisionTreeRegressor(max_depth=1).fit(X, Y)
    reasons = jitree.shap_values(model, X[:1].assign(signal=np.inf)).reasons(1)
    assert reasons[["column", "value"]].to_numpy().tolist() == [["signal", np.inf]]


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning")  # the squared error in `history_` is beyond a float
def test_partial_dependence_of_boosted_trees_on_huge_targets(loss):
    """The sum of these predictions overflows, though their mean does not."""
    model = jitree.BoostedTreesRegressor(n_estimators=5, loss=loss, random_state=0).fit(X, Y * 1e306)
    table = jitree.partial_dependence(model, X, "signal", n_points=4)
    expected = [np.mean(model.predict(X.assign(signal=value)) / 1e306) for value in table.index]
    assert_allclose(table["prediction"] / 1e306, expected)
