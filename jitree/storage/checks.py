"""Everything that a kernel takes on trust about a model (see kernels/tree/nodes.py), checked."""

from typing import Any

import numpy as np

from jitree.criteria import STEP
from jitree.data.limits import MAX_ROWS
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.kernels.tree import nodes
from jitree.model.bootstrap import Bootstrap, UnitBootstrap
from jitree.model.calibration import Calibration
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree, joined
from jitree.model.leafmates import check_rows
from jitree.model.notes import Notes
from jitree.model.pooled import PooledEnsemble
from jitree.model.splits import Splits, has_record, runs
from jitree.storage.require import is_finite_array, require, whole
from jitree.storage.stages import check_stages

_FLAGS = nodes.MISSING_RIGHT | nodes.MISSING_SEEN | nodes.SHARED | nodes.SURROGATES
_MOST_SURROGATES = 100  # at one node


def check_model(model: FittedModel) -> None:
    require(isinstance(model.schema, Schema) and isinstance(model.target, Target), "the columns are not described")
    levels = np.zeros(model.features.n_features, np.int64)
    for position, column in model.features.schema.special.items():
        levels[position] = len(column.categories)
    check_stages(model)
    if isinstance(model.ensemble, PooledEnsemble):
        _check_rounds(model.ensemble)
        _check_pooled_trees(model.trees, levels)
        require(not model.is_forest and model.leaf_rows is None, "boosted trees have a forest's samples")
    else:
        _check_trees(model.trees, levels, model.classifies)
    if model.is_forest:
        _check_samples(*model.sampling, len(model.trees))
    require(not model.is_single or len(model.trees) == 1, "a single tree has several")
    if model.leaf_rows is not None:
        check_rows(model.leaf_rows, model)
    _check_notes(model.notes)
    if model.calibration:
        _check_calibration(model.calibration, model.target, levels)


def _check_calibration(calibration: Calibration, target: Target, levels: np.ndarray) -> None:
    intervals, votes = calibration
    require(target.n_outputs == 1 and type(votes) is bool, "the calibration does not fit the target")
    require((intervals is None) == (target.n_classes[0] > 1), "the calibration does not fit the target")
    if intervals:
        forest, floor, ratios, lowest = intervals
        _check_trees(forest.trees, np.append(levels, 0), False)
        require(type(floor) is float and 0 <= floor < np.inf and lowest in (0, -np.inf), "the intervals are damaged")
        require(
            is_finite_array(ratios, 1) and np.diff(ratios, prepend=0) >= 0, "the intervals' ratios are out of order"
        )


def _check_notes(notes: Notes) -> None:
    require(type(notes.weighted) is bool and type(notes.n_checked) is int, "the notes on training are damaged")
    if notes.marks:
        n_rows, hashes = notes.marks
        require(type(n_rows) is int and hashes.dtype == np.uint32 and hashes.size > 0, "the rows' marks are damaged")
    for values in notes.neighbours.values():
        require(values.dtype == np.float64 and values.ndim == 1, "the values beside the cuts are not numbers")
        require(values[:-1] < values[1:], "the values beside the cuts are out of order")


def _check_rounds(ensemble: PooledEnsemble) -> None:
    require(len(ensemble.trees) % ensemble.n_margins == 0, "the margins do not fit the trees")
    require(ensemble.rates.shape == (ensemble.n_rounds,) and ensemble.rates > 0, "the rates do not fit the trees")


