"""The explanations of a model whose dates give several features."""

import datetime as dt
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jitree
from tests.explain.test_report import words
from tests.support.dated import GAP, PARTS, tickets

TIME, WEEKDAY, _, SEASON = PARTS


@cache
def fitted(n_dates=2, kind="RandomForestRegressor", gaps=0.0):
    X, y = tickets(gaps=gaps)
    X = X if n_dates == 2 else X.drop(columns="closed")
    return getattr(jitree, kind)(n_estimators=20, random_state=0).fit(X, y), X, y


def axes():
    return Figure().add_subplot()


@pytest.mark.parametrize("kind", ["RandomForestRegressor", "BoostedTreesRegressor"])
@pytest.mark.parametrize("n_dates", [1, 2])
def test_the_features_shap_values_add_up_to_their_columns(n_dates, kind):
    model, X, _ = fitted(n_dates, kind)
    X = X[:8]
    result = jitree.shap_values(model, X, by="feature")
    by_feature = pd.DataFrame(result.values, columns=result.feature_names)
    assert_allclose(result.base_values + by_feature.sum(axis=1), model.predict(X))
    pairs = jitree.shap_interactions(model, X, by="feature")
    assert pairs.feature_names == result.feature_names
    assert_allclose(pairs.values.sum(axis=2), result.values, atol=1e-9)
    if n_dates == 2:
        by_feature[GAP] /= 2
    expected = [by_feature[names].sum(axis=1) for names in model.columns_["features"]]
    assert_allclose(jitree.shap_values(model, X).values.T, expected, atol=1e-12)


def test_a_features_value_is_in_the_users_terms():
    model, X, _ = fitted(1)
    row = X[:1].assign(opened=pd.Timestamp("2023-03-04 17:30:20"))
    result = pickle.loads(pickle.dumps(jitree.shap_values(model, row, by="feature")))
    values = result.reasons(9).set_index("column")["value"]
    assert values[PARTS].tolist() == [dt.time(17, 30), "Saturday", 4, "4 March"]
    assert {"17:30", "Saturday", "4", "4 March"} <= set(result.display_data[0])
    labels = jitree.plot.explanation(model, row, by="feature", ax=axes()).get_yticklabels()
    assert f"{TIME} = 17:30" in [label.get_text() for label in labels]


def test_importance_by_feature_finds_the_parts_that_matter():
    model, X, y = fitted()
    ranked = jitree.oob_importance(model, X, y, by="feature")["mean"].sort_values(ascending=False)
    assert set(ranked.index[:3]) == {TIME, WEEKDAY, GAP}
    for arguments in (), (X, y):
        labels = jitree.plot.importance(model, *arguments, by="feature", top=3, ax=axes()).get_yticklabels()
        assert {label.get_text() for label in labels} == {TIME, WEEKDAY, GAP}
    assert jitree.oob_importance(model, X, y)["mean"].rank().to_dict() == {"opened": 3, "closed": 2, "noise": 1}
    with pytest.raises(ValueError, match="by must be 'column' or 'feature'; got 'part'"):
        jitree.shap_values(model, X, by="part")


@pytest.mark.parametrize("n_dates", [1, 2])
def test_selection_proximity_and_intervals_go_by_column(n_dates):
    model, X, y = fitted(n_dates)
    found = jitree.select_features(model, X, y, n_repeats=19)["selected"]
    assert found.to_dict() == {name: name != "noise" for name in X}
    leaves = model.apply(X[:30])
    assert_allclose(jitree.proximity(model, X[:30], None).toarray(), (leaves[:, None] == leaves).mean(axis=2))
    new, truth = tickets(seed=1)
    low, high = jitree.calibrate(model, X, y, oob=True).predict_interval(new[list(X)], 0.9).T
    assert truth.between(low, high).mean() == pytest.approx(0.9, abs=0.06)


def test_dependence_on_a_date_keeps_each_rows_hour_weekday_and_days_to_other_dates():
    X, _ = tickets(gaps=0.05)
    days = (X.closed - X.opened) / pd.Timedelta(days=1)
    cycles = 8 * (X.opened.dt.hour >= 17) + 4 * (X.opened.dt.day_of_week >= 5) + 2 * (days > 3)
    tree = jitree.DecisionTreeRegressor(max_depth=7).fit(X, cycles + (X.opened > "2023-01-01"))
    X = X.dropna()
    curve = jitree.partial_dependence(tree, X, "opened")["prediction"]
    assert_allclose(curve, cycles[X.index].mean() + (curve.index > "2023-01-01"), atol=0.7)
    assert "keeps its own time of day" in jitree.plot.partial_dependence(tree, X, "opened", ax=axes()).get_title()


