"""Ways in which tree libraries have failed their users, ruled out in every estimator.

A test under `each_estimator` also meets the imputer, the isolation forest and the survival forest. One under `each` is
about something that only predictors have, such as a target, a single tree or out-of-bag rows.
"""

import pickle
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.validation import has_fit_parameter

import jitree
from tests.support.everyone import (
    ESTIMATORS,
    NAMES,
    answers,
    boosts,
    classifies,
    each,
    each_estimator,
    has,
    imputes,
    is_forest,
    isolates,
    learns_a_missing_side,
    make,
    problem,
    regresses,
    shares_missing_rows,
    splits_exactly,
    takes_times,
    unrestricted,
)

NAN = np.nan
STEP = [0, 0, 1, 1]
DATES = pd.date_range("2024-01-01", periods=4, unit="ns")


def column(values, dtype=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def assert_gives_back(kind, X, y, **wishes):
    model = unrestricted(kind, **wishes).fit(X, y)
    assert_allclose(model.predict(X), y, rtol=1e-15, atol=1e-7 * np.ptp(y) * boosts(kind))
    return model


def cuts_midway(kind):
    return "Extra" not in kind and not isolates(kind)


def is_single(kind):
    return not has("n_estimators")(kind)


def takes_weights(kind):
    return has_fit_parameter(make(kind), "sample_weight")


def test_every_estimator_is_of_a_sort_that_these_tests_know():
    assert {"RandomForestClassifier", "BoostedTreesRegressor", "ForestImputer", "IsolationForest"} <= set(ESTIMATORS)
    assert [
        name for name in ESTIMATORS if not (name in NAMES or imputes(name) or isolates(name) or takes_times(name))
    ] == []


NEIGHBOURS = {
    "tiny": column([1e-9, 2e-9, 3e-9, 4e-9]),
    "subnormal": column(np.arange(4) * 5e-324),
    "large integers": column(1_700_000_000 + np.arange(4)),
    "adjacent float32": column(np.float32(1000) + np.arange(4, dtype=np.float32) * np.spacing(np.float32(1000))),
    "adjacent float64": column(1 + np.arange(4) * np.spacing(1.0)),
    "near overflow": column([-1.7e308, 1.6e308, 1.7e308, 1.79e308]),
    "across the range": column([-1.79e308, -1.7e308, 1.7e308, 1.79e308]),
    "only infinities": column([-np.inf, -np.inf, np.inf, np.inf]),
    "up to infinity": column([3, 8, np.inf, np.inf]),
    "from infinity": column([-np.inf, -np.inf, 3, 8]),
    "nanoseconds": column(DATES[0] + pd.to_timedelta(np.arange(4), "ns")),
    "mixed objects": column([4, "four", 2.5, "many"]),
}


@each_estimator()
def test_neighbouring_values_are_separated(kind):
    for name, X in NEIGHBOURS.items():
        assert unrestricted(kind).fit(X, STEP).predict(X).tolist() == STEP, name


@each_estimator(imputes)
def test_a_gap_among_neighbouring_values_is_filled_with_its_own(kind):
    """Here the columns are the ones to fill. An infinite value is never filled in."""
    infinite = {"only infinities", "up to infinity", "from infinity"}
    for name, X in NEIGHBOURS.items():
        if name not in infinite:
            whole = pd.concat([X.assign(key=list("abcd"))] * 16, ignore_index=True)
            holed = whole.assign(x=whole["x"].mask(whole.index < 4))
            filled = make(kind, max_features=None).fit_transform(holed)
            assert filled["x"].tolist() == whole["x"].tolist(), name


@each(is_single)
def test_predict_agrees_with_the_published_threshold(kind):
    model = unrestricted(kind).fit([[0.1], [0.7]], [0, 1])
    t = model.tree_.threshold[0]
    asked = [[t - 1e-12], [t], [np.nextafter(t, 1)], [t + 1e-12]]
    assert model.predict(asked).tolist() == STEP
    assert model.predict(np.tile(asked, (500, 1))).tolist() == STEP * 500
    narrow = np.array(asked, np.float32)
    assert_array_equal(model.predict(narrow), narrow[:, 0].astype(float) > t)


@each_estimator(cuts_midway)
def test_a_threshold_lies_midway(kind):
    assert unrestricted(kind).fit([[10], [20]], [0, 1]).predict([[14], [16]]).tolist() == [0, 1]


@each_estimator()
def test_dates_in_another_unit(kind):
    assert unrestricted(kind).fit(column(DATES), STEP).predict(column(DATES.as_unit("s"))).tolist() == STEP


@each_estimator(learns_a_missing_side)
def test_missing_values_are_a_group_of_their_own(kind):
    assert_gives_back(kind, column([-np.inf, 3, 8, np.inf, NAN]), [0, 1, 1, 2, 3])
    assert_gives_back(kind, column([7, NAN] * 3), [0, 1] * 3)
    assert_gives_back(kind, column(["NA", "nan", "None", None]), [0, 1, 2, 3])
    for dtype, values in {"Int64": [1, 2], "Float64": [0.5, 2], "boolean": [True, False], "string": ["a", "b"]}.items():
        assert_gives_back(kind, column([*values, None], dtype), [0, 1, 2])


@each_estimator(lambda kind: not learns_a_missing_side(kind))
def test_known_values_are_separated_beside_missing_ones(kind):
    for values in ([-np.inf, 3, np.inf], ["NA", "nan", "None"], pd.array([1, 2, 3], dtype="Int64")):
        X = column([*values, *values, None])
        assert unrestricted(kind).fit(X, [0, 1, 2, 0, 1, 2, 0]).predict(X[:3]).tolist() == [0, 1, 2]


@each_estimator(learns_a_missing_side)
def test_a_learned_missing_side_survives_pickling(kind):
    X = column([1, 2, 8, 9, NAN, NAN])
    for side in (0, 1):
        model = assert_gives_back(kind, X, [*STEP, side, side])
        assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == [*STEP, side, side]


def test_impurity_counts_the_missing_rows():
    model = jitree.DecisionTreeRegressor(max_depth=1).fit(column([1, 2, NAN, NAN, 8, 9]), [1, 3, 2, 2, 20, 22])
    assert_allclose(model.tree_.value[1:].ravel(), [2, 21])
    assert_allclose(model.tree_.impurity[1:], [0.5, 1])


@each_estimator(cuts_midway)
def test_a_missing_value_new_at_prediction_joins_the_large_group(kind):
    for sign in (1, -1):
        model = unrestricted(kind).fit(column([0, 1, *(sign * np.arange(90, 96))]), [0] * 2 + [1] * 6)
        assert model.predict(column([NAN])).tolist() == [1]


@each_estimator(isolates)
def test_a_missing_value_new_at_prediction_joins_the_small_group_in_isolation(kind):
    for sign in (1, -1):
        model = make(kind).fit(column([0] + [sign * 90] * 7))
        missing, rare, common = model.score_samples(column([NAN, 0, sign * 90]))
        assert missing == rare < common


@each_estimator(lambda kind: regresses(kind) or imputes(kind))
def test_a_step_under_a_large_offset_or_at_any_scale(kind):
    X = column(np.arange(20))
    step = np.arange(20) >= 10
    for y in (1e9 + step, 1e15 + step, 1e-200 * step, 1e200 * step):
        assert_gives_back(kind, X, y)


@each()
def test_a_missing_target_is_refused(kind):
    with pytest.raises(ValueError, match="NaN"):
        make(kind).fit(column(range(4)), [7, NAN, 7, 9])


@each()
def test_only_one_row_has_weight(kind):
    model = make(kind, n_estimators=20, bootstrap=True).fit(column(range(12)), np.arange(12), np.arange(12) == 3)
    assert model.predict(column(range(12))).tolist() == [3] * 12


@each_estimator(isolates)
def test_only_one_row_has_weight_in_isolation(kind):
    model = make(kind).fit(column(range(12)), sample_weight=np.arange(12) == 3)
    assert model.score_samples(column(range(12))).tolist() == [-0.5] * 12


@each_estimator(lambda kind: takes_weights(kind) and kind != "C45Classifier")  # C4.5's rules count weight as rows
def test_the_scale_of_the_weights_changes_nothing(kind):
    X, y = problem(kind, 60)
    asked = problem(kind, seed=1)[0]
    for weights in (np.ones(60), 1 + np.arange(60) % 3):
        unscaled = make(kind).fit(X, y, weights)
        for scale in (1e-200, 1e-12, 0.3, 1e12, 1e200):
            model = make(kind).fit(X, y, weights * scale)
            assert_allclose(answers(model, asked), answers(unscaled, asked), atol=1e-9, err_msg=scale)
            assert_allclose(model.predict(asked), unscaled.predict(asked), atol=1e-9, err_msg=scale)


def test_weighted_median_stumps_are_optimal():
    def loss(y, w):
        return min(np.sum(w * abs(y - centre)) for centre in y)

    rng = np.random.default_rng(0)
    X = np.arange(6)[:, None]
    for y, w in rng.random((30, 2, 6)):
        model = jitree.DecisionTreeRegressor(criterion="absolute_error", max_depth=1).fit(X, y, w)
        best = min(loss(y[:cut], w[:cut]) + loss(y[cut:], w[cut:]) for cut in range(1, 6))
        assert np.sum(w * abs(y - model.predict(X))) == pytest.approx(best)


@each_estimator()
def test_categories_match_by_value(kind):
    words = ["ash", "elm", "oak"]
    y = [2, 0, 1]
    model = assert_gives_back(kind, column(pd.Categorical(words, words)), y)
    assert model.predict(column(pd.Categorical(words, words[::-1]))).tolist() == y
    assert [model.predict(column([word]))[0] for word in words] == y
    with pytest.warns(jitree.DataWarning, match="birch"):
        unseen = answers(model, column(["birch"]))
    assert_array_equal(unseen, answers(model, column([None])))
    assert unseen.sum() == pytest.approx(1) if classifies(kind) else 0 <= unseen[0] <= 2


@each_estimator()
def test_hundreds_of_categories(kind):
    y = np.random.default_rng(0).integers(0, 3, 300)
    assert_gives_back(kind, column([f"level {i}" for i in range(300)] * 2), np.tile(y, 2), n_estimators=1)


@each_estimator()
def test_columns_match_by_name(kind):
    X = pd.DataFrame({"a": [1, 2, 3, 4], "b": [4, 3, 2, 1]})
    assert unrestricted(kind).fit(X, STEP).predict(X[["b", "a"]]).tolist() == STEP


@each_estimator(lambda kind: classifies(kind) or imputes(kind))
def test_labels_come_back_as_given(kind):
    X = column(range(4))
    for y in (np.array([True, True, False, True]), np.array([10, 10, -3, 2]), np.array(["b", "b", "a", "c"])):
        model = unrestricted(kind).fit(X, y)
        assert_array_equal(model.predict(X), y, strict=True)
        if classifies(kind):
            assert_array_equal(model.classes_, np.unique(y), strict=True)
            assert_allclose(model.predict_proba(X), y[:, None] == model.classes_, atol=0.01 * boosts(kind))


@each(lambda kind: classifies(kind) and not boosts(kind))  # log loss needs two
def test_one_class_is_certain(kind):
    X = column(range(4))
    model = make(kind).fit(X[:3], pd.Series(pd.Categorical(["ok"] * 3, ["bad", "ok"])))
    assert (model.predict(X).tolist(), model.predict_proba(X).tolist()) == (["ok"] * 4, [[1]] * 4)


@each_estimator(imputes)
def test_one_category_fills_every_gap(kind):
    X = column(range(4)).assign(state=pd.Categorical(["ok", "ok", "ok", None], ["bad", "ok"]))
    assert make(kind).fit_transform(X)["state"].tolist() == ["ok"] * 4


@each(classifies)
def test_predict_is_the_argmax_of_the_probabilities(kind):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (60, 3)), rng.integers(0, 3, 60)
    asked = rng.integers(0, 4, (3000, 3))
    for voting in ("soft", "hard"):
        model = make(kind, voting=voting).fit(X, y)
        assert_array_equal(model.predict(asked), model.predict_proba(asked).argmax(axis=1))


