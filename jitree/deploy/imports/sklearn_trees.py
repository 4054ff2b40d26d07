"""Reading scikit-learn's node arrays, and the encoder of its categorical columns. What is unknown is refused."""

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

_NUMERIC, _BITSET, _HASH = 0, 1, 2  # its `split_kind`, from 1.10
_STATE = {"max_depth", "node_count", "nodes", "values"}
_NODE_FIELDS = {"left_child", "right_child", "feature", "threshold", "impurity", "missing_go_to_left"}
_NODE_FIELDS |= {"n_node_samples", "weighted_n_node_samples", "left_cat_bitset", "split_kind"}


def refuse_unknown(what: str, found: Iterable[Any]) -> None:
    if found := sorted(found):
        raise ValueError(
            f"from_sklearn does not know the {what} {examples(found, 8)}, so it cannot promise the same answers. "
            "Upgrade jitree, or fit the jitree estimator of the same name."
        )


class Levels(NamedTuple):
    """One categorical column. scikit-learn gives None a code of its own, and jitree reads it as missing."""

    column: Column
    codes: np.ndarray  # scikit-learn's, for each of the column's categories
    blanks: np.ndarray  # its codes for values such as None
    has_nan: bool


def _categories(model: Any, encoder: Any) -> list[Any]:
    if encoder is None:  # a forest's tree, which was given codes
        return [range(count) for count in model._categorical_counts[model.is_categorical_]]
    refuse_unknown("encoder", {type(encoder).__name__} - {"OrdinalEncoder"})
    given = encoder.get_params()
    unusual = {name for name in ("unknown_value", "encoded_missing_value") if given[name] == given[name]}  # not NaN
    unusual |= {name for name in ("min_frequency", "max_categories") if given[name] is not None}
    refuse_unknown("encoder's setting", unusual)
    return encoder.categories_


def read_columns(model: Any, encoder: Any) -> tuple[Schema, dict[int, Levels]]:
    names = getattr(model, "feature_names_in_", None)
    labels = None if names is None else names.tolist()
    mask = getattr(model, "is_categorical_", None)
    levels = {}
    found = () if mask is None else zip(np.flatnonzero(mask).tolist(), _categories(model, encoder), strict=True)
    for position, given in found:
        values = list(map(native, given))
        has_nan = bool(values) and isinstance(values[-1], float) and np.isnan(values[-1])  # it has no code
        blank = np.array(list(map(is_missing, values[: len(values) - has_nan])), bool)
        codes = np.flatnonzero(~blank)
        column = Column(labels[position] if labels else position, "category", tuple(values[code] for code in codes))
        levels[position] = Levels(column, codes, np.flatnonzero(blank), has_nan)
    return Schema(model.n_features_in_, labels, {position: own.column for position, own in levels.items()}), levels


def warn_of_blanks(levels: dict[int, Levels]) -> None:
    if names := [own.column.name for own in levels.values() if len(own.blanks) and not own.has_nan]:
        warn(
            f"scikit-learn took None for a category in {examples(names)}. Rows with None keep their answers, but NaN "
            "and unseen categories now follow them. For the same answers there too, refit with NaN in place of None."
        )


