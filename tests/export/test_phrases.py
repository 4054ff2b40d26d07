"""Tests on the parts of a date, read as a person would read them."""

import datetime as dt
import math
import pickle
import re

import numpy as np
import pandas as pd
import pytest

import jitree
from jitree.data.calendar import DayOfMonth, DayOfYear, TimeOfDay, YearsBefore
from jitree.data.column import Column
from jitree.data.features import Feature, FeatureMap
from jitree.data.schema import Schema
from jitree.export.conditions import Wording
from jitree.growing import feature_choice
from jitree.model.conditions import Condition
from jitree.model.phrases import phrased_schema
from tests.support.dated import GAP, PARTS, tickets

DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def season(words):
    return dt.datetime.strptime(f"{words} 2000", "%d %B %Y").strftime("%m%d")


def meets(x, words):
    """Which values meet the words that follow their name, judged by pandas alone."""
    if " but " in words:
        return np.logical_and(*(meets(x, part) for part in words.split(" but ")))
    if words in ("is missing", "is not missing"):
        return x.isna() == (words == "is missing")
    if found := re.fullmatch(r"(before|at or before|after|at or after) (\d\d:\d\d)", words):
        clock = x.dt.strftime("%H:%M")
        compare = {"before": clock.lt, "at or before": clock.le, "after": clock.gt, "at or after": clock.ge}
        return x.notna() & compare[found[1]](found[2])
    if found := re.fullmatch(r"(before|at or after|<=|>) +(.*)", words):
        bound = float(found[2]) if x.dtype == float else pd.Timestamp(found[2])
        return {"before": x.lt, "at or after": x.ge, "<=": x.le, ">": x.gt}[found[1]](bound)
    if found := re.fullmatch(r"is on days? (\d+)(?: to (\d+))? of the month", words):
        return x.dt.day.between(int(found[1]), int(found[2] or found[1]))
    if found := re.fullmatch(r"is (?:from|on) (\d+ \w+)(?: to (\d+ \w+))? of any year", words):
        return x.dt.strftime("%m%d").between(season(found[1]), season(found[2] or found[1]))
    if found := re.fullmatch(r"is (\w+) to (\w+)", words):
        return x.dt.day_of_week.between(DAYS.index(found[1]), DAYS.index(found[2]))
    return x.dt.day_of_week.isin([DAYS.index(day) for day in re.split(", | or ", words.removeprefix("is "))])


def holds(condition, X):
    found = re.fullmatch(rf"\(?(?:(.*) < )?({GAP}|opened|closed|noise) (.*?)( or missing\)?)?", condition)
    low, name, words, or_missing = found.groups()
    x = (X.closed - X.opened) / pd.Timedelta(days=1) if name == GAP else X[name]
    met = meets(x, words) if low is None else meets(x, words) & meets(x, f"> {low}")
    return met | x.isna() if or_missing else met


def near_the_boundaries(X, text):
    """Rows on each side of every printed time of day and date, to the second."""
    midnights = X.opened.dropna().dt.tz_localize(None).dt.normalize()[:5]
    times = [day + pd.Timedelta(f"{clock}:00") for day in midnights for clock in set(re.findall(r"\d\d:\d\d", text))]
    times = pd.DatetimeIndex(times).tz_localize(X.opened.dt.tz, ambiguous="NaT", nonexistent="NaT").tolist()
    times += map(pd.Timestamp, set(re.findall(r"(?:before|after) (\d{4}-\S+ [\d:+-]+)", text)))
    opened = pd.Series([time - pd.Timedelta(seconds=back) for time in times for back in (0, 1)], dtype=X.opened.dtype)
    return X.sample(len(opened), replace=True, random_state=0, ignore_index=True).assign(opened=opened)


