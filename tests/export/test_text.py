import numpy as np
import pytest
from sklearn import datasets, tree

import jitree


@pytest.fixture(scope="module")
def iris():
    X, y = datasets.load_iris(return_X_y=True)
    theirs = tree.DecisionTreeClassifier(random_state=0).fit(X, y)
    return jitree.from_sklearn(theirs), theirs


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"max_depth": 0},
        {"max_depth": 2, "spacing": 1},
        {"decimals": 3, "show_weights": True},
        {"feature_names": list("abcd"), "class_names": np.array(["x", "y", "z"])},
    ],
)
def test_numeric_trees_print_as_in_scikit_learn(iris, keywords):
    assert jitree.export_text(iris[0], **keywords) == tree.export_text(iris[1], **keywords)