def unrounded(thresholds: np.ndarray) -> np.ndarray:
    """For each t, the float64 u for which `x <= u` exactly when `float32(x) <= t`."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        return np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))


def _goes_left(node: Any, codes: np.ndarray) -> np.ndarray:
    """Its best splitter lists the codes as bits. Its random one takes a bit of each code's "lowbias32" hash."""
    words = node["left_cat_bitset"]
    if node["split_kind"] == _NUMERIC:
        return codes <= node["threshold"]
    if node["split_kind"] == _BITSET:
        return words[codes // 32] >> codes % 32 & 1 == 1
    mixed = codes.astype(np.uint32) ^ words[0]
    mixed = (mixed ^ mixed >> 16) * np.uint32(0x7FEB352D)
    mixed = (mixed ^ mixed >> 15) * np.uint32(0x846CA68B)
    return (mixed ^ mixed >> 16) & 1 == 1


def missing_goes_left(own: Levels, blanks_go_left: np.ndarray, nan_goes_left: Any) -> bool:
    sides = {*blanks_go_left.tolist()}
    if own.has_nan or not sides:
        sides.add(bool(nan_goes_left))
    if len(sides) > 1:
        raise ValueError(
            f"The model tells None from NaN in column {own.column.name!r}, and jitree reads both as missing. "
            "Refit it with NaN in place of None."
        )
    return sides.pop()


def _subsets(table: np.ndarray, levels: dict[int, Levels]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each split on categories, with those that go left and right. Those that cannot reach it are left out.

    A hash sends half of all the categories left, so listing them all would take nodes times categories.
    """
    left, right, feature = (table[name].tolist() for name in ("left_child", "right_child", "feature"))
    pending = [(0, {column: np.arange(len(own.codes)) for column, own in levels.items()})] if levels else []
    while pending:
        node, reaching = pending.pop()
        if left[node] < 0:
            continue
        if (column := feature[node]) not in levels:
            pending += [(left[node], reaching), (right[node], reaching)]
            continue
        goes_left = _goes_left(table[node], levels[column].codes[reaching[column]])
        sides = reaching[column][goes_left], reaching[column][~goes_left]
        yield node, *sides
        pending += [(left[node], reaching | {column: sides[0]}), (right[node], reaching | {column: sides[1]})]


def _node_table(source: Any, levels: dict[int, Levels]) -> np.ndarray:
    state = source.__getstate__()
    table = state["nodes"]
    refuse_unknown("tree's field", state.keys() - _STATE | set(table.dtype.names) - _NODE_FIELDS)
    if "split_kind" in table.dtype.names:
        splits = table[table["left_child"] >= 0]
        kinds = splits["split_kind"]
        on_categories = np.isin(splits["feature"], list(levels))
        known = (kinds == _NUMERIC) | (on_categories & np.isin(kinds, (_BITSET, _HASH)))
        refuse_unknown("split_kind", set(kinds[~known].tolist()))
    return table


def read_tree(source: Any, criterion: Criterion, levels: dict[int, Levels]) -> FlatTree:
    """The same tree, renumbered so that siblings are adjacent."""
    table = _node_table(source, levels)
    size = source.node_count
    splitting = np.flatnonzero(source.children_left >= 0)
    order = np.append(0, np.column_stack([source.children_left, source.children_right])[splitting])
    link = np.full(size, -1, np.int32)
    link[splitting] = 1 + 2 * np.arange(len(splitting))

    threshold = source.threshold.copy()
    rule = np.zeros(size, np.uint8)
    threshold[splitting] = unrounded(threshold[splitting])
    rule[splitting[source.missing_go_to_left[splitting] == 0]] = nodes.MISSING_RIGHT
    rule[np.isinf(threshold)] |= nodes.MISSING_SEEN  # such a split parts the missing rows from the rest

    detail = np.zeros(size, np.int32)
    records = [np.empty(0)]
    length = 0
    for node, left, right in _subsets(table, levels):
        own = levels[int(table[node]["feature"])]
        missing_seen = own.has_nan or len(own.blanks) or not (len(left) and len(right))
        rule[node] = nodes.SUBSET | nodes.MISSING_SEEN * bool(missing_seen)
        missing_left = missing_goes_left(own, _goes_left(table[node], own.blanks), table[node]["missing_go_to_left"])
        rule[node] |= nodes.MISSING_RIGHT * (not missing_left)
        records.append(np.append([nodes.HEADER + len(left), len(left)], left))
        threshold[node], detail[node], length = np.nan, length, length + len(records[-1])

    feature = source.feature.astype(np.int32)
    details = np.concatenate(records)
    splits = Splits(feature[order], threshold[order], link[order], rule[order], detail[order], details)
    fields = source.n_node_samples.astype(np.int64), source.weighted_n_node_samples, source.impurity, source.value
    statistics = Statistics(*(field[order] for field in fields))
    n_classes = np.array(source.n_classes, np.intp)
    return FlatTree.from_statistics(splits, statistics, int(source.n_features), n_classes, criterion).pruned()[0]
