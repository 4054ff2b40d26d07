import re

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, tree
from sklearn.exceptions import NotFittedError

import jitree
from tests.support import samples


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


def stump(x, y, model=None, **keywords):
    """The labels on the branches of a tree of one column."""
    model = (model or jitree.DecisionTreeClassifier(max_depth=1)).fit(pd.DataFrame({"x": x}), y)
    lines = jitree.export_text(model, **keywords).splitlines()
    return [line.removeprefix("|--- ") for line in lines if line.startswith("|--- ")]


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([1e-9, 2e-9, 3e-9, 4e-9], ["x <= 2.5e-09", "x >  2.5e-09"]),
        (1_700_000_000 + np.arange(4), ["x <= 1700000001.50", "x >  1700000001.50"]),
        ([0.1, 0.36, 0.403, 0.5], ["x <= 0.3815", "x >  0.3815"]),
        ([1, np.nan, 3, 4], ["x <= 2.00 or missing", "x >  2.00"]),
        ([1, 2, 3, np.nan], ["x <= 2.50", "x >  2.50 or missing"]),
        ([7, 7, np.nan, np.nan], ["x is not missing", "x is missing"]),
        (pd.to_datetime([f"2021-03-0{day}" for day in (1, 3, 5, 7)]), ["x <= 2021-03-04", "x >  2021-03-04"]),
        (pd.to_timedelta([1, 3, 5, 7], "D"), ["x <= 4 days", "x >  4 days"]),
        (pd.Categorical(["S", "M", "L", "XL"], ["S", "M", "L", "XL"], ordered=True), ["x <= M", "x >  M"]),
    ],
)
def test_cuts_read_in_the_users_terms(x, expected):
    assert stump(x, [0, 0, 1, 1]) == expected


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (["ash", "oak", "elm", "fir"], [0, 0, 1, 1], {"x in {ash, oak}", "x in {elm, fir}"}),
        (["ash", "oak", "elm", None], [0, 1, 1, 0], {"x = ash or missing", "x != ash"}),
        (["ash", "oak", None, None], [0, 0, 1, 1], {"x is not missing", "x is missing"}),
        (["missing", "a, b", None, None], [0, 1, 1, 1], {'x = "missing"', 'x = "a, b" or missing'}),
        (list("abcdefghi"), [1, 1] + [0] * 7, {"x in {a, b}", "x not in {a, b}"}),
    ],
)
def test_categories_are_named(x, y, expected):
    assert set(stump(x, y)) == expected


def test_long_sets_are_counted():
    assert "x in {a, c, … 2 more}" in stump(list("abcdefgh"), [0, 1] * 4, max_categories=2)


def test_missing_values_can_be_shown_everywhere_or_nowhere():
    assert stump([1, 2, 3], [0, 1, 1], show_missing=True) == ["x <= 1.50", "x >  1.50 or missing"]
    assert stump([1, 2, np.nan], [0, 1, 1], show_missing=False) == ["x <= 1.50", "x >  1.50"]


def test_a_multiway_split_shares_out_missing_values():
    assert stump(["a", "a", "b", "c", None], [0, 0, 1, 2, 0], jitree.ID3Classifier()) == [
        "x = a (and 50% of missing)",
        "x = b (and 25% of missing)",
        "x = c (and 25% of missing)",
    ]


def test_surrogates_are_listed_for_each_side():
    X = pd.DataFrame({"x": np.arange(10.0), "z": -np.arange(10.0), "c": list("aaaabbbbba")})
    model = jitree.DecisionTreeClassifier(missing="surrogate").fit(X, X.x > 3)
    left, _, right, _ = jitree.export_text(model).splitlines()
    assert left == "|--- x <= 3.50 (if missing: z >  -3.50; else c = a)"
    assert right == "|--- x >  3.50 (if missing: z <= -3.50; else c = b; else here)"


def test_an_oblique_formula_holds_in_the_columns_own_units():
    rng = np.random.default_rng(0)
    a, b, days = rng.normal(size=(3, 600))
    c = rng.choice(["p", "q"], 600)
    when = pd.Timestamp("2022-05-01") + pd.to_timedelta(30 * days, "D")
    X = pd.DataFrame({"a": 1.7e9 + 50 * a, "b": 1e-6 * b, "when": when, "c": c})
    model = jitree.ObliqueTreeClassifier(max_depth=1, column_types={"when": "instant"})
    model.fit(X, a - b + days + 2 * (c == "p") > 1)
    formula = jitree.export_text(model).splitlines()[0].removeprefix("|--- ")
    formula = re.sub(r"days\(when - (.*?)\)", r"((when - stamp('\1')) / day)", formula)
    formula = re.sub(r"\[c = (.)\]", r"(c == '\1')", formula)
    left = eval(formula, {"stamp": pd.Timestamp, "day": pd.Timedelta(days=1), **X})
    assert "when" in formula and "c ==" in formula
    assert np.mean(left == (model.apply(X) == 1)) > 0.995


def test_several_outputs():
    X = [[0], [1]]
    y = [["a", "x"], ["b", "x"]]
    text = jitree.export_text(jitree.DecisionTreeClassifier().fit(X, y), class_names=[["A", "B"], ["X"]])
    assert text.splitlines()[1::2] == ["|   |--- class: A, X", "|   |--- class: B, X"]
    assert "value: [1.00, 2.00]" in jitree.export_text(jitree.DecisionTreeRegressor().fit(X, [[1, 2], [3, 4]]))


def test_a_lone_leaf():
    assert jitree.export_text(jitree.DecisionTreeClassifier().fit([[0]], ["ok"])) == "|--- class: ok\n"


def test_a_very_deep_tree():
    model = samples.deep()
    assert model.get_depth() == 5000
    assert jitree.export_text(model, max_depth=None, spacing=1).count("class:") == 5001
    assert jitree.export_graphviz(model).count("->") == 10_000
    assert len(jitree.export_rules(model)) == 5001
    assert jitree.export_svg(model, max_depth=5000).count('class="node"') == 10_001


@pytest.mark.parametrize("name", ["export_text", "export_graphviz", "export_svg"])
def test_bad_arguments_are_named(iris, name):
    export = getattr(jitree, name)
    with pytest.raises(NotFittedError):
        export(jitree.DecisionTreeClassifier())
    with pytest.raises(TypeError, match="from_sklearn"):
        export(iris[1])
    with pytest.raises(TypeError, match="estimators_"):
        export(jitree.RandomForestClassifier(2).fit([[0], [1]], [0, 1]))
    for keywords in ({"max_depth": -1}, {"max_depth": 1.5}, {"feature_names": ["a"]}, {"class_names": "abc"}):
        with pytest.raises(ValueError, match=next(iter(keywords))):
            export(iris[0], **keywords)
