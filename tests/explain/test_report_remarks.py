"""The remarks with which a report qualifies its figures."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import jitree

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["signal", "noise"])
Y = X["signal"] > 0
FOLDS = "grown on three folds"
CALIBRATED = "only a test table can check that"


def test_an_imported_model_does_not_know_its_training_rows():
    model = jitree.from_sklearn(DecisionTreeClassifier(max_depth=2).fit(X, Y))
    assert "no record of its training rows" in jitree.report(model, X, Y)


def test_unless_its_leaves_counts_give_them_away():
    y = np.random.default_rng(1).random(len(X)) < 0.5
    model = jitree.from_sklearn(DecisionTreeClassifier().fit(X, y))
    assert "Training rows:" in jitree.report(model, X, y)
    assert "Training rows:" not in jitree.report(model, -X, y)


def test_out_of_bag_figures_say_if_they_were_calibrated():
    forest = jitree.RandomForestClassifier(20, max_depth=2, random_state=0).fit(X, Y)
    plain = jitree.report(forest, X, Y)
    assert CALIBRATED not in plain and FOLDS not in plain
    assert CALIBRATED in jitree.report(jitree.calibrate(forest, X, Y, oob=True), X, Y)


def test_out_of_bag_figures_say_if_they_come_from_folds():
    rare = X["signal"] > X["signal"].quantile(0.94)
    forest = jitree.RandomForestClassifier(20, max_depth=2, class_weight="balanced", random_state=0).fit(X, rare)
    assert FOLDS in jitree.report(forest, X, rare)


def test_long_class_names_are_numbered_in_the_confusion_matrix():
    names = np.array([f"class {letter}, which has a very long name" for letter in "abcd"])
    y = names[np.digitize(X["signal"], [-1, 0, 1])]
    page = jitree.report(jitree.DecisionTreeClassifier().fit(X, y), X, y, metric="error")
    assert "1. class a" in page and "4. class d" in page


def test_many_outputs_are_cut_short():
    y = np.outer(X["signal"], np.arange(1, 13))
    assert "of 12 outputs are shown" in jitree.report(jitree.DecisionTreeRegressor(max_depth=1).fit(X, y), X, y)
