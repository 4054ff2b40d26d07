"""`from_sklearn`: a fitted scikit-learn model as a jitree one that gives the same answers."""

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
    if hasattr(model, "refit") and hasattr(model, "estimator"):  # a search
        check_is_fitted(model)
        if not hasattr(model, "best_estimator_"):
            raise ValueError("This search has no best model: fit it with refit=True.")
        best = model.best_estimator_
        return copy(best) if isinstance(best, Model) else from_sklearn(best)
    if (namesake := sklearn_namesake(model)) and namesake.__name__ in BOOSTERS:
        check_is_fitted(model)
        return converted((read_binned_booster if namesake.__name__.startswith("Hist") else read_exact_booster)(model))
    kind = _twin(model)
    check_is_fitted(model)
    _refuse_novelties(model, kind)
    given = model.get_params(deep=False)
    parameters = {name: deepcopy(given[name]) for name in kind().get_params() if name in given}
    twin = kind(**parameters | {"verbose": given.get("verbose") or None})

    schema, levels = read_columns(model, getattr(model, "_categorical_encoder", None))
    classes = None
    if is_classifier(model):
        classes = tuple(map(np.array, [model.classes_] if model.n_outputs_ == 1 else model.classes_))
    target = Target(classes, int(model.n_outputs_))

    criterion = criterion_named(model.criterion)
    members = getattr(model, "estimators_", [model])
    trees = [read_tree(member.tree_, criterion, levels) for member in members]
    sampling = NO_SAMPLING
    warn_of_blanks(levels)
    if members[0] is not model:
        if criterion.centre != "median" and model.monotonic_cst is None:
            trees = [replace(tree, recorded=None) for tree in trees]  # the leaves imply the rest
        twin.set_params(warm_start=False)  # new trees would draw their rows by another rule than the old ones
        sampling = _sampling(model)
    scores = {name: deepcopy(getattr(model, name)) for name in _OUT_OF_BAG if hasattr(model, name)}
    return adopt(twin, FittedModel.averaging(FeatureMap(schema), target, Ensemble(trees), sampling=sampling), **scores)


def _twin(model: Any) -> type[Model]:
    if (namesake := sklearn_namesake(model)) and namesake.__name__ in _TWINS:
        return _TWINS[namesake.__name__]
    name = f"{type(model).__module__}.{type(model).__name__}"
    raise TypeError(
        f"from_sklearn takes one of scikit-learn's {', '.join([*_TWINS, *BOOSTERS])}; got {name}.{advice_for(model)}"
    )


def _refuse_novelties(model: Any, twin: type[Model]) -> None:
    """A later scikit-learn, or a subclass, may answer by something that is not read here."""
    namesake: Any = sklearn_namesake(model)
    defaults = namesake().get_params(deep=False)
    others = defaults.keys() - twin().get_params().keys()
    refuse_unknown("parameter", (name for name in others if repr(getattr(model, name)) != repr(defaults[name])))
    for part in (model, *getattr(model, "estimators_", ())):
        fitted = {name for name in vars(part) if name.endswith("_") and not name.startswith("_")}
        refuse_unknown("fitted attribute", fitted - _KNOWN)
    if not isinstance(model.criterion, str):
        raise ValueError(f"from_sklearn cannot read a model with the custom criterion {model.criterion!r}.")
    refuse_unknown("criterion", {model.criterion} - CRITERIA.keys())


def _sampling(forest: Any) -> Sampling:
    n_drawn_from = getattr(forest, "_n_samples", None)  # a forest from `to_sklearn` has no record of its samples
    n_rows = int(n_drawn_from or forest.estimators_[0].tree_.n_node_samples[0])
    bootstrap = None
    if forest.bootstrap and n_drawn_from:
        weights = getattr(forest, "_sample_weight", None)
        weights = None if weights is None else np.array(weights, np.float64)
        balanced = forest.class_weight == "balanced_subsample"
        bootstrap = ImportedBootstrap(n_rows, int(forest._n_samples_bootstrap), weights, balanced)
    return Sampling(np.array([member.random_state for member in forest.estimators_], np.int64), bootstrap, n_rows)
