"""`from_sklearn`: a fitted scikit-learn tree or forest as a jitree one that gives the same answers."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from jitree.criteria import Criterion, criterion_named
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.estimators import cart, forests
from jitree.estimators.base import Model
from jitree.kernels.tree import nodes
from jitree.model.bootstrap import ImportedBootstrap
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import NO_SAMPLING, FittedModel, Sampling
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits
from jitree.model.statistics import Statistics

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


def from_sklearn(model: Any) -> Any:
    """A fitted scikit-learn tree or forest as a jitree one, which gives the same answers for every input.

    scikit-learn rounds features to float32 before it compares them, so each threshold is moved, by less than one
    float32 step, to the float64 value that divides the inputs the same way.

    Parameters
    ----------
    model : scikit-learn estimator
        A fitted ``DecisionTree…``, ``ExtraTree…``, ``RandomForest…`` or ``ExtraTrees…``.

    Returns
    -------
    estimator
        The jitree estimator of the same name, with the same parameters.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("regression_10")
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> theirs = RandomForestRegressor(20).fit(X, y)
    >>> bool((jitree.from_sklearn(theirs).predict(X) == theirs.predict(X)).all())
    True
    """
    kind = _twin(model)
    check_is_fitted(model)
    given = model.get_params(deep=False)
    parameters = {name: deepcopy(given[name]) for name in kind().get_params() if name in given}
    twin = kind(**parameters | {"verbose": given.get("verbose") or None})

    names = getattr(model, "feature_names_in_", None)
    schema = Schema(model.n_features_in_, None if names is None else names.tolist())
    classes = None
    if is_classifier(model):
        classes = tuple(map(np.array, [model.classes_] if model.n_outputs_ == 1 else model.classes_))
    target = Target(classes, int(model.n_outputs_))

    if not isinstance(model.criterion, str):
        raise ValueError(f"from_sklearn cannot read a model with the custom criterion {model.criterion!r}.")
    criterion = criterion_named(model.criterion)
    members = getattr(model, "estimators_", [model])
    trees, sampling = [_tree(member.tree_, criterion) for member in members], NO_SAMPLING
    if members[0] is not model:
        if criterion.centre != "median" and model.monotonic_cst is None:
            trees = [replace(tree, recorded=None) for tree in trees]  # the leaves imply the rest
        twin.set_params(warm_start=False)  # new trees would draw their rows by another rule than the old ones
        sampling = _sampling(model)
    scores = {name: deepcopy(getattr(model, name)) for name in _OUT_OF_BAG if hasattr(model, name)}
    twin._adopt(FittedModel(schema, target, Ensemble(trees), sampling), **scores)
    return twin


def _twin(model: Any) -> type[Model]:
    for kind in type(model).__mro__:
        if kind.__module__.startswith("sklearn.") and kind.__name__ in _TWINS:
            return _TWINS[kind.__name__]
    name = f"{type(model).__module__}.{type(model).__name__}"
    raise TypeError(f"from_sklearn takes one of scikit-learn's {', '.join(_TWINS)}; got {name}.")


def _sampling(forest: Any) -> Sampling:
    n_rows, bootstrap = int(forest._n_samples), None
    if forest.bootstrap:
        weights = getattr(forest, "_sample_weight", None)
        weights = None if weights is None else np.array(weights, np.float64)
        balanced = forest.class_weight == "balanced_subsample"
        bootstrap = ImportedBootstrap(n_rows, int(forest._n_samples_bootstrap), weights, balanced)
    return Sampling(np.array([member.random_state for member in forest.estimators_], np.int64), bootstrap, n_rows)


def unrounded(thresholds: np.ndarray) -> np.ndarray:
    """For each t, the float64 u for which `x <= u` exactly when `float32(x) <= t`."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        return np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))


def _tree(source: Any, criterion: Criterion) -> FlatTree:
    """The same tree, renumbered so that siblings are adjacent."""
    splitting = np.flatnonzero(source.children_left >= 0)
    order = np.append(0, np.column_stack([source.children_left, source.children_right])[splitting])
    link = np.full(source.node_count, -1, np.int32)
    link[splitting] = 1 + 2 * np.arange(len(splitting))

    threshold, rule = source.threshold.copy(), np.zeros(source.node_count, np.uint8)
    threshold[splitting] = unrounded(threshold[splitting])
    rule[splitting[source.missing_go_to_left[splitting] == 0]] = nodes.MISSING_RIGHT
    rule[np.isinf(threshold)] |= nodes.MISSING_SEEN  # such a split parts the missing rows from the rest

    splits = Splits(source.feature[order].astype(np.int32), threshold[order], link[order], rule[order])
    fields = source.n_node_samples.astype(np.int64), source.weighted_n_node_samples, source.impurity, source.value
    statistics = Statistics(*(field[order] for field in fields))
    n_classes = np.array(source.n_classes, np.intp)
    return FlatTree.from_statistics(splits, statistics, int(source.n_features), n_classes, criterion).pruned()[0]
