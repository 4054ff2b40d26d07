"""An export grows with its model, and not with the trees times the categories."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import jitree
from jitree.export.rankings import Rankings
from jitree.export.sql.dialects import DIALECTS
from tests.export.test_onnx import assert_agrees, needs_quick_sets
from tests.support.engines import connected
from tests.support.everyone import inside

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")


def shops(n_rows, n_shops):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_shops, size=n_rows)
    X = pd.DataFrame({"shop": np.char.add("shop ", codes.astype(str))})
    return X, rng.normal(size=n_shops)[codes] + rng.normal(size=n_rows)


@cache
def with_gaps(kind):
    """Return a model with a few orders of 150 categories, and rows with every category in two spellings."""
    X, y = shops(3000, 150)
    X = X.mask(X.index.to_series() % 20 == 0, axis=0)
    model = kind(n_estimators=8, learning_rate=0.3, random_state=0)
    model.fit(X, np.digitize(y, [-1, 1]) if is_classifier(model) else y)
    rows = X.drop_duplicates()
    return model, pd.concat([rows, rows.map(str.upper, na_action="ignore"), pd.DataFrame({"shop": ["new", "?"]})])


def test_a_thousand_categories_in_a_hundred_rounds():
    model = jitree.BoostedTreesRegressor(n_estimators=100, random_state=0).fit(*shops(10_000, 1000))
    assert jitree.export_onnx(model).ByteSize() < 500_000
    for dialect in DIALECTS:
        query = jitree.export_sql(model, "t", dialect=dialect)
        assert len(query.encode()) < 500_000
        assert query.count("'shop 777'") <= 3


def test_sqlite_lists_the_categories_once_for_all_the_added_columns():
    model, _ = with_gaps(jitree.BoostedTreesClassifier)
    assert jitree.export_sql(model, "t", leaf=True, probabilities=True).count("'shop 77'") <= 2


def test_each_cut_parts_the_categories_as_its_set_does():
    rankings = Rankings(inside(with_gaps(jitree.BoostedTreesClassifier)[0]))
    assert len(rankings.cuts) > 5 * len(rankings.orders) > 5
    for (_, codes), cut in rankings.cuts.items():
        is_low = rankings.orders[cut.ranking].ranks <= cut.last
        assert set(np.flatnonzero(is_low != cut.low_side)) == set(codes)


@pytest.mark.parametrize("kind", [jitree.BoostedTreesRegressor, jitree.BoostedTreesClassifier])
def test_ranks_in_sql(kind, engine):
    engine.agrees(*with_gaps(kind), leaf=False)


@pytest.mark.parametrize("name", ["sqlite", "duckdb"])
def test_ranks_without_a_dialect(name):
    with connected(name) as engine:
        engine.agrees(*with_gaps(jitree.BoostedTreesRegressor), dialect=None, leaf=False)


@needs_quick_sets
@pytest.mark.parametrize("kind", [jitree.BoostedTreesRegressor, jitree.BoostedTreesClassifier])
def test_ranks_in_onnx(kind):
    assert_agrees(*with_gaps(kind))
