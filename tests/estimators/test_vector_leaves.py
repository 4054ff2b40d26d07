"""Boosted trees whose leaves hold a step for every class: what the model and the tools make of them."""

import io
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jitree
from jitree.estimators.base import with_model
from jitree.model.pooled import PooledEnsemble
from jitree.storage import container
from tests.explain.cases import messy_table
from tests.support.everyone import inside
from tests.support.shipped import base_scores

X, SCORE = messy_table(300)


def labels(n_classes):
    codes = np.digitize(SCORE, np.quantile(SCORE, np.arange(1, n_classes) / n_classes))
    return np.array([f"class {letter}" for letter in "abcdefghijklmnop"])[codes]


@cache
def booster(n_classes):
    model = jitree.BoostedTreesClassifier(style="deep", n_estimators=3, min_samples_leaf=10, random_state=0)
    model.fit(X, labels(n_classes))
    assert inside(model).has_vector_leaves
    return model


def with_a_tree_for_each_class(model):
    """The same function, with each tree repeated for each class's steps."""
    ensemble = inside(model).ensemble
    trees = []
    for tree in ensemble.trees:
        for steps in tree.leaves.value_amount.reshape(tree.n_leaves, -1).T:
            leaves = tree.leaves._replace(value_amount=steps.copy())
            trees.append(replace(tree, leaves=leaves, n_classes=np.ones(1, np.intp)))
    return with_model(model, replace(inside(model), ensemble=PooledEnsemble(trees, ensemble.n_margins, ensemble.rates)))


@pytest.mark.parametrize("n_classes", [3, 7])
def test_the_answers_are_those_of_a_tree_for_each_class(n_classes):
    model = booster(n_classes)
    twin = with_a_tree_for_each_class(model)
    assert len(model) == model.n_estimators_ == twin.n_estimators_ == len(twin) // n_classes
    for rows in X, X[:1]:
        assert_array_equal(model.predict_proba(rows), twin.predict_proba(rows))
        assert_array_equal(model.apply(rows), twin.apply(rows)[:, ::n_classes])
    assert_array_equal(list(model.staged_predict_proba(X)), list(twin.staged_predict_proba(X)))
    assert_allclose(model.feature_importances_, twin.feature_importances_)
    assert jitree.export_sql(model, "rows", dialect="duckdb") == jitree.export_sql(twin, "rows", dialect="duckdb")


@pytest.mark.parametrize("n_classes", [3, 7, 16])
@pytest.mark.parametrize("explain", [jitree.shap_values, jitree.shap_interactions])
def test_shap_values_are_those_of_a_tree_for_each_class(explain, n_classes):
    model = booster(n_classes)
    rows = X[:40]
    found = explain(model, rows)
    expected = explain(with_a_tree_for_each_class(model), rows)
    assert_allclose(found.values, expected.values, atol=1e-13, strict=True)
    assert found.output_names == list(model.classes_)
    effects = found.values.reshape(len(rows), -1, n_classes).sum(axis=1)
    assert_allclose(found.base_values + effects, model.decision_function(rows), atol=1e-12)
    assert_array_equal(explain(model, rows[35:36]).values, found.values[35:36])


def test_a_sparse_table_is_scored_and_explained_as_a_dense_one():
    table = sparse.random_array((200, 12), density=0.4, format="csr", random_state=0)
    model = jitree.BoostedTreesClassifier(style="deep", n_estimators=2, min_samples_leaf=5, random_state=0)
    model.fit(table, table[:, :6].toarray().argmax(axis=1))
    assert_array_equal(model.predict_proba(table), model.predict_proba(table.toarray()))
    assert_array_equal(jitree.shap_values(model, table).values, jitree.shap_values(model, table.toarray()).values)


def test_the_members_add_up_to_the_margins(tmp_path):
    model = booster(7)
    assert_allclose(base_scores(model) + sum(tree.predict(X) for tree in model), model.decision_function(X), atol=1e-12)
    paths, starts = model.decision_path(X)
    assert_array_equal(paths[:, starts[1] : starts[2]].toarray(), model[1].decision_path(X).toarray())
    jitree.save(model[1], tmp_path / "tree.jitree")
    assert jitree.export_text(jitree.load(tmp_path / "tree.jitree")) == jitree.export_text(model[1])


def test_the_text_names_each_step_and_puts_the_highest_first():
    tree = booster(3)[0]
    first_leaf = re.search(r"value: \{(.*)\}", jitree.export_text(tree, max_depth=None, decimals=9))[1]
    names, steps = zip(*(entry.split(": ") for entry in first_leaf.split(", ")), strict=True)
    rule = jitree.export_rules(booster(3)).iloc[0]
    assert_allclose(list(map(float, steps)), [rule[f"prediction_{name}"] for name in names], atol=1e-9)
    assert list(steps) == sorted(steps, key=float, reverse=True)
    assert sorted(names) == list(booster(3).classes_)


@pytest.mark.parametrize("export", [jitree.export_text, jitree.export_graphviz, jitree.export_svg])
def test_the_views_name_the_classes_and_count_those_left_out(export):
    shown = export(booster(3)[0], class_names={"class b": "middle"})
    assert "class a: " in shown and "middle: " in shown and "class b" not in shown
    assert "… 4 more}" in export(booster(16)[0])


def test_filled_boxes_differ_in_colour():
    assert len(set(re.findall(r'fillcolor="(#\w+)"', jitree.export_graphviz(booster(3)[0], filled=True)))) > 2


@pytest.mark.parametrize(
    "changes",
    [
        *({"margins_per_tree": value} for value in (1, 2, 0, True, 3.0, None)),
        {"n_margins": 1},
        {"n_margins": 2**40, "margins_per_tree": 2**40},
        {"rates": np.ones(1)},
    ],
    ids=str,
)
def test_a_file_whose_margins_do_not_fit_its_leaves_is_refused(changes, tmp_path):
    path = tmp_path / "model.jitree"
    jitree.save(booster(3), path)
    state = container.read_state(io.BytesIO(path.read_bytes()))
    path.write_bytes(container.to_bytes(state | changes))
    with pytest.raises(ValueError, match=r"do not fit the trees|ragged"):
        jitree.load(path)
