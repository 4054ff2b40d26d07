"""Checks that trees are in the format of kernels/tree/nodes.py, so that no kernel can read out of bounds or loop.

The checks work on whole arrays, and their order matters: each indexes only with values that an earlier one has checked.
`n_categories` always holds each feature's number of categories, with any code for unseen ones; or 0 if it has none.
"""

import numpy as np

from jitree.criteria import STEP
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree, joined
from jitree.model.splits import Splits, concatenated_ranges, has_record
from jitree.storage.require import require, whole

_FLAGS = nodes.MISSING_RIGHT | nodes.MISSING_SEEN | nodes.SHARED | nodes.SURROGATES
_POOLED_RULE_BITS = nodes.SUBSET | nodes.MISSING_RIGHT | nodes.MISSING_SEEN  # All that a boosted tree's rule may have.
_MAX_SURROGATES = 100  # A node must have fewer than this.


def check_trees(trees: tuple[FlatTree, ...], n_categories: np.ndarray, classifies: bool) -> None:
    for tree in trees:
        require(tree.criterion.classifies == classifies, "a criterion does not fit the estimator")
        _check_tests(tree.splits, n_categories, np.flatnonzero(has_record(tree.splits.rule)))
        _check_links(tree.splits, tree.n_leaves, roots=np.zeros(1, np.intp))
        _check_leaves(tree, classifies)
        _check_node_statistics(tree, classifies)
        if tree.spreads is not None:
            is_spread = np.isfinite(tree.spreads) & (tree.spreads >= 0)
            require(len(tree.spreads) == len(n_categories) and is_spread, "a feature's spread is out of range")


def check_pooled_trees(trees: tuple[FlatTree, ...], n_categories: np.ndarray) -> None:
    """Check boosted or isolation trees. They may be thousands, so most checks see them joined end to end."""
    for tree in trees:
        if not _has_pooled_layout(tree):
            raise ValueError("a boosted tree is ragged")
    # Joining renumbers the links, and would hide one that leads into another tree.
    own_links = np.concatenate([tree.splits.link for tree in trees])
    all_trees, starts = joined(trees)
    node_counts = np.diff(starts)
    tree_sizes = np.repeat(node_counts, node_counts)  # For each node, the size of its own tree.
    has_room_for_children = own_links < tree_sizes - 1
    has_own_leaf_index = ~own_links <= tree_sizes // 2
    require(has_room_for_children & has_own_leaf_index, "a link is out of range")

    splits = all_trees.splits
    require(splits.rule & ~np.uint8(_POOLED_RULE_BITS) == 0, "a test is of an unknown kind")
    _check_tests(splits, n_categories, _one_node_per_record(splits))
    _check_links(splits, all_trees.n_leaves, roots=starts[:-1])
    _check_leaves(all_trees, classifies=False)


def _has_pooled_layout(tree: FlatTree) -> bool:
    """Return whether the arrays' lengths are those of a binary tree that has a step for each leaf and output."""
    splits = tree.splits
    leaves = tree.leaves
    by_node = (splits.feature, splits.threshold, splits.link, splits.rule, splits.detail)
    by_leaf = (leaves.n_rows, leaves.weight, leaves.impurity)
    node_counts = {len(array) for array in by_node} | {2 * len(array) - 1 for array in by_leaf}
    has_all_steps = len(leaves.value_amount) == tree.n_leaves * tree.n_outputs and not len(leaves.value_start)
    return len(node_counts) == 1 and has_all_steps and tree.recorded is None and tree.criterion is STEP


def _one_node_per_record(splits: Splits) -> np.ndarray:
    """Pooled trees share their records. Return one node for each distinct pair of a feature and a record."""
    record_nodes = np.flatnonzero(has_record(splits.rule))
    pairs = splits.detail[record_nodes] + (splits.feature[record_nodes].astype(np.int64) << 32)
    _, first_uses = np.unique(pairs, return_index=True)
    return record_nodes[first_uses]


