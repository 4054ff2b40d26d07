"""Every public estimator, for the tests that hold for all of them.

`NAMES`, `KINDS` and `each` cover the predictors, which are the classifiers and regressors. `ESTIMATORS`, `ALL_KINDS`
and `each_estimator` also cover the estimators that take no target, and the survival forest.
"""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, OutlierMixin, TransformerMixin, is_classifier, is_regressor

import jitree
from jitree.model.fitted import fitted
from tests.support.stand_ins import ImputerAsPredictor, IsolationAsPredictor, SurvivalAsPredictor


def _is_estimator(name):
    public = getattr(jitree, name)
    return isinstance(public, type) and issubclass(public, BaseEstimator)


def _is_predictor(name):
    model = getattr(jitree, name)()
    return is_classifier(model) or is_regressor(model)


ESTIMATORS = [name for name in jitree.__all__ if _is_estimator(name)]
NAMES = [name for name in ESTIMATORS if _is_predictor(name)]
# Options that take another path through the kernels.
VARIANTS = {
    "surrogate tree": ("DecisionTreeClassifier", {"missing": "surrogate"}),
    "best-first tree": ("DecisionTreeRegressor", {"max_leaf_nodes": 10**6}),
    "median tree": ("DecisionTreeRegressor", {"criterion": "absolute_error"}),
    "id3 forest": ("RandomForestClassifier", {"algorithm": "id3"}),
}
KINDS = NAMES + list(VARIANTS)
ALL_KINDS = ESTIMATORS + list(VARIANTS)
PARAMETERS = {parameter for name in ESTIMATORS for parameter in getattr(jitree, name)().get_params()}


def make(kind, **wishes):
    """A small seeded estimator, with those of `wishes` that it has parameters for. Some estimator must have each."""
    if unknown := wishes.keys() - PARAMETERS:
        raise TypeError(f"no estimator has the parameters {sorted(unknown)}")
    name, options = VARIANTS.get(kind, (kind, {}))
    model = getattr(jitree, name)(**options)
    wishes = {"n_estimators": 4, "learning_rate": 0.5, "random_state": 0} | wishes
    return model.set_params(**{key: value for key, value in wishes.items() if key in model.get_params()})


def unrestricted(kind, **wishes):
    """An estimator that should give back its training labels. One that predicts none is wrapped in a stand-in."""
    if imputes(kind):
        return ImputerAsPredictor(make(kind, **{"max_features": None} | wishes | {"n_estimators": 5}))
    if isolates(kind):
        return IsolationAsPredictor(make(kind, **wishes | {"n_estimators": 100, "max_samples": 1.0}))
    free = {"bootstrap": False, "max_features": None, "min_samples_leaf": 1, "pruning": None, "variant": "textbook"}
    if boosts(kind):  # whole Newton steps, each of which takes up what the last one's rounding left
        free |= {"learning_rate": 1.0, "l2_regularization": 0.0, "max_leaf_nodes": 1000, "max_samples": 1.0}
        wishes |= {"n_estimators": 8}
    model = make(kind, **free | wishes)
    return SurvivalAsPredictor(model) if takes_times(kind) else model


def each(keep=lambda kind: True, among=KINDS):
    return pytest.mark.parametrize("kind", [kind for kind in among if keep(kind)])


def each_estimator(keep=lambda kind: True):
    return each(keep, among=ALL_KINDS)


def has(parameter):
    return lambda kind: parameter in make(kind).get_params()


def is_forest(kind):
    return has("bootstrap")(kind)


def boosts(kind):
    return has("learning_rate")(kind)


def splits_exactly(kind):
    return not boosts(kind)


def classifies(kind):
    return is_classifier(make(kind))


def regresses(kind):
    return is_regressor(make(kind))


def imputes(kind):
    return isinstance(make(kind), TransformerMixin)


def isolates(kind):
    return isinstance(make(kind), OutlierMixin)


def takes_times(kind):
    return kind == "RandomSurvivalForest"


def as_target(kind, y):
    """Numbers as this estimator takes them. For a survival forest they become times, with every fourth censored."""
    if not takes_times(kind):
        return y
    return np.rec.fromarrays([np.arange(len(y)) % 4 > 0, np.exp(np.asarray(y, float))], names="event,time")


def shares_missing_rows(kind):
    return kind in ("ID3Classifier", "C45Classifier", "id3 forest")


def learns_a_missing_side(kind):
    return not shares_missing_rows(kind) and kind != "surrogate tree"


def inside(model):
    """The estimator's `FittedModel`."""
    return fitted(model, "a test")


def flat_trees(model):
    """The trees as jitree holds them, with categories as codes."""
    return [tree.view() for tree in inside(model).trees]


def answers(model, X):
    """The model's most detailed answer: a filled table, outlier scores, probabilities or predictions."""
    if isinstance(model, TransformerMixin):
        return model.transform(X)
    if isinstance(model, OutlierMixin):
        return model.score_samples(X)
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def problem(kind, n_rows=120, n_columns=4, seed=0):
    """A noisy table in which only the first column matters. An imputer's table has gaps to fill."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, 0] + 0.3 * rng.normal(size=n_rows)
    if imputes(kind):
        X[rng.random(X.shape) < 0.2] = np.nan
    return X, (y > 0).astype(int) if classifies(kind) else as_target(kind, y)
