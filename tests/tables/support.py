"""Helpers for the tests of tables as people save them."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import jitree

NO_WARNINGS = pytest.mark.filterwarnings("error")


def column(values, name="x"):
    return pd.DataFrame({name: values})


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


def fit(X, y, **parameters):
    """Return a fully grown regression tree. With distinct targets, it tells every value of a column from the others."""
    return jitree.DecisionTreeRegressor(random_state=0, **parameters).fit(X, y)


def type_of(values, y=None, **parameters):
    y = np.arange(len(values)) % 7 if y is None else y
    X = column(values).assign(other=np.arange(len(values)) % 3)
    return fit(X, y, **parameters).columns_.loc["x", "type"]


def assert_every_reader_predicts(model, X, expected):
    """Check pandas with both kinds of text, Polars, Arrow, short batches and single rows."""
    records = X.astype(object).where(X.notna(), None).to_dict("records")
    for table in X, X.astype(object), pl.from_pandas(X), pa.Table.from_pandas(X, preserve_index=False):
        assert_array_equal(model.predict(table), expected)
    assert_array_equal(model.predict(X[:3]), expected[:3])
    assert_array_equal([model.predict_one(row) for row in records[:25]], expected[:25])


def assert_read_alike(clean, spelt, y):
    """Check that a model fitted on either form of a column answers both forms as the clean column's model does."""
    n_training = len(y) * 2 // 3
    expected = fit(column(clean)[:n_training], y[:n_training]).predict(column(clean))
    for trained in clean, spelt:
        model = fit(column(trained)[:n_training], y[:n_training])
        assert_every_reader_predicts(model, column(spelt), expected)
        assert_array_equal(model.predict(column(clean)), expected)