def test_a_missing_date_has_no_parts_and_a_part_is_never_missing_alone():
    model, X, _ = fitted(gaps=0.1)
    curve = jitree.partial_dependence(model, X, "opened", n_points=3)["prediction"]
    assert curve.iloc[-1] == pytest.approx(model.predict(X.assign(opened=pd.NaT)).mean())
    assert not jitree.partial_dependence(model, X, WEEKDAY).index.hasnans


def test_dependence_on_a_part_is_that_of_moving_the_date():
    X, _ = tickets()
    on = X.opened.dt
    X = X[["opened"]]
    tree = jitree.DecisionTreeRegressor().fit(X, (on.hour >= 17) * (1 + (on.day_of_week >= 5)))
    curve = jitree.partial_dependence(tree, X, TIME, n_points=5)["prediction"]
    moved = [X.assign(opened=on.normalize() + pd.Timedelta(str(time))) for time in curve.index]
    assert_allclose(curve, [tree.predict(rows).mean() for rows in moved])
    table = jitree.partial_dependence(tree, X, [TIME, WEEKDAY], n_points=2)["prediction"].unstack()
    assert table[["Monday", "Sunday"]].to_numpy().tolist() == [[0, 0], [1, 2]]


def test_charts_label_the_parts_and_draw_two_dates_with_the_days_between_them():
    model, X, y = fitted()
    for name, tick in (TIME, "12:00"), (SEASON, "1 Jul"):
        labels = jitree.plot.partial_dependence(model, X, name, ax=axes()).get_xticklabels()
        assert tick in [label.get_text() for label in labels]
    ax = jitree.plot.decision_regions(model, X, y, resolution=20, ax=axes())
    assert {ax.get_xlabel(), ax.get_ylabel()} < {TIME, WEEKDAY, GAP}
    ax = jitree.plot.decision_regions(model, X, y, ["opened", "closed"], resolution=20, ax=axes())
    cells = np.reshape(ax.collections[0].get_array(), (20, 20))
    assert cells[np.tril_indices(20, -1)].mean() > cells[np.triu_indices(20, 1)].mean() + 1


def test_a_split_table_has_the_split_that_the_tree_chose():
    X, y = tickets()
    tree = jitree.DecisionTreeRegressor(max_depth=3).fit(X, y)
    pd.testing.assert_frame_equal(jitree.split_table(X, y, "squared_error"), jitree.explain_node(tree, X, y))
    for node in np.flatnonzero(tree.tree_.feature >= 0):
        table = jitree.explain_node(tree, X, y, node)
        assert table["loss"][tree.tree_.test(node).feature] == pytest.approx(table["loss"].min())
    split = jitree.explain_node(tree, X, y)["split"][TIME]
    assert jitree.export_text(tree).startswith(f"|--- opened {split}\n")


@pytest.mark.parametrize("kind", ["RandomForestRegressor", "BoostedTreesRegressor"])
def test_the_report_and_the_summary_show_the_parts(kind):
    model, X, y = fitted(2, kind, gaps=0.1)
    page = words(jitree.report(model, X, y))
    importance, _, effects = page.partition("By feature")[2].partition("Strongest effects")
    effects = effects.partition("Columns as understood")[0]
    assert all(name in importance and name in effects for name in (TIME, WEEKDAY, GAP))
    assert "Monday Tuesday Wednesday" in effects and "12:00" in effects
    assert "Feature Impurity removed" in words(model._repr_html_())
    assert "By feature" not in jitree.report(jitree.DecisionTreeRegressor(max_depth=1).fit(X[["noise"]], y), X, y)


def test_dependence_on_an_instant_is_the_mean_prediction_at_that_date():
    X, y = tickets()
    tree = jitree.DecisionTreeRegressor(max_depth=4, column_types=dict.fromkeys(["opened", "closed"], "instant"))
    curve = jitree.partial_dependence(tree.fit(X, y), X, "opened", n_points=6)["prediction"]
    assert_allclose(curve, [tree.predict(X.assign(opened=date)).mean() for date in curve.index])
    assert curve.nunique() > 1
