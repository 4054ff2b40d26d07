"""Reading scikit-learn's two kinds of gradient boosting."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from jitree.deploy.imports.boosters import ForeignBooster, ForeignTree, UnmatchedError, bits_set
from jitree.deploy.imports.sklearn_trees import (
    Levels,
    missing_goes_left,
    read_columns,
    refuse_unknown,
    unrounded,
    warn_of_blanks,
)

_LOSSES = {name: name for name in ("log_loss", "squared_error", "absolute_error", "quantile", "poisson")}
_LOSSES |= {"exponential": "log_loss", "huber": "squared_error", "gamma": "tweedie"}
_NODE_FIELDS = {"value", "count", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right", "gain"}
_NODE_FIELDS |= {"depth", "is_leaf", "bin_threshold", "is_categorical", "bitset_idx"}


def _parameters(model: Any, quantile: float | None) -> dict[str, Any]:
    if not isinstance(model.loss, str) or model.loss not in _LOSSES:
        raise UnmatchedError("from_sklearn", f"the loss {model.loss!r}")
    shape = {"quantile": quantile} if model.loss == "quantile" else {"power": 2.0} if model.loss == "gamma" else {}
    return {"loss": _LOSSES[model.loss], "learning_rate": model.learning_rate or None, **shape}


def read_exact_booster(model: Any) -> ForeignBooster:
    """``GradientBoosting…``, which rounds its inputs to float32."""
    start = model.init_
    is_prior = isinstance(start, DummyClassifier) and start.strategy == "prior"
    if not (is_prior or isinstance(start, str | DummyRegressor)):
        raise UnmatchedError("from_sklearn", f"init={start!r}, whose start differs from row to row")
    slope, trees = 2.0 if model.loss == "exponential" else 1.0, []  # that loss's margin is half the log-odds
    for tree in (member.tree_ for member in model.estimators_.ravel()):
        refuse_unknown("split_kind", set(np.ravel(getattr(tree, "split_kind", ())).tolist()) - {0, -1})
        tests = tree.feature, unrounded(tree.threshold), tree.missing_go_to_left
        value = slope * model.learning_rate * tree.value[:, 0, 0]
        sizes = tree.n_node_samples, tree.weighted_n_node_samples
        trees.append(ForeignTree(tree.children_left, tree.children_right, *tests, value, *sizes, {}))
    if getattr(model, "is_categorical_", None) is not None:
        refuse_unknown("fitted attribute", {"is_categorical_"})
    starts = slope * model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]
    parameters = _parameters(model, getattr(model, "alpha", None))
    classes = getattr(model, "classes_", None)
    return ForeignBooster(read_columns(model, None)[0], trees, tuple(starts.tolist()), parameters, classes)


def read_binned_booster(model: Any) -> ForeignBooster:
    """``HistGradientBoosting…``, whose trees see the columns of categories first."""
    preprocessor = model._preprocessor
    schema, levels = read_columns(model, preprocessor and preprocessor.named_transformers_["encoder"])
    warn_of_blanks(levels)
    positions = np.argsort(~np.isin(np.arange(schema.n_columns), list(levels)), kind="stable")
    trees = [_binned_tree(tree, positions, levels) for trees in model._predictors for tree in trees]
    parameters = _parameters(model, getattr(model, "quantile", None))
    classes = getattr(model, "classes_", None)
    return ForeignBooster(schema, trees, tuple(model._baseline_prediction.ravel().tolist()), parameters, classes)


def _binned_tree(tree: Any, positions: np.ndarray, levels: dict[int, Levels]) -> ForeignTree:
    table = tree.nodes
    subsets = {}
    refuse_unknown("tree's field", set(table.dtype.names) - _NODE_FIELDS)
    left = np.where(table["is_leaf"], -1, table["left"].astype(np.int64))
    feature = positions[table["feature_idx"]]
    missing_left = table["missing_go_to_left"].astype(bool)
    for node in np.flatnonzero(table["is_categorical"] & (left >= 0)).tolist():
        own = levels[int(feature[node])]
        listed = bits_set(tree.raw_left_cat_bitsets[table["bitset_idx"][node]])
        subsets[node] = np.flatnonzero(np.isin(own.codes, listed))
        missing_left[node] = missing_goes_left(own, np.isin(own.blanks, listed), missing_left[node])
    tests = left, table["right"].astype(np.int64), feature, table["num_threshold"], missing_left
    return ForeignTree(*tests, table["value"], table["count"], table["count"], subsets)
