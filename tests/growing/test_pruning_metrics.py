"""Pruning by each metric, against that metric of the pruned tree's own answers."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import jitree
from jitree.metrics import METRICS
from tests.support.decisions import loans
from tests.support.everyone import answers
from tests.support.reference_metrics import REFERENCES
from tests.support.tables import table


@pytest.mark.parametrize("pruning", ["pre", "reduced_error", "cost_complexity"])
@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.filterwarnings("ignore::jitree.DataWarning")
def test_the_chosen_score_is_the_pruned_trees(name, pruning, n_classes, rng):
    X = rng.normal(size=(500, 3))
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=500)
    kind = jitree.DecisionTreeRegressor
    if METRICS[name].classifies:
        kind = jitree.C45Classifier if n_classes == 3 else jitree.DecisionTreeClassifier
        y = np.digitize(y, [0, 2][: n_classes - 1])
    if name != "auc":  # Unlike `predict`, pruning by the AUC does not share rows out.
        X[rng.random(X.shape) < 0.1] = np.nan
    weights = rng.random(200)
    tree = kind(pruning=pruning, pruning_metric=name, min_samples_leaf=8)
    tree.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:], sample_weight_val=weights)
    whole = clone(tree).set_params(pruning=None).fit(X[:300], y[:300])
    ours, before = (REFERENCES[name](y[300:], answers(each, X[300:]), weights) for each in (tree, whole))
    (score,) = tree.pruning_curve_.query("chosen")["score"]
    assert score == pytest.approx(1 - ours if name == "error" else ours, abs=1e-9)
    assert pruning == "pre" or ours <= before + 1e-12
    assert tree.pruning_measure_ == ("accuracy" if name == "error" else METRICS[name].title)


@pytest.mark.parametrize("name", ["brier", "log_loss", "auc"])
@pytest.mark.filterwarnings("error::jitree.DataWarning")
def test_a_rare_class_keeps_its_tree(name):
    X, y = loans(seed=1)
    tree = jitree.DecisionTreeClassifier(pruning="cost_complexity", pruning_metric=name, random_state=0)
    assert 2 <= tree.fit(*loans()).get_n_leaves() < 20
    assert roc_auc_score(y == "default", tree.predict_proba(X)[:, 0]) > 0.62


def test_error_based_pruning_warns_if_it_leaves_only_the_common_class():
    with pytest.warns(jitree.DataWarning, match="one leaf, which names 'paid'.*cost_complexity"):
        jitree.DecisionTreeClassifier(pruning="error_based", min_samples_leaf=20).fit(*loans(2000))


def test_very_many_classes_are_pruned_by_the_error_rate():
    X = np.arange(1200.0)[:, None] // 4 + 0.5
    tree = jitree.DecisionTreeClassifier(pruning="reduced_error", random_state=0).fit(X, np.arange(1200) // 4)
    assert tree.pruning_measure_ == "accuracy"


def test_on_bank_marketing_the_brier_score_finds_a_better_ranking():
    X, y = table("bank_marketing")
    tree = jitree.DecisionTreeClassifier(pruning="cost_complexity", cv=3, random_state=0)
    found = []
    for name in "error", None:
        tree.set_params(pruning_metric=name).fit(X[:20_000], y[:20_000])
        found.append(roc_auc_score(y[20_000:], tree.predict_proba(X[20_000:])[:, 1]))
    assert found[1] > found[0] + 0.05


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"pruning": "pre", "pruning_metric": "squared_error"}, "metric of a classifier"),
        ({"pruning": "error_based", "pruning_metric": "brier"}, "pruning_metric serves"),
        ({"pruning": "cost_complexity", "pruning_metric": "auc"}, "too few rows"),
    ],
)
def test_a_metric_that_cannot_serve_is_refused(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        jitree.DecisionTreeClassifier(**parameters).fit(np.arange(0.5, 50)[:, None], np.arange(50) < 3)
