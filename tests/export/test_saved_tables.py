"""Every view and export of a model that has ignored, forgotten and spelt columns."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import jitree
from tests.explain.test_report import words
from tests.export.saved import SECRET, SPELT, saved_table
from tests.support.everyone import make

KINDS = ["DecisionTreeClassifier", "RandomForestClassifier", "BoostedTreesClassifier", "C45Classifier"]


def drawn(plot, *arguments, **options):
    ax = plot(*arguments, **options, ax=Figure().subplots())
    file = io.StringIO()
    ax.figure.savefig(file, format="svg")  # Each text is also written as a comment.
    return file.getvalue()


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_holds_a_value_of_an_unread_column(kind, tmp_path):
    X, y = saved_table()
    X = X.drop(columns=SPELT)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = make(kind, max_depth=3).fit(X, y)
        model.predict(X.assign(team=f"another {SECRET}", region="West"))
        jitree.save(model, tmp_path / "model")
        outputs = [
            pickle.dumps(model),
            pickle.dumps(jitree.load(tmp_path / "model")),  # The file itself may be compressed.
            (tmp_path / "model").read_bytes(),
            model._repr_html_(),
            jitree.report(model, X, y),
            jitree.export_rules(model, X).to_csv(),
            *(jitree.export_sql(model, "rows", dialect=dialect) for dialect in (None, "postgres", "mysql")),
        ]
        if kind != "C45Classifier":
            outputs.append(jitree.export_onnx(model).SerializeToString())
        if hasattr(model, "tree_"):
            outputs += [jitree.export_text(model), jitree.export_graphviz(model), jitree.export_svg(model)]
            outputs += [jitree.export_svg(model, highlight=X.iloc[0]), drawn(jitree.plot.tree, model)]
    assert any("West" in str(each.message) for each in caught)
    for output in [*outputs, *(str(each.message) for each in caught)]:
        assert SECRET.encode() not in (output if isinstance(output, bytes) else output.encode())


def test_shap_values_hold_only_the_rows_explained():
    X, y = saved_table()
    model = make("RandomForestClassifier").fit(X, y)
    stored = pickle.dumps(jitree.shap_values(model, X[:1].assign(team="other")))
    assert stored.count(SECRET.encode()) == stored.count(X["email"][0].encode())


@pytest.mark.parametrize("kind", [*KINDS, "IsolationForest"])
def test_a_notebook_says_what_was_decided(kind):
    X, y = saved_table()
    text = words(make(kind).fit(X, y)._repr_html_()).partition("Columns Read as Why")[2]
    assert text.startswith(" email, id ignored an identifier")
    lines = ["price number, as $1,234.5 text that", "ordered date, as %d/%m/%Y", "team category no tree", "age number"]
    if kind == "IsolationForest":  # It tests a constant column, to see a new value there.
        lines.remove("team category no tree")
    places = list(map(text.index, lines))
    assert places == sorted(places)


def test_a_notebook_cuts_many_readings_short():
    X = pd.DataFrame({f"x{n}": [f"{value} {'k' * n}g" for value in range(30)] for n in range(1, 5)})
    X = X.assign(**{f"d{n}": pd.date_range("2024-01-01", periods=30).strftime(f"%Y{'-' * n}%j") for n in range(10)})
    types = {f"d{n}": f"%Y{'-' * n}%j" for n in range(10)}
    assert "columns_ has 2 more." in jitree.DecisionTreeRegressor(column_types=types).fit(X, range(30))._repr_html_()


def test_the_report_leads_with_what_was_decided():
    X, y = saved_table()
    text = words(jitree.report(make("RandomForestClassifier").fit(X, y), X, y))
    assert "3 ignored" in text
    columns = text.partition("Column Read as Missing Values ")[2]
    assert columns.startswith("email ignored an identifier")
    assert f"price number, as $1,234.5 {(X['price'] == '?').sum()} 5" in columns
    assert "team category no tree tests it, so its values were not kept age number 18 to 79" in columns


def test_rules_skip_empty_rows():
    X, y = saved_table()
    model = jitree.DecisionTreeClassifier(max_depth=3).fit(X, y)
    padded = X.reindex(range(len(X) + 3))
    rules = jitree.export_rules(model, padded, pd.Series(y).reindex(padded.index))
    pd.testing.assert_frame_equal(rules, jitree.export_rules(model, X, y))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("unread", [[], ["email", "team", "id", "Unnamed: 9"]])
def test_parquet_of_the_raw_text(kind, unread, tmp_path):
    X, y = saved_table()
    model = make(kind).fit(X, y)
    X.drop(columns=unread).rename(columns={"age": " AGE"}).to_parquet(tmp_path / "in", row_group_size=70)
    jitree.score_parquet(model, tmp_path / "in", tmp_path / "out", probabilities=True)
    scored = pd.read_parquet(tmp_path / "out")
    assert_array_equal(scored.pop("prediction"), model.predict(X))
    assert_array_equal(scored, model.predict_proba(X))


def test_parquet_for_a_model_that_reads_no_column(tmp_path):
    X = pd.DataFrame({"x": ["a", "b", "a"]})
    X.to_parquet(tmp_path / "in")
    jitree.score_parquet(jitree.DecisionTreeRegressor().fit(X, [1, 1, 1]), tmp_path / "in", tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out")["prediction"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("kind", KINDS[:2])
def test_to_sklearn_keeps_every_column_in_its_place(kind):
    X, y = saved_table()
    with pytest.raises(ValueError, match="tests on the text of 'price'"):
        jitree.to_sklearn(make(kind).fit(X[["id", "price"]], y))
    X = X[["email", "team", "id", "age"]]
    model = make(kind).fit(X, y)
    theirs = jitree.to_sklearn(model)
    assert_array_equal(theirs.predict_proba(X.assign(email=0, team=0)), model.predict_proba(X))
    assert np.flatnonzero(theirs.feature_importances_).tolist() == [3]


@pytest.mark.parametrize("kind", KINDS[:3])
def test_every_plot(kind):
    X, y = saved_table()
    model = make(kind, n_estimators=20).fit(X, y)
    plot = jitree.plot
    pictures = [drawn(plot.importance, model), drawn(plot.decision_regions, model, X, y, ["price", "ordered"])]
    pictures += [drawn(plot.partial_dependence, model, X, name) for name in [*SPELT, ["region", "price"]]]
    pictures.append(drawn(plot.decision_regions, model, X, y))
    if kind == "RandomForestClassifier":
        pictures += [drawn(plot.oob_curve, model, X, y), drawn(plot.importance, model, X, y)]
    if kind == "DecisionTreeClassifier":
        pictures += [drawn(plot.pruning_curve, model, X, y), drawn(plot.tree, model, highlight=X.iloc[0])]
    assert not any(SECRET in picture for picture in pictures)
    assert "price" in drawn(plot.explanation, model, X.iloc[0])


def test_regions_are_drawn_over_columns_that_are_read():
    X, _ = saved_table()
    model = jitree.DecisionTreeClassifier().fit(X, X["age"] > 40)
    ax = jitree.plot.decision_regions(model, X, ax=Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "price")
    with pytest.raises(ValueError, match="'email' cannot be drawn, since the model ignores it"):
        jitree.plot.decision_regions(model, X, columns=["age", "email"])
