"""`to_sklearn`: a tree or forest of plain cuts as scikit-learn's own, for the tools that take only those."""

from copy import copy, deepcopy
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.tree._tree import NODE_DTYPE, Tree

from jitree.kernels.tree import nodes
from jitree.model.fitted import Estimator, FittedModel, fitted_predictor
from jitree.model.flat_tree import FlatTree

_NOT_ALIKE = ("categorical_features", "monotonic_cst", "verbose", "warm_start")  # in form or in meaning
_KINDS = {"category": "categories", "ordered": "ordered categories", "datetime": "dates", "duration": "durations"}


def _refuse(model: FittedModel, cause: str) -> None:
    raise ValueError(f"scikit-learn's trees cannot hold this {model.name}, which has {cause}.")


def _check(model: FittedModel) -> None:
    rules = np.concatenate([each.splits.rule for each in model.trees])
    causes = {
        "boosted trees": model.is_boosted,
        "features that are not the columns of X": not model.features.is_identity,
        "a calibration": model.calibration and model.classifies,
        "oblique tests": (rules & nodes.KIND == nodes.OBLIQUE).any(),
        "multiway tests": (rules & nodes.KIND == nodes.MULTIWAY).any(),
        "surrogate tests": (rules & nodes.SURROGATES).any(),
        "tests that share out a row with a missing value, as ID3 and C4.5 do": (rules & nodes.SHARED).any(),
    }
    for cause in (cause for cause, is_so in causes.items() if is_so):
        _refuse(model, cause)
    tested = set(np.unique(np.concatenate([each.feature for each in model.trees])).tolist())
    for position, column in model.schema.special.items():
        if position in tested and list(map(repr, column.categories)) != ["False", "True"]:
            _refuse(model, f"tests on the {_KINDS[column.kind]} of {model.schema.names[position]!r}; fit on numbers")


def _nodes(flat: FlatTree) -> np.ndarray:
    """With the same numbers. A test on a boolean becomes a cut at ½, perhaps with its children exchanged."""
    splits = flat.splits
    table = np.zeros(flat.node_count, NODE_DTYPE)
    threshold = splits.threshold.copy()
    first = np.maximum(splits.link, -1)
    is_exchanged = np.zeros(flat.node_count, bool)
    for node in np.flatnonzero(splits.rule & nodes.KIND == nodes.SUBSET).tolist():
        left = splits.test(node).categories
        threshold[node] = 0.5 if len(left) == 1 else np.inf
        is_exchanged[node] = 0 not in left
    table["left_child"] = first + is_exchanged
    table["right_child"] = first + ((first >= 0) & ~is_exchanged)
    table["feature"] = splits.feature
    table["threshold"] = threshold
    table["impurity"] = flat.impurity
    table["n_node_samples"] = flat.n_node_samples
    table["weighted_n_node_samples"] = flat.weighted_n_node_samples
    table["missing_go_to_left"] = splits.sends_missing_left() != is_exchanged
    return table


def _describe(estimator: Any, model: FittedModel, classes: Any) -> Any:
    estimator.n_features_in_ = model.schema.n_columns
    estimator.n_outputs_ = model.target.n_outputs
    if model.classifies:
        counts = model.target.n_classes
        is_single = len(classes) == 1
        estimator.classes_, estimator.n_classes_ = (
            (classes[0], int(counts[0])) if is_single else (list(classes), counts)
        )
    return estimator


def _fill(estimator: Any, model: FittedModel, flat: FlatTree, classes: Any) -> Any:
    """A fit on two rows sets whatever else this release of scikit-learn keeps. Its tree is then replaced."""
    flat = flat.view()
    n_outputs = model.target.n_outputs
    blank = clone(estimator).set_params(**{"class_weight": None} if model.classifies else {})
    blank.fit(np.zeros((2, model.schema.n_columns)), np.ones((2, n_outputs)))
    vars(estimator).update(vars(blank) | vars(estimator))
    _, arguments, state = blank.tree_.__reduce__()
    estimator.tree_ = Tree(arguments[0], model.target.n_classes, *arguments[2:])
    values = np.ascontiguousarray(model.ensemble.answers_of(flat), np.float64)
    size = {"max_depth": flat.max_depth, "node_count": flat.node_count}
    estimator.tree_.__setstate__(state | size | {"nodes": _nodes(flat), "values": values})
    return _describe(estimator, model, classes)


def to_sklearn(model: Estimator) -> Any:
    """A tree or forest of cuts on numbers or booleans, as its scikit-learn namesake.

    ``shap.TreeExplainer``, dtreeviz, Treelite and skl2onnx then take it. The answers and node numbers are the same for
    every float32 input, missing values included; scikit-learn rounds other input to float32. Any other kind of test,
    boosted trees and a calibrated classifier raise ValueError.

    Parameters
    ----------
    model : a fitted jitree tree or forest
        A ``DecisionTree…``, ``ExtraTree…``, ``RandomForest…`` or ``ExtraTrees…``.

    Returns
    -------
    scikit-learn estimator
        Fitted, with the parameters that both libraries have.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("regression_10")
    >>> theirs = jitree.to_sklearn(jitree.RandomForestRegressor(20).fit(X, y))
    >>> type(theirs).__module__
    'sklearn.ensemble._forest'
    """
    ours: Any = copy(model)
    _check(taken := fitted_predictor(ours, "to_sklearn"))
    library = ensemble if taken.is_forest else tree
    kinds = [getattr(library, kind.__name__) for kind in type(ours).__mro__ if kind.__name__ in library.__all__]
    if not kinds:
        raise ValueError(f"scikit-learn has no {taken.name}; fit a DecisionTree… or RandomForest… in its place.")
    theirs = kinds[0]()
    given = ours.get_params()
    if given["criterion"] == "friedman_mse":  # scikit-learn's constructors rewrite this alias, so `clone` refuses it
        given["criterion"] = "squared_error"
    classes = deepcopy(taken.target.classes)
    theirs.set_params(
        **{name: deepcopy(given[name]) for name in theirs.get_params() if name in given.keys() - _NOT_ALIKE}
    )
    if taken.is_single:
        _fill(theirs, taken, taken.trees[0], classes)
    else:
        theirs.estimator_ = theirs.estimator
        codes = [np.arange(float(count)) for count in taken.target.n_classes]
        template = clone(theirs.estimator).set_params(
            **{name: getattr(theirs, name) for name in theirs.estimator_params}
        )
        theirs.estimators_ = [_fill(clone(template), taken, each, codes) for each in taken.trees]
        for member, seed in zip(theirs.estimators_, taken.sampling.seeds.tolist(), strict=True):
            member.random_state = seed
        _describe(theirs, taken, classes)
    if taken.schema.feature_names is not None:
        theirs.feature_names_in_ = taken.schema.feature_names.copy()
    return theirs
