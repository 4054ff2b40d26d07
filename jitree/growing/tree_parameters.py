"""A tree's parameters as users give them, and what they come to on one table."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jitree.criteria import criterion_named
from jitree.data.values import native
from jitree.growing.binary.settings import Settings, monotonic_directions
from jitree.growing.limits import UNLIMITED, feature_count, row_count
from jitree.growing.training import Training

# With so many categories, of so few rows each, the best subset mostly fits noise, and beats columns that matter.
_MANY_CATEGORIES = 20
_FEW_ROWS = 30


def _has_rare_categories(training: Training) -> bool:
    if not training.features.inputs.special:  # This saves a small fit on numbers some microseconds.
        return False
    n_categories = training.features.n_categories
    return any(
        np.count_nonzero(~np.isnan(training.X[:, feature])) < _FEW_ROWS * n_categories[feature]
        for feature in (n_categories >= _MANY_CATEGORIES).nonzero()[0]
    )


class TreeParameters(NamedTuple):
    """They have the estimators' names. A size may be a share of the table, so folds and samples resolve them anew."""

    criterion: str = "squared_error"
    max_depth: Any = None
    min_samples_split: Any = 2
    min_samples_leaf: Any = 1
    min_weight_fraction_leaf: Any = 0.0
    max_features: Any = None
    max_leaf_nodes: Any = None
    min_impurity_decrease: Any = 0.0
    categorical_split: str = "auto"
    missing: str = "learned"
    monotonic_cst: Any = None
    max_bins: Any = None

    @classmethod
    def among(cls, parameters: Mapping[str, Any]) -> "TreeParameters":
        """Those that an estimator has, and the defaults for the rest."""
        return cls._make(map(parameters.get, cls._fields, cls._field_defaults.values()))

    def limits(self, n_rows: int, n_features: int) -> dict[str, Any]:
        """The limits on a tree's size as counts, under the names that the binary and multiway settings share."""
        return {
            "max_depth": min(int(self.max_depth or UNLIMITED), UNLIMITED),
            "min_samples_split": max(2, row_count(self.min_samples_split, n_rows)),
            "min_samples_leaf": row_count(self.min_samples_leaf, n_rows),
            "min_weight_fraction_leaf": float(self.min_weight_fraction_leaf),
            "max_features": feature_count(self.max_features, n_features),
        }

    def binary_settings(self, training: Training, **others: Any) -> Settings:
        """What the binary learner is asked for on this table. `others` are further fields of `Settings`."""
        directions = monotonic_directions(self.monotonic_cst, training)
        criterion = criterion_named(self.criterion)
        criterion.check_targets(training.y)
        is_discounted = self.categorical_split == "discounted" or (
            self.categorical_split == "auto" and _has_rare_categories(training)
        )
        if is_discounted:
            others |= {"discount_subsets": True, "exhaustive_subsets": False}
        return Settings(
            criterion,
            max_leaf_nodes=native(self.max_leaf_nodes),  # a Python number, since an np.int16 would overflow
            min_impurity_decrease=native(self.min_impurity_decrease),
            categorical_split="one_vs_rest" if self.categorical_split == "one_vs_rest" else "subset",
            missing=self.missing,
            monotonic=directions,
            max_bins=native(self.max_bins),
            **self.limits(training.n_rows, training.features.n_features),
            **others,
        )