def _check_tests(splits: Splits, n_categories: np.ndarray, record_nodes: np.ndarray) -> None:
    """Check every node's test. `record_nodes` lists one node for each record."""
    n_nodes = len(splits.link)
    lengths_agree = len(splits.feature) == len(splits.threshold) == len(splits.rule) == n_nodes
    require(n_nodes > 0 and lengths_agree, "a tree is ragged")
    is_split = splits.link >= 0
    require(splits.rule & ~np.uint8(_FLAGS) <= nodes.OBLIQUE, "a test is of an unknown kind")
    require(is_split | ((splits.rule == 0) & (splits.feature == nodes.UNDEFINED)), "a leaf has a test")
    whole(splits.feature[is_split], 0, len(n_categories), "a split's column")
    kind = splits.rule & nodes.KIND
    require((kind == nodes.SUBSET) | (kind == nodes.MULTIWAY) | ~np.isnan(splits.threshold), "a threshold is NaN")
    if len(record_nodes):
        require(len(splits.detail) == n_nodes, "a test has no record")
        _check_records(splits, record_nodes, n_categories)


def _check_records(splits: Splits, record_nodes: np.ndarray, n_categories: np.ndarray) -> None:
    """Check the records, each of which is [length, count, body..., surrogates...]."""
    details = splits.details
    start = whole(splits.detail[record_nodes], 0, len(details) - 1, "a record's position")
    end = start + whole(details[start], nodes.HEADER, len(details) - start + 1, "a record's length")
    order = np.argsort(start)
    require(end[order[:-1]] <= start[order[1:]], "records overlap")
    count = whole(details[start + 1], 0, 2**31, "a record's count")

    rule = splits.rule[record_nodes]
    kind = rule & nodes.KIND
    is_subset = kind == nodes.SUBSET
    is_oblique = kind == nodes.OBLIQUE
    has_surrogates = rule & nodes.SURROGATES != 0
    # The body has `count` items: codes for a subset, and terms for an oblique test. The other kinds have no body.
    item_length = np.select([is_subset, is_oblique], [1, nodes.TERM], 0)
    body = start + nodes.HEADER
    body_end = body + count * item_length
    require(np.where(has_surrogates, body_end <= end, body_end == end), "a record's body does not fit it")
    counts_fit = (count[kind == nodes.CUT] == 0).all() and (count[is_oblique] > 0).all()
    require(counts_fit, "a record's count does not fit its test")

    n_tested_categories = n_categories[splits.feature[record_nodes]]
    fits_multiway = (count == n_tested_categories) & (count > 1) & ~has_surrogates
    require(fits_multiway[kind == nodes.MULTIWAY], "a multiway test does not fit its column")
    require(n_tested_categories[is_subset] > 0, "a set of categories tests a column that has none")
    _check_codes(details, body[is_subset], count[is_subset], n_tested_categories[is_subset])
    _check_terms(details, body[is_oblique], count[is_oblique], n_categories)
    _check_surrogates(details, body_end[has_surrogates], end[has_surrogates], n_categories)


def _check_codes(details: np.ndarray, start: np.ndarray, count: np.ndarray, limit: np.ndarray) -> None:
    """List i has `count[i]` category codes from `start[i]`. They must ascend, and be below `limit[i]`."""
    codes = whole(details[concatenated_ranges(start, count)], 0, np.repeat(limit, count), "a category code")
    require(np.diff(_keys_by_run(codes, count)) > 0, "category codes are out of order")


def _keys_by_run(values: np.ndarray, run_lengths: np.ndarray) -> np.ndarray:
    """Put each value's run number in the bits above its 32, so that the order within all runs is checked at once."""
    run_numbers = np.repeat(np.arange(len(run_lengths)), run_lengths)
    return values + (run_numbers << 32)


def _check_terms(details: np.ndarray, start: np.ndarray, count: np.ndarray, n_categories: np.ndarray) -> None:
    """Check the terms of oblique tests, each of which is (feature, category or -1, weight, centre)."""
    terms = details[concatenated_ranges(start, count * nodes.TERM)].reshape(-1, nodes.TERM)
    features = whole(terms[:, 0], 0, len(n_categories), "a term's column")
    whole(terms[:, 1], -1, n_categories[features], "a term's category")
    require(np.isfinite(terms), "a term is not finite")


