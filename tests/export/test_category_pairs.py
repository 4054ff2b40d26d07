"""SQL and ONNX find a row's pair of categories as `predict` does."""

import pytest

import jitree
from tests.export.test_onnx import assert_agrees, needs_quick_sets
from tests.support.ratings import new_rows, paired, ratings

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")


@pytest.mark.parametrize("n_classes", [0, 3])
def test_sql(engine, n_classes):
    engine.agrees(paired(n_classes), new_rows())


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
