"""What the importers of boosted trees share.

Each library's reader describes its model as a `ForeignBooster`, and `converted` makes a jitree estimator of that.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.estimators.base import adopt
from jitree.estimators.boosting import BoostedTreesClassifier, BoostedTreesRegressor
from jitree.kernels.tree import nodes
from jitree.losses import loss_named
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree
from jitree.model.levels import target_under
from jitree.model.notes import Notes
from jitree.model.pooled import PooledEnsemble
from jitree.model.pooled_trees import SubsetPool, pooled_trees
from jitree.model.splits import Splits
from jitree.model.stages import Decision, Levels, OutputStages
from jitree.storage.checks import check_model

_MAX_PATH_LENGTH = 255  # A string up to this long is taken for a path, even if it begins as a model does.
_MIN_WEIGHT = 1e-16  # Every node gets at least this, so that means over nodes that no row reached are defined.


class UnmatchedError(ValueError):
    """The model is sound, but answers in a way that jitree's cannot."""

    def __init__(self, caller: str, what: str, remedy: str = "") -> None:
        message = f"{caller} cannot match {what}."
        super().__init__(f"{message} {remedy}" if remedy else message)


class ForeignTree(NamedTuple):
    """Another library's tree. Each array has an entry for each node. The root is first, and the rest in any order."""

    left: np.ndarray  # The left child. It is negative at a leaf.
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray  # x <= threshold goes left.
    missing_left: np.ndarray  # Whether a missing value goes left.
    value: np.ndarray  # What a leaf adds to the margin, after the learning rate.
    n_rows: np.ndarray
    weight: np.ndarray  # The node's cover, by which the library's own SHAP values share a row between branches.
    subsets: Mapping[int, np.ndarray]  # By node, the ascending codes of the categories that go left.


class ForeignBooster(NamedTuple):
    """Another library's boosted trees."""

    schema: Schema
    trees: list[ForeignTree]  # Tree i adds to margin i modulo the number of margins.
    base_scores: tuple[float, ...]  # One for each margin.
    parameters: dict[str, Any]  # The nearest that jitree's estimators have, including "loss".
    classes: np.ndarray | None = None  # By default they are numbers from 0.
    divisor: int = 1  # The sum of the trees is divided by this.
    neighbours: dict[int, np.ndarray] | None = None  # As in `Notes`, for all the trees.
    decision: Decision | None = None  # A classifier's, if it is not `Argmax`.
    is_logistic: bool = False  # Its "log_loss" is a regressor's, whose margin is the log-odds of its prediction.
    levels: Levels | None = None  # The last stage of a regressor that has several quantiles.

    @property
    def classifies(self) -> bool:
        return self.parameters["loss"] == "log_loss" and not self.is_logistic


def as_regressor(booster: ForeignBooster) -> ForeignBooster:
    """Return a classifier of one margin as a regressor that predicts its second class's probability."""
    return booster._replace(parameters={"loss": "log_loss"}, is_logistic=True)


def checked_count(text: Any, most: int, what: str) -> int:
    """Return a count that a model states, having checked it, since it decides how much memory is asked for."""
    count = int(text)
    if not 0 < count <= most:
        raise ValueError(f"the number of {what}, {count:,}, is out of range")
    return count


def frame_categories(X: Any, n_columns: int, caller: str) -> dict[int, list[Any]]:
    """Return the categories of each pandas categorical in the user's training frame, by its position."""
    if not isinstance(X, pd.DataFrame) or X.shape[1] != n_columns:
        raise UnmatchedError(caller, "X to the model", f"It must be a DataFrame of the {n_columns:,} training columns.")
    dtypes = enumerate(X.dtypes.tolist())
    return {position: own.categories.tolist() for position, own in dtypes if isinstance(own, pd.CategoricalDtype)}


def tested_columns(trees: list[ForeignTree]) -> tuple[int, ...]:
    return tuple(sorted({column for tree in trees for column in tree.feature[tree.left >= 0].tolist()}))


def bits_set(words: np.ndarray) -> np.ndarray:
    """Return the positions of the set bits in a bitset of 32-bit words."""
    as_bytes = np.ascontiguousarray(words, "<u4").view(np.uint8)
    return np.flatnonzero(np.unpackbits(as_bytes, bitorder="little"))


