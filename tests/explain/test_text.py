"""The views and explanations of a model with free text go by its column, or on request by its words."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitree
from tests.support.reviews import reviews

pytestmark = pytest.mark.filterwarnings("error")

X, Y = reviews(np.random.default_rng(0), 500)
BROKEN = 'review has "broken"'


@pytest.fixture(scope="module")
def forest():
    return jitree.RandomForestClassifier(40, max_features=None, oob_score=True, random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def tree():
    return jitree.DecisionTreeClassifier(random_state=0).fit(X, Y)


def test_a_tree_reads_in_words(tree):
    assert jitree.export_text(tree).splitlines()[0] == '|--- review does not have "broken"'
    assert BROKEN in jitree.export_rules(tree, X, Y).to_numpy()
    assert "broken" in jitree.export_svg(tree, highlight=X.iloc[0])
    assert "broken" in jitree.export_graphviz(tree)
    assert jitree.explain_node(tree, X, Y).index[0].startswith("review")


def test_shap_values_and_reasons(forest):
    result = jitree.shap_values(forest, X[:50])
    assert result.feature_names == ["review", "price"]
    assert_allclose(result.base_values + result.values.sum(axis=1), forest.predict_proba(X[:50]), atol=1e-12)
    assert_array_equal(pickle.loads(pickle.dumps(result)).display_data[:, 0], X["review"][:50])
    assert X["review"][60].encode() not in pickle.dumps(result)
    row = int(np.flatnonzero(X["review"].str.contains("broken"))[0])
    assert result.reasons(1).loc[(row, 1), ["column", "value"]].tolist() == ["review", X["review"][row]]
    assert_allclose(jitree.shap_values(forest, X.iloc[row].to_dict()).values, result.values[[row]])

    by_word = jitree.shap_values(forest, X[:50], by="feature")
    assert BROKEN in by_word.feature_names
    assert_allclose(by_word.values[:, :-1].sum(axis=1), result.values[:, 0], atol=1e-12)


def test_importances(forest):
    assert forest.feature_importances_.argmax() == 0
    assert jitree.oob_importance(forest, X, Y).index.tolist() == ["review", "price"]
    assert BROKEN in jitree.oob_importance(forest, X, Y, by="feature").index[:2]
    assert jitree.select_features(forest, X, Y)["selected"].all()


def test_partial_dependence(forest):
    by_words = jitree.partial_dependence(forest, X[:80], "review")[True]
    assert by_words["broken"] == pytest.approx(forest.predict_proba(X[:80].assign(review="broken"))[:, 1].mean())
    assert by_words.iloc[-1] == pytest.approx(forest.predict_proba(X[:80].assign(review=None))[:, 1].mean())
    by_flag = jitree.partial_dependence(forest, X, BROKEN)[True]
    assert by_flag[True] > by_flag[False]
    both = jitree.partial_dependence(forest, X[:80], ["review", "price"], n_points=2)[True]
    assert both["late"].iloc[-1] > both["late"].iloc[0]


def test_charts(forest):
    labels = [label.get_text() for label in jitree.plot.partial_dependence(forest, X, "review").get_yticklabels()]
    assert "broken" in labels
    assert jitree.plot.explanation(forest, X.iloc[0]).get_yticklabels()
    assert jitree.plot.decision_regions(forest, X, Y).get_xlabel().startswith("review")
    with pytest.raises(ValueError, match="'review' is text"):
        jitree.plot.decision_regions(forest, X, Y, ["review", "price"])
    plt.close("all")


def test_the_report_knows_the_training_table(forest, tree):
    page = jitree.report(forest, X, Y)
    assert "Out-of-bag quality" in page
    assert "broken" in page
    assert X["review"][0] not in page
    assert "Training" in jitree.report(tree, X, Y)


def test_calibration_knows_the_training_rows_and_keeps_no_text(forest):
    calibrated = jitree.calibrate(forest, X, Y)
    assert X["review"][0].encode() not in pickle.dumps(calibrated)
    booster = jitree.BoostedTreesClassifier(n_estimators=20, random_state=0).fit(X, Y)
    with pytest.raises(ValueError, match="rows"):
        jitree.calibrate(booster, X[:-1], Y[:-1])
    assert X["review"][0].encode() not in pickle.dumps(jitree.calibrate(booster, X, Y))
    new_rows = reviews(np.random.default_rng(1), 300)
    assert jitree.calibrate(booster, *new_rows).score(*new_rows) > 0.95


def test_tuning():
    assert jitree.tune(jitree.RandomForestClassifier(10, random_state=0), X, Y).score(X, Y) > 0.95
