"""Letter case, outer spaces and Unicode form part nothing, unless the training table shows that they matter."""

import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io import arff

import jitree
from tests.tables.support import NO_WARNINGS, assert_every_reader_predicts, column, fit

pytestmark = NO_WARNINGS
REGIONS = ["North", "Süd", "Straße", "east"]
RESPELLINGS = [str.upper, str.lower, "{} ".format, "\t{}\u00a0".format, lambda text: unicodedata.normalize("NFD", text)]


@pytest.mark.parametrize("respell", RESPELLINGS)
def test_a_new_spelling_at_prediction_is_the_same_category(respell):
    model = fit(column(REGIONS * 5), [1, 2, 3, 4] * 5)
    assert_every_reader_predicts(model, column([respell(region) for region in REGIONS]), [1, 2, 3, 4])


def test_spellings_at_fit_are_one_category_under_the_commonest(rng):
    spellings = rng.choice(["North", "north ", "NORTH", "South"], 400, p=[0.3, 0.1, 0.1, 0.5])
    model = fit(column(spellings), (spellings == "South") + rng.normal(0, 0.1, 400))
    assert model.get_n_leaves() == 2
    text = jitree.export_text(model)
    assert "North" in text and "NORTH" not in text and "north" not in text


def test_spellings_of_a_label_are_one_class(rng):
    X = column(rng.normal(size=200))
    y = np.where(X.x > 0, rng.choice(["Yes", "yes ", "YES"], 200, p=[0.6, 0.2, 0.2]), "No")
    model = jitree.DecisionTreeClassifier().fit(X, y)
    assert model.classes_.tolist() == ["No", "Yes"]
    assert model.score(X, y) == model.score(X, np.char.upper(y)) == 1


def test_text_that_spells_true_and_false():
    model = fit(column(["TRUE", "ＴＲＵＥ", " True", "False", "FALSE"] * 4), [1, 1, 1, 0, 0] * 4)
    assert model.get_n_leaves() == 2
    assert model.predict(column([True, False])).tolist() == model.predict(column(["tRue", "false "])).tolist() == [1, 0]
    assert model.predict_one({"x": True}) == 1


@pytest.mark.parametrize(("trained", "asked"), [("Age", " Age"), ("Age", "AGE"), (" Age", "Age"), ("\ufeffAge", "age")])
def test_headers_and_keys(trained, asked):
    model = fit(column([1, 2, 3], trained).assign(other=0), [1, 2, 3])
    assert_every_reader_predicts(model, column([1, 2, 3], asked).assign(other=0), [1, 2, 3])


def test_columns_that_differ_only_in_case_stay_apart():
    X = pd.DataFrame({"t": [0, 0, 1, 1], "T": [0, 1, 0, 1]})
    model = fit(X, [0, 1, 2, 3])
    assert_every_reader_predicts(model, X[["T", "t"]], [0, 1, 2, 3])
    with pytest.raises(ValueError, match="T"):
        model.predict(X[["t"]])


def test_two_headers_that_could_both_be_a_column_are_refused():
    with pytest.raises(ValueError, match="either could be 'Age'"):
        fit(column([1, 2], "Age"), [1, 2]).predict(pd.DataFrame({"age": [1], "AGE": [2]}))


@pytest.mark.parametrize("values", [["AA", "Aa", "aa"], ["ab", "AB"], ["None", "NA", "EU", "some"]])
def test_values_that_mean_different_things_stay_apart(values):
    y = np.arange(len(values))
    assert_array_equal(fit(column(values * 20), np.tile(y, 20)).predict(column(values)), y)


def test_genotypes_stay_apart_as_labels():
    labels = ["AA", "Aa", "aa"] * 5
    assert jitree.DecisionTreeClassifier().fit(column([0, 1, 2] * 5), labels).classes_.tolist() == labels[:3]


@pytest.mark.parametrize("mark", ["?", " ?", "#N/A", " ", ""])
def test_a_blank_among_categories_is_a_missing_value(mark):
    model = fit(column(["yes", "no", mark] * 5), [0, 1, 2] * 5)
    assert model.predict(column(["yes", None, mark])).tolist() == [0, 2, 2]


def test_bytes_from_an_arff_file():
    text = "@relation r\n@attribute vote {y,n}\n@attribute party {a,b}\n@data\ny,a\nn,b\n?,a\n"
    frame = pd.DataFrame(arff.loadarff(io.StringIO(text))[0])
    assert (
        jitree.DecisionTreeClassifier().fit(frame[["vote"]], frame["party"]).score(frame[["vote"]], frame["party"]) == 1
    )


def test_a_declared_category_is_taken_exactly():
    values = ["North", "north", "?", "1"]
    model = fit(column(values), [0, 1, 2, 3], column_types={"x": "category"})
    assert model.predict(column(values)).tolist() == [0, 1, 2, 3]
