"""SQL and ONNX find a row's pair of categories as `predict` does."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import jitree
from tests.export.test_onnx import assert_agrees, needs_quick_sets
from tests.support.engines import connected
from tests.support.ratings import new_rows, paired, ratings

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")


@pytest.mark.parametrize("n_classes", [0, 3])
def test_sql(engine, n_classes):
    engine.agrees(paired(n_classes), new_rows())


def test_postgres_with_very_many_pairs():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.repeat(rng.integers(300, size=(12_000, 3)), 2, axis=0), columns=list("abc")).astype("category")
    X = X[rng.random(len(X)) < 0.9].assign(x=lambda X: rng.normal(size=len(X)))
    pairs = list(combinations("abc", 2))
    y = sum(X.groupby(list(pair), observed=True)["x"].transform("size") for pair in pairs)
    model = jitree.BoostedTreesRegressor(n_estimators=2, category_pairs=pairs, random_state=0).fit(X, y)
    with connected("postgres") as engine:
        engine.run("SET jit = off")  # Compiling so long a query takes seconds.
        engine.agrees(model, X[:200])


@needs_quick_sets
@pytest.mark.parametrize("n_classes", [0, 3])
def test_onnx(n_classes):
    assert_agrees(paired(n_classes), new_rows())


@needs_quick_sets
def test_onnx_of_a_pair_that_never_repeats():
    X, y = ratings()
    X = X.drop_duplicates(["user", "item"])
    model = jitree.BoostedTreesRegressor(n_estimators=5, category_pairs=[("user", "item")], random_state=0)
    assert_agrees(model.fit(X, y[X.index]), new_rows())
