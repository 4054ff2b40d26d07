"""Reading scikit-learn's node arrays, and the encoder of its categorical columns.

Anything unknown is refused, since a later scikit-learn might answer by it. A *blank* is a value such as None, which
scikit-learn takes for a category with a code of its own, but which jitree reads as missing.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jitree.criteria import Criterion
from jitree.data.column import Column
from jitree.data.limits import examples, warn
from jitree.data.schema import Schema
from jitree.data.values import is_missing, native
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits
from jitree.model.statistics import Statistics

# The values of a node's `split_kind`, which scikit-learn has from 1.10.
_NUMERIC = 0
_BITSET = 1
_HASH = 2

# The known keys of a tree's pickled state, and the known fields of its nodes.
_STATE = {"max_depth", "node_count", "nodes", "values"}
_NODE_FIELDS = {"left_child", "right_child", "feature", "threshold", "impurity", "missing_go_to_left"}
_NODE_FIELDS |= {"n_node_samples", "weighted_n_node_samples", "left_cat_bitset", "split_kind"}


def refuse_unknown(what: str, found: Iterable[Any]) -> None:
    if found := sorted(found):
        raise ValueError(
            f"from_sklearn does not know the {what} {examples(found, 8)}, so it cannot promise the same answers. "
            "Upgrade jitree, or fit the jitree estimator of the same name."
        )


class CodedColumn(NamedTuple):
    """A categorical column, with the codes that scikit-learn gave to its values."""

    column: Column
    codes: np.ndarray  # scikit-learn's code for each of the column's categories.
    blank_codes: np.ndarray
    has_nan: bool  # Whether training saw NaN, which has no code.


def _category_lists(model: Any, encoder: Any) -> list[Any]:
    """Return each categorical column's values, in the order of their codes."""
    if encoder is None:  # One of a forest's trees has no encoder, because it was given codes.
        return [range(count) for count in model._categorical_counts[model.is_categorical_]]
    refuse_unknown("encoder", {type(encoder).__name__} - {"OrdinalEncoder"})
    settings = encoder.get_params()
    # These two must be NaN, which alone differs from itself.
    unusual = {name for name in ("unknown_value", "encoded_missing_value") if settings[name] == settings[name]}
    unusual |= {name for name in ("min_frequency", "max_categories") if settings[name] is not None}
    refuse_unknown("encoder's setting", unusual)
    return encoder.categories_


def _categorical_column(name: Any, encoder_values: Iterable[Any]) -> CodedColumn:
    values = list(map(native, encoder_values))
    has_nan = bool(values) and isinstance(values[-1], float) and np.isnan(values[-1])  # The encoder lists it last.
    if has_nan:
        values.pop()
    is_blank = np.array(list(map(is_missing, values)), bool)
    codes = np.flatnonzero(~is_blank)
    column = Column(name, "category", tuple(values[code] for code in codes))
    return CodedColumn(column, codes, np.flatnonzero(is_blank), has_nan)


def read_columns(model: Any, encoder: Any) -> tuple[Schema, dict[int, CodedColumn]]:
    """Return the model's schema, and its categorical columns by position."""
    names = getattr(model, "feature_names_in_", None)
    labels = None if names is None else names.tolist()
    is_categorical = getattr(model, "is_categorical_", None)
    categoricals = {}
    if is_categorical is not None:
        positions = np.flatnonzero(is_categorical).tolist()
        for position, values in zip(positions, _category_lists(model, encoder), strict=True):
            categoricals[position] = _categorical_column(labels[position] if labels else position, values)
    special = {position: categorical.column for position, categorical in categoricals.items()}
    return Schema(model.n_features_in_, labels, special), categoricals


def warn_of_blanks(categoricals: dict[int, CodedColumn]) -> None:
    """Warn of the columns that had blanks but no NaN. All their missing values follow the blanks in jitree."""
    names = [each.column.name for each in categoricals.values() if len(each.blank_codes) and not each.has_nan]
    if names:
        warn(
            f"scikit-learn took None for a category in {examples(names)}. Rows with None keep their answers, but NaN "
            "and unseen categories now follow them. For the same answers there too, refit with NaN in place of None."
        )


