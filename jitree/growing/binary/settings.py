"""What the learner of binary trees is asked for: an estimator's parameters, resolved against one table."""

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
    """Oblique tests from a linear model fitted at each node."""

    max_terms: int
    regularization: float


class RandomTests(NamedTuple):
    """Oblique tests from sparse random projections."""

    max_terms: int
    n_projections: int


@dataclass(frozen=True)
class Settings:
    criterion: Criterion
    max_features: int
    max_depth: int = UNLIMITED
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    monotonic: np.ndarray | None = None  # int32 for each column: the direction of the value, or of the second class
    splitter: str = "best"
    categorical_split: str = "subset"
    missing: str = "learned"
    max_bins: int | None = None
    feature_sampling: str = "node"
    tree_features: int | None = None  # the columns open to a tree, where that is not what the last two say
    favours_light: bool = False  # what a split never met goes to its lighter side, not its heavier
    shuffle_columns: bool = False  # even when all are searched, so that ties fall differently in each tree
    exhaustive_subsets: bool = True  # try every subset of a few categories where no order is sure to hold the best
    discount_subsets: bool = False  # charge a subset for its number of categories before columns are compared
    stable_ties: bool = True  # categories with equal means keep the order of their codes, at the cost of a sort
    oblique: LinearTests | RandomTests | None = None


def directions_by_position(constraints: Any, schema: Schema) -> np.ndarray:
    """A dict or Series goes by label, unless the Series is merely numbered and the columns are not."""
    if constraints is None:
        return np.zeros(schema.n_columns, np.int32)
    if isinstance(constraints, pd.Series):
        numbered = list(constraints.index) == list(range(schema.n_columns)) and set(constraints.index) != set(
            schema.labels
        )
        if numbered or not (schema.named or constraints.index.dtype.kind in "iu"):
            return constraints.to_numpy()
        if constraints.index.has_duplicates:
            raise ValueError(
                f"monotonic_cst names {examples(constraints.index[constraints.index.duplicated()])} twice."
            )
    elif not isinstance(constraints, Mapping):
        return np.asarray(constraints)
    given = dict(constraints)
    directions = [given.pop(label, 0) for label in schema.labels]
    if given:
        raise ValueError(
            f"monotonic_cst names {examples(given)}, but the columns of X are {examples(schema.labels, 20)}."
        )
    return np.array(directions)


def monotonic_directions(constraints: Any, training: Training) -> np.ndarray | None:
    if constraints is None:
        return None
    schema = training.schema
    directions = directions_by_position(constraints, training.schema)
    if training.y.shape[1] > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if training.n_classes[0] > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification.")
    if directions.shape != (schema.n_columns,):
        raise ValueError(f"monotonic_cst has shape {directions.shape} but X has {schema.n_columns} features.")
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(directions)}")
    for column in np.flatnonzero((directions != 0) & (schema.n_categories > 2)):
        raise ValueError(f"monotonic_cst constrains {schema.names[column]!r}, whose categories have no order.")
    return directions.astype(np.int32) if directions.any() else None
