"""Trees as the attributes of ONNX's `TreeEnsemble` operator (ai.onnx.ml, version 5)."""

import math
from typing import Any

import numpy as np

from jitree.data.column import Column
from jitree.data.schema import Schema
from jitree.export.instants import last_instant
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits, has_record, runs

_BRANCH_LEQ = 0
_BRANCH_MEMBER = 6
# Older ONNX Runtimes misread a root whose branches have one number, even if one is a test and the other a leaf. With
# these in front, a tree's first leaf has a higher number than its second test.
_UNUSED_LEAVES = 2
_LEAF_BYTES = 40  # with its test, at most


def _refuse_other_tests(rule: np.ndarray) -> None:
    for found, what in (
        (rule & nodes.KIND == nodes.OBLIQUE, "oblique tests"),
        (rule & nodes.SURROGATES, "surrogate splits (missing='surrogate')"),
        (rule & nodes.SHARED, "ID3's and C4.5's sharing of a row with a missing value among branches"),
        (rule & nodes.KIND == nodes.MULTIWAY, "multiway tests"),
    ):
        if found.any():
            raise ValueError(f"ONNX's TreeEnsemble cannot express {what}. Use export_sql or save for this model.")


def _in_seconds(column: Column, threshold: float) -> float:
    """A cut halfway between two microseconds. A double holds today's dates little more finely than that."""
    return threshold if math.isinf(threshold) else (last_instant(column, threshold) // 1000 + 0.5) / 10**6


def _sets(splits: Splits, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which tests list any category; and the codes that they list, each set followed by NaN."""
    is_set = splits.rule[tests] & nodes.KIND == nodes.SUBSET
    start = splits.detail[tests[is_set]]
    count = splits.details[start + 1].astype(np.int64)
    is_set[is_set] = count > 0
    return is_set, np.insert(splits.details[runs(start + nodes.HEADER, count)], np.cumsum(count[count > 0]), np.nan)


def _tests(tree: FlatTree, schema: Schema, first_node: int, first_leaf: int) -> dict[str, np.ndarray]:
    """ONNX numbers tests and leaves apart. A tree that is one leaf gets a test between two copies of it."""
    splits = tree.splits
    is_leaf = tree.splits.link < 0
    _refuse_other_tests(splits.rule)
    number = np.where(is_leaf, first_leaf + np.cumsum(is_leaf), first_node + np.cumsum(~is_leaf)) - 1
    tests = np.flatnonzero(~is_leaf) if tree.node_count > 1 else np.zeros(1, np.intp)
    left = np.maximum(splits.link[tests], 0)
    right = left + (tree.node_count > 1)
    feature = np.maximum(splits.feature[tests], 0)
    rule = splits.rule[tests]
    threshold = splits.threshold[tests]
    for position, column in schema.special.items():
        if not column.is_coded:
            threshold[feature == position] = [_in_seconds(column, cut) for cut in threshold[feature == position]]
    is_set, members = _sets(splits, tests)
    threshold[rule & nodes.KIND == nodes.SUBSET] = -1.0  # ONNX has no empty set, but no code passes this cut
    return {
        "nodes_featureids": feature,
        "nodes_modes": np.where(is_set, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
        "nodes_splits": threshold,
        "membership_values": members,
        "nodes_missing_value_tracks_true": rule & nodes.MISSING_RIGHT == 0,
        "nodes_truenodeids": number[left],
        "nodes_trueleafs": is_leaf[left],
        "nodes_falsenodeids": number[right] + (tree.node_count == 1),
        "nodes_falseleafs": is_leaf[right],
    }


def ensemble_bytes(trees: tuple[FlatTree, ...]) -> int:
    """A little more than the attributes will take in a file."""
    lengths = (each.details[each.detail[has_record(each.rule).nonzero()]] for each in (tree.splits for tree in trees))
    return sum(_LEAF_BYTES * tree.n_leaves + 8 * int(own.sum()) for tree, own in zip(trees, lengths, strict=True))


def ensemble_attributes(
    trees: tuple[FlatTree, ...], schema: Schema, leaf_weights: list[np.ndarray], n_targets: int
) -> dict[str, Any]:
    """An operator whose trees add to its targets in turn. `leaf_weights` has each tree's, in node order."""
    n_leaves = np.array([max(tree.n_leaves, 2) for tree in trees])
    n_tests = n_leaves - 1
    roots = np.cumsum(n_tests) - n_tests
    first_leaves = np.cumsum(n_leaves) - n_leaves + _UNUSED_LEAVES
    each = [_tests(tree, schema, *firsts) for tree, *firsts in zip(trees, roots, first_leaves, strict=True)]
    arrays = {name: np.concatenate([tests[name] for tests in each]) for name in each[0]}
    targets = np.repeat(np.arange(len(trees)) % n_targets, n_leaves)
    weights = np.concatenate(list(map(np.resize, leaf_weights, n_leaves)))
    targets, weights = np.pad([targets, weights], ((0, 0), (_UNUSED_LEAVES, 0)))
    arrays |= {"tree_roots": roots, "leaf_targetids": targets}
    tensors = ("nodes_modes", "nodes_splits", "membership_values")
    attributes = {name: v if name in tensors else v.astype(int).tolist() for name, v in arrays.items() if len(v)}
    return attributes | {"leaf_weights": weights.astype(np.float64), "n_targets": n_targets}
