"""Writes trees as ONNX's `TreeEnsemble` operator (ai.onnx.ml, version 5).

The operator numbers splits, which it calls nodes, apart from leaves, and both run on from one tree to the next. A
split's true branch is jitree's left child, unless the split is a cut on ranks whose low ones go right. Each leaf adds
its weight to one of the operator's targets. A tree must start with a split, so a tree of one leaf is written as a split
between two copies of that leaf.
"""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from jitree.data.column import Column
from jitree.data.schema import Schema
from jitree.export.instants import last_instant
from jitree.export.onnx.ranks import rankings_of, with_ranks
from jitree.export.rankings import Cut, Rankings
from jitree.kernels.tree import nodes
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits, concatenated_ranges, has_record

if TYPE_CHECKING:
    from jitree.export.onnx.graph import Graph

# The operator's modes of test: `x <= threshold`, and membership of a set.
_BRANCH_LEQ = 0
_BRANCH_MEMBER = 6

# Older ONNX Runtimes misread a root whose two branches have the same number, even if one is a split and the other a
# leaf. With this many unused leaves in front, a tree's first leaf has a higher number than its second split.
_UNUSED_LEAVES = 2

_MAX_BYTES_PER_LEAF = 40  # In a file, for a leaf and a split together.
_TENSOR_ATTRIBUTES = ("nodes_modes", "nodes_splits", "membership_values")  # The other arrays are lists of integers.


def ensemble_bytes(trees: tuple[FlatTree, ...]) -> int:
    """Return a little more than the size that the trees' attributes will have in a file."""
    total = 0
    for tree in trees:
        splits = tree.splits
        record_starts = splits.detail[has_record(splits.rule).nonzero()]
        record_lengths = splits.details[record_starts]  # A record lists a split's categories, as doubles.
        total += _MAX_BYTES_PER_LEAF * tree.n_leaves + 8 * int(record_lengths.sum())
    return total


def add_ensemble(
    graph: "Graph", model: FittedModel, features: str, leaf_weights: list[np.ndarray], n_targets: int
) -> str:
    """Return the result of an operator on the matrix `features`, in which tree i adds to target i modulo `n_targets`.

    `leaf_weights` has an array for each tree, in the order of its leaves' nodes.
    """
    trees = model.trees
    rankings = rankings_of(model)
    n_leaves = np.array([max(tree.n_leaves, 2) for tree in trees])
    n_splits = n_leaves - 1
    first_splits = np.cumsum(n_splits) - n_splits
    first_leaves = np.cumsum(n_leaves) - n_leaves + _UNUSED_LEAVES
    by_tree = [
        _split_arrays(tree, model.features.schema, rankings, first_split, first_leaf)
        for tree, first_split, first_leaf in zip(trees, first_splits, first_leaves, strict=True)
    ]
    arrays = {name: np.concatenate([tree_arrays[name] for tree_arrays in by_tree]) for name in by_tree[0]}
    arrays["tree_roots"] = first_splits

    targets = np.repeat(np.arange(len(trees)) % n_targets, n_leaves)
    weights = np.concatenate(list(map(np.resize, leaf_weights, n_leaves)))  # This repeats a lone leaf's weight.
    arrays["leaf_targetids"] = np.pad(targets, (_UNUSED_LEAVES, 0))

    attributes: dict[str, Any] = {"n_targets": n_targets}
    attributes["leaf_weights"] = np.pad(weights, (_UNUSED_LEAVES, 0)).astype(np.float64)
    for name, values in arrays.items():
        if len(values):
            attributes[name] = values if name in _TENSOR_ATTRIBUTES else values.astype(int).tolist()
    return graph.add("TreeEnsemble", with_ranks(graph, features, rankings), **attributes)


