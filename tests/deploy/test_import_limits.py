"""Other libraries' models in their rarer forms: those that convert, and those that are refused by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jitree
from tests.support.versions import is_before

RNG = np.random.default_rng(0)
X = pd.DataFrame({"floor area": RNG.normal(size=200), "rooms": RNG.integers(0, 3, 200)})
Y = (X["floor area"] + X["rooms"]).to_numpy()
IS_LARGE = (Y > 1).astype(int)


def test_xgboosts_raw_json_bytes(xgboost):
    theirs = xgboost.XGBRegressor(n_estimators=3, n_jobs=1).fit(X, Y)
    ours = jitree.from_xgboost(theirs.get_booster().save_raw("json"))
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


def test_xgboost_categories_with_no_names_are_passed_as_codes(xgboost):
    rows = xgboost.DMatrix(X.to_numpy(), Y, feature_names=list(X), feature_types=["q", "c"], enable_categorical=True)
    booster = xgboost.train({"nthread": 1, "tree_method": "hist"}, rows, 3)
    with pytest.warns(jitree.DataWarning, match="does not name the categories of 'rooms'"):
        ours = jitree.from_xgboost(booster)
    assert_allclose(ours.predict(X), booster.predict(rows), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": lambda y, margin: (margin - y, np.ones_like(y))}, "a custom objective"),
        ({"objective": "multi:softmax", "num_class": 2}, "a regressor with the objective 'multi:softmax'"),
    ],
)
def test_xgboost_regressors_with_another_objective(xgboost, options, message):
    theirs = xgboost.XGBRegressor(n_estimators=2, n_jobs=1, **options).fit(X, IS_LARGE)
    with pytest.raises(ValueError, match=f"from_xgboost cannot match {message}"):
        jitree.from_xgboost(theirs)


def test_xgboosts_vector_leaves(xgboost):
    if is_before(xgboost, "2"):
        pytest.skip("XGBoost has vector leaves from 2.0")
    theirs = xgboost.XGBClassifier(n_estimators=2, n_jobs=1, multi_strategy="multi_output_tree").fit(X, X["rooms"])
    with pytest.raises(ValueError, match="from_xgboost cannot match vector leaves"):
        jitree.from_xgboost(theirs)


def test_a_lightgbm_regressor_with_a_classifiers_objective(lightgbm):
    theirs = lightgbm.LGBMRegressor(n_estimators=2, objective="binary", verbose=-1, n_jobs=1).fit(X, IS_LARGE)
    assert_allclose(jitree.from_lightgbm(theirs).predict(X), theirs.predict(X), 1e-12)
    theirs.set_params(objective="multiclass", num_class=2).fit(X, IS_LARGE)
    with pytest.raises(ValueError, match="cannot match an LGBMRegressor with the objective 'multiclass'"):
        jitree.from_lightgbm(theirs)


def test_lightgbm_ordered_categories_that_fit_two_columns(lightgbm):
    graded = X.assign(grade=pd.Categorical.from_codes(np.arange(200) % 3, ["S", "M", "L"], ordered=True))
    theirs = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1).fit(graded, Y)
    with pytest.raises(ValueError, match=r"from_lightgbm cannot match .*'rooms', 'grade'"):
        jitree.from_lightgbm(theirs)


def test_one_row_keeps_the_spaces_that_lightgbm_replaces(lightgbm):
    theirs = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1).fit(X, Y)
    ours = jitree.from_lightgbm(theirs)
    assert_allclose([ours.predict_one(row) for row in X[:5].to_dict("records")], theirs.predict(X[:5]), 1e-12)


def test_a_model_that_was_not_converted_is_pointed_to_its_converter(lightgbm, xgboost):
    for model, library in (lightgbm.LGBMRegressor(), "lightgbm"), (xgboost.XGBRegressor(), "xgboost"):
        with pytest.raises(TypeError, match=f"Convert it with jitree.from_{library}"):
            jitree.shap_values(model, X)


def test_a_tree_with_no_namesake_does_not_go_to_scikit_learn():
    with pytest.raises(ValueError, match="scikit-learn has no ObliqueTreeRegressor"):
        jitree.to_sklearn(jitree.ObliqueTreeRegressor().fit(X[["floor area"]], Y))