def unrounded(thresholds: np.ndarray) -> np.ndarray:
    """Return for each threshold t the float64 u for which `x <= u` exactly when `float32(x) <= t`."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        highest_left = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        lowest_right = np.nextafter(highest_left, np.float32(np.inf))
        halfway = (highest_left.astype(np.float64) + lowest_right) / 2
        halfway_goes_left = halfway.astype(np.float32) == highest_left  # It rounds to the even one of the two.
        return np.where(halfway_goes_left, halfway, np.nextafter(halfway, -np.inf))


def _goes_left(node: Any, codes: np.ndarray) -> np.ndarray:
    """Return which of scikit-learn's category codes a node sends left."""
    words = node["left_cat_bitset"]
    if node["split_kind"] == _NUMERIC:
        return codes <= node["threshold"]
    if node["split_kind"] == _BITSET:  # Its best splitter lists the codes as bits.
        return (words[codes // 32] >> (codes % 32)) & 1 == 1
    # Its random splitter takes the lowest bit of each code's "lowbias32" hash, seeded by the first word.
    mixed = codes.astype(np.uint32) ^ words[0]
    mixed = (mixed ^ (mixed >> 16)) * np.uint32(0x7FEB352D)
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x846CA68B)
    return (mixed ^ (mixed >> 16)) & 1 == 1


def missing_goes_left(categorical: CodedColumn, blanks_go_left: np.ndarray, nan_goes_left: Any) -> bool:
    """Return the one side for missing values at a split. The blanks must agree, and so must NaN if training saw it."""
    sides = set(blanks_go_left.tolist())
    if categorical.has_nan or not sides:
        sides.add(bool(nan_goes_left))
    if len(sides) > 1:
        raise ValueError(
            f"The model tells None from NaN in column {categorical.column.name!r}, and jitree reads both as missing. "
            "Refit it with NaN in place of None."
        )
    return sides.pop()


def _subsets(table: np.ndarray, categoricals: dict[int, CodedColumn]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each split on categories, with jitree's codes of those that go left and of those that go right.

    Categories that cannot reach the split are left out. A hash sends half of all the categories left, so listing them
    all would take memory in proportion to nodes times categories.
    """
    if not categoricals:
        return
    left_child = table["left_child"].tolist()
    right_child = table["right_child"].tolist()
    feature = table["feature"].tolist()
    all_categories = {column: np.arange(len(categorical.codes)) for column, categorical in categoricals.items()}
    stack = [(0, all_categories)]  # Nodes, each with the categories of every column that can reach it.
    while stack:
        node, reaching = stack.pop()
        if left_child[node] < 0:
            continue
        column = feature[node]
        if column not in categoricals:
            stack += [(left_child[node], reaching), (right_child[node], reaching)]
            continue
        categories = reaching[column]
        goes_left = _goes_left(table[node], categoricals[column].codes[categories])
        left, right = categories[goes_left], categories[~goes_left]
        yield node, left, right
        stack += [(left_child[node], reaching | {column: left}), (right_child[node], reaching | {column: right})]


def _node_table(source: Any, categoricals: dict[int, CodedColumn]) -> np.ndarray:
    """Return a scikit-learn tree's structured array of nodes, having checked that it holds nothing unknown."""
    state = source.__getstate__()
    table = state["nodes"]
    unknown_keys = state.keys() - _STATE
    unknown_fields = set(table.dtype.names) - _NODE_FIELDS
    refuse_unknown("tree's field", unknown_keys | unknown_fields)
    if "split_kind" in table.dtype.names:
        splits = table[table["left_child"] >= 0]
        kinds = splits["split_kind"]
        on_categories = np.isin(splits["feature"], list(categoricals))
        is_known = (kinds == _NUMERIC) | (on_categories & np.isin(kinds, (_BITSET, _HASH)))
        refuse_unknown("split_kind", set(kinds[~is_known].tolist()))
    return table


def _subset_rule(node: Any, categorical: CodedColumn, left: np.ndarray, right: np.ndarray) -> int:
    """Return the `rule` of a split that sends these categories each way."""
    rule = nodes.SUBSET
    only_missing_on_a_side = len(left) == 0 or len(right) == 0
    if categorical.has_nan or len(categorical.blank_codes) or only_missing_on_a_side:
        rule |= nodes.MISSING_SEEN
    if not missing_goes_left(categorical, _goes_left(node, categorical.blank_codes), node["missing_go_to_left"]):
        rule |= nodes.MISSING_RIGHT
    return rule


def _read_splits(source: Any, categoricals: dict[int, CodedColumn]) -> tuple[Splits, np.ndarray]:
    """Return the splits with siblings adjacent, and scikit-learn's number for each of their nodes."""
    table = _node_table(source, categoricals)
    n_nodes = source.node_count
    split_nodes = np.flatnonzero(source.children_left >= 0)
    child_pairs = np.column_stack([source.children_left, source.children_right])[split_nodes]
    order = np.append(0, child_pairs)  # The root, and then each split's two children.
    link = np.full(n_nodes, -1, np.int32)
    link[split_nodes] = 1 + 2 * np.arange(len(split_nodes))

    threshold = source.threshold.copy()
    threshold[split_nodes] = unrounded(threshold[split_nodes])
    rule = np.zeros(n_nodes, np.uint8)
    rule[split_nodes[source.missing_go_to_left[split_nodes] == 0]] = nodes.MISSING_RIGHT
    rule[np.isinf(threshold)] |= nodes.MISSING_SEEN  # Such a split separates the missing values from the rest.

    detail = np.zeros(n_nodes, np.int32)
    records = [np.empty(0)]
    next_start = 0
    for node, left, right in _subsets(table, categoricals):
        rule[node] = _subset_rule(table[node], categoricals[int(table[node]["feature"])], left, right)
        threshold[node] = np.nan
        detail[node] = next_start
        records.append(np.append([nodes.HEADER + len(left), len(left)], left))
        next_start += len(records[-1])

    feature = source.feature.astype(np.int32)
    details = np.concatenate(records)
    return Splits(feature[order], threshold[order], link[order], rule[order], detail[order], details), order


def read_tree(source: Any, criterion: Criterion, categoricals: dict[int, CodedColumn]) -> FlatTree:
    """Convert a scikit-learn `tree_`. Its nodes are renumbered in jitree's depth-first order."""
    splits, order = _read_splits(source, categoricals)
    statistics = Statistics(
        n_rows=source.n_node_samples[order].astype(np.int64),
        weight=source.weighted_n_node_samples[order],
        impurity=source.impurity[order],
        value=source.value[order],
    )
    n_classes = np.array(source.n_classes, np.intp)
    tree = FlatTree.from_statistics(splits, statistics, int(source.n_features), n_classes, criterion)
    depth_first, _ = tree.pruned()
    return depth_first
