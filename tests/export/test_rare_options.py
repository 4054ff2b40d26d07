"""The exports' rarer options, and what they refuse."""

import re

import numpy as np
import pandas as pd
import pytest

import jitree

X = pd.DataFrame({"x": [1.0, 2.0, 3.0, 4.0]})
STEP = [0, 0, 1, 1]


def classifier(y=STEP):
    return jitree.DecisionTreeClassifier(random_state=0).fit(X, y)


def brightness_by_node(dot):
    fills = re.findall(r'^(\d+) \[.*fillcolor="#(\w{6})"', dot, re.MULTILINE)
    return {int(node): sum(bytes.fromhex(colour)) for node, colour in fills}


def test_dot_fills_a_regression_node_more_strongly_for_a_higher_value():
    model = jitree.DecisionTreeRegressor(max_depth=1).fit(X, [0, 0, 9, 9])
    brightness = brightness_by_node(jitree.export_graphviz(model, filled=True))
    assert 3 * 255 == brightness[1] > brightness[0] > brightness[2]


def test_dot_fills_a_node_of_several_outputs_more_strongly_the_purer_it_is():
    model = jitree.DecisionTreeRegressor(max_depth=1).fit(X, [[0, 0], [0, 0], [8, 1], [10, 1]])
    brightness = brightness_by_node(jitree.export_graphviz(model, filled=True))
    assert 3 * 255 == brightness[0] > brightness[2] >= brightness[1]


def test_a_notebook_gets_the_picture_in_both_forms():
    svg = jitree.export_svg(classifier())
    assert svg._repr_svg_() == str(svg)
    assert str(svg) in svg._repr_html_()
    assert repr(svg) == f"<Svg of {len(svg):,} characters>"


def test_an_oblique_test_measures_a_duration_in_days():
    rng = np.random.default_rng(0)
    days, size = rng.uniform(0, 10, (2, 200))
    table = pd.DataFrame({"wait": pd.to_timedelta(days, "D"), "size": size})
    model = jitree.ObliqueTreeClassifier(max_depth=1).fit(table, days > size)
    test = jitree.export_text(model, decimals=9).splitlines()[0].removeprefix("|--- ")
    formula = test.replace("days(wait)", "wait").replace("×", "*").replace("·", "*").replace("−", "-")
    goes_left = pd.DataFrame({"wait": days, "size": size}).eval(formula)
    assert goes_left.tolist() == (model.apply(table) == 1).tolist()


@pytest.mark.parametrize(
    ("dialect", "literal"),
    [(None, "'纹理'"), ("mysql", "CONVERT(X'e7bab9e79086' USING utf8mb4)")],
)
def test_mysql_gets_text_that_is_not_ascii_as_bytes(dialect, literal):
    query = jitree.export_sql(classifier(["plain", "plain", "纹理", "纹理"]), "t", dialect=dialect)
    assert literal in query and "'plain'" in query


@pytest.mark.parametrize(
    ("export", "options", "error", "message"),
    [
        (jitree.export_graphviz, {"label": "leaves"}, ValueError, "label must be 'all', 'root' or 'none'"),
        (jitree.export_rules, {"y": STEP}, ValueError, "y needs X"),
        (jitree.export_sql, {"table": ()}, TypeError, "table must be a name"),
        (jitree.export_sql, {"table": ("sales", 7)}, TypeError, "table must be a name"),
        (jitree.export_sql, {"table": ""}, ValueError, "cannot express an empty name"),
    ],
)
def test_a_bad_argument_is_refused(export, options, error, message):
    with pytest.raises(error, match=message):
        export(classifier(), **options)


def test_several_outputs_need_class_names_for_each():
    model = classifier(np.column_stack([STEP, STEP]))
    with pytest.raises(ValueError, match="for each of the 2 outputs"):
        jitree.export_text(model, class_names=[["a", "b"]] * 3)


def test_onnx_cannot_take_text_in_an_array():
    pytest.importorskip("onnx")
    model = jitree.DecisionTreeClassifier().fit(np.array([["a"], ["a"], ["b"], ["b"]], object), STEP)
    with pytest.raises(ValueError, match="cannot hold the text of column 0"):
        jitree.export_onnx(model)
