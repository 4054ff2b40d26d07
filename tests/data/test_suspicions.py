"""A fit that is probably a mistake gets one warning, and an ordinary one gets none."""

import io
import unicodedata
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.io import arff

import jitree
from tests.support.everyone import each, has, make
from tests.support.tables import DATA, read_json, table

pytestmark = pytest.mark.filterwarnings("error::jitree.DataWarning")
SORTED = np.repeat([0, 1, 2], 20)  # The classes of 60 rows that are sorted by class.


def warnings_of(call, *args, **keywords):
    """Return the messages of the call's warnings, after checking that each points at the caller."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*args, **keywords)
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message) for warning in caught]


def fit(X, y=SORTED, **parameters):
    return jitree.DecisionTreeClassifier(**parameters).fit(X, y)


def column(values, dtype=object):
    return pd.DataFrame({"x": pd.Series(np.resize(np.array(values, object), 60), dtype=dtype)})


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["800 cc", "1200 cc", "1600 cc", "2300 cc"], ["'800 cc'", "unit"]),
        (["1.5kg", "2kg", "750g", "12kg", "n/a"], ["'1.5kg'", "unit"]),
        (["18.9 km/h", "7 km/h", "120 km/h", "33 km/h"], ["unit"]),
        (["1,200 sq ft", "950 sq ft", "45 m²", "60 m²"], ["unit"]),
        (["$5K", "$10K", "$25K", "$100K"], ["unit"]),
        ([b"1", b"2.5", b"?", b"4"], ["b'?'", "to_numeric"]),
        *((["yes", "no", mark], [repr(mark), "na_values"]) for mark in ("?", " ?", "N/A", "#N/A", "NULL", "\\N")),
        (["é", unicodedata.normalize("NFD", "é")], ["Unicode"]),
        (["ABC", "ＡＢＣ"], ["'ＡＢＣ'", "NFKC"]),
        (["ﬁne", "fine", "ｶ", "カ"], ["'ﬁne'", "NFKC"]),
        (["Oslo", "\ufeffOslo"], ["Unicode"]),
        (["Straße", "STRASSE"], ["Unicode"]),
    ],
)
def test_a_disguised_column_is_named_with_a_remedy(values, words):
    (message,) = warnings_of(fit, column(values))
    assert all(word in message for word in ["'x'", *words]), message


@pytest.mark.parametrize(
    "values",
    [
        ["36 months", "60 months"],
        ["12A", "12B", "14A", "15C", "3B"],
        ["4th", "5th", "6th", "7th", "8th"],
        ["1 Mill Lane", "2 High Street", "7 Elm Road", "9 Oak Way", "3 The Green"],
        ["Zone 1", "Zone 2", "Zone 3", "Zone 4"],
        ["EU", "NA", "APAC"],
        ["Nan", "Phrae"],
        ["None", "unknown", "-", "+"],
        ["?"],
    ],
)
def test_ordinary_categories_get_no_warning(values):
    assert warnings_of(fit, column(values)) == []


def test_placeholders_in_an_arff_file_a_categorical_and_the_labels():
    text = "@relation r\n@attribute vote {y,n}\n@attribute party {a,b}\n@data\ny,a\nn,b\n?,a\n"
    frame = pd.DataFrame(arff.loadarff(io.StringIO(text))[0])
    assert "Column 'vote' has b'?'" in warnings_of(fit, frame[["vote"]], frame["party"])[0]
    assert "has '?'" in warnings_of(fit, column(["a", "?"], "category"))[0]
    assert warnings_of(fit, column(["a", "?"]), categorical_features=["x"]) == []
    assert "y has '?'" in warnings_of(fit, column(["a"]), np.array(["a", "b", "?"])[SORTED])[0]
    assert "y has classes" in warnings_of(fit, column(["a"]), np.array(["a", "1", "１"])[SORTED])[0]


@pytest.mark.parametrize("name", ["Unnamed: 0", "id", "ID", "PassengerId", "row_id", "index", "编号"])
def test_a_column_of_row_numbers_even_after_a_split(name, rng):
    X = pd.DataFrame({name: np.arange(1, 61), "size": rng.normal(size=60)})
    rows = rng.permutation(60)[:45]
    for table_, y in (X, SORTED), (X.iloc[rows], SORTED[rows]), (X.astype(float), SORTED):
        (message,) = warnings_of(fit, table_, y)
        assert repr(name) in message and "drop" in message


def test_a_counter_under_another_name_needs_a_table_sorted_by_class(rng):
    X = np.column_stack([rng.normal(size=(60, 2)), np.arange(60)])
    assert "Column 2 of X" in warnings_of(fit, X)[0]
    assert (
        warnings_of(fit, X, rng.permutation(SORTED)) == warnings_of(jitree.DecisionTreeRegressor().fit, X, SORTED) == []
    )
    named_nearly_like_ids = pd.DataFrame({"store_id": np.arange(60) // 2, "paid": np.arange(60), "grid": X[:, 0]})
    assert warnings_of(fit, named_nearly_like_ids, SORTED % 2) == []


@each()
def test_targets_in_another_order_than_the_table_go_by_position(kind, rng):
    X = pd.DataFrame({"x": rng.normal(size=60)}).sort_values("x")
    y = pd.Series(SORTED)
    model = make(kind)
    for call, name in (
        (lambda: model.fit(X, y), "y"),
        (lambda: model.score(X, y), "y"),
        (lambda: model.fit(X, SORTED, y + 1), "sample_weight"),
    ):
        (message,) = warnings_of(call)
        assert f"{name}.loc[X.index]" in message
    assert (model.predict(X) == make(kind).fit(X, SORTED, SORTED + 1).predict(X)).all()
    assert warnings_of(model.fit, X, y.loc[X.index]) == warnings_of(model.fit, X, y.set_axis(range(100, 160))) == []


@pytest.mark.parametrize("x", [1 + 1e-6 * np.arange(20), np.linspace(0, 1, 200_000)], ids=["20", "200,000"])
def test_c45_names_its_rule_when_that_loses_the_cut(x):
    X = pd.DataFrame({"dose": x, "ward": np.arange(len(x)) % 3})
    y = x > np.median(x)
    tree = jitree.C45Classifier()
    for model in tree, jitree.RandomForestClassifier(2, algorithm="c45", max_depth=2, bootstrap=False, random_state=0):
        (message,) = warnings_of(model.fit, X, y)
        assert "1e-5" in message and "'dose'" in message
    assert tree.get_n_leaves() == 1
    assert warnings_of(jitree.C45Classifier(variant="textbook").fit, X, y) == warnings_of(tree.fit, X * 1000, y) == []


def test_a_class_that_is_in_every_bag_is_named_with_the_remedy(rng):
    X = rng.normal(size=(1000, 3))
    y = np.where(np.arange(1000) < 20, "fraud", "fair")
    forest = jitree.RandomForestClassifier(30, class_weight="balanced", oob_score=True, random_state=0)
    (message,) = warnings_of(forest.fit, X, y)
    assert "'fraud'" in message and "balanced_subsample" in message
    assert warnings_of(forest.set_params(class_weight="balanced_subsample").fit, X, y) == []
    assert warnings_of(forest.set_params(class_weight="balanced", n_estimators=100).fit, X, np.arange(1000) < 300) == []


@each(has("quantiles"))
def test_quantiles_say_that_they_are_not_constrained(kind, rng):
    X = pd.DataFrame({"a": rng.normal(size=60), "b": rng.normal(size=60)})
    assert warnings_of(make(kind, quantiles=True).fit(X, SORTED).predict_quantiles, X, 0.5) == []
    if has("monotonic_cst")(kind):
        model = make(kind, quantiles=True, monotonic_cst=[0, 1]).fit(X, SORTED)
        (message,) = warnings_of(model.predict_quantiles, X, 0.5)
        assert "monotonic_cst" in message and "'b'" in message


@pytest.mark.parametrize("name", list(read_json("datasets.json")) if DATA.is_dir() else [])
def test_no_rule_fires_on_a_real_table(name):
    X, y = table(name)
    if name == "king_county":
        X = X.astype({"zipcode": "category"})  # As text, it would be taken for disguised numbers.
    if read_json("datasets.json")[name]["task"] == "classification":
        models = [jitree.C45Classifier(), jitree.C45Classifier(max_depth=2)]
    else:
        models = [jitree.DecisionTreeRegressor(max_depth=1)]
    for model in models:
        assert warnings_of(model.fit, X, y) == []
