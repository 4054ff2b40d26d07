"""Tables and rows in forms that are rare, but that users do pass."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import jitree

STEP = [0, 0, 1, 1]


def tree():
    return jitree.DecisionTreeClassifier(random_state=0)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4", "M8[s]"])
def test_a_column_in_the_other_byte_order(dtype):
    native = np.array([1, 2, 256, 257]).astype(dtype)
    swapped = native.astype(native.dtype.newbyteorder())
    for wrap in (lambda values: values[:, None], lambda values: pd.DataFrame({"x": values})):
        assert tree().fit(wrap(swapped), STEP).predict(wrap(native)).tolist() == STEP
        assert tree().fit(wrap(native), STEP).predict(wrap(swapped)).tolist() == STEP


@pytest.mark.parametrize(
    "X", [sparse.csr_matrix(np.eye(4) * 1j), pd.DataFrame({"x": ["a", "b", 1j, 2j]})], ids=["sparse", "among text"]
)
def test_complex_numbers_are_refused(X):
    with pytest.raises(ValueError, match="Complex data not supported"):
        tree().fit(X, STEP)


def test_named_columns_go_by_position_after_a_fit_on_an_array():
    model = tree().fit(np.array([[1, 7], [2, 7], [3, 7], [4, 7]]), STEP)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert model.predict(pd.DataFrame({"z": [1, 4], "a": [4, 1]})).tolist() == [0, 1]


def test_one_row_with_a_missing_date():
    days = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-03", None])
    model = tree().fit(pd.DataFrame({"day": days}), [0, 0, 0, 1])
    for missing in (pd.NaT, np.datetime64("NaT"), None):
        assert model.predict_one({"day": missing}) == 1
    assert model.predict_one({"day": "2024-01-02"}) == 0


def test_one_row_with_a_list_for_a_category_is_refused():
    model = tree().fit(pd.DataFrame({"colour": ["red", "red", "blue", "blue"]}), STEP)
    with pytest.raises(TypeError, match=r"Column 'colour' needs a single value, not \['red'\]"):
        model.predict_one({"colour": ["red"]})


def test_a_duration_as_text_needs_its_unit():
    model = tree().fit(pd.DataFrame({"wait": pd.to_timedelta([1, 2, 8, 9], "h")}), STEP)
    assert [model.predict_one({"wait": text}) for text in ("90 min", "1 day")] == [0, 1]
    with pytest.raises(ValueError, match="wait"):
        model.predict_one({"wait": "90"})


def test_the_imputer_fills_an_arrow_column_that_has_no_type():
    table = pa.table({"size": [1.0, 9.0] * 20, "word": ["small", "large"] * 20})
    imputer = jitree.ForestImputer(5, random_state=0).fit(table)
    filled = imputer.transform(pa.table({"size": [9.0, 1.0], "word": pa.nulls(2)}))
    assert filled.to_pydict() == {"size": [9.0, 1.0], "word": ["large", "small"]}


def test_the_imputer_copies_a_sparse_table():
    X = sparse.csr_matrix(np.eye(4))
    filled = jitree.ForestImputer(3).fit_transform(X)
    assert sparse.issparse(filled) and not np.shares_memory(filled.data, X.data)
    assert_array_equal(filled.toarray(), np.eye(4))
