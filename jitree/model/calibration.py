"""What `calibrate` adds to a model: curves for its probabilities, a rule for its class, or its number's intervals."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.model.calibrators import Calibrators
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
        half = reach * (self.forest.scorer(table).values(table, n_threads, 0)[:, 0, 0] + self.floor)
        return np.column_stack([np.maximum(predictions - half, self.lowest), predictions + half])


class Calibration(NamedTuple):
    curves: Calibrators | None = None
    threshold: float | None = None  # the second of two classes is named from this probability on
    costs: np.ndarray | None = None  # of more classes, the one with the highest probability times cost is named
    intervals: Intervals | None = None
    votes: bool = False  # whether the trees voted when this was fitted

    def winners(self, values: np.ndarray) -> np.ndarray:
        """The codes of the classes to name, shaped (rows, outputs). The first wins a tie."""
        if self.threshold is not None:
            return (values[:, :, 1] >= self.threshold).astype(np.intp)
        return (values if self.costs is None else values * self.costs).argmax(axis=2)

    def winner(self, values: np.ndarray) -> Any:
        """The same for one row of one output, with the least overhead."""
        if self.threshold is not None:
            return 1 if values.item(1) >= self.threshold else 0
        return (values if self.costs is None else values * self.costs).argmax()
