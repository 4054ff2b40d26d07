"""Trees as named flat arrays, and back.

A pickle holds the arrays as they lie in memory, so that they can be memory-mapped. A file holds them *compacted*, in a
form that compresses well. Either way, all the trees' arrays of one name are stored as one.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from jitree.criteria import Criterion
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits, has_record
from jitree.model.statistics import Leaves, Statistics

Arrays = dict[str, np.ndarray]  # One tree's arrays, by their stored names.


class _Field(NamedTuple):
    """Where a stored array lives in a `FlatTree`: at `tree.<part>.<attribute>`, or in the tree if `part` is empty."""

    part: str
    attribute: str
    stored_dtype: str
    memory_dtype: type


# The keys and the stored dtypes belong to the format, and never change. The rest follows `FlatTree`.
_FIELDS = {
    "feature": _Field("splits", "feature", "<i4", np.int32),
    "threshold": _Field("splits", "threshold", "<f8", np.float64),
    "link": _Field("splits", "link", "<i4", np.int32),
    "rule": _Field("splits", "rule", "u1", np.uint8),
    "detail": _Field("splits", "detail", "<i4", np.int32),
    "details": _Field("splits", "details", "<f8", np.float64),
    "leaf_rows": _Field("leaves", "n_rows", "<i4", np.int32),
    "leaf_weight": _Field("leaves", "weight", "<f8", np.float64),
    "leaf_impurity": _Field("leaves", "impurity", "<f8", np.float64),
    "value_start": _Field("leaves", "value_start", "<i4", np.int32),
    "value_column": _Field("leaves", "value_column", "<i4", np.int32),
    "value_amount": _Field("leaves", "value_amount", "<f8", np.float64),
    "node_rows": _Field("recorded", "n_rows", "<i8", np.int64),
    "node_weight": _Field("recorded", "weight", "<f8", np.float64),
    "node_impurity": _Field("recorded", "impurity", "<f8", np.float64),
    "node_value": _Field("recorded", "value", "<f8", np.float64),
    "spreads": _Field("", "spreads", "<f8", np.float64),
}


def trees_state(trees: Iterable[Arrays], for_file: bool) -> dict[str, Any]:
    """Return the state of trees that `arrays_of` has made into arrays."""
    return _concatenate(map(_compact, trees) if for_file else trees)


def trees_of(
    state: dict[str, Any], n_features: int, n_classes: np.ndarray, criteria: list[Criterion], from_file: bool
) -> list[FlatTree]:
    """Invert `trees_state` and `arrays_of`, given each tree's criterion."""
    trees = _split_by_tree(state, len(criteria))
    return [
        _tree_of(_expand(arrays) if from_file else arrays, n_features, n_classes, criterion)
        for arrays, criterion in zip(trees, criteria, strict=True)
    ]


def arrays_of(tree: FlatTree) -> Arrays:
    arrays = {}
    for name, field in _FIELDS.items():
        part = getattr(tree, field.part) if field.part else tree
        values = getattr(part, field.attribute, None)  # Most trees have no `recorded` and no `spreads`.
        arrays[name] = np.asarray(() if values is None else values, field.stored_dtype).ravel()
    return arrays


def _tree_of(arrays: Arrays, n_features: int, n_classes: np.ndarray, criterion: Criterion) -> FlatTree:
    """Invert `arrays_of`. Arrays that kernels can read as they are go uncopied, so a mapped model stays mapped."""
    parts: dict[str, Arrays] = {"splits": {}, "leaves": {}, "recorded": {}, "": {}}
    arrays = {"spreads": np.empty(0)} | arrays  # Formats 1 and 2 have none.
    for name, field in _FIELDS.items():
        values = np.require(arrays[name], field.memory_dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])
        parts[field.part][field.attribute] = values
    recorded = None
    if len(arrays["node_weight"]):
        recorded = Statistics(**parts["recorded"])
        recorded = recorded._replace(value=recorded.value.reshape(-1, len(n_classes), n_classes.max()))
    splits = Splits(**parts["splits"])
    spreads = parts[""]["spreads"] if len(arrays["spreads"]) else None
    return FlatTree(splits, Leaves(**parts["leaves"]), n_features, n_classes, criterion, recorded, spreads)


