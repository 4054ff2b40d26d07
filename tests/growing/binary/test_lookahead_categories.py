"""Lookahead over tests that set one category apart."""

import itertools

import pandas as pd
import pytest

import jitree


@pytest.mark.parametrize("last_colour", ["white", None])
def test_it_finds_an_exclusive_or_of_two_single_categories(last_colour):
    """Neither test gains anything alone, so a greedy tree starts with the weak hint."""
    colours = ["red"] * 3 + ["blue", "green", last_colour]
    shapes = ["round"] * 3 + ["flat", "long", "square"]
    X = pd.DataFrame(list(itertools.product(colours, shapes)) * 10, columns=["colour", "shape"])
    y = (X["colour"] == "red") ^ (X["shape"] == "round")
    X["hint"] = y ^ (X.index >= 250)
    options = {"max_depth": 2, "categorical_split": "one_vs_rest", "random_state": 0}
    assert jitree.DecisionTreeClassifier(**options).fit(X, y).score(X, y) < 0.8
    model = jitree.DecisionTreeClassifier(lookahead=[12], **options).fit(X, y)
    assert model.score(X, y) == 1
    assert {model.tree_.test(node).categories for node in range(7) if model.tree_.feature[node] >= 0} == {
        ("red",),
        ("round",),
    }
