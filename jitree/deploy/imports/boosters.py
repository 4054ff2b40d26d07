"""What the imports of boosted trees share: one description of another library's model, and its conversion."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.estimators.base import adopt
from jitree.estimators.boosting import BoostedTreesClassifier, BoostedTreesRegressor
from jitree.kernels.tree import nodes
from jitree.losses import loss_named
from jitree.model.fitted import FittedModel
from jitree.model.notes import Notes
from jitree.model.pooled import PooledEnsemble
from jitree.model.pooled_trees import SubsetPool, pooled_trees
from jitree.model.splits import Splits
from jitree.model.stages import OutputStages
from jitree.storage.checks import check_model


class UnmatchedError(ValueError):
    """The model is sound, but answers in a way that jitree's cannot."""

    def __init__(self, caller: str, what: str, remedy: str = "") -> None:
        super().__init__(f"{caller} cannot match {what}.{' ' * bool(remedy)}{remedy}")


class ForeignTree(NamedTuple):
    """An entry for each node, in any order after the root."""

    left: np.ndarray  # negative at a leaf
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray  # x <= threshold goes left
    missing_left: np.ndarray
    value: np.ndarray
    n_rows: np.ndarray
    weight: np.ndarray  # what the library's own SHAP values share a row out by
    subsets: Mapping[int, np.ndarray]  # by node, the ascending codes of the categories that go left


class ForeignBooster(NamedTuple):
    schema: Schema
    trees: list[ForeignTree]  # they take turns among the margins
    starts: tuple[float, ...]
    parameters: dict[str, Any]  # jitree's nearest, with "loss"
    classes: np.ndarray | None = None  # by default, numbers from 0
    divisor: int = 1
    neighbours: dict[int, np.ndarray] | None = None  # as in `Notes`, for all the trees


def bits_set(words: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.unpackbits(np.ascontiguousarray(words, "<u4").view(np.uint8), bitorder="little"))


def saved_model(model: Any, opening: str) -> bytes | None:
    """The content of a file, or the content itself if it has this opening. None for any other object."""
    if isinstance(model, bytes | bytearray):
        return bytes(model)
    if isinstance(model, str) and model.lstrip().startswith(opening) and len(model) > 255:
        return model.encode()
    return Path(model).read_bytes() if isinstance(model, str | os.PathLike) else None


def _renumbered(tree: ForeignTree, pool: SubsetPool) -> list[np.ndarray]:
    """The nodes that the root reaches, with siblings adjacent."""
    order = [0]
    link = []
    left = tree.left.tolist()
    right = tree.right.tolist()
    for node in order:
        link.append(-1 if left[node] < 0 else len(order))
        order += [left[node], right[node]] * (left[node] >= 0)
        if len(order) > len(left):
            raise ValueError("a tree's nodes do not form a tree")
    rule = nodes.MISSING_RIGHT * ~tree.missing_left.astype(bool)
    detail = np.zeros(len(left), np.int64)
    rule[np.isinf(tree.threshold)] |= nodes.MISSING_SEEN  # such a split parts the missing rows from the rest
    for node, codes in tree.subsets.items():
        rule[node], detail[node] = rule[node] | nodes.SUBSET, pool.start_of(int(tree.feature[node]), codes)
    fields = tree.feature, tree.threshold, rule, detail, tree.n_rows, tree.weight, tree.value
    return [np.array(link), *(field[order] for field in fields)]


def converted(booster: ForeignBooster) -> Any:
    """A fitted estimator, checked as one from a file is."""
    if not booster.trees:
        raise ValueError("it has no trees")
    pool = SubsetPool()
    schema = booster.schema
    loss = loss_named(booster.parameters["loss"], booster.parameters)
    each = [_renumbered(tree, pool) for tree in booster.trees]
    links, feature, threshold, rule, detail, n_rows, weight, value = map(np.concatenate, zip(*each, strict=True))
    splits = Splits(feature, threshold, links, rule, detail, pool.details)
    sizes = np.array([len(own[0]) for own in each])
    weight = np.maximum(weight.astype(np.float64), 1e-16)  # a leaf that no row reached still has a mean
    trees = pooled_trees(splits, sizes, n_rows, weight, value.astype(np.float64), schema.n_columns)
    ensemble = PooledEnsemble(trees, len(booster.starts))
    output = OutputStages.boosted(booster.starts, loss.link, booster.divisor)
    classes = np.arange(max(ensemble.n_margins, 2)) if booster.classes is None else np.array(booster.classes)
    target = Target((classes,) if loss.link == "softmax" else None, 1)
    is_weighted = bool(n_rows.any()) and not np.allclose(weight, n_rows)
    notes = Notes(is_weighted, len(trees) * bool(booster.neighbours), booster.neighbours or {})
    model = FittedModel(FeatureMap(schema), target, ensemble, output, notes=notes, loss=loss)
    check_model(model)
    kind = BoostedTreesClassifier if model.classifies else BoostedTreesRegressor
    return adopt(kind(n_estimators=ensemble.n_rounds, **booster.parameters), model)
