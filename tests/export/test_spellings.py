"""SQL and ONNX read a table as `predict` does, or refuse a column by its name."""

import sys
import unicodedata

import numpy as np
import pandas as pd
import pytest

import jitree
from jitree.data.folding import trimmed
from jitree.export.spellings import OUTER_SPACES
from tests.export.saved import SPELT, saved_table
from tests.export.test_onnx import assert_agrees
from tests.support.engines import TABLE, connected
from tests.support.everyone import make

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")
SHORT = ["North", "New York", "Zürich", "São Paulo", "École", "Straße", "İzmir", "izmir", "ırmak", "irmak", "Huế"]
SHORT += ["北京(朝阳)", "서울", "m²", "O'Hara", "50%", "a.b", "[x]", "back\\slash", "e", "é", "AA", "Aa", "aa"]
LONG = ["Ростов-на-Дону", "Λάρνακας", "КӀантий", "Příliš žluťoučký"]
OTHERS = ["Nort", "North x", "NewYork", "Zurich", "axb", "x", "aA", "È", "İRMAK", "", " ", "?", "N/A", None]
KINDS = ["DecisionTreeRegressor", "RandomForestRegressor", "BoostedTreesRegressor"]


def respelt(rng, text, in_any_case):
    cases = [str, str.lower, str.upper, str.title, str.capitalize]
    if in_any_case:
        cases.append(lambda text: "".join(rng.choice([letter.lower(), letter.upper()]) for letter in text))
    text = cases[rng.integers(len(cases))](text)
    text = unicodedata.normalize(rng.choice(["NFC", "NFD"]), text).replace(" ", rng.choice([" ", "\xa0"]))
    before, after = ("".join(rng.choice([*"    \t\xa0", *OUTER_SPACES], rng.integers(3))) for _ in range(2))
    return before + text + after


def respelt_problem(kind, seed, in_any_case=SHORT):
    """Return a model in which each word has its own target, and rows in spellings that it has mostly not seen."""
    rng = np.random.default_rng(seed)
    words = SHORT + LONG
    codes = np.tile(np.arange(len(words)), 6)
    cells = [words[code] + " " * (rng.random() < 0.1) for code in codes]
    X = pd.DataFrame({"word": [*cells, None, None]})
    y = np.append(codes, [-9, -9])
    model = make(kind, n_estimators=2, min_samples_leaf=1).fit(X, y if kind in KINDS else y.astype(str))
    rows = [respelt(rng, word, word in in_any_case) for word in words for _ in range(20)]
    return model, pd.DataFrame({"word": [*words, *rows, *OTHERS]})


def test_the_outer_spaces_are_those_that_predict_trims():
    assert set(OUTER_SPACES) == {each for each in map(chr, range(sys.maxunicode + 1)) if not trimmed(each)}


def test_most_of_the_respelt_rows_are_known_categories():
    model, X = respelt_problem(KINDS[0], 0)
    assert 0.85 < np.mean(model.predict(X) >= 0) < 1
    assert len(set(model.predict(X[: len(SHORT + LONG)]))) == len(SHORT + LONG)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate([*KINDS, "ID3Classifier", "ObliqueTreeRegressor"])))
def test_respelt_categories_in_sql(seed, kind, engine):
    engine.agrees(*respelt_problem(kind, seed), probabilities=False)


@pytest.mark.parametrize("name", ["sqlite", "duckdb"])
def test_respelt_categories_without_a_dialect(name):
    with connected(name) as engine:
        assert engine.agrees(*respelt_problem(KINDS[0], 9), dialect=None) == ["word", "leaf", "prediction"]


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_respelt_categories_in_onnx(seed, kind):
    model, X = respelt_problem(kind, seed, in_any_case=SHORT + LONG)
    compatible = ["Ｎｏｒｔｈ", "New\u2009York", "ⓔ", "M2", "STRAẞE", "ＡＡ"]
    assert_agrees(model, pd.DataFrame({"word": [*X["word"], *compatible]}))
    assert_agrees(model, X[:1])


