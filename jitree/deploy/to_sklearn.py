"""`to_sklearn`: converting a tree or forest of plain cuts to scikit-learn's, for the tools that take only those."""

from copy import copy, deepcopy
from typing import Any, NoReturn

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.tree._tree import NODE_DTYPE, Tree

from jitree.data.transforms import Identity
from jitree.kernels.tree import nodes
from jitree.model.fitted import FittedModel, ModelLike, fitted_predictor
from jitree.model.flat_tree import FlatTree
from jitree.model.tree import public_tree
from jitree.model.wrappers import without_wrappers

# These parameters have the same names in both libraries, but differ in form or in meaning.
_NOT_COPIED = ("categorical_features", "column_types", "monotonic_cst", "verbose", "warm_start")
_PLURALS = {"category": "categories", "ordered": "ordered categories", "datetime": "dates", "duration": "durations"}


def _refuse(model: FittedModel, cause: str) -> NoReturn:
    raise ValueError(f"scikit-learn's trees cannot hold this {model.name}, which has {cause}.")


def _check_convertible(model: FittedModel) -> None:
    rules = np.concatenate([flat.splits.rule for flat in model.trees])
    obstacles = {
        "boosted trees": model.is_boosted,
        "survival curves": model.target.is_survival,
        "a calibration": model.calibration and model.classifies,
        "oblique tests": (rules & nodes.KIND == nodes.OBLIQUE).any(),
        "multiway tests": (rules & nodes.KIND == nodes.MULTIWAY).any(),
        "surrogate tests": (rules & nodes.SURROGATES).any(),
        "tests that share out a row with a missing value, as ID3 and C4.5 do": (rules & nodes.SHARED).any(),
    }
    for cause, is_present in obstacles.items():
        if is_present:
            _refuse(model, cause)
    tested = np.unique(np.concatenate([flat.feature for flat in model.trees]))
    for position in tested[tested >= 0].tolist():
        _check_feature(model, position)


def _check_feature(model: FittedModel, position: int) -> None:
    """Refuse a tested feature, unless it is a column of numbers or booleans as it is."""
    features = model.features
    sources, transform = features[position]
    name = features.schema.names[position]
    column = features.schema.columns[position]
    if not isinstance(transform, Identity):
        source = features.inputs.names[sources[0]]
        _refuse(
            model,
            f"tests on {name!r}, which jitree works out from the column {source!r}; "
            f"fit on columns of numbers in its place, or leave it out with column_types={{{source!r}: 'ignore'}}",
        )
    if column.is_text:
        _refuse(model, f"tests on the text of {name!r}; fit on numbers")
    if column.kind != "number" and not _is_boolean(column.categories):
        _refuse(model, f"tests on the {_PLURALS[column.kind]} of {name!r}; fit on numbers")


def _is_boolean(categories: tuple[Any, ...]) -> bool:
    return list(map(repr, categories)) == ["False", "True"]  # The values themselves would also equal 0 and 1.


def _node_table(flat: FlatTree) -> np.ndarray:
    """Return scikit-learn's array of nodes, with the same node numbers.

    A test on a boolean becomes a cut at ½, or at infinity if both values go the same way. Its children are swapped if
    False goes right.
    """
    splits = flat.splits
    threshold = splits.threshold.copy()
    is_swapped = np.zeros(flat.node_count, bool)
    for node in np.flatnonzero(splits.rule & nodes.KIND == nodes.SUBSET).tolist():
        left_codes = {0, 1}.intersection(splits.test(node).categories)  # without the code of unseen categories
        threshold[node] = 0.5 if len(left_codes) == 1 else np.inf
        is_swapped[node] = 0 not in left_codes
    is_split = splits.link >= 0
    first_child = np.where(is_split, splits.link, -1)
    second_child = np.where(is_split, splits.link + 1, -1)

    table = np.zeros(flat.node_count, NODE_DTYPE)
    table["left_child"] = np.where(is_swapped, second_child, first_child)
    table["right_child"] = np.where(is_swapped, first_child, second_child)
    table["threshold"] = threshold
    table["impurity"] = flat.impurity
    table["n_node_samples"] = flat.n_node_samples
    table["weighted_n_node_samples"] = flat.weighted_n_node_samples
    table["missing_go_to_left"] = splits.sends_missing_left() != is_swapped
    return table


