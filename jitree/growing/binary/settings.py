"""The settings of the learner of binary trees: an estimator's parameters, resolved against one table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree.criteria import Criterion
from jitree.data.limits import examples
from jitree.data.schema import Schema
from jitree.growing.limits import UNLIMITED
from jitree.growing.training import Training


class LinearTests(NamedTuple):
    """Asks for oblique tests from a linear model that is fitted at each node."""

    max_terms: int
    regularization: float


class RandomTests(NamedTuple):
    """Asks for oblique tests from sparse random projections."""

    max_terms: int
    n_projections: int  # tried at each node


@dataclass(frozen=True)
class Settings:
    """A field with no comment is the estimators' parameter of that name, with any share turned into a count."""

    criterion: Criterion
    max_features: int
    max_depth: int = UNLIMITED
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None  # if it is set, growth is best-first (leaf-wise)
    min_impurity_decrease: float = 0.0
    # An int32 for each column: 1 if the value, or the second class's probability, may only rise with the column, -1 if
    # it may only fall, and otherwise 0.
    monotonic: np.ndarray | None = None
    splitter: str = "best"
    categorical_split: str = "subset"
    missing: str = "learned"
    max_bins: int | None = None
    feature_sampling: str = "node"
    tree_features: int | None = None  # how many columns each tree may use, when nodes draw theirs; None means all
    favours_light: bool = False  # a value that a split never saw goes to its lighter side, and not its heavier
    shuffle_columns: bool = False  # shuffle even when all are searched, so that ties fall differently in each tree
    exhaustive_subsets: bool = True  # try every subset of a few categories, where no order is sure to hold the best
    discount_subsets: bool = False  # reduce a subset's gain for its number of categories before columns are compared
    stable_ties: bool = True  # categories with equal means keep the order of their codes, at the cost of a sort
    oblique: LinearTests | RandomTests | None = None


def _is_positional(constraints: pd.Series, schema: Schema) -> bool:
    """Return whether a Series is to be read by position, because its index cannot be meant as the columns' labels."""
    index = constraints.index
    is_default_index = list(index) == list(range(schema.n_columns))
    if is_default_index and set(index) != set(schema.labels):
        return True
    return not schema.named and index.dtype.kind not in "iu"


def directions_by_position(constraints: Any, schema: Schema) -> np.ndarray:
    """Return `monotonic_cst` as an array in the columns' order. A dict, and usually a Series, is read by label."""
    if constraints is None:
        return np.zeros(schema.n_columns, np.int32)
    if isinstance(constraints, pd.Series):
        if _is_positional(constraints, schema):
            return constraints.to_numpy()
        if constraints.index.has_duplicates:
            repeated = constraints.index[constraints.index.duplicated()]
            raise ValueError(f"monotonic_cst names {examples(repeated)} twice.")
    elif not isinstance(constraints, Mapping):
        return np.asarray(constraints)
    unmatched = dict(constraints)
    directions = [unmatched.pop(label, 0) for label in schema.labels]
    if unmatched:
        raise ValueError(
            f"monotonic_cst names {examples(unmatched)}, but the columns of X are {examples(schema.labels, 20)}."
        )
    return np.array(directions)


def monotonic_directions(constraints: Any, training: Training) -> np.ndarray | None:
    """Check `monotonic_cst`, and return each column's direction, or None if no column is constrained."""
    if constraints is None:
        return None
    schema = training.features.inputs
    directions = directions_by_position(constraints, schema)
    if training.y.shape[1] > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if training.n_classes[0] > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification.")
    if directions.shape != (schema.n_columns,):
        raise ValueError(f"monotonic_cst has shape {directions.shape} but X has {schema.n_columns} features.")
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(directions)}")
    unordered = np.flatnonzero((directions != 0) & (schema.n_categories > 2))
    if len(unordered):
        raise ValueError(f"monotonic_cst constrains {schema.names[unordered[0]]!r}, whose categories have no order.")
    return training.features.directions(directions.astype(np.int32)) if directions.any() else None
