"""How an isolation forest's mean path length becomes a score and a verdict."""

from typing import Any, NamedTuple

import numpy as np


def usual_length(n_rows: Any) -> np.ndarray:
    """The mean depth at which random cuts isolate one of so many rows."""
    n = np.asarray(n_rows, np.float64)
    safe = np.maximum(n, 3.0)
    # Rounding keeps the last bit of one platform's logarithm out of the trees.
    return np.where(n > 2, (2 * (np.log(safe - 1) + np.euler_gamma) - 2 * (safe - 1) / safe).round(12), 1.0 * (n > 1))


class Outliers(NamedTuple):
    n_samples: int  # of a tree
    offset: float

    def scores(self, values: np.ndarray) -> np.ndarray:
        """From -1, for the oddest, to 0."""
        usual = usual_length(self.n_samples)
        return -np.exp2(-values[:, 0, 0] / usual) if usual else np.full(len(values), -0.5)

    def verdicts(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.scores(values) < self.offset, -1, 1)