@each(lambda kind: is_forest(kind) and not shares_missing_rows(kind))
def test_leaves_hold_enough_distinct_rows(kind):
    X, y = problem(kind)
    forest = make(kind, bootstrap=True, min_samples_leaf=6).fit(X, y)
    for ends, rows in zip(forest.apply(X).T, forest.estimators_samples_, strict=True):
        assert np.unique(ends[np.unique(rows)], return_counts=True)[1].min() >= 6


@each(lambda kind: is_single(kind) and classifies(kind))
def test_validation_rows_may_hold_a_new_class(kind):
    X, y = column(range(4)), ["a", "a", "b", "b"]
    for class_weight in ("balanced", {"b": 3}):
        model = unrestricted(kind, pruning="reduced_error", pruning_metric="error", class_weight=class_weight)
        assert model.fit(X, y, X_val=column([0, 3, 3]), y_val=["a", "b", "new"]).predict(X).tolist() == y


@each_estimator(has("max_features"))
def test_constant_columns_do_not_use_up_the_draw(kind):
    X = np.column_stack([np.ones((8, 5)), np.arange(8), np.full((8, 4), NAN)])
    assert_gives_back(kind, X, [0, 0, 1, 1, 2, 2, 0, 0], max_features=0.01)


@each(has("oob_score"))
def test_rows_never_out_of_bag_are_not_scored(kind):
    X, y = column([0, 1] * 20), [50, 60] * 20
    with pytest.warns(UserWarning, match="OOB"):
        assert make(kind, n_estimators=2, bootstrap=True, oob_score=True).fit(X, y).oob_score_ == 1