def _check_surrogates(details: np.ndarray, start: np.ndarray, end: np.ndarray, n_categories: np.ndarray) -> None:
    """Check the surrogates in each range [start, end): every range's first, then every range's second, and so on.

    A surrogate is [feature, threshold, flipped, agreement, n_left, n_right, left codes..., right codes...].
    """
    for _ in range(_MAX_SURROGATES):
        has_more = start < end
        start, end = start[has_more], end[has_more]
        if not len(start):
            return
        left_codes = start + nodes.SURROGATE_HEADER
        require(left_codes <= end, "a surrogate is cut short")
        features = whole(details[start], 0, len(n_categories), "a surrogate's column")
        n_left = whole(details[start + 4], 0, end - left_codes + 1, "a surrogate's size")
        right_codes = left_codes + n_left
        n_right = whole(details[start + 5], 0, end - right_codes + 1, "a surrogate's size")
        _check_codes(details, left_codes, n_left, n_categories[features])
        _check_codes(details, right_codes, n_right, n_categories[features])
        start = right_codes + n_right
    raise ValueError("a node has too many surrogates")


def _check_links(splits: Splits, n_leaves: int, roots: np.ndarray) -> None:
    """Every node but a root must have one parent, which comes before it, and every leaf its own leaf index."""
    n_nodes = len(splits.link)
    parents = np.flatnonzero(splits.link >= 0)
    first_child = splits.link[parents].astype(np.int64)
    n_children = splits.child_counts()[parents].astype(np.int64)
    require(n_children.sum() == n_nodes - len(roots), "a link is out of range")
    require((first_child > parents) & (first_child + n_children <= n_nodes), "a link is out of range")
    roots_and_children = np.append(roots, concatenated_ranges(first_child, n_children))
    require(np.bincount(roots_and_children, minlength=n_nodes) == 1, "a node has several parents or none")
    leaf_indices = whole(~splits.link[splits.link < 0], 0, n_leaves, "a leaf's number")
    require(np.bincount(leaf_indices, minlength=n_leaves) == 1, "the leaves are misnumbered")


def _check_leaves(tree: FlatTree, classifies: bool) -> None:
    leaves = tree.leaves
    require(len(leaves.n_rows) == tree.n_leaves, "a tree's leaves are ragged")
    require((leaves.n_rows >= 0) & (leaves.weight >= 0), "a leaf's size is negative")
    if classifies:
        _check_class_shares(tree)
        return
    n_values = tree.n_leaves * tree.n_outputs * tree.max_n_classes
    is_dense = len(leaves.impurity) == tree.n_leaves and len(leaves.value_amount) == n_values
    require(is_dense and not len(leaves.value_start), "a tree does not have a value for each leaf and output")


def _check_class_shares(tree: FlatTree) -> None:
    """Check a CSR matrix that has a row for each leaf. Its column is output * max_n_classes + class."""
    leaves = tree.leaves
    width = tree.n_outputs * tree.max_n_classes
    start = leaves.value_start.astype(np.int64)
    require(len(start) == tree.n_leaves + 1 and start[0] == 0, "a tree does not have class shares for each leaf")
    require(start[-1] == len(leaves.value_column) == len(leaves.value_amount), "the class shares are ragged")
    lengths = whole(np.diff(start), 1, width + 1, "a leaf's number of classes")
    columns = whole(leaves.value_column, 0, width, "a leaf's class")
    outputs, codes = np.divmod(columns, tree.max_n_classes)
    require(codes < tree.n_classes[outputs], "a leaf's class is unknown")
    sorted_keys = np.sort(_keys_by_run(columns, lengths), kind="stable")
    require(np.diff(sorted_keys) != 0, "a leaf has a class twice")
    require(np.isfinite(leaves.value_amount), "a class share is not finite")


def _check_node_statistics(tree: FlatTree, classifies: bool) -> None:
    """Check the statistics that a tree records for every node, or that it can do without them."""
    if tree.recorded is not None:
        require([len(field) == tree.node_count for field in tree.recorded], "a tree's statistics are ragged")
        require(tree.recorded.weight >= 0, "a node's weight is negative")
        return
    rule = tree.splits.rule
    require(rule & nodes.SHARED == 0, "a test shares rows out by weights that the tree lacks")
    require(classifies or (rule & nodes.KIND != nodes.MULTIWAY).all(), "a multiway tree lacks its statistics")