def test_many_long_categories_in_onnx():
    X = pd.DataFrame({"shop": [f"Shop {number}" for number in range(400)] * 4})
    model = jitree.DecisionTreeRegressor(categorical_split="one_vs_rest").fit(X, np.arange(1600) % 400)
    assert_agrees(model, X[:400].map(str.upper))
    X = pd.DataFrame({"shop": ["x" * 1100, "y"]})
    assert_agrees(jitree.DecisionTreeRegressor().fit(X, [0, 1]), X.map(str.upper))
    with pytest.raises(ValueError, match=r"'shop' has too much text.*column_types"):
        jitree.export_onnx(jitree.DecisionTreeRegressor().fit(pd.DataFrame({"shop": ["x" * 2001, "y"]}), [0, 1]))


def test_a_column_of_exact_categories_stays_exact(engine):
    X = pd.DataFrame({"x": ["North", "South", None]})
    model = jitree.DecisionTreeRegressor(column_types={"x": "category"}).fit(X, [1, 2, 3])
    rows = pd.DataFrame({"x": ["North", "north", "North ", "South"]})
    assert model.predict(rows).tolist() == [1, 2, 2, 2]  # An unseen category goes right, with "South".
    engine.agrees(model, rows)
    assert_agrees(model, rows)
    assert "images" not in jitree.export_sql(model, TABLE, dialect=engine.dialect)


def test_true_and_false_as_text(engine):
    X = pd.DataFrame({"x": ["TRUE", "true", " False", None]})
    model = jitree.DecisionTreeRegressor().fit(X, [1, 1, 2, 3])
    engine.agrees(model, pd.DataFrame({"x": ["True", "FALSE\t", "1", "0", "?", "", "yes", None]}))
    engine.agrees(model, pd.DataFrame({"x": pd.array([True, False, None], "boolean")}))


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "C45Classifier"])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S"])
def test_iso_dates_as_text(form, kind, engine):
    times = pd.date_range("2024-02-20", periods=60, freq="12h")
    X = pd.DataFrame({"x": [*times[::4].strftime(form), None, None]})
    model = make(kind, pruning=None).fit(X, np.arange(len(X)) // 3)
    placeholders = ["?", "", "N/A", "-", "0000-00-00", "unknown", None]
    rows = [*times.strftime(form), *times.strftime(" %F\t"), *times.strftime("%F %T.5"), "9999-12-31", *placeholders]
    engine.agrees(model, pd.DataFrame({"x": rows}))
    engine.agrees(model, pd.DataFrame({"x": times}))


def test_a_given_format_that_only_looks_like_iso_is_refused():
    X = pd.DataFrame({"x": ["2024-01-02", "2024-02-01"]})
    model = jitree.DecisionTreeRegressor(column_types={"x": "%Y-%d-%m"}).fit(X, [0, 1])
    with pytest.raises(ValueError, match="'x' is text that spells dates"):
        jitree.export_sql(model, TABLE)


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "BoostedTreesClassifier"])
@pytest.mark.parametrize("name", SPELT)
def test_a_tested_column_of_spelt_values_is_refused(name, kind):
    X, y = saved_table()
    model = make(kind).fit(X[["id", name]], y)
    cause = f"Column '{name}' is text that spells .* fit on that, and export"
    with pytest.raises(ValueError, match=cause):
        jitree.export_onnx(model)
    for dialect in () if name == "member" else (None, "postgres", "mysql"):
        with pytest.raises(ValueError, match=cause):
            jitree.export_sql(model, TABLE, dialect=dialect)


def test_columns_that_no_tree_tests_are_no_inputs(engine):
    X, _ = saved_table()
    model = jitree.DecisionTreeClassifier().fit(X, (X["age"] > 40) & (X["region"].str.lower() == "north"))
    assert [each.name for each in jitree.export_onnx(model).graph.input] == ["age", "region"]
    assert_agrees(model, X)
    engine.store(TABLE, X[["age", "region"]])
    engine.check(model, X)


def test_a_model_that_reads_no_column_in_onnx():
    X = pd.DataFrame({"x": ["a", "b", "a"], "y": ["c", "c", "d"]})
    assert_agrees(jitree.DecisionTreeRegressor().fit(X, [1, 1, 1]), X)
