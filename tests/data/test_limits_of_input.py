"""Input that would give a wrong answer is refused: merged integers, misspelt keys, and targets that overflow."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import jitree
from jitree.data.learning import learn_schema

pytestmark = pytest.mark.filterwarnings("error")
LARGE = 2**60 + np.arange(20)
INTEGERS = LARGE.tolist()
UPPER_HALF = np.arange(20) >= 10

TABLES = {
    "array": LARGE[:, None],
    "negative": -LARGE[:, None],
    "unsigned": LARGE[:, None].astype(np.uint64) + 2**63,
    "rows beside floats": [[value, 0.5] for value in INTEGERS],
    "sparse": sparse.csr_array(LARGE[:, None]),
    "sparse by rows": sparse.lil_array(LARGE[:, None]),
    "frame": pd.DataFrame({"x": LARGE, "z": 0.5}),
    "beside small ones": pd.DataFrame({"x": np.append(LARGE, np.arange(10_000))}),
    "nullable": pd.DataFrame({"x": pd.array([*INTEGERS, None], "Int64")}),
    "objects": pd.DataFrame({"x": [value + 2**70 for value in INTEGERS]}),
    "decimals": pd.DataFrame({"x": list(map(Decimal, INTEGERS))}),
    "text": pd.DataFrame({"x": [f"{value:,}" for value in INTEGERS]}),
    "polars": pl.DataFrame({"x": [*INTEGERS, None]}),
    "arrow": pa.table({"x": [*INTEGERS, None]}),
    "dict": {"x": [*INTEGERS, None]},
    "records": [{"x": value} for value in [*INTEGERS, None]],
}


@pytest.mark.parametrize("form", TABLES)
def test_integers_that_float64_merges_are_refused_in_any_table(form):
    with pytest.raises(ValueError, match=r"Column ('x'|0) has numbers too large for float64 to tell apart"):
        learn_schema(TABLES[form])


@pytest.mark.parametrize(
    "name", ["C45Classifier", "RandomForestClassifier", "BoostedTreesRegressor", "IsolationForest", "ForestImputer"]
)
def test_every_kind_of_estimator_refuses_them(name):
    with pytest.raises(ValueError, match="Column 'x' has numbers too large"):
        getattr(jitree, name)().fit(TABLES["frame"], UPPER_HALF)


def test_the_remedies_for_them_work():
    X = TABLES["frame"]
    for table, types, accuracy in (X - [2**60, 0], None, 1), (X, {"x": "category"}, 1), (X, {"x": "number"}, 0.5):
        tree = jitree.DecisionTreeClassifier(column_types=types, categorical_split="subset").fit(table, UPPER_HALF)
        assert tree.score(table, UPPER_HALF) == accuracy


def test_large_numbers_that_stay_apart_are_taken_quietly():
    nanoseconds = 1_700_000_000 * 10**9 + np.random.default_rng(0).integers(10**15, size=1000)
    nanoseconds[1] = nanoseconds[0] + 1
    for values in nanoseconds, [2**53 + 1, 5], ["1e20", "1E20", "2e20"]:
        assert_allclose(learn_schema(pd.DataFrame({"x": values}))[1][:, 0], np.array(values, float), rtol=1e-15)


@pytest.mark.parametrize(("row", "label"), [({"incme": 9, "age": 1}, "income"), ({"income": 9, "aeg": 1}, "age")])
def test_a_misspelt_key_is_refused(row, label):
    X = pd.DataFrame({"income": [1, 9, 1, 9], "age": [1, 1, 5, 5]})
    model = jitree.DecisionTreeRegressor().fit(X, X.sum(axis=1))
    for ask in model.predict_one, model.predict, lambda row: model.predict_one(pd.Series(row)):
        with pytest.raises(ValueError, match=f"no '{label}' .the nearest match is"):
            ask(row)
    assert model.predict_one(row | {label: None}) == model.predict_one(dict.fromkeys(X) | row)
    assert model.predict_one({"income": 9, "city": "Quito"}) == model.predict_one({"income": 9, "age": None})


@pytest.mark.parametrize("sign", [1, -1])
def test_a_forest_refuses_targets_whose_sum_overflows(sign):
    X = np.arange(40.0)[:, None]
    y = sign * np.linspace(1, 1.7, 40) * 1e308
    forest = jitree.RandomForestRegressor(random_state=0)
    with pytest.raises(ValueError, match=r"would overflow\. Divide y by 1,000"):
        forest.fit(X, y)
    assert_allclose(forest.fit(X, y / 1000).predict(X), y / 1000, rtol=0.03)
