"""What `calibrate` leaves in a model besides output stages: a regressor's conformal prediction intervals.

The intervals are normalised. A second forest predicts each row's absolute error, which gives the row its *spread*. Its
interval extends as many spreads to each side as were enough for the wanted share of the calibration rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.model.ensemble import Ensemble

_ROUNDING = 1e-9  # This is taken off before rounding up, so that a rounding error cannot add 1 to a whole number.


def with_predictions(X: Any, predictions: np.ndarray) -> Any:
    """Append the predictions to the features, which makes the table that `Intervals.forest` reads."""
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(predictions[:, None])], "csr", np.float64)
    return np.column_stack([X, predictions])


class Intervals(NamedTuple):
    forest: Ensemble  # It predicts a row's absolute error.
    floor: float  # This is added to the predicted error, to make the spread.
    ratios: np.ndarray  # The conformal scores, ascending: the calibration rows' absolute errors over their spreads.
    lowest: float  # The lowest value that a target can have.

    def reach(self, coverage: Any) -> float:
        """Return an interval's half-width in spreads: of the n scores, the one of rank ceil((n + 1) * coverage)."""
        if not isinstance(coverage, float | np.floating) or not 0 < coverage < 1:
            raise ValueError(f"coverage must be a number between 0 and 1, such as 0.9; got {coverage!r}.")
        rank = max(math.ceil((len(self.ratios) + 1) * float(coverage) - _ROUNDING), 1)
        if rank > len(self.ratios):
            n_needed = math.ceil(coverage / (1 - coverage) - _ROUNDING)
            raise ValueError(
                f"coverage={coverage} needs {n_needed:,} calibration rows, but the "
                f"model has {len(self.ratios):,}. Ask for less, or calibrate on more rows."
            )
        return float(self.ratios[rank - 1])

    def around(self, X: Any, predictions: np.ndarray, coverage: Any, n_threads: int) -> np.ndarray:
        """Return the intervals around these rows' predictions, shaped (rows, 2)."""
        reach = self.reach(coverage)
        table = with_predictions(X, predictions)
        errors = self.forest.scorer(table).sums(table, len(self.forest.trees), n_threads, 0)[:, 0, 0]
        half_width = reach * (errors + self.floor)
        lower = np.maximum(predictions - half_width, self.lowest)
        upper = np.maximum(predictions + half_width, self.lowest)
        return np.column_stack([lower, upper])


class Calibration(NamedTuple):
    """A model that has been through `calibrate` has one. A classifier's calibrators and threshold are output stages."""

    intervals: Intervals | None = None
    votes: bool = False  # Whether the forest used hard voting at the time. The calibration holds only for that.
