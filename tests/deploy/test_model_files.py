import copy
import os
import pickle
import pickletools

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn import ensemble, metrics
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError

import jitree
from jitree.storage import container, plain, trees
from jitree.storage.state import FORMAT
from tests.support.everyone import flat_trees, inside
from tests.support.shipped import KINDS, answers, fitted, table_for
from tests.support.tables import table


def through_file(model, folder):
    jitree.save(model, folder / "model.jitree")
    return jitree.load(folder / "model.jitree")


def through_pickle(model, folder):
    return pickle.loads(pickle.dumps(model))


def through_mapping(model, folder):
    joblib.dump(model, folder / "model.joblib")
    return joblib.load(folder / "model.joblib", mmap_mode="r")


def through_deepcopy(model, folder):
    return copy.deepcopy(model)


def assert_same(one, other):
    assert type(one) in (type(other), np.memmap)
    if isinstance(one, pd.DataFrame):
        pd.testing.assert_frame_equal(one, other, check_exact=True)
    elif isinstance(one, pd.Series):
        pd.testing.assert_series_equal(one, other, check_exact=True)
    elif isinstance(one, pd.Index):
        pd.testing.assert_index_equal(one, other, exact=True)
    else:
        assert_equal(one, other)


@pytest.mark.parametrize("trip", [through_file, through_pickle, through_mapping, through_deepcopy])
@pytest.mark.parametrize("kind", KINDS)
def test_a_trip_restores_everything(kind, trip, tmp_path):
    model = fitted(kind)
    X = table_for(kind, seed=1)[0]
    restored = trip(model, tmp_path)
    assert type(restored) is type(model)
    assert restored.get_params() == model.get_params()
    assert vars(restored).keys() == vars(model).keys()
    assert inside(restored).schema == inside(model).schema
    for name in vars(model):
        if name.endswith("_"):
            assert_same(getattr(restored, name), getattr(model, name))
    for ours, theirs in zip(inside(restored).trees, inside(model).trees, strict=True):
        for name in ("feature", "threshold", "children", "value", "impurity", "n_node_samples"):
            assert_array_equal(getattr(ours.view(), name), getattr(theirs.view(), name))
    assert_array_equal(answers(restored, X), answers(model, X), strict=True)
    assert_array_equal(restored.predict(X), model.predict(X))
    is_drawn_by_class = (
        getattr(model, "class_weight", None) not in (None, "balanced_subsample") and "grouped" not in kind
    )
    if hasattr(model, "estimators_samples_") and not is_drawn_by_class:  # Those samples would reveal the labels.
        assert_array_equal(restored.estimators_samples_, model.estimators_samples_)
    if getattr(model, "quantiles", False):
        assert_array_equal(restored.predict_quantiles(X, [0.1, 0.9]), model.predict_quantiles(X, [0.1, 0.9]))


def test_every_estimator_is_among_the_kinds():
    estimators = {name for name in jitree.__all__ if name.endswith(("Classifier", "Regressor"))}
    assert {name for name, _ in KINDS.values()} == estimators


def test_explanations_survive(tmp_path):
    model = fitted("quantile forest")
    X, y = table_for("quantile forest")
    restored = through_file(model, tmp_path)
    assert_array_equal(jitree.shap_values(restored, X).values, jitree.shap_values(model, X).values)
    assert_same(jitree.oob_curve(restored, X, y), jitree.oob_curve(model, X, y))
    assert_array_equal(restored.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize(
    "value",
    [
        {1: 2.5, "a": [None, float("inf")], (1, 2): {True}},
        np.float32(0.1),
        np.array(["a", "bc"]),
        np.array([[1, "x"], [None, 2.5]], object),
        np.arange(300, dtype=np.int16).reshape(3, 100).T % 3,
        np.tile([0.0, -0.0, np.nan], 50),
        np.array(["2020-01-01"], "M8[s]"),
        np.empty((0, 3)),
        range(2, 9, 3),
        pd.Index(["a", "b"], name="columns"),
        pd.Series([True, False], ["a", "b"], name=3),
        pd.DataFrame({"node": [3, 1], "test": ["a <= 1", None], "any": pd.Series(["x", "y"], dtype=object)}),
        pd.DataFrame(columns=["node", "test"]),
        "\ud800 half a character",
    ],
    ids=lambda value: type(value).__name__,
)
def test_attributes_keep_their_types(value, tmp_path):
    model = copy.copy(fitted("imported"))
    model.note_ = value
    assert_same(through_file(model, tmp_path).note_, value)


def test_generators_and_metrics_are_data_but_other_code_is_not(tmp_path):
    model = copy.copy(fitted("imported")).set_params(random_state=np.random.RandomState(3), oob_score=metrics.r2_score)
    restored = through_file(model, tmp_path)
    assert restored.oob_score is metrics.r2_score
    assert restored.random_state.randint(10**9) == np.random.RandomState(3).randint(10**9)
    model.oob_score = np.dot
    assert through_pickle(model, tmp_path).oob_score is np.dot
    with pytest.warns(UserWarning, match="oob_score=.* is saved as True"):
        assert through_file(model, tmp_path).oob_score is True


class Mine(jitree.DecisionTreeRegressor):
    def __init__(self, colour="red"):
        super().__init__(max_depth=2)
        self.colour = colour


class Token:
    pass


def test_pickles_take_subclasses_and_any_category(tmp_path):
    tokens = [Token(), Token()]
    X = pd.DataFrame({"token": tokens * 2})
    model = Mine("blue").fit(X, [1, 2, 1, 2])
    restored, X = through_pickle((model, X), tmp_path)
    assert (type(restored), restored.colour, restored.predict(X).tolist()) == (Mine, "blue", [1, 2, 1, 2])
    with pytest.raises(TypeError, match="not a Mine"):
        jitree.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="of type Token, cannot be stored"):
        jitree.save(jitree.DecisionTreeRegressor().fit(X, [1, 2, 1, 2]), tmp_path / "model")


