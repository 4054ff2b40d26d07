import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jitree
from tests.support.shipped import answers, awkward, fitted

COLUMN_NAMES = {
    "forest": ["it's", "low", "高"],
    "boosted counts": ["prediction"],
    "two outputs": ["y0 = it's", "y0 = low", "y0 = 高", "y1 = no", "y1 = yes"],
    "calibrated votes": ["it's", "low", "高"],
}


@pytest.mark.parametrize("kind", COLUMN_NAMES)
@pytest.mark.parametrize("columns", ["size", ["select"], ["it's", "size"], ("flag", "count")], ids=str)
def test_it_is_the_mean_answer_with_the_columns_set(kind, columns):
    model, X = fitted(kind), awkward(12)[0].set_axis(list("abcdefghijkl"))
    table = jitree.partial_dependence(model, X, columns, n_points=4)
    curves = jitree.partial_dependence(model, X, columns, n_points=4, individual=True)
    assert curves.index.names == ["row", *np.atleast_1d(columns)] and len(curves) == 12 * len(table)
    assert list(table) == list(curves) == COLUMN_NAMES[kind]
    for place, point in enumerate(table.index.to_frame().to_dict("records")):
        expected = answers(model, X.assign(**point)).reshape(12, -1)
        assert_allclose(table.iloc[place], expected.mean(axis=0))
        assert_allclose(curves.iloc[place :: len(table)], expected)
    assert curves.index.unique("row").tolist() == X.index.tolist()


def test_the_charts_draw_those_numbers():
    model, X = fitted("quantile forest"), awkward(40, gaps=0)[0]
    ax = jitree.plot.partial_dependence(model, X, "count", individual=True, ax=Figure().add_subplot())
    curves = jitree.partial_dependence(model, X, "count", individual=True)["prediction"].unstack()
    assert_allclose([line.get_ydata() for line in ax.lines], [curves.mean(), *curves.to_numpy()])
    ax = jitree.plot.partial_dependence(model, X, ["count", "select"], ax=Figure().add_subplot())
    table = jitree.partial_dependence(model, X, ["count", "select"])["prediction"].unstack(0)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    table.index = table.index.fillna("missing")
    assert_allclose(np.reshape(ax.collections[0].get_array(), table.shape), table.loc[labels])


@pytest.mark.parametrize("columns", [[], ["flag", "flag"], ["flag", "size", "count"], "colour"], ids=str)
def test_other_columns_are_refused(columns):
    with pytest.raises(ValueError, match=r"one column, or two different|has no column"):
        jitree.partial_dependence(fitted("forest"), awkward(5)[0], columns)


@pytest.mark.parametrize("n_neighbors", [None, 3, 99])
def test_proximity_to_a_reference_table(n_neighbors):
    forest, X = fitted("forest"), awkward(60)[0]
    new, known = forest.apply(X[:45]), forest.apply(X[30:])
    expected = (new[:, None] == known).mean(axis=2)
    found = jitree.proximity(forest, X[:45], n_neighbors, reference=X[30:]).toarray()
    assert_allclose(found[found > 0], expected[found > 0])
    assert_allclose(np.sort(found)[:, -(n_neighbors or 30) :], np.sort(expected)[:, -(n_neighbors or 30) :])


def test_reasons_are_in_the_users_own_values():
    model, X = fitted("forest"), awkward(12)[0].set_axis(list("abcdefghijkl"))
    result = jitree.shap_values(model, X)
    reasons = result.reasons(8)
    assert reasons["output"].xs(1, level="rank").tolist() == model.predict(X).tolist()
    for (row, _), (column, value, effect, output) in reasons.iterrows():
        given = X.loc[row, column]
        assert (pd.isna(given) or given == "NULL") if pd.isna(value) else value == given
        assert (
            effect == result.values[X.index.get_loc(row), X.columns.get_loc(column), result.output_names.index(output)]
        )
    assert reasons["effect"].abs().groupby("row").is_monotonic_decreasing.all()
    assert set(result.reasons(target="low")["output"]) == {"low"} and result.reasons().groupby("row").size().max() == 3


@pytest.mark.parametrize("sign", [1, -1])
def test_a_column_that_is_nearly_all_zero_gets_a_grid_over_its_other_values(sign):
    X = pd.DataFrame({"x": sign * np.r_[np.zeros(4960), np.linspace(100, 4000, 40)]})
    curve = jitree.partial_dependence(jitree.DecisionTreeRegressor().fit(X, X["x"] / 100), X, "x")["prediction"]
    assert len(curve) == 30
    assert curve.abs().min() == 0
    assert curve.abs().max() > 30
