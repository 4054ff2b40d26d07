import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import jitree
from tests.support import samples
from tests.support.everyone import make


def holds(condition, X):
    """Which rows meet one printed condition, read as a person would read it."""
    if found := re.fullmatch(r"\((.*) or missing\)", condition):
        return holds(found[1], X) | X[re.search("age|town|size|joined", condition)[0]].isna()
    low, name, relation, value = re.fullmatch(r"(?:(.*) < )?(\w+) (<=|>|=|!=|in|not in|is) (.*)", condition).groups()
    x = X[name]
    parse = float if name == "age" else str
    if relation == "is":
        return x.isna() == (value == "missing")
    if relation in ("<=", ">"):
        met = x <= parse(value) if relation == "<=" else x > parse(value)
        return met if low is None else met & (x > parse(low))
    return x.notna() & (x.isin(value.strip("{}").split(", ")) == (relation in ("=", "in")))


def fitted_on_instants(kind):
    """test_phrases.py reads the conditions on a date's parts."""
    X, label, amount = samples.messy()
    model = clone(samples.fitted(kind)).set_params(column_types={"joined": "instant"})
    return model.fit(X, amount if kind == "regression" else label)


def rows_of(rule, X):
    return np.logical_and.reduce([holds(condition, X) for condition in rule.split(" and ")])


@pytest.mark.parametrize("kind", ["cart", "one_vs_rest", "regression"])
@pytest.mark.parametrize(("seed", "show_missing"), [(0, None), (1, True)])
def test_each_rule_selects_exactly_its_leafs_rows(kind, seed, show_missing):
    model = fitted_on_instants(kind)
    X = samples.messy(seed=seed)[0]
    rules = jitree.export_rules(model, show_missing=show_missing)
    ends = model.apply(X)
    predictions = model.predict(X)
    assert len(rules) == model.get_n_leaves()
    for rule in rules.itertuples():
        assert np.array_equal(rows_of(rule.conditions, X), ends == rule.node), rule.conditions
        assert (predictions[ends == rule.node] == rule.prediction).all()
        assert all(rule.conditions.count(name) <= 1 for name in X)


@pytest.mark.parametrize("kind", ["id3", "c45", "surrogate"])
def test_complete_rows_follow_the_rules_of_other_kinds(kind):
    model = fitted_on_instants(kind)
    X = samples.messy()[0].dropna()
    ends = model.apply(X)
    assert jitree.export_rules(model).conditions.str.contains("or missing, (?:in part|by surrogates)").any()
    for rule in jitree.export_rules(model, show_missing=False).itertuples():
        assert np.array_equal(rows_of(rule.conditions, X), ends == rule.node), rule.conditions


def test_support_and_confidence():
    X = pd.DataFrame({"x": [1, 1, 1, 2]})
    y = ["a", "a", "b", "b"]
    rules = jitree.export_rules(jitree.DecisionTreeClassifier().fit(X, y, sample_weight=[1, 2, 1, 1]), decimals=2)
    assert rules.to_dict("list") == {
        "node": [1, 2],
        "conditions": ["x <= 1.50", "x > 1.50"],
        "prediction": ["a", "b"],
        "n_rows": [3, 1],
        "support": [0.8, 0.2],
        "confidence": [0.75, 1.0],
    }
    lone = jitree.export_rules(jitree.DecisionTreeRegressor().fit([[0], [0]], [1, 5]))
    assert lone[["conditions", "prediction", "spread"]].values.tolist() == [["always", 3.0, 2.0]]


def test_forests_and_several_outputs():
    X, label, amount = samples.messy()
    forest = jitree.RandomForestClassifier(3, max_depth=2).fit(X, pd.DataFrame({"p": label == "low", "q": amount > 4}))
    rules = jitree.export_rules(forest)
    assert np.allclose(rules.groupby("tree").support.sum(), [1, 1, 1])
    assert {"prediction_p", "prediction_q", "confidence_p", "confidence_q"} < set(rules)


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "ID3Classifier", "RandomForestClassifier"])
def test_merged_rules_are_fewer_and_count_another_table(kind):
    X, y, _ = samples.messy()
    new, truth, _ = samples.messy(200, seed=1)
    X, new = (own.drop(columns="age").dropna(axis=1) for own in (X, new))
    model = make(kind, max_depth=4, n_estimators=1).fit(X, y)
    whole = jitree.export_rules(model)
    rules = jitree.export_rules(model, new, truth, merge=True)
    assert len(rules) < len(whole) and rules["n_rows"].sum() == whole["n_rows"].sum()
    paths = (model[0] if "Forest" in kind else model).decision_path(new).toarray() > 0
    for rule in rules.itertuples():
        rows = paths[:, rule.node]
        assert (rule.test_rows, rule.test_support) == (rows.sum(), rows.mean())
        assert (model.predict(new)[rows] == rule.prediction).all()
        assert rule.test_accuracy == pytest.approx((truth[rows] == rule.prediction).mean(), nan_ok=True)


def test_a_regression_rule_gives_its_error_on_other_rows():
    tree = jitree.DecisionTreeRegressor().fit([[0.5], [1.5]], [10, 20])
    rules = jitree.export_rules(tree, [[0], [0], [0]], [9, 12, 13])
    assert rules["test_rows"].tolist() == [3, 0] and rules["test_error"].tolist() == pytest.approx(
        [2, np.nan], nan_ok=True
    )
    assert "test_error" not in jitree.export_rules(tree, [[0]])