def _split_arrays(
    tree: FlatTree, schema: Schema, rankings: Rankings, first_split: int, first_leaf: int
) -> dict[str, np.ndarray]:
    """Return one tree's part of the attributes that describe splits. It is numbered from the given split and leaf."""
    splits = tree.splits
    _refuse_unsupported_tests(splits.rule)
    is_leaf = splits.link < 0
    onnx_ids = np.where(is_leaf, first_leaf + np.cumsum(is_leaf), first_split + np.cumsum(~is_leaf)) - 1
    if tree.node_count > 1:
        split_nodes = np.flatnonzero(~is_leaf)
        left = splits.link[split_nodes]
        right = left + 1
        right_ids = onnx_ids[right]
    else:  # The lone leaf serves as the split and as both its children. The right one is the leaf's copy.
        split_nodes = left = right = np.zeros(1, np.intp)
        right_ids = onnx_ids[right] + 1

    features = np.maximum(splits.feature[split_nodes], 0)
    rule = splits.rule[split_nodes]
    thresholds = _with_times_in_seconds(splits.threshold[split_nodes], features, schema)
    is_subset = rule & nodes.KIND == nodes.SUBSET
    is_swapped = np.zeros(len(split_nodes), bool)
    for place, cut in _cuts_on_ranks(splits, split_nodes, is_subset, rankings):
        features[place] = schema.n_columns + cut.ranking
        thresholds[place] = cut.last
        is_subset[place] = False
        is_swapped[place] = cut.low_side == 1
    has_members, members = _category_sets(splits, split_nodes, is_subset)
    # ONNX has no empty set, so a split with no members is a cut that no code passes. The other sets ignore this.
    thresholds[is_subset] = -1.0
    return {
        "nodes_featureids": features,
        "nodes_modes": np.where(has_members, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
        "nodes_splits": thresholds,
        "membership_values": members,
        "nodes_missing_value_tracks_true": (rule & nodes.MISSING_RIGHT == 0) ^ is_swapped,
        "nodes_truenodeids": np.where(is_swapped, right_ids, onnx_ids[left]),
        "nodes_trueleafs": is_leaf[np.where(is_swapped, right, left)],
        "nodes_falsenodeids": np.where(is_swapped, onnx_ids[left], right_ids),
        "nodes_falseleafs": is_leaf[np.where(is_swapped, left, right)],
    }


def _cuts_on_ranks(
    splits: Splits, split_nodes: np.ndarray, is_subset: np.ndarray, rankings: Rankings
) -> Iterator[tuple[int, Cut]]:
    """Yield the places, among these splits, of the sets that are written as cuts; and each one's cut."""
    is_ranked = np.isin(splits.feature[split_nodes], [order.feature for order in rankings.orders])
    for place in np.flatnonzero(is_subset & is_ranked).tolist():
        test = splits.test(int(split_nodes[place]))
        if cut := rankings.cuts.get((test.column, test.categories)):
            yield place, cut


def _refuse_unsupported_tests(rule: np.ndarray) -> None:
    for found, what in (
        (rule & nodes.KIND == nodes.OBLIQUE, "oblique tests"),
        (rule & nodes.SURROGATES, "surrogate splits (missing='surrogate')"),
        (rule & nodes.SHARED, "ID3's and C4.5's sharing of a row with a missing value among branches"),
        (rule & nodes.KIND == nodes.MULTIWAY, "multiway tests"),
    ):
        if found.any():
            raise ValueError(f"ONNX's TreeEnsemble cannot express {what}. Use export_sql or save for this model.")


def _with_times_in_seconds(thresholds: np.ndarray, features: np.ndarray, schema: Schema) -> np.ndarray:
    """Convert, in place, the thresholds on dates and durations to the seconds that the graph's inputs hold."""
    for position, column in schema.special.items():
        if not column.is_coded:
            on_feature = features == position
            thresholds[on_feature] = [_in_seconds(column, threshold) for threshold in thresholds[on_feature]]
    return thresholds


def _in_seconds(column: Column, threshold: float) -> float:
    """Put the threshold halfway between two microseconds. A double holds today's dates little more finely than that."""
    if math.isinf(threshold):
        return threshold
    last_microsecond = last_instant(column, threshold) // 1000
    return (last_microsecond + 0.5) / 10**6


def _category_sets(splits: Splits, split_nodes: np.ndarray, is_subset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which splits send some category left, and those categories' codes, with a NaN after each split's."""
    record_starts = splits.detail[split_nodes[is_subset]]
    n_codes = splits.details[record_starts + 1].astype(np.int64)
    codes = splits.details[concatenated_ranges(record_starts + nodes.HEADER, n_codes)]
    has_members = is_subset.copy()
    has_members[is_subset] = n_codes > 0
    set_ends = np.cumsum(n_codes[n_codes > 0])
    return has_members, np.insert(codes, set_ends, np.nan)
