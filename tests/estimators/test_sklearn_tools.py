"""Every estimator passes scikit-learn's checks and works inside its tools."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier, BaggingRegressor
from sklearn.feature_selection import RFE
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from tests.support.everyone import NAMES, boosts, classifies, each, make, problem

# scikit-learn's forests and boosters fail these too: a weight of 2 draws other rows than a repeated row does.
BOOTSTRAP_FAILS = {"check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"}


def messy(kind):
    X, y = problem(kind)
    X = pd.DataFrame(X, columns=["signal", "gaps", "word", "day"])
    X["gaps"] = X["gaps"].where(X["gaps"] < 1)
    X["word"] = pd.Series(np.where(X["word"] > 0, "up", "down")).where(X["word"] < 1.5)
    X["day"] = pd.to_datetime(X["day"].round(), unit="D")
    return X, y


@each(among=NAMES)
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(kind):
    model = make(kind)
    excused = BOOTSTRAP_FAILS if getattr(model, "bootstrap", False) or boosts(kind) else set()
    results = check_estimator(model, on_fail=None)
    failed = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert len(results) > 45
    assert {name: error for name, error in failed.items() if name not in excused} == {}


@pytest.mark.processes
def test_a_grid_search_in_two_processes_equals_one_in_this():
    for kinds in ([kind for kind in NAMES if classifies(kind) == wanted] for wanted in (True, False)):
        pipeline = Pipeline([("scale", StandardScaler()), ("model", make(kinds[0]))])
        grid = {"model": [make(kind) for kind in kinds], "model__max_depth": [1, 3]}
        here, there = (
            GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs, error_score="raise").fit(*problem(kinds[0]))
            for n_jobs in (1, 2)
        )
        assert_array_equal(here.cv_results_["mean_test_score"], there.cv_results_["mean_test_score"])
        assert there.best_score_ > 0.7


@each(classifies, NAMES)
def test_calibration(kind):
    X, y = messy(kind)
    assert CalibratedClassifierCV(make(kind), cv=2).fit(X, y).score(X, y) > 0.8


@each(among=NAMES)
def test_boosting_and_bagging(kind):
    X, y = problem(kind)
    wrappers = (AdaBoostClassifier, BaggingClassifier) if classifies(kind) else (AdaBoostRegressor, BaggingRegressor)
    for wrapper in wrappers:
        model = wrapper(make(kind, max_depth=3, max_features=None), n_estimators=4, random_state=0).fit(X, y)
        assert len(model.estimators_) > 1 and model.score(X, y) > 0.7


@each(among=NAMES)
def test_selection_and_inspection_find_the_column_that_matters(kind):
    model = make(kind, max_features=None)
    assert RFE(model, n_features_to_select=1).fit(*problem(kind)).support_.tolist() == [True, False, False, False]
    X, y = messy(kind)
    model.fit(X, y)
    assert permutation_importance(model, X, y, n_repeats=1, random_state=0).importances_mean.argmax() == 0
    display = PartialDependenceDisplay.from_estimator(model, X, ["signal"], grid_resolution=4, ax=Figure().subplots())
    curve = display.pd_results[0].average[0]
    assert curve[-1] - curve[0] > 0.5