def _concatenate(trees: Iterable[Arrays]) -> dict[str, Any]:
    """Join the trees' arrays of each name into one, and note the length of each tree's share."""
    trees = list(trees)
    return {
        name: {
            "values": np.concatenate([arrays[name] for arrays in trees]),
            "lengths": np.array([len(arrays[name]) for arrays in trees], "<i8"),
        }
        for name in trees[0]
    }


def _split_by_tree(state: dict[str, Any], n_trees: int) -> Iterator[Arrays]:
    """Invert `_concatenate`."""
    pieces_by_name = []
    for name, stored in state.items():
        values = np.asarray(stored["values"])
        lengths = np.asarray(stored["lengths"])
        if values.ndim != 1 or lengths.shape != (n_trees,) or lengths.min() < 0 or lengths.sum() != len(values):
            raise ValueError(f"the trees' shares of {name!r} do not add up")
        bounds = [0, *np.cumsum(lengths).tolist()]
        pieces_by_name.append([values[start:end] for start, end in pairwise(bounds)])
    return (dict(zip(state, pieces, strict=True)) for pieces in zip(*pieces_by_name, strict=True))


def _compact(arrays: Arrays) -> Arrays:
    """Rewrite a tree's arrays so that they compress well.

    The arrays that describe tests lose their entries for leaves, and positions are delta-encoded. `link` becomes two
    arrays: `jump`, the distance from each node to its first child, or 0 at a leaf; and `leaf_shift`, each leaf's index
    minus its rank in the order of the nodes.
    """
    arrays = dict(arrays)
    link = arrays.pop("link")
    split_nodes = np.flatnonzero(link >= 0)
    jump = np.zeros_like(link)
    jump[split_nodes] = link[split_nodes] - split_nodes
    leaf_indices = ~link[link < 0]
    feature = arrays["feature"][split_nodes]
    splits_by_feature = split_nodes[np.argsort(feature, kind="stable")]  # One feature's thresholds are alike.
    record_nodes = np.flatnonzero(has_record(arrays["rule"]))
    return arrays | {
        "jump": jump,
        "leaf_shift": leaf_indices - np.arange(len(leaf_indices), dtype=leaf_indices.dtype),
        "feature": feature,
        "threshold": arrays["threshold"][splits_by_feature],
        "rule": arrays["rule"][split_nodes],
        "detail": np.diff(arrays["detail"][record_nodes], prepend=0).astype("<i4"),
        "value_start": np.diff(arrays["value_start"], prepend=0).astype("<i4"),
    }


def _expand(compact: Arrays) -> Arrays:
    """Invert `_compact`."""
    for name, values in compact.items():
        field = _FIELDS["link" if name in ("jump", "leaf_shift") else name]
        if values.dtype != field.stored_dtype:
            raise ValueError(f"{name!r} has the wrong dtype")
    jump = compact["jump"]
    leaf_shift = compact["leaf_shift"]
    n_nodes = len(jump)
    split_nodes = np.flatnonzero(jump)
    leaf_indices = leaf_shift + np.arange(len(leaf_shift))
    link = _scatter(~leaf_indices, np.flatnonzero(jump == 0), n_nodes, fill=0)
    link[split_nodes] = split_nodes + jump[split_nodes]

    feature = _scatter(compact["feature"], split_nodes, n_nodes, fill=nodes.UNDEFINED)
    splits_by_feature = split_nodes[np.argsort(compact["feature"], kind="stable")]
    rule = _scatter(compact["rule"], split_nodes, n_nodes, fill=0)
    record_nodes = np.flatnonzero(has_record(rule))
    n_details = n_nodes if len(record_nodes) else 0  # A tree with no records has an empty `detail`.
    return compact | {
        "link": link,
        "feature": feature,
        "threshold": _scatter(compact["threshold"], splits_by_feature, n_nodes, fill=nodes.UNDEFINED),
        "rule": rule,
        "detail": _scatter(np.cumsum(compact["detail"]), record_nodes, n_details, fill=0),
        "value_start": np.cumsum(compact["value_start"]),
    }


def _scatter(values: np.ndarray, positions: np.ndarray, size: int, fill: int) -> np.ndarray:
    """Return an array of that size that has the values at their positions, and `fill` elsewhere."""
    if len(values) != len(positions):
        raise ValueError("a tree's arrays do not agree in length")
    full = np.full(size, fill, values.dtype)
    full[positions] = values
    return full
