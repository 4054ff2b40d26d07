"""Ids, row counters, empty columns and empty rows have no effect."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import StratifiedKFold, cross_val_score

import jitree
from tests.support.everyone import answers, as_target, classifies, each, each_estimator, imputes, make
from tests.support.tables import table
from tests.tables.support import NO_WARNINGS, column, fit, type_of

pytestmark = NO_WARNINGS
N_ROWS = 120


@pytest.fixture
def sorted_by_class(rng):
    y = np.repeat([0, 1], N_ROWS // 2)
    return pd.DataFrame({"a": y + rng.normal(size=N_ROWS), "b": rng.normal(size=N_ROWS)}), y


@each_estimator(lambda kind: not imputes(kind))
def test_they_change_no_estimator_and_are_not_needed_later(kind, sorted_by_class):
    X, y = sorted_by_class
    y = as_target(kind, y)
    cluttered = X.assign(customer=[f"C-{n:06}" for n in range(N_ROWS)], **{"Unnamed: 7": np.nan})
    cluttered.insert(0, "Unnamed: 0", range(N_ROWS))
    expected = answers(make(kind).fit(X, y), X)
    model = make(kind).fit(cluttered, y)
    assert model.columns_["type"].tolist() == ["ignore", "number", "number", "ignore", "ignore"]
    assert_array_equal(answers(model, cluttered), expected)
    assert_array_equal(answers(model, X), expected)


@pytest.mark.parametrize("name", ["Unnamed: 0", "id", "ID", "PassengerId", "row_id", "index", "编号", "S.No."])
@pytest.mark.parametrize("first", [0, 1])
def test_a_counter_is_ignored_even_after_a_split(name, first, sorted_by_class, rng):
    X, y = sorted_by_class
    X[name] = np.arange(N_ROWS) + first
    rows = rng.permutation(N_ROWS)[:90]
    for frame, labels in (X, y), (X.iloc[rows], y[rows]), (X.astype(float), y):
        model = jitree.DecisionTreeClassifier().fit(frame, labels)
        assert model.columns_.loc[name, "type"] == "ignore"
        assert model.feature_importances_[2] == 0


@pytest.mark.parametrize("name", ["year", "day", "Day number", "t"])
def test_a_counter_that_is_named_as_an_axis_is_used(name, sorted_by_class):
    X, y = sorted_by_class
    assert jitree.DecisionTreeClassifier().fit(X.assign(**{name: range(N_ROWS)}), y).get_n_leaves() == 2


def test_a_counter_that_is_the_only_column_is_used(sorted_by_class):
    _, y = sorted_by_class
    assert_array_equal(fit(column(range(N_ROWS), "id"), y).predict(column(range(N_ROWS), "id")), y)


def test_an_id_that_repeats_and_a_measurement_that_does_not_are_used(sorted_by_class, rng):
    X, y = sorted_by_class
    X = X.assign(store_id=np.arange(N_ROWS) // 6, paid=rng.permutation(N_ROWS))
    assert set(fit(X, y).columns_["type"]) == {"number"}


def test_column_types_overrides_both_ways():
    ids = [f"C-{n}" for n in range(50)]
    assert type_of(ids) == "ignore"
    assert type_of(ids, column_types={"x": "category"}) == "category"
    assert type_of(np.arange(50) % 5, column_types={"x": "ignore"}) == "ignore"


@pytest.mark.parametrize(
    ("column_types", "cause"),
    [
        ({"aa": "number"}, "'aa', which is not one of the 2 columns"),
        ({"a": "float"}, "'float'. It must be one of"),
        ({"a": "%Q"}, "date format '%Q'"),
        ({"b": "number"}, "'b' is 'number', but most of its cells"),
        ({"b": "date"}, "'b' is 'date', but most of its cells"),
        ({"a": "date"}, "holds numbers. Give its format"),
        ({"a": "ignore", "b": "ignore"}, "every column"),
        (["a"], "column_types"),
    ],
)
def test_bad_column_types(column_types, cause):
    with pytest.raises(ValueError, match=cause):
        fit(pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), [0, 1], column_types=column_types)


@each()
def test_empty_rows_are_skipped_by_fit_and_score_and_answered_by_predict(kind, sorted_by_class):
    X, y = sorted_by_class
    text = X.round(3).assign(y=np.array(["no", "yes"])[y] if classifies(kind) else y).to_csv(index=False)
    lines = text.splitlines()
    clean = pd.read_csv(io.StringIO(text))
    saved = pd.read_csv(io.StringIO("\n".join([*lines[:9], ",,", *lines[9:], ",,", ",,"])))
    clean_y = clean.pop("y")
    saved_y = saved.pop("y")
    model = make(kind).fit(saved, saved_y)
    expected = make(kind).fit(clean, clean_y)
    assert_array_equal(answers(model, clean), answers(expected, clean))
    assert model.score(saved, saved_y) == expected.score(clean, clean_y)
    assert len(model.predict(saved)) == N_ROWS + 3


def test_a_row_that_lacks_only_its_target_is_refused():
    with pytest.raises(ValueError, match="y"):
        fit(column([1, 2, 3]), [1, np.nan, 3])


def test_a_single_tree_is_not_led_off_by_values_with_a_few_rows_each(rng):
    X = pd.DataFrame({"signal": rng.normal(size=1000), "noise": rng.integers(0, 500, 1000).astype(str)})
    X["noise"] = "k" + X["noise"]
    y = X["signal"] + rng.normal(size=1000) > 0
    tree = jitree.DecisionTreeClassifier(max_depth=3).fit(X, y)
    new = pd.DataFrame({"signal": rng.normal(size=5000), "noise": rng.choice(X["noise"], 5000)})
    assert tree.tree_.feature[0] == 0
    assert tree.score(new, new["signal"] + rng.normal(size=5000) > 0) > 0.73  # The best possible is 0.75.
    assert jitree.DecisionTreeClassifier(max_depth=3, categorical_split="subset").fit(X, y).tree_.feature[0] == 1


def test_split_table_scores_an_id_too():
    X = pd.DataFrame({"编号": range(1, 18), "色泽": list("abcabcabcabcabcab")})
    assert "编号" in jitree.split_table(X, np.arange(17) < 8).index


@pytest.mark.parametrize(("max_depth", "without_them"), [(None, 0.760), (3, 0.809)])
def test_titanic_needs_no_columns_dropped(max_depth, without_them):
    X, y = table("titanic")
    tree = jitree.DecisionTreeClassifier(max_depth=max_depth, random_state=0)
    accuracy = cross_val_score(tree, X, y, cv=StratifiedKFold(5, shuffle=True, random_state=0)).mean()
    assert accuracy > without_them - 0.02