def _set_shape_attributes(estimator: Any, model: FittedModel, classes: Any) -> None:
    """Set the fitted attributes that describe the inputs, the outputs and the classes."""
    estimator.n_features_in_ = model.schema.n_columns
    estimator.n_outputs_ = model.target.n_outputs
    if not model.classifies:
        return
    if len(classes) == 1:
        estimator.classes_ = classes[0]
        estimator.n_classes_ = int(model.target.n_classes[0])
    else:
        estimator.classes_ = list(classes)
        estimator.n_classes_ = model.target.n_classes


def _fill_tree(estimator: Any, model: FittedModel, flat: FlatTree, classes: Any) -> None:
    """Make an unfitted scikit-learn tree into a fitted one that holds `flat`."""
    # A dummy fit on two rows sets whatever else this release of scikit-learn keeps. Its tree is then replaced.
    dummy = clone(estimator)
    if model.classifies:
        dummy.set_params(class_weight=None)
    dummy.fit(np.zeros((2, model.schema.n_columns)), np.ones((2, model.target.n_outputs)))
    vars(estimator).update(vars(dummy) | vars(estimator))

    flat = flat.view()
    _, arguments, state = dummy.tree_.__reduce__()
    n_features, _, *later_arguments = arguments
    state["max_depth"] = flat.max_depth
    state["node_count"] = flat.node_count
    state["nodes"] = _node_table(flat)
    state["nodes"]["feature"] = public_tree(flat, model.features).feature  # An ignored column keeps its place.
    state["values"] = np.ascontiguousarray(model.ensemble.answers_of(flat), np.float64)
    estimator.tree_ = Tree(n_features, model.target.n_classes, *later_arguments)
    estimator.tree_.__setstate__(state)
    _set_shape_attributes(estimator, model, classes)


def _fill_forest(forest: Any, model: FittedModel, classes: Any) -> None:
    """Make an unfitted scikit-learn forest into a fitted one that holds the model's trees."""
    tree_parameters = {name: getattr(forest, name) for name in forest.estimator_params}
    template = clone(forest.estimator).set_params(**tree_parameters)
    class_codes = [np.arange(float(count)) for count in model.target.n_classes]  # Its trees know only the codes.
    forest.estimator_ = forest.estimator
    forest.estimators_ = []
    for flat, seed in zip(model.trees, model.sampling.seeds.tolist(), strict=True):
        member = clone(template)
        _fill_tree(member, model, flat, class_codes)
        member.random_state = seed
        forest.estimators_.append(member)
    _set_shape_attributes(forest, model, classes)


def _unfitted_namesake(ours: Any, model: FittedModel) -> Any:
    """Return scikit-learn's estimator of the same name, with the parameters that both libraries have."""
    module = ensemble if model.is_forest else tree
    names = [kind.__name__ for kind in type(ours).__mro__ if kind.__name__ in module.__all__]
    if not names:
        raise ValueError(f"scikit-learn has no {model.name}; fit a DecisionTree… or RandomForest… in its place.")
    theirs = getattr(module, names[0])()
    given = ours.get_params()
    if given.get("criterion") == "friedman_mse":  # scikit-learn rewrites this alias, and then `clone` refuses it.
        given["criterion"] = "squared_error"
    copied = [name for name in theirs.get_params() if name in given and name not in _NOT_COPIED]
    return theirs.set_params(**{name: deepcopy(given[name]) for name in copied})


def to_sklearn(model: ModelLike) -> Any:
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
    ours = copy(without_wrappers(model, "to_sklearn"))  # A refit on another thread cannot change the copy.
    taken = fitted_predictor(ours, "to_sklearn")
    _check_convertible(taken)
    theirs = _unfitted_namesake(ours, taken)
    classes = deepcopy(taken.target.classes)
    if taken.is_single:
        _fill_tree(theirs, taken, taken.trees[0], classes)
    else:
        _fill_forest(theirs, taken, classes)
    if taken.schema.feature_names is not None:
        theirs.feature_names_in_ = taken.schema.feature_names.copy()
    return theirs
