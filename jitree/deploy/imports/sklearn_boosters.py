"""Reading scikit-learn's two kinds of gradient boosting."""

import sys
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from jitree.deploy.imports.boosters import ForeignBooster, ForeignTree, UnmatchedError, bits_set
from jitree.deploy.imports.sklearn_trees import (
    CodedColumn,
    missing_goes_left,
    read_columns,
    refuse_unknown,
    unrounded,
    warn_of_blanks,
)
from jitree.model.stages import Threshold

# For each of scikit-learn's losses, the nearest of jitree's that has the same link.
_LOSSES = {name: name for name in ("log_loss", "squared_error", "absolute_error", "quantile", "poisson", "gamma")}
_LOSSES |= {"exponential": "log_loss", "huber": "huber"}
# The known fields of a histogram booster's nodes.
_NODE_FIELDS = {"value", "count", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right", "gain"}
_NODE_FIELDS |= {"depth", "is_leaf", "bin_threshold", "is_categorical", "bitset_idx"}
_PLAIN_SPLIT_KINDS = {0, -1}  # The `split_kind` of a cut on numbers, and of a leaf.


def _parameters(model: Any, quantile: float | None) -> dict[str, Any]:
    if not isinstance(model.loss, str) or model.loss not in _LOSSES:
        raise UnmatchedError("from_sklearn", f"the loss {model.loss!r}")
    parameters = {"loss": _LOSSES[model.loss], "learning_rate": model.learning_rate or None}
    if model.loss == "quantile":
        parameters["quantile"] = quantile
    elif model.loss == "huber":  # It chooses its delta anew in each round, and keeps the last.
        parameters["delta"] = float(model._loss.closs.delta) or sys.float_info.min
    return parameters


def read_exact_booster(model: Any) -> ForeignBooster:
    """Read a ``GradientBoosting…``, which rounds its inputs to float32."""
    init = model.init_
    is_prior = isinstance(init, DummyClassifier) and init.strategy == "prior"
    if not (is_prior or isinstance(init, str | DummyRegressor)):
        raise UnmatchedError("from_sklearn", f"init={init!r}, whose start differs from row to row")
    margin_scale = 2.0 if model.loss == "exponential" else 1.0  # That loss's margin is half the log-odds.
    trees = [_exact_tree(member.tree_, margin_scale * model.learning_rate) for member in model.estimators_.ravel()]
    if getattr(model, "is_categorical_", None) is not None:
        refuse_unknown("fitted attribute", {"is_categorical_"})
    any_row = np.zeros((1, model.n_features_in_), np.float32)
    base_scores = margin_scale * model._raw_predict_init(any_row)[0]
    parameters = _parameters(model, getattr(model, "alpha", None))
    schema, _ = read_columns(model, None)
    classes = getattr(model, "classes_", None)
    decision = Threshold(0.5) if classes is not None and len(classes) == 2 else None  # A tie goes to the second class.
    return ForeignBooster(schema, trees, tuple(base_scores.tolist()), parameters, classes, decision=decision)


def _exact_tree(tree: Any, scale: float) -> ForeignTree:
    split_kinds = set(np.ravel(getattr(tree, "split_kind", ())).tolist())
    refuse_unknown("split_kind", split_kinds - _PLAIN_SPLIT_KINDS)
    return ForeignTree(
        left=tree.children_left,
        right=tree.children_right,
        feature=tree.feature,
        threshold=unrounded(tree.threshold),
        missing_left=tree.missing_go_to_left,
        value=scale * tree.value[:, 0, 0],
        n_rows=tree.n_node_samples,
        weight=tree.weighted_n_node_samples,
        subsets={},
    )


def read_binned_booster(model: Any) -> ForeignBooster:
    """Read a ``HistGradientBoosting…``."""
    preprocessor = model._preprocessor
    encoder = preprocessor.named_transformers_["encoder"] if preprocessor else None
    schema, categoricals = read_columns(model, encoder)
    warn_of_blanks(categoricals)
    # Its trees see the categorical columns first. These are the positions of their features in the user's table.
    is_categorical = np.isin(np.arange(schema.n_columns), list(categoricals))
    positions = np.argsort(~is_categorical, kind="stable")
    trees = [_binned_tree(tree, positions, categoricals) for one_round in model._predictors for tree in one_round]
    base_scores = tuple(model._baseline_prediction.ravel().tolist())
    parameters = _parameters(model, getattr(model, "quantile", None))
    return ForeignBooster(schema, trees, base_scores, parameters, getattr(model, "classes_", None))


def _binned_tree(tree: Any, positions: np.ndarray, categoricals: dict[int, CodedColumn]) -> ForeignTree:
    table = tree.nodes
    refuse_unknown("tree's field", set(table.dtype.names) - _NODE_FIELDS)
    left = np.where(table["is_leaf"], -1, table["left"].astype(np.int64))
    feature = positions[table["feature_idx"]]
    missing_left = table["missing_go_to_left"].astype(bool)
    subsets = {}
    for node in np.flatnonzero(table["is_categorical"] & (left >= 0)).tolist():
        categorical = categoricals[int(feature[node])]
        left_codes = bits_set(tree.raw_left_cat_bitsets[table["bitset_idx"][node]])
        subsets[node] = np.flatnonzero(np.isin(categorical.codes, left_codes))
        blanks_go_left = np.isin(categorical.blank_codes, left_codes)
        missing_left[node] = missing_goes_left(categorical, blanks_go_left, missing_left[node])
    return ForeignTree(
        left=left,
        right=table["right"].astype(np.int64),
        feature=feature,
        threshold=table["num_threshold"],
        missing_left=missing_left,
        value=table["value"],
        n_rows=table["count"],
        weight=table["count"],
        subsets=subsets,
    )
