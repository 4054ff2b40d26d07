"""The charts' rarer options draw the right numbers, and those that cannot be drawn are refused."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jitree

X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=list("abc"))
SIGNS = np.where(X["a"] > 0, "plus", "minus")
TWO_OUTPUTS = X[["a", "b"]].set_axis(["first", "second"], axis=1)


def axes():
    return Figure().add_subplot()


def forest():
    return jitree.RandomForestClassifier(20, random_state=0).fit(X, SIGNS)


def bar_widths(ax):
    return [bar.get_width() for bar in ax.patches]


def test_importance_draws_a_table_that_it_is_given():
    table = jitree.oob_importance(forest(), X, SIGNS)
    ax = jitree.plot.importance(table, top=2, ax=axes())
    largest = table["mean"].nlargest(2)
    assert_allclose(bar_widths(ax), largest)
    assert [label.get_text() for label in ax.get_yticklabels()] == largest.index.tolist()


@pytest.mark.parametrize(("target", "sign"), [("plus", 1), ("minus", -1)])
def test_a_boosters_two_classes_are_explained_by_opposite_log_odds(target, sign):
    model = jitree.BoostedTreesClassifier(n_estimators=5, random_state=0).fit(X, SIGNS)
    ax = jitree.plot.explanation(model, X.iloc[0], target=target, ax=axes())
    values = jitree.shap_values(model, X[:1]).values[0]
    assert "log-odds" in ax.get_xlabel() and target in ax.get_xlabel()
    assert bar_widths(ax)[0] == pytest.approx(sign * values[abs(values).argmax()])


def test_a_boosted_count_is_explained_on_the_log_scale():
    model = jitree.BoostedTreesRegressor(n_estimators=5, loss="poisson", random_state=0).fit(X, np.exp(X["a"]))
    ax = jitree.plot.explanation(model, X.iloc[0], ax=axes())
    assert "log" in ax.get_xlabel()
    assert sum(bar_widths(ax)) == pytest.approx(jitree.shap_values(model, X[:1]).values.sum())


def test_an_output_is_chosen_by_its_position():
    model = jitree.DecisionTreeRegressor(max_depth=3).fit(X, TWO_OUTPUTS)
    ax = jitree.plot.partial_dependence(model, X, "b", target=1, ax=axes())
    assert_allclose(ax.lines[0].get_ydata(), jitree.partial_dependence(model, X, "b")["second"])


def test_durations_are_drawn_in_days():
    table = pd.DataFrame({"wait": pd.to_timedelta([12, 24, 48, 96], "h")})
    model = jitree.DecisionTreeRegressor().fit(table, [1, 2, 3, 4])
    ax = jitree.plot.partial_dependence(model, table, "wait", ax=axes())
    assert ax.get_xlabel() == "wait (days)"
    assert_allclose(ax.lines[0].get_xydata(), [[0.5, 1], [1, 2], [2, 3], [4, 4]])


def test_labelled_out_of_bag_curves_get_a_legend():
    ax = axes()
    for label in ("one", "other"):
        jitree.plot.oob_curve(forest(), X, SIGNS, label=label, ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["one", "other"]


def test_what_cannot_be_drawn_is_refused():
    tree = jitree.DecisionTreeClassifier().fit(X, SIGNS)
    with pytest.raises(ValueError, match="needs both X and y, or neither"):
        jitree.plot.pruning_curve(tree, X, ax=axes())
    with pytest.raises(ValueError, match="along one column, not two"):
        jitree.plot.partial_dependence(tree, X, ["a", "b"], individual=True, ax=axes())
    with pytest.raises(ValueError, match="Column 'b' has no finite value to draw"):
        jitree.plot.decision_regions(tree, X.assign(b=np.nan), columns=["a", "b"], ax=axes())
    with pytest.raises(ValueError, match="draws one output"):
        jitree.plot.decision_regions(jitree.DecisionTreeRegressor().fit(X, TWO_OUTPUTS), X, ax=axes())