@pytest.mark.parametrize("zone", [None, "America/Chicago"])
@pytest.mark.parametrize("kind", ["DecisionTreeRegressor", "ExtraTreeRegressor", "RandomForestRegressor"])
def test_the_printed_conditions_select_the_same_rows_as_the_tree(kind, zone, monkeypatch):
    monkeypatch.setattr(feature_choice, "_does_better_without_instant", lambda *_: True)
    X, y = tickets(zone=zone, gaps=0.05)
    model = getattr(jitree, kind)(max_leaf_nodes=40, random_state=0)
    tree = model.set_params(n_estimators=1).fit(X, y)[0] if "Forest" in kind else model.fit(X, y)
    rules = jitree.export_rules(tree, show_missing=True)
    text = jitree.export_text(tree, max_depth=None, show_missing=True)
    for words in "of any year", "of the month", "Saturday", GAP, r"before \d\d:":
        assert re.search(words, text)
    assert bool(re.search(r"before 20\d\d-", text)) == ("Forest" in kind)  # years back

    rows = pd.concat([X, tickets(800, 1, zone, 0.05)[0], near_the_boundaries(X, text)], ignore_index=True)
    ends = tree.apply(rows)
    for rule in rules.itertuples():
        selected = np.logical_and.reduce([holds(condition, rows) for condition in rule.conditions.split(" and ")])
        assert np.array_equal(selected, ends == rule.node), rule.conditions

    path = []
    leaves = iter(rules.node)
    for line in text.splitlines():
        indent, words = line.split("|--- ")
        del path[len(indent) // 4 :]
        if words.startswith("value"):
            assert np.array_equal(np.logical_and.reduce(path), ends == next(leaves))
        else:
            path.append(holds(words, rows))


@pytest.mark.parametrize(
    ("transform", "low", "high", "words"),
    [
        (TimeOfDay(), None, 1049.5, "before 17:30"),
        (TimeOfDay(), 1050.0, math.inf, "after 17:30"),
        (TimeOfDay(), None, 1050.0, "at or before 17:30"),
        (TimeOfDay(), 539.5, 1049.5, "at or after 09:00 but before 17:30"),
        (TimeOfDay(), None, math.inf, "is not missing"),
        (TimeOfDay(), math.inf, math.inf, "is missing"),
        (DayOfYear(), None, 365.5, "is from 1 January to 31 March of any year"),
        (DayOfYear(), 365.5, math.inf, "is from 1 April to 31 December of any year"),
        (DayOfYear(), 228.0, 264.5, "is on 29 February of any year"),
        (DayOfMonth(), None, 15.5, "is on days 1 to 15 of the month"),
        (DayOfMonth(), 30.0, math.inf, "is on day 31 of the month"),
        (YearsBefore(0), None, 0.5, "at or after 1968-12-31 18:10:49"),
    ],
)
def test_the_words_at_a_boundary(transform, low, high, words):
    features = FeatureMap(Schema.of([Column("opened", "datetime")]), [Feature((0,), transform)])
    (column,) = phrased_schema(features).columns
    assert Wording().sentence("opened", column, Condition(low, high)) == f"opened {words}"


def test_every_view_has_the_words_and_the_given_name():
    X, _ = tickets()
    tree = jitree.DecisionTreeClassifier().fit(X[["opened"]], X.opened.dt.day_of_week >= 5)
    names = {"opened": "a<b"}
    assert "|--- a<b is Saturday or Sunday" in jitree.export_text(tree, feature_names=names)
    assert "a&lt;b is Saturday or Sunday" in jitree.export_svg(tree, feature_names=names)
    assert re.search("a<b is (Saturday or Sunday|Monday to Friday)", jitree.export_graphviz(tree, feature_names=names))
    assert "is Monday to Friday" in tree._repr_html_()
    multiway = jitree.ID3Classifier().fit(X[["opened"]], X.opened.dt.day_of_week >= 5)
    assert "|--- opened is Tuesday" in jitree.export_text(multiway)


def test_a_surrogate_is_in_words_and_names_its_feature():
    X, _ = tickets()
    X = X[["opened"]].assign(late=(X.opened.dt.hour >= 17) * 1.0)[["late", "opened"]]
    tree = jitree.DecisionTreeClassifier(max_depth=1, missing="surrogate").fit(X, X.late)
    test = tree.tree_.test(0)
    assert (test.feature, test.surrogates[0].feature, test.surrogates[0].column) == ("late", PARTS[0], 1)
    assert re.search(r"\(if missing: opened before 1[67]:\d\d", jitree.export_text(tree))


def test_an_oblique_formula_holds_as_it_is_printed():
    X, _ = tickets()
    X = X[["opened", "noise"]]
    on = X.opened.dt
    score = on.hour / 7 + on.day / 9 + on.month / 4 + 2 * (on.day_of_week == 5) + X.noise
    tree = jitree.ObliqueTreeClassifier(max_depth=1).fit(X, score > score.median())
    assert set(PARTS) <= {term.feature for term in tree.tree_.test(0).terms}
    formula = jitree.export_rules(tree).conditions[0]
    for words, code in {
        r"hours from midnight to opened": "on.hour + on.minute / 60",
        r"day of the month of opened": "on.day",
        r"100 \* month \+ day of opened": "100 * on.month + on.day",
        r"\[opened is (\w+)\]": r"(on.day_name() == '\1')",
        r"days\(opened - (.*?)\)": r"((X.opened - pd.Timestamp('\1')) / pd.Timedelta(days=1))",
    }.items():
        formula = re.sub(words, code, formula)
    assert np.array_equal(eval(formula, {"on": on, "X": X, "pd": pd, "noise": X.noise}), tree.apply(X) == 1)


def test_a_nodes_test_names_its_feature():
    X, y = tickets()
    model = jitree.DecisionTreeRegressor(max_depth=5).fit(X, y)
    tree = pickle.loads(pickle.dumps(model.tree_))
    tests = [tree.test(node) for node in np.flatnonzero(tree.feature >= 0)]
    assert all(test.feature in model.columns_["features"].iloc[test.column] for test in tests)
    by_name = {test.feature: test for test in reversed(tests)}
    assert abs(by_name[PARTS[0]].threshold - 17 * 60) < 20
    assert set(by_name[PARTS[1]].categories) in ({*DAYS[:5]}, {*DAYS[5:]})


def test_a_pruning_log_is_in_words():
    X, y = tickets(gaps=0.05)
    tree = jitree.DecisionTreeRegressor(max_depth=6, ccp_alpha=100).fit(X, y)
    tests = tree.pruning_log_.set_index("node")["test"]
    grown = jitree.DecisionTreeRegressor(max_depth=6).fit(X, y)
    assert jitree.export_text(grown, show_missing=False).startswith(f"|--- {tests[0]}\n")
    assert tests.str.contains("of any year").any() and tests.str.contains("Saturday|Friday").any()
    assert not tests.str.contains("(", regex=False).any()
