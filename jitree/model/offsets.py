"""Boosted trees' offset: a feature that no tree tests, and that is one more term in the sum of each row's leaves."""

from typing import Any, NamedTuple

import numpy as np

from jitree.data.features import FeatureMap


def offsets_in(X: Any, feature: int, features: FeatureMap) -> np.ndarray:
    """Return that column of a table of features. Refuse a row without a finite number, which has no margin."""
    column = X[:, feature] if isinstance(X, np.ndarray) else X.tocsc()[:, [feature]].toarray()[:, 0]
    offsets = np.asarray(column, np.float64)
    is_finite = np.isfinite(offsets)
    if not is_finite.all():
        row = int(is_finite.argmin())
        what = "is missing" if np.isnan(offsets[row]) else f"is {offsets[row]}"
        raise ValueError(
            f"The offset column {features.schema.names[feature]!r} {what} at row {row}. It is added to the margin, so "
            "every row needs a finite one. Fill it, or drop such rows: an exposure of 0 has no logarithm."
        )
    return offsets


class OffsetColumn(NamedTuple):
    """Which feature a model adds to its margins."""

    feature: int
    mean: float  # Over the training rows. It is part of the base value of SHAP.
    unit: float = 1.0  # It is added in this unit: see `FittedModel.in_unit`. A stored model's is 1.

    def of(self, X: Any, features: FeatureMap) -> np.ndarray:
        """Return what is added for each row of a table of features."""
        return offsets_in(X, self.feature, features) / self.unit