def _check_pooled_trees(trees: tuple[FlatTree, ...], levels: np.ndarray) -> None:
    """They may be thousands, so all but their lengths are checked at once. Their shared records are checked once."""
    for tree in trees:
        n_rows, weight, impurity, start, _, amount = tree.leaves
        lengths = {*map(len, tree.splits[:-1]), *(2 * len(part) - 1 for part in (n_rows, weight, impurity, amount))}
        if len(lengths) > 1 or len(start) or tree.recorded is not None or tree.criterion is not STEP:
            raise ValueError("a boosted tree is ragged")
    link = np.concatenate([tree.splits.link for tree in trees])
    all_trees, starts = joined(trees)
    splits = all_trees.splits
    sizes = np.repeat(np.diff(starts), np.diff(starts))
    require((link < sizes - 1) & (~link <= sizes // 2), "a link is out of range")
    require(
        splits.rule & ~np.uint8(nodes.SUBSET | nodes.MISSING_RIGHT | nodes.MISSING_SEEN) == 0,
        "a test is of an unknown kind",
    )
    subsets = np.flatnonzero(has_record(splits.rule))
    firsts = np.unique(splits.detail[subsets] + (splits.feature[subsets].astype(np.int64) << 32), return_index=True)[1]
    _check_tests(splits, levels, subsets[firsts])
    _check_shape(splits, all_trees.n_leaves, starts[:-1])
    _check_leaves(all_trees, False)


def _check_trees(trees: tuple[FlatTree, ...], levels: np.ndarray, classify: bool) -> None:
    for tree in trees:
        require(tree.criterion.classifies == classify, "a criterion does not fit the estimator")
        _check_tests(tree.splits, levels, np.flatnonzero(has_record(tree.splits.rule)))
        _check_shape(tree.splits, tree.n_leaves, np.zeros(1, np.intp))
        _check_leaves(tree, classify)
        _check_recorded(tree, classify)


def _check_tests(splits: Splits, levels: np.ndarray, recorded: np.ndarray) -> None:
    """`levels` is each column's number of categories, and `recorded` lists a node for each record."""
    size = len(splits.link)
    require(size and len(splits.feature) == len(splits.threshold) == len(splits.rule) == size, "a tree is ragged")
    inner = splits.link >= 0
    kind = splits.rule & nodes.KIND
    require((splits.rule | _FLAGS) - _FLAGS <= nodes.OBLIQUE, "a test is of an unknown kind")
    require(inner | ((splits.rule == 0) & (splits.feature == nodes.UNDEFINED)), "a leaf has a test")
    whole(splits.feature[inner], 0, len(levels), "a split's column")
    require((kind == nodes.SUBSET) | (kind == nodes.MULTIWAY) | ~np.isnan(splits.threshold), "a threshold is NaN")
    if len(recorded):
        require(len(splits.detail) == size, "a test has no record")
        _check_records(splits, recorded, levels)


def _check_records(splits: Splits, recorded: np.ndarray, levels: np.ndarray) -> None:
    details = splits.details
    rule = splits.rule[recorded]
    n_levels = levels[splits.feature[recorded]]
    start = whole(splits.detail[recorded], 0, len(details) - 1, "a record's position")
    end = start + whole(details[start], nodes.HEADER, len(details) - start + 1, "a record's length")
    order = np.argsort(start)
    require((end[order[:-1]] <= start[order[1:]]).all(), "records overlap")
    count = whole(details[start + 1], 0, 2**31, "a record's count")
    body = start + nodes.HEADER

    cut, subset, multiway, oblique = (
        rule & nodes.KIND == kind for kind in (nodes.CUT, nodes.SUBSET, nodes.MULTIWAY, nodes.OBLIQUE)
    )
    backed = rule & nodes.SURROGATES != 0
    body_end = body + count * (subset + nodes.TERM * oblique)
    require(np.where(backed, body_end <= end, body_end == end), "a record's body does not fit it")
    require((count[cut] == 0).all() and (count[oblique] > 0).all(), "a record's count does not fit its test")
    require(((count == n_levels) & (count > 1) & ~backed)[multiway], "a multiway test does not fit its column")
    require(n_levels[subset] > 0, "a set of categories tests a column that has none")
    _check_codes(details, body[subset], count[subset], n_levels[subset])

    terms = details[runs(body[oblique], count[oblique] * nodes.TERM)].reshape(-1, nodes.TERM)
    columns = whole(terms[:, 0], 0, len(levels), "a term's column")
    whole(terms[:, 1], -1, levels[columns], "a term's category")
    require(np.isfinite(terms), "a term is not finite")
    _check_surrogates(details, body_end[backed], end[backed], levels)


def _check_codes(details: np.ndarray, start: np.ndarray, count: np.ndarray, n_levels: np.ndarray) -> None:
    codes = whole(details[runs(start, count)], 0, np.repeat(n_levels, count), "a category code")
    require(np.diff(_by_run(codes, count)) > 0, "category codes are out of order")


def _by_run(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Keys that order values below 2**32 by their run first, so that all the runs can be checked at once."""
    return values + (np.repeat(np.arange(len(lengths)), lengths) << 32)


def _check_surrogates(details: np.ndarray, start: np.ndarray, end: np.ndarray, levels: np.ndarray) -> None:
    """Step through every record at once, a surrogate at a time."""
    for _ in range(_MOST_SURROGATES):
        start, end = start[start < end], end[start < end]
        if not len(start):
            return
        codes = start + nodes.SURROGATE_HEADER
        require(codes <= end, "a surrogate is cut short")
        n_levels = levels[whole(details[start], 0, len(levels), "a surrogate's column")]
        n_left = whole(details[start + 4], 0, end - codes + 1, "a surrogate's size")
        n_right = whole(details[start + 5], 0, end - codes - n_left + 1, "a surrogate's size")
        _check_codes(details, codes, n_left, n_levels)
        _check_codes(details, codes + n_left, n_right, n_levels)
        start = codes + n_left + n_right
    raise ValueError("a node has too many surrogates")


def _check_shape(splits: Splits, n_leaves: int, roots: np.ndarray) -> None:
    """Every node but a root has one parent, which comes before it, and every leaf has its own entry."""
    size = len(splits.link)
    inner = np.flatnonzero(splits.link >= 0)
    first = splits.link[inner].astype(np.int64)
    count = splits.child_counts()[inner].astype(np.int64)
    require(count.sum() == size - len(roots), "a link is out of range")
    require((first > inner) & (first + count <= size), "a link is out of range")
    require(
        np.bincount(np.append(roots, runs(first, count)), minlength=size) == 1, "a node has several parents or none"
    )
    leaves = whole(~splits.link[splits.link < 0], 0, n_leaves, "a leaf's number")
    require(np.bincount(leaves, minlength=n_leaves) == 1, "the leaves are misnumbered")


def _check_leaves(tree: FlatTree, classify: bool) -> None:
    leaves = tree.leaves
    size = tree.n_leaves
    width = tree.n_outputs * tree.max_n_classes
    require(len(leaves.n_rows) == size, "a tree's leaves are ragged")
    require((leaves.n_rows >= 0) & (leaves.weight >= 0), "a leaf's size is negative")
    if not classify:
        dense = len(leaves.impurity) == size and len(leaves.value_amount) == size * width
        require(dense and not len(leaves.value_start), "a tree does not have a value for each leaf and output")
        return
    start = leaves.value_start.astype(np.int64)
    require(len(start) == size + 1 and start[0] == 0, "a tree does not have class shares for each leaf")
    require(start[-1] == len(leaves.value_column) == len(leaves.value_amount), "the class shares are ragged")
    lengths = whole(np.diff(start), 1, width + 1, "a leaf's number of classes")
    columns = whole(leaves.value_column, 0, width, "a leaf's class")
    require(columns % tree.max_n_classes < tree.n_classes[columns // tree.max_n_classes], "a leaf's class is unknown")
    require(np.diff(np.sort(_by_run(columns, lengths), kind="stable")), "a leaf has a class twice")
    require(np.isfinite(leaves.value_amount), "a class share is not finite")


def _check_recorded(tree: FlatTree, classify: bool) -> None:
    rule = tree.splits.rule
    if tree.recorded is not None:
        require([len(field) == tree.node_count for field in tree.recorded], "a tree's statistics are ragged")
        require(tree.recorded.weight >= 0, "a node's weight is negative")
        return
    require(rule & nodes.SHARED == 0, "a test shares rows out by weights that the tree lacks")
    require(classify or (rule & nodes.KIND != nodes.MULTIWAY).all(), "a multiway tree lacks its statistics")


def _check_samples(seeds: Any, bootstrap: Any, n_rows: Any, n_trees: int) -> None:
    """What a forest needs in order to draw its trees' samples again."""
    require(isinstance(seeds, np.ndarray) and seeds.dtype == np.int64, "the seeds are not integers")
    require(seeds.shape == (n_trees,), "there is not one seed for each tree")
    require(isinstance(n_rows, int | np.integer) and n_rows > 0, "the number of training rows is out of range")
    if bootstrap is None:
        return
    require(isinstance(bootstrap, Bootstrap), "the bootstrap is of an unknown kind")
    require(type(bootstrap.n_rows) is int and 0 < bootstrap.n_rows <= MAX_ROWS, "the bootstrap's rows are out of range")
    require(type(bootstrap.n_draws) is int and 0 < bootstrap.n_draws < 2**31, "the bootstrap's draws are out of range")
    weights = bootstrap.weights
    if weights is not None:
        require(weights.dtype == np.float64 and weights.shape == (bootstrap.n_rows,), "a row lacks its weight")
        require(np.isfinite(weights).all() and weights.min() >= 0 and weights.any(), "a row's weight is out of range")
    if isinstance(bootstrap, UnitBootstrap) and (units := bootstrap.units) is not None:
        require(units.dtype == np.int32 and units.shape == (bootstrap.n_rows,), "a row lacks its group")
        require(units.max() >= 0 and (units >= -1) & (units <= np.arange(len(units))), "a row's group is out of range")