def saved_model(model: Any, opening: str) -> bytes | None:
    """Return a saved model's content, given as bytes, as text that starts with `opening`, or as a path.

    Return None for any other object.
    """
    if isinstance(model, bytes | bytearray):
        return bytes(model)
    if isinstance(model, str) and model.lstrip().startswith(opening) and len(model) > _MAX_PATH_LENGTH:
        return model.encode()
    if isinstance(model, str | os.PathLike):
        return Path(model).read_bytes()
    return None


class _NodeArrays(NamedTuple):
    """A tree's nodes in jitree's order. The first five fields are as in `Splits`."""

    feature: np.ndarray
    threshold: np.ndarray
    link: np.ndarray
    rule: np.ndarray
    detail: np.ndarray
    n_rows: np.ndarray
    weight: np.ndarray
    value: np.ndarray


def _breadth_first(tree: ForeignTree) -> tuple[list[int], list[int]]:
    """List the nodes that the root reaches, with siblings adjacent; and where in that list each one's children are."""
    left = tree.left.tolist()
    right = tree.right.tolist()
    order = [0]
    links = []
    for node in order:  # The list grows as it is read.
        if left[node] < 0:
            links.append(-1)
        else:
            links.append(len(order))
            order += [left[node], right[node]]
        if len(order) > len(left):
            raise ValueError("a tree's nodes do not form a tree")
    return order, links


def _node_arrays(tree: ForeignTree, pool: SubsetPool) -> _NodeArrays:
    """Convert a tree's nodes, and add its subsets to the pool."""
    order, links = _breadth_first(tree)
    rule = np.where(tree.missing_left, 0, nodes.MISSING_RIGHT)
    rule[np.isinf(tree.threshold)] |= nodes.MISSING_SEEN  # Such a split separates the missing values from the rest.
    detail = np.zeros(len(tree.left), np.int64)
    for node, codes in tree.subsets.items():
        rule[node] |= nodes.SUBSET
        detail[node] = pool.start_of(int(tree.feature[node]), codes)
    return _NodeArrays(
        feature=tree.feature[order],
        threshold=tree.threshold[order],
        link=np.array(links),
        rule=rule[order],
        detail=detail[order],
        n_rows=tree.n_rows[order],
        weight=tree.weight[order],
        value=tree.value[order],
    )


def _converted_trees(booster: ForeignBooster) -> tuple[list[FlatTree], bool]:
    """Return the trees in jitree's format, and whether their training rows appear to have been weighted."""
    pool = SubsetPool()
    by_tree = [_node_arrays(tree, pool) for tree in booster.trees]
    sizes = np.array([len(arrays.link) for arrays in by_tree])
    whole = _NodeArrays(*map(np.concatenate, zip(*by_tree, strict=True)))
    splits = Splits(whole.feature, whole.threshold, whole.link, whole.rule, whole.detail, pool.details)
    weight = np.maximum(whole.weight.astype(np.float64), _MIN_WEIGHT)
    trees = pooled_trees(splits, sizes, whole.n_rows, weight, whole.value.astype(np.float64), booster.schema.n_columns)
    is_weighted = bool(whole.n_rows.any()) and not np.allclose(weight, whole.n_rows)
    return trees, is_weighted


def converted(booster: ForeignBooster) -> Any:
    """Return a fitted jitree estimator, whose model has been checked as one from a file is."""
    if not booster.trees:
        raise ValueError("it has no trees")
    loss = loss_named(booster.parameters["loss"], booster.parameters, booster.classifies)
    trees, is_weighted = _converted_trees(booster)
    ensemble = PooledEnsemble(trees, len(booster.base_scores))
    output = OutputStages.boosted(booster.base_scores, loss.link, booster.divisor)
    if booster.levels:
        output = output.with_links(booster.levels)
    if booster.decision:
        output = output.with_decision(booster.decision)
    classes = np.arange(max(ensemble.n_margins, 2)) if booster.classes is None else np.array(booster.classes)
    target = target_under(loss, Target((classes,) if booster.classifies else None, 1))
    n_checked = len(trees) if booster.neighbours else 0
    notes = Notes(is_weighted, n_checked, booster.neighbours or {})
    model = FittedModel(FeatureMap(booster.schema), target, ensemble, output, notes=notes, loss=loss)
    check_model(model)
    kind = BoostedTreesClassifier if model.classifies else BoostedTreesRegressor
    return adopt(kind(n_estimators=ensemble.n_rounds, **booster.parameters), model)
