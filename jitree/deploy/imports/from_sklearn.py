"""`from_sklearn`: converting a fitted scikit-learn model to a jitree one that gives the same answers."""

from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from jitree.criteria import CRITERIA, criterion_named
from jitree.data.features import FeatureMap
from jitree.data.targets import Target
from jitree.deploy.imports.boosters import converted
from jitree.deploy.imports.sklearn_boosters import read_binned_booster, read_exact_booster
from jitree.deploy.imports.sklearn_trees import read_columns, read_tree, refuse_unknown, warn_of_blanks
from jitree.estimators import cart, forests
from jitree.estimators.base import Model, adopt
from jitree.model.bootstrap import ImportedBootstrap
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import BOOSTERS, NO_SAMPLING, FittedModel, Sampling, advice_for, sklearn_namesake
from jitree.model.wrappers import best_of, is_search

# The estimators that both libraries have, by name.
_TWINS: dict[str, type[Model]] = {
    kind.__name__: kind
    for kind in (
        cart.DecisionTreeClassifier,
        cart.DecisionTreeRegressor,
        cart.ExtraTreeClassifier,
        cart.ExtraTreeRegressor,
        forests.RandomForestClassifier,
        forests.RandomForestRegressor,
        forests.ExtraTreesClassifier,
        forests.ExtraTreesRegressor,
    )
}
_OUT_OF_BAG = ("oob_score_", "oob_decision_function_", "oob_prediction_")
# The fitted attributes that this release knows. A model with any other is refused.
_KNOWN = {"tree_", "estimator_", "estimators_", "classes_", "n_classes_", "n_outputs_", "max_features_", *_OUT_OF_BAG}
_KNOWN |= {"n_features_in_", "feature_names_in_", "is_categorical_"}


def from_sklearn(model: Any) -> Any:
    """A fitted scikit-learn tree, forest or booster as a jitree one, which gives the same answers for every input.

    scikit-learn rounds features to float32 before it compares them, so each threshold is moved, by less than one
    float32 step, to the float64 value that divides the inputs the same way. Splits on categories, which
    scikit-learn has from 1.10, are kept. A split, criterion, parameter or fitted attribute that this release does not
    know raises ValueError.

    Parameters
    ----------
    model : scikit-learn estimator
        A fitted ``DecisionTree…``, ``ExtraTree…``, ``RandomForest…``, ``ExtraTrees…``, ``GradientBoosting…`` or
        ``HistGradientBoosting…``; or a fitted search, such as ``GridSearchCV``, whose best model is one.

    Returns
    -------
    estimator
        The jitree estimator of the same name, with the same parameters; for a booster, ``BoostedTrees…``.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("regression_10")
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> theirs = RandomForestRegressor(20).fit(X, y)
    >>> bool((jitree.from_sklearn(theirs).predict(X) == theirs.predict(X)).all())
    True
    """
    if is_search(model):
        best = best_of(model)
        return copy(best) if isinstance(best, Model) else from_sklearn(best)

    namesake = sklearn_namesake(model)
    if namesake is None or namesake.__name__ not in (*_TWINS, *BOOSTERS):
        accepted = ", ".join([*_TWINS, *BOOSTERS])
        name = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"from_sklearn takes one of scikit-learn's {accepted}; got {name}.{advice_for(model)}")
    check_is_fitted(model)
    if namesake.__name__ in BOOSTERS:
        read_booster = read_binned_booster if namesake.__name__.startswith("Hist") else read_exact_booster
        return converted(read_booster(model))
    kind = _TWINS[namesake.__name__]
    _refuse_unknown_state(model, namesake, kind)
    return _tree_or_forest(model, kind)


def _tree_or_forest(model: Any, kind: type[Model]) -> Any:
    """Convert the model to a fitted jitree estimator of this class."""
    given = model.get_params(deep=False)
    parameters = {name: deepcopy(given[name]) for name in kind().get_params() if name in given}
    parameters["verbose"] = given.get("verbose") or None
    twin = kind(**parameters)

    schema, categoricals = read_columns(model, getattr(model, "_categorical_encoder", None))
    criterion = criterion_named(model.criterion)
    members = getattr(model, "estimators_", [model])
    trees = [read_tree(member.tree_, criterion, categoricals) for member in members]
    warn_of_blanks(categoricals)

    sampling = NO_SAMPLING
    is_forest = members[0] is not model
    if is_forest:
        leaves_imply_splits = criterion.centre != "median" and model.monotonic_cst is None
        if leaves_imply_splits:  # Keeping only the leaves' statistics saves memory.
            trees = [replace(tree, recorded=None) for tree in trees]
        twin.set_params(warm_start=False)  # New trees would draw their rows by another rule than the old ones.
        sampling = _sampling(model)
    fitted_model = FittedModel.averaging(FeatureMap(schema), _target(model), Ensemble(trees), sampling=sampling)
    out_of_bag = {name: deepcopy(getattr(model, name)) for name in _OUT_OF_BAG if hasattr(model, name)}
    return adopt(twin, fitted_model, **out_of_bag)


def _target(model: Any) -> Target:
    n_outputs = int(model.n_outputs_)
    if not is_classifier(model):
        return Target(None, n_outputs)
    classes_by_output = [model.classes_] if n_outputs == 1 else model.classes_
    return Target(tuple(map(np.array, classes_by_output)), n_outputs)


def _refuse_unknown_state(model: Any, namesake: type, twin: type[Model]) -> None:
    """Refuse what is not read here, since a later scikit-learn, or a subclass, may answer by it."""
    defaults = namesake().get_params(deep=False)
    only_theirs = defaults.keys() - twin().get_params().keys()
    refuse_unknown("parameter", (name for name in only_theirs if repr(getattr(model, name)) != repr(defaults[name])))
    for estimator in (model, *getattr(model, "estimators_", ())):
        attributes = {name for name in vars(estimator) if name.endswith("_") and not name.startswith("_")}
        refuse_unknown("fitted attribute", attributes - _KNOWN)
    if not isinstance(model.criterion, str):
        raise ValueError(f"from_sklearn cannot read a model with the custom criterion {model.criterion!r}.")
    refuse_unknown("criterion", {model.criterion} - CRITERIA.keys())


def _sampling(forest: Any) -> Sampling:
    """Return what is needed to draw the forest's samples again."""
    recorded_n_rows = getattr(forest, "_n_samples", None)  # A forest from `to_sklearn` has no record of its samples.
    n_rows = int(recorded_n_rows or forest.estimators_[0].tree_.n_node_samples[0])
    bootstrap = None
    if forest.bootstrap and recorded_n_rows:
        weights = getattr(forest, "_sample_weight", None)
        weights = None if weights is None else np.array(weights, np.float64)
        balanced = forest.class_weight == "balanced_subsample"
        has_class_weights = weights is not None and forest.class_weight is not None and not balanced
        bootstrap = ImportedBootstrap(n_rows, int(forest._n_samples_bootstrap), weights, balanced, has_class_weights)
    seeds = np.array([member.random_state for member in forest.estimators_], np.int64)
    return Sampling(seeds, bootstrap, n_rows)
