"""Trees as named flat arrays: as they lie in memory, for pickles, and without what can be worked out, for files."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from jitree.criteria import Criterion
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits, has_record
from jitree.model.statistics import Leaves, Statistics

Arrays = dict[str, np.ndarray]

# Stored name: (the part of a FlatTree, its field, the stored dtype, the dtype in memory).
# The names and the stored dtypes belong to the format and never change. The rest follows the FlatTree.
_FIELDS: dict[str, tuple[str, str, str, type]] = {
    "feature": ("splits", "feature", "<i4", np.int32),
    "threshold": ("splits", "threshold", "<f8", np.float64),
    "link": ("splits", "link", "<i4", np.int32),
    "rule": ("splits", "rule", "u1", np.uint8),
    "detail": ("splits", "detail", "<i4", np.int32),
    "details": ("splits", "details", "<f8", np.float64),
    "leaf_rows": ("leaves", "n_rows", "<i4", np.int32),
    "leaf_weight": ("leaves", "weight", "<f8", np.float64),
    "leaf_impurity": ("leaves", "impurity", "<f8", np.float64),
    "value_start": ("leaves", "value_start", "<i4", np.int32),
    "value_column": ("leaves", "value_column", "<i4", np.int32),
    "value_amount": ("leaves", "value_amount", "<f8", np.float64),
    "node_rows": ("recorded", "n_rows", "<i8", np.int64),
    "node_weight": ("recorded", "weight", "<f8", np.float64),
    "node_impurity": ("recorded", "impurity", "<f8", np.float64),
    "node_value": ("recorded", "value", "<f8", np.float64),
}


def arrays_of(tree: FlatTree) -> Arrays:
    return {
        name: np.asarray(getattr(getattr(tree, part), field, ()), stored).ravel()
        for name, (part, field, stored, _) in _FIELDS.items()
    }


def tree_of(arrays: Arrays, n_features: int, n_classes: np.ndarray, criterion: Criterion) -> FlatTree:
    """The inverse of `arrays_of`. It copies nothing, so a memory-mapped model stays mapped."""
    parts: dict[str, Arrays] = {"splits": {}, "leaves": {}, "recorded": {}}
    for name, (part, field, _, dtype) in _FIELDS.items():
        parts[part][field] = np.require(arrays[name], dtype, ["C", "A", "E"])
    recorded = None
    if len(arrays["node_weight"]):
        recorded = Statistics(**parts["recorded"])
        recorded = recorded._replace(value=recorded.value.reshape(-1, len(n_classes), n_classes.max()))
    return FlatTree(Splits(**parts["splits"]), Leaves(**parts["leaves"]), n_features, n_classes, criterion, recorded)


def trees_state(trees: Iterable[Arrays], for_file: bool) -> dict[str, Any]:
    return joined(map(compacted, trees) if for_file else trees)


def trees_of(
    state: dict[str, Any], n_features: int, n_classes: np.ndarray, criteria: list[Criterion], from_file: bool
) -> list[FlatTree]:
    """The inverse of `trees_state`, given each tree's criterion."""
    trees = parted(state, len(criteria))
    return [
        tree_of(expanded(arrays) if from_file else arrays, n_features, n_classes, criterion)
        for arrays, criterion in zip(trees, criteria, strict=True)
    ]


def joined(trees: Iterable[Arrays]) -> dict[str, Any]:
    """One array for each name, however many trees there are, with each tree's length."""
    each = list(trees)
    return {
        name: {
            "values": np.concatenate([arrays[name] for arrays in each]),
            "lengths": np.array([len(arrays[name]) for arrays in each], "<i8"),
        }
        for name in each[0]
    }


def parted(stored: dict[str, Any], n_trees: int) -> Iterator[Arrays]:
    """The inverse of `joined`."""
    pieces = []
    for name, column in stored.items():
        values = np.asarray(column["values"])
        lengths = np.asarray(column["lengths"])
        if values.ndim != 1 or lengths.shape != (n_trees,) or lengths.min() < 0 or lengths.sum() != len(values):
            raise ValueError(f"the trees' shares of {name!r} do not add up")
        pieces.append([values[start:end] for start, end in pairwise([0, *np.cumsum(lengths).tolist()])])
    return (dict(zip(stored, arrays, strict=True)) for arrays in zip(*pieces, strict=True))


def compacted(arrays: Arrays) -> Arrays:
    """The same tree in arrays that compress well: no entries for leaves' tests, and small steps for large positions."""
    arrays = dict(arrays)
    link = arrays.pop("link")
    splits = np.flatnonzero(link >= 0)
    jump = np.zeros_like(link)
    jump[splits] = link[splits] - splits
    leaves = ~link[link < 0]
    feature = arrays["feature"][splits]
    recorded = np.flatnonzero(has_record(arrays["rule"]))
    return arrays | {
        "jump": jump,
        "leaf_shift": leaves - np.arange(len(leaves), dtype=leaves.dtype),
        "feature": feature,
        "threshold": arrays["threshold"][splits[np.argsort(feature, kind="stable")]],  # a column's values are alike
        "rule": arrays["rule"][splits],
        "detail": np.diff(arrays["detail"][recorded], prepend=0).astype("<i4"),
        "value_start": np.diff(arrays["value_start"], prepend=0).astype("<i4"),
    }


def _spread(values: np.ndarray, positions: np.ndarray, size: int, elsewhere: int) -> np.ndarray:
    if len(values) != len(positions):
        raise ValueError("a tree's arrays do not agree in length")
    full = np.full(size, elsewhere, values.dtype)
    full[positions] = values
    return full


def expanded(compact: Arrays) -> Arrays:
    """The inverse of `compacted`."""
    for name, values in compact.items():
        if values.dtype != _FIELDS["link" if name in ("jump", "leaf_shift") else name][2]:
            raise ValueError(f"{name!r} has the wrong dtype")
    jump = compact["jump"]
    shift = compact["leaf_shift"]
    size = len(jump)
    splits = np.flatnonzero(jump)
    link = _spread(~(shift + np.arange(len(shift))), np.flatnonzero(jump == 0), size, 0)
    link[splits] = splits + jump[splits]
    feature = _spread(compact["feature"], splits, size, nodes.UNDEFINED)
    by_column = splits[np.argsort(compact["feature"], kind="stable")]
    rule = _spread(compact["rule"], splits, size, 0)
    recorded = np.flatnonzero(has_record(rule))
    return compact | {
        "link": link,
        "feature": feature,
        "threshold": _spread(compact["threshold"], by_column, size, nodes.UNDEFINED),
        "rule": rule,
        "detail": _spread(np.cumsum(compact["detail"]), recorded, size if len(recorded) else 0, 0),
        "value_start": np.cumsum(compact["value_start"]),
    }
