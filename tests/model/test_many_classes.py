"""Trees of very many classes: the sparse statistics against the dense ones, and the memory that views take."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitree
from tests.support.everyone import flat_trees

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")


def clusters(rng, n_classes, noise=0.0):
    y = np.arange(n_classes).repeat(5)
    return rng.normal(size=(n_classes, 3))[y] + noise * rng.normal(size=(len(y), 3)), y


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_sparse_statistics_equal_the_dense_ones(criterion, n_outputs, rng):
    X, y = clusters(rng, 700, 0.1)
    forest = jitree.RandomForestClassifier(1, criterion=criterion, min_samples_leaf=2, bootstrap=False, random_state=0)
    (tree,) = flat_trees(forest.fit(X, np.column_stack([y, y % 3])[:, :n_outputs], rng.uniform(1, 3, len(y)) * 1e200))
    dense = replace(tree, recorded=tree.view().statistics)
    assert tree.sparse_statistics and not dense.sparse_statistics
    collapse = rng.random(tree.node_count) < 0.01 * (tree.depths() > 5)
    for ours, expected in ((tree, dense), (tree.pruned(collapse)[0], dense.pruned(collapse)[0])):
        assert_array_equal(ours.n_node_samples, expected.n_node_samples)
        assert_array_equal(ours.weighted_n_node_samples, expected.weighted_n_node_samples)
        assert_array_equal(ours.predicted_classes, expected.predicted_classes)
        assert_allclose(ours.impurity, expected.impurity, atol=1e-12)
        assert_allclose(ours.importances(), expected.importances())
        assert np.abs([ours.value_at(node) - value for node, value in enumerate(expected.value)]).max() < 1e-14


def test_views_and_pruning_take_memory_like_the_models(rng):
    X, y = clusters(rng, 4000)
    model = jitree.DecisionTreeClassifier(criterion="entropy", splitter="random", random_state=0).fit(X, y)
    calls = {
        "figures": lambda: (model.feature_importances_, model.tree_.impurity, model.tree_.n_node_samples),
        "display": model._repr_html_,
        "text": lambda: jitree.export_text(model, show_weights=True),
        "dot": lambda: jitree.export_graphviz(model, filled=True, max_depth=7),
        "rules": lambda: jitree.export_rules(model),
        "pruning": lambda: model.set_params(pruning="reduced_error", ccp_alpha=1e-3).fit(X, y),
    }
    for name, call in calls.items():
        call()  # compiling takes memory too
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 25e6, name  # the dense shares would take 256 MB


def test_long_lists_of_shares_are_cut_to_the_commonest(rng):
    model = jitree.DecisionTreeClassifier(criterion="entropy").fit(*clusters(rng, 1000))
    assert "value = {0: 5, 1: 5, 2: 5, " in (source := jitree.export_graphviz(model, max_depth=0))
    assert "11: 5, … 988 more}" in source
    assert "weights: {17: 5.00} class: 17\n" in jitree.export_text(model, show_weights=True, max_depth=None)
    assert_allclose(model.tree_.value[0], 1 / 1000)
