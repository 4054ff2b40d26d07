"""Targets keep their labels, and weights mean what they mean in scikit-learn."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight

from jitree.data.limits import DataWarning
from jitree.data.targets import Target
from jitree.data.weights import class_weights, row_weights
from tests.support.versions import recent_sklearn

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("y", "classes", "dtype"),
    [
        ([10, 10, -3, 2], [-3, 2, 10], "int64"),
        (np.array([2, 1], np.uint8), [1, 2], "uint8"),
        (np.array([2, 1], object), [1, 2], "int64"),
        ([2**62 + 1, 2**62], [2**62, 2**62 + 1], "int64"),
        ([2.0, 1.0], [1, 2], "float64"),
        ([True, False], [False, True], "bool"),
        (["yes", "no"], ["no", "yes"], "<U3"),
        (["a", 1], [1, "a"], "object"),
        (pd.Series(["b", "a"]), ["a", "b"], "object"),
        (pd.Series([2, 1], dtype="Int32"), [1, 2], "int32"),
        (pd.Series([True], dtype="boolean"), [True], "bool"),
        (pd.Categorical(["ok"] * 3, ["bad", "ok"]), ["ok"], "object"),
        (pd.Series([0.5, 0.25], dtype="category"), [0.25, 0.5], "float64"),
        (pd.Categorical([0.5, 0.25]), [0.25, 0.5], "float64"),
        (pl.Series(["b", "a"]), ["a", "b"], "<U1"),
        (pa.array(["b", "a"]), ["a", "b"], "object"),
        (np.array(["2021", "2020"], "M8[s]"), np.array(["2020", "2021"], "M8[s]"), "datetime64[s]"),
    ],
)
def test_labels_keep_their_type(y, classes, dtype):
    target, codes = Target.learn(y, len(y), classify=True)
    assert codes.shape == (len(y), 1) and codes.dtype == np.float64
    assert list(target.classes[0][codes[:, 0].astype(int)]) == (y.to_pylist() if isinstance(y, pa.Array) else list(y))
    for found in (target, Target.from_state(json.loads(json.dumps(target.to_state())))):
        assert list(found.classes[0]) == list(classes) and found.classes[0].dtype == dtype
        assert_array_equal(found.encode(y, len(y)), codes)


def test_several_outputs_and_unseen_labels():
    target, codes = Target.learn(pd.DataFrame({"a": ["y", "x"], "b": [1, 5]}), 2, classify=True)
    assert (codes.tolist(), codes.flags.c_contiguous, target.names) == ([[1, 0], [0, 1]], True, ("a", "b"))
    assert target.encode([["z", 5.0]], 1).tolist() == [[-1, 1]]
    with pytest.raises(ValueError, match="1 outputs"):
        target.encode(["x"], 1)
    assert Target.learn([[1], [2]], 2, classify=True)[0].n_outputs == 1


def test_regression_targets_are_exact_copies():
    for y in (np.array([1e9 + 0.5, 2.0]), np.asfortranarray([[1.0, 2], [3, 4]])):
        target, values = Target.learn(y, 2, classify=False)
        assert target.classes is None and values.flags.c_contiguous and not np.shares_memory(values, y)
        assert_array_equal(values, y.reshape(2, -1))


@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (None, "requires y to be passed"),
        ([7, np.nan, 9], "NaN.*row 1"),
        ([7, None, 9], "NaN.*row 1"),
        (["7", np.nan, "9"], "NaN.*row 1"),
        (pd.Series([7, None, 9], dtype="Int64"), "NaN.*row 1"),
        (pd.Series([7, None, 9], dtype="category"), "NaN.*row 1"),
        ([7, 8, np.inf], "infinity.*row 2"),
        ([7, 8], "X has 3 rows and y has 2"),
        ("label", "1d array"),
        (np.ones((3, 0)), "no columns"),
        ([1j, 2, 3], "Complex"),
    ],
)
def test_unusable_targets(y, cause, classify):
    with pytest.raises(ValueError, match=cause):
        Target.learn(y, 3, classify)


def test_the_wrong_kind_of_target():
    with pytest.raises(ValueError, match=r"needs numbers, but y has 'ash'"):
        Target.learn([1, "ash"], 2, classify=False)
    for y in (np.array([0.5, 1]), np.arange(5000), np.random.default_rng(0).integers(0, 10_000, 20_000) * 1.0):
        with pytest.raises(ValueError, match=r"continuous.*regressor"):
            Target.learn(y, len(y), classify=True)
    with pytest.raises(ValueError, match="65,536 classes; the limit"):
        Target.learn(np.arange(2**17) // 2, 2**17, classify=True)
    with pytest.warns(DataWarning, match="regressor"):
        Target.learn(np.arange(1000), 1000, classify=True)
    assert len(Target.learn(np.arange(6000) // 2, 6000, classify=True)[0].classes[0]) == 3000


@pytest.mark.parametrize(
    "change",
    [
        {"n_outputs": 2},
        {"names": ["a", "b"]},
        {"classes": [{"dtype": "int8", "labels": [1, 300]}]},
        {"classes": [{"dtype": "int8", "labels": [1, 1.5]}]},
        {"classes": [{"dtype": "U999999999", "labels": ["a"]}]},
        {"classes": [{"dtype": "O", "labels": []}]},
        {"classes": 3},
    ],
)
def test_damaged_states_are_refused(change):
    with pytest.raises(ValueError, match="damaged"):
        Target.from_state(Target.learn([1, 2], 2, classify=True)[0].to_state() | change)


def test_row_weights():
    given = np.array([0.0, 2.0])
    assert row_weights(None, 2) is None
    assert row_weights(3, 2).tolist() == [3, 3]
    assert row_weights(given, 2).tolist() == [0, 2] and not np.shares_memory(row_weights(given, 2), given)
    for bad in ([1], [[1], [1]], [1, -1], [1, np.nan], [1, np.inf], [0, 0], ["a", "b"], [1, None]):
        with pytest.raises(ValueError, match="sample_weight"):
            row_weights(bad, 2)


@recent_sklearn
def test_class_weights_equal_scikit_learns():
    rng = np.random.default_rng(0)
    y = rng.integers(1, 4, (40, 2)) * 10
    for labels, choice in [(y, "balanced"), (y, [{10: 2}, {20: 0.5}]), (y[:, 0], {10: 2, 20: 0, 30: 1, 40: 9})]:
        target, codes = Target.learn(labels, 40, classify=True)
        assert_allclose(class_weights(choice, target, codes, None), compute_sample_weight(choice, labels))
    weights = rng.random(40)
    expected = compute_class_weight("balanced", classes=target.classes[0], y=labels, sample_weight=weights)
    assert_allclose(class_weights("balanced", target, codes, weights), expected[labels // 10 - 1])
    for bad in ({"10": 2}, {10: -1}, dict.fromkeys([10, 20, 30], 0), "even", [{}, {}]):
        with pytest.raises(ValueError, match="class_weight"):
            class_weights(bad, target, codes, None)
