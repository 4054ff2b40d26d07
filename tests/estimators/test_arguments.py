"""Targets and parameters in the forms that other libraries hand over."""

import datetime as dt
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags

import jitree
from tests.support.everyone import answers, boosts, classifies, each, has, make, problem, regresses, unrestricted


@each(lambda kind: has("monotonic_cst")(kind) and kind not in ("surrogate tree", "id3 forest"))
def test_monotonic_constraints_go_by_name(kind):
    X, y = problem(kind, n_columns=3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    expected = answers(make(kind, monotonic_cst=[-1, 0, 1]).fit(frame, y), frame)
    for given in {"c": 1, "a": -1}, pd.Series({"c": 1, "b": 0, "a": -1}), pd.Series([-1, 0, 1]):
        assert_array_equal(answers(make(kind, monotonic_cst=given).fit(frame, y), frame), expected)
    assert_array_equal(answers(make(kind, monotonic_cst={2: 1, 0: -1}).fit(X, y), X), expected)
    for given, table, words in ({"d": 1}, frame, "'d'"), ({"a": 1}, X, "'a'"), ({"a": 2}, frame, "-1, 0 or 1"):
        with pytest.raises(ValueError, match=words):
            make(kind, monotonic_cst=given).fit(table, y)


@each(regresses)
def test_a_survival_target_is_refused(kind):
    X, time = problem(kind)
    for event in np.bool_, np.int8:
        y = np.rec.fromarrays([(time > 0).astype(event), abs(time)], names=["dead", "days"])
        with pytest.raises(ValueError, match=r"survival.*'dead'"):
            make(kind).fit(X, y)
    for outputs in pd.DataFrame(y), np.rec.fromarrays([time, -time], names=["up", "down"]):
        assert boosts(kind) or make(kind).fit(X, outputs).predict(X).shape == (len(X), 2)


LABELS = {
    "bytes": np.array([b"a", b"b"]),
    "objects": np.array([b"a", b"b"], object),
    "dates": np.array([dt.date(2020, 1, 1), dt.date(2021, 1, 1)]),
    "instants": pd.to_datetime(["2020", "2021"], utc=True),
    "mixed": np.array([1, "one or more"], object),
    "fractions": pd.Categorical([0.5, 1.5]),
    "decimals": np.array([Decimal(1), Decimal(2)]),
    "intervals": pd.cut([0, 1], 2),
    "two outputs": np.array([["a", "x"], ["b", "y"]]),
}


@pytest.mark.parametrize("labels", LABELS)
@each(among=["DecisionTreeClassifier", "RandomForestClassifier"])
def test_whatever_fits_also_scores(kind, labels):
    X, codes = problem(kind)
    model = unrestricted(kind).fit(X, LABELS[labels][codes])
    wrong = np.arange(len(X)) < 30
    assert model.score(X, LABELS[labels][codes]) == 1
    assert model.score(X, LABELS[labels][codes ^ wrong], 1 + 2 * wrong) == 0.5


@each()
def test_the_score_is_scikit_learns(kind, rng):
    X, y = problem(kind)
    other, truth = problem(kind, seed=1)
    weights = rng.random(120)
    model = make(kind).fit(X, y)
    measure = accuracy_score if classifies(kind) else r2_score
    assert model.score(other, truth, weights) == pytest.approx(
        measure(truth, model.predict(other), sample_weight=weights)
    )
    if classifies(kind):
        assert model.score(other, truth + 5) == 0
        with pytest.raises(ValueError, match="another type"):
            model.score(other, truth.astype(str))


COUNTS = {"max_leaf_nodes": 100, "max_depth": 100, "min_samples_split": 100, "min_samples_leaf": 70, "max_features": 3}
COUNTS |= {"max_bins": 127, "max_terms": 100, "n_projections": 100, "n_estimators": 5, "max_samples": 127, "cv": 3}
COUNTS |= {"n_jobs": 127, "random_state": 127, "verbose": 0}
SHARES = {
    "min_weight_fraction_leaf": 0.125,
    "min_impurity_decrease": 2.0**-9,
    "ccp_alpha": 2.0**-9,
    "confidence": 0.125,
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@each(
    among=[
        "DecisionTreeRegressor",
        "C45Classifier",
        "ObliqueTreeClassifier",
        "RandomForestClassifier",
        "ObliqueForestRegressor",
    ]
)
def test_a_numpy_scalar_is_its_number(kind):
    X, y = problem(kind, 2051)
    for values, dtypes in (COUNTS, [np.int8, np.uint64]), (SHARES, [np.float32]):
        for name in values.keys() & make(kind).get_params():
            extra = {"pruning": "cost_complexity"} if name == "cv" else {}
            plain, *others = (
                make(kind, **{"max_depth": 3, name: way(values[name])}, **extra).fit(X, y)
                for way in [type(values[name]), *dtypes]
            )
            for other in others:
                assert_array_equal(answers(other, X), answers(plain, X), name)


@each(lambda kind: has("max_bins")(kind) and not re.search("Extra|Boosted|surrogate|id3", kind))
def test_the_tags_tell_whether_sparse_input_works(kind):
    X, y = problem(kind)
    assert get_tags(make(kind).fit(sparse.csr_array(X), y)).input_tags.sparse
    assert not get_tags(make(kind, max_bins=8)).input_tags.sparse


@pytest.mark.parametrize("beside", [{}, {"wide": np.full(60, 0.1)}])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_c45_gives_a_decimal_the_same_class_in_either_precision(beside, dtype):
    x = np.repeat([0.5, 0.6, 0.7, 0.8, 0.9, 1.0], 10)
    for cut in np.unique(x)[:-1]:
        doubles = pd.DataFrame({"x": x, **beside})
        singles = doubles.astype({"x": np.float32})
        for model in jitree.C45Classifier(), jitree.RandomForestClassifier(5, algorithm="c45", random_state=0):
            model.fit(doubles.astype({"x": dtype}), x > cut)
            assert_array_equal([model.predict(doubles), model.predict(singles)], [x > cut] * 2)


@each()
def test_the_categorical_columns_are_marked(kind):
    X, y = problem(kind)
    X = pd.DataFrame({"number": X[:, 0], "text": np.where(X[:, 1] > 0, "a", "b")})
    assert_array_equal(make(kind).fit(X, y).is_categorical_, [False, True])
    assert kind.startswith("ID3") or make(kind).fit(X[["number"]], y).is_categorical_ is None
