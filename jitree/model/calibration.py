"""What `calibrate` leaves in a model besides output stages: a regressor's conformal prediction intervals."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.model.ensemble import Ensemble


def with_predictions(X: Any, predictions: np.ndarray) -> Any:
    """The table that the trees of `Intervals` read."""
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(predictions[:, None])], "csr", np.float64)
    return np.column_stack([X, predictions])


class Intervals(NamedTuple):
    """A row's interval reaches as many of its *spreads* to each side as was enough for that share of held-out rows."""

    forest: Ensemble  # it predicts the absolute error
    floor: float  # added to that, to make the spread
    ratios: np.ndarray  # the held-out rows' absolute errors over their spreads, ascending
    lowest: float  # that a target can be

    def reach(self, coverage: Any) -> float:
        if not isinstance(coverage, float | np.floating) or not 0 < coverage < 1:
            raise ValueError(f"coverage must be a number between 0 and 1, such as 0.9; got {coverage!r}.")
        rank = max(math.ceil((len(self.ratios) + 1) * float(coverage) - 1e-9), 1)
        if rank > len(self.ratios):
            raise ValueError(
                f"coverage={coverage} needs {math.ceil(coverage / (1 - coverage) - 1e-9):,} calibration rows, but the "
                f"model has {len(self.ratios):,}. Ask for less, or calibrate on more rows."
            )
        return float(self.ratios[rank - 1])

    def around(self, X: Any, predictions: np.ndarray, coverage: Any, n_threads: int) -> np.ndarray:
        reach = self.reach(coverage)
        table = with_predictions(X, predictions)
        errors = self.forest.scorer(table).sums(table, len(self.forest.trees), n_threads, 0)[:, 0, 0]
        half = reach * (errors + self.floor)
        return np.column_stack([np.maximum(predictions - half, self.lowest), predictions + half])


class Calibration(NamedTuple):
    """A model that has been through `calibrate` has one. A classifier's calibrators and threshold are output stages."""

    intervals: Intervals | None = None
    votes: bool = False  # whether the trees voted at the time; the calibration holds only for that
