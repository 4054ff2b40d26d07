"""With no metric named, pruning, importance, selection, tuning and the report all see a rare class."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import jitree

pytestmark = pytest.mark.filterwarnings("error::jitree.DataWarning")


def shifted(n_rows, share, shift, seed=0):
    """The first of five columns is shifted in the rare class."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    y = rng.random(n_rows) < share
    X[:, 0] += shift * y
    return X, y


def one_true_column(seed, shared=0.0):
    """Column a gives the log-odds of a rare class. The others are noise, and share this much of it."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 8))
    y = rng.random(3000) < expit(0.8 * X[:, 0] - 3.2)
    X[:, 1:] += shared * rng.normal(size=(3000, 1))
    return pd.DataFrame(X, columns=list("abcdefgh")), y


@pytest.mark.parametrize("pruning", ["pre", "reduced_error", "cost_complexity"])
@pytest.mark.parametrize("kind", [jitree.DecisionTreeClassifier, jitree.ID3Classifier])
@pytest.mark.parametrize(("share", "shift"), [(0.05, 1.0), (0.2, 0.9)])
def test_pruning_keeps_the_splits_that_find_it(kind, pruning, share, shift):
    tree = kind(pruning=pruning, min_samples_leaf=20, random_state=0).fit(*shifted(4000, share, shift))
    X, y = shifted(5000, share, shift, seed=1)
    assert roc_auc_score(y, tree.predict_proba(X)[:, 1]) > 0.65


@pytest.mark.parametrize(("seed", "leaf", "shared"), [(2, 20, 0), (2, 1, 3), (3, 1, 3)])
def test_importance_ranks_the_true_column_first(seed, leaf, shared):
    X, y = one_true_column(seed, shared)
    forest = jitree.RandomForestClassifier(min_samples_leaf=leaf, random_state=0).fit(X, y)
    assert jitree.oob_importance(forest, X, y)["mean"].idxmax() == "a"


def test_the_report_ranks_it_first_out_of_bag_and_on_new_rows():
    forest = jitree.RandomForestClassifier(random_state=0).fit(*one_true_column(3, shared=3))
    for seed in 3, 4:
        section = jitree.report(forest, *one_true_column(seed, shared=3)).partition(">Importance<")[2]
        assert "1 − AUC" in section
        assert min("abcdefgh", key=lambda name: (section + f">{name}<").index(f">{name}<")) == "a"


def test_selection_finds_it():
    found = jitree.select_features(jitree.RandomForestClassifier(40), *one_true_column(2, shared=3), n_repeats=19)
    assert found.index[found["selected"]].tolist() == ["a"]


def test_columns_that_each_separate_it_all_matter():
    X, y = shifted(2000, 0.05, 0)
    X[:, :3] += 8 * y[:, None]
    forest = jitree.RandomForestClassifier(50, random_state=0).fit(X, y)
    importances = jitree.oob_importance(forest, X, y)["mean"].to_numpy()
    assert importances[:3].min() > 10 * np.abs(importances[3:]).max()


def test_the_curve_falls_and_tuning_takes_large_leaves():
    X, y = shifted(2000, 0.05, 1)
    forest = jitree.RandomForestClassifier(30, random_state=0).fit(X, y)
    assert jitree.oob_curve(forest, X, y).equals(jitree.oob_curve(forest, X, y, metric="brier"))
    assert jitree.tune(forest, X, y, grid={"min_samples_leaf": [1, 40]}).min_samples_leaf == 40