def test_unfitted_estimators_pickle_but_do_not_save(tmp_path):
    model = jitree.RandomForestClassifier(7, class_weight={0: 2.0}, max_depth=-1)
    assert vars(through_pickle(model, tmp_path)) == vars(clone(model)) == vars(model)
    with pytest.raises(NotFittedError):
        jitree.save(model, tmp_path / "model")
    with pytest.raises(TypeError, match="from_sklearn"):
        jitree.save(ensemble.RandomForestClassifier(), tmp_path / "model")


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickle_names_one_thing_in_the_package_and_nothing_in_pandas(kind):
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(fitted(kind), 4)) if isinstance(word, str)}
    assert {word for word in words if word.startswith(("jitree", "pandas", "sklearn", "scipy"))} == {"jitree"}
    assert plain.OPAQUE not in words


def test_absent_parameters_take_their_defaults_and_unknown_ones_are_refused():
    state = fitted("imported").__getstate__()
    del state["parameters"]["feature_sampling"]
    model = jitree._blank("RandomForestRegressor")
    model.__setstate__(state)
    assert vars(model)["feature_sampling"] == "node"
    for change in ({"format": FORMAT + 1}, {"parameters": {"novelty": 1}}):
        with pytest.raises(ValueError, match="newer jitree"):
            model.__setstate__(state | change)


def test_a_mapped_model_stays_on_disk(tmp_path):
    arrays = trees.arrays_of(flat_trees(through_mapping(fitted("imported"), tmp_path))[0])
    assert not arrays["threshold"].flags.writeable


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_bytes(b"old")

    def full_disk(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        jitree.save(fitted("imported"), path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("model", b"old")]


def test_what_compresses_too_well_is_padded_so_that_it_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "_FREE_BYTES", 0)
    model = copy.copy(fitted("imported"))
    model.note_ = np.zeros(10**6)
    assert not through_file(model, tmp_path).note_.any()


@pytest.mark.parametrize(
    ("name", "kind", "ratio"),
    [("adult", "RandomForestClassifier", 10), ("california_housing", "RandomForestRegressor", 6)],
)
def test_files_are_far_smaller_than_scikit_learns_pickles(name, kind, ratio, tmp_path):
    X, y = (part[:8000] for part in table(name))
    codes = X.apply(lambda column: column if column.dtype.kind in "if" else column.astype("category").cat.codes)
    theirs = getattr(ensemble, kind)(4, random_state=0).fit(codes, y)
    jitree.save(getattr(jitree, kind)(4, random_state=0).fit(X, y), tmp_path / "model")
    assert len(pickle.dumps(theirs)) >= ratio * (tmp_path / "model").stat().st_size


def test_a_wrapper_is_not_sent_to_from_sklearn_which_would_refuse_it(tmp_path):
    wrapper = CalibratedClassifierCV(jitree.DecisionTreeClassifier())
    for call, advice in (
        (lambda: jitree.save(wrapper, tmp_path / "m"), "pickle"),
        (lambda: jitree.export_text(wrapper), "wraps"),
    ):
        with pytest.raises(TypeError, match=advice) as refusal:
            call()
        assert "from_sklearn" not in str(refusal.value)
