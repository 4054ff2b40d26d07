"""Planning the final run from the search's results: its rounds and its learning-rate schedule.

The *distance* that a run covers is its learning rate times its number of rounds. The search finds the best distance in
large steps, and the final run covers a little more in small ones. docs/boosting.md gives the reasons.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitree.growing.boosting.hyperparameters import MANY_ROWS, SEARCH_LEARNING_RATE, Hyperparameters

_USUAL_SEARCH_ROUNDS = 500
_MAX_SEARCH_ROUNDS = 10_000  # However low a learning rate the user gives.
_USUAL_FINAL_ROUNDS = 1000
_MANY_MARGINS = 8  # With more, a large table gets fewer rounds.
_MIN_LEARNING_RATE = 0.02
_DISTANCE_FACTOR = 1.3  # All the rows bear this much more boosting than those that the search trained on.
_RATE_SWING = 0.95  # The rate starts low: the first trees take the longest steps, so chance does most harm there.
_ROUNDS_PER_STEP = 4  # The rate changes, and the run is checked, this often.


class Plan(NamedTuple):
    """The final run."""

    hyperparameters: Hyperparameters
    n_rounds: int
    # The learning-rate schedule. The rate rises linearly from (1 - this) to (1 + this) times that in `hyperparameters`.
    rate_swing: float = 0.0

    def steps(self) -> Iterator[tuple[float, int]]:
        """Yield each step of the schedule: its learning rate, and its number of rounds."""
        for n_done in range(0, self.n_rounds, _ROUNDS_PER_STEP):
            n_rounds = min(_ROUNDS_PER_STEP, self.n_rounds - n_done)
            position = (2 * n_done + n_rounds) / self.n_rounds - 1  # The step's middle, where the run spans -1 to 1.
            yield self.hyperparameters.learning_rate * (1 + self.rate_swing * position), n_rounds

    def learning_rates(self) -> np.ndarray:
        """The rate of each round."""
        rates, lengths = zip(*self.steps(), strict=True)
        return np.repeat(rates, lengths)

    def mean_rate(self, n_rounds: int) -> float:
        """Return the constant rate that covers the distance of the first rounds."""
        return self.hyperparameters.learning_rate * (1 + self.rate_swing * (n_rounds / self.n_rounds - 1))


def round_budget(n_rows: int, n_margins: int) -> float:
    """How many rounds there is time for, as a multiple of the usual number. A round has a tree for each margin."""
    if n_rows < MANY_ROWS:
        return 2.0
    return min(math.sqrt(_MANY_MARGINS / n_margins), 1.0)


def max_search_rounds(learning_rate: float, budget: float) -> int:
    """The limit on the search's rounds. A rate below the search's own gets more, to cover the same distance."""
    slowdown = max(SEARCH_LEARNING_RATE / learning_rate, 1)
    return min(math.ceil(_USUAL_SEARCH_ROUNDS * min(budget, 1) * slowdown), _MAX_SEARCH_ROUNDS)


def plan_final_run(best: Hyperparameters, best_round: int, budget: float, keeps_rate: bool) -> Plan:
    """Plan a run like the search's best. `keeps_rate` says that the user gave the rate, which then stays constant."""
    rate = best.learning_rate
    distance = rate * best_round * _DISTANCE_FACTOR
    if not keeps_rate:
        # Smaller steps are more accurate, so take the smallest that cover the distance within the budget.
        affordable_rate = distance / (_USUAL_FINAL_ROUNDS * budget)
        rate = min(max(affordable_rate, _MIN_LEARNING_RATE), rate)
    return Plan(
        hyperparameters=best._replace(learning_rate=float(rate)),
        n_rounds=math.ceil(distance / rate - 1e-9),  # A rounding error must not add a round.
        rate_swing=0.0 if keeps_rate else _RATE_SWING,
    )