@each_estimator(lambda kind: kind != "C45Classifier" and splits_exactly(kind) and not isolates(kind))
def test_very_deep_trees(kind):
    X, y = column(range(1200)), np.arange(1200) % 2
    model = assert_gives_back(kind, X, y, n_estimators=1)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), y)


@each_estimator()
def test_memory_mapped_data_and_model(kind, tmp_path):
    X, y = problem(kind)
    expected = answers(make(kind).fit(X, y), X)
    joblib.dump((X, y, np.ones(len(y))), tmp_path / "data")
    X, y, weights = joblib.load(tmp_path / "data", mmap_mode="r")
    model = make(kind).fit(X, y, weights) if takes_weights(kind) else make(kind).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    assert_allclose(answers(joblib.load(tmp_path / "model", mmap_mode="r"), X), expected)


@each_estimator()
def test_the_layout_of_an_array_changes_nothing(kind):
    X, y = problem(kind)
    X = X.astype(np.float32)
    expected = answers(make(kind).fit(X, y), X + np.float32(0.25))
    packed = np.zeros(len(X), [("pad", "i4"), ("X", "f8", 4)])
    packed["X"] = X
    for form in (np.asfortranarray(X), X[::-1, ::-1].copy()[::-1, ::-1], np.repeat(X, 2, 1)[:, ::2], packed["X"]):
        model = make(kind).fit(form, y)
        assert_array_equal(answers(model, X + np.float32(0.25)), expected)
        usual = answers(model, X)
        assert_array_equal(answers(model, form).astype(usual.dtype), usual)  # an imputer answers in its input's dtype


@each(is_single)
def test_names_stay_inside_their_dot_strings(kind):
    X = pd.DataFrame({'a "b\\': ['c"', "d\\", 'c"', "d\\"]})
    dot = jitree.export_graphviz(unrestricted(kind).fit(X, [0, 1, 0, 1]))
    outside = re.sub(r'"(?:[^"\\]|\\.)*"', "", dot)
    assert "->" in outside and not set(outside) & set('"\\')
