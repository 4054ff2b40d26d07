"""Planning the final run from the search's results: its rounds and its learning-rate schedule.

The *distance* that a run covers is the sum of its rounds' learning rates. The search finds the best distance in large
steps, and the final run covers a little more in small ones. docs/boosting.md gives the reasons.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitree.growing.boosting.hyperparameters import Hyperparameters

_MAX_SEARCH_DISTANCE = 75.0
_MAX_VECTOR_DISTANCE = 150.0  # A tree for all the classes moves each of them less than its own tree would.
_SEARCH_ROUNDS_RANGE = (300, 10_000)  # However high or low a learning rate the user gives.
_DISTANCE_FACTOR = 1.3  # All the rows bear this much more boosting than those that the search trained on.
_ROUNDS_PER_SQRT_DISTANCE = 100
_MIN_LEARNING_RATE = 0.02
_RATE_SWING = 0.95  # The rate starts low: the first trees take the longest steps, so chance does most harm there.
_ROUNDS_PER_STEP = 8


class Plan(NamedTuple):
    """The final run."""

    hyperparameters: Hyperparameters
    n_rounds: int
    n_runs: int = 1  # Several runs share the rounds in turn, and the model is their average: see `each_run`.

    @property
    def each_run(self) -> "Plan":
        """The plan of each of the runs. A round takes the rates of `n_runs` rounds, so all cover the whole distance."""
        n_runs = self.n_runs
        first_rate = n_runs * self.hyperparameters.mean_rate(n_runs)
        rate_growth = n_runs**2 * self.hyperparameters.rate_growth
        hyperparameters = self.hyperparameters._replace(learning_rate=first_rate, rate_growth=rate_growth)
        return Plan(hyperparameters, self.n_rounds // n_runs)

    def steps(self) -> Iterator[int]:
        """Yield the rounds of each step, after which the run is checked and its progress shown."""
        for n_done in range(0, self.n_rounds, _ROUNDS_PER_STEP):
            yield min(_ROUNDS_PER_STEP, self.n_rounds - n_done)

    def learning_rates(self) -> np.ndarray:
        """The rate of each round."""
        return self.hyperparameters.learning_rates(self.n_rounds)


def max_search_rounds(candidate: Hyperparameters) -> int:
    """The limit on the search's rounds: as many as cover the longest distance that it tries."""
    fewest, most = _SEARCH_ROUNDS_RANGE
    distances = np.cumsum(candidate.learning_rates(most))
    longest = _MAX_VECTOR_DISTANCE if candidate.has_vector_leaves else _MAX_SEARCH_DISTANCE
    return min(max(int(distances.searchsorted(longest)) + 1, fewest), most)


def _rising(best: Hyperparameters, distance: float, n_rounds: int) -> Plan:
    """Plan to cover the distance at a rate that rises linearly, from near 0 to about twice its mean."""
    mean_rate = distance / n_rounds
    rate_growth = 2 * _RATE_SWING * mean_rate / (n_rounds - 1)
    return Plan(best._replace(learning_rate=(1 - _RATE_SWING) * mean_rate, rate_growth=rate_growth), n_rounds)


def plan_final_run(best: Hyperparameters, best_round: int, n_runs: int = 1) -> Plan:
    """Plan runs like the search's best. A rate that was constant there is the user's own, and stays, in one run."""
    if not best.rate_growth:
        return Plan(best, math.ceil(_DISTANCE_FACTOR * best_round - 1e-9))  # A rounding error must not add a round.
    distance = _DISTANCE_FACTOR * best_round * best.mean_rate(best_round)
    # Long steps add an error in proportion to the rate, which is distance / rounds, and each round takes time. The sum
    # of two such costs is least when the rounds are in proportion to the square root of the distance.
    n_rounds = min(_ROUNDS_PER_SQRT_DISTANCE * math.sqrt(distance), distance / _MIN_LEARNING_RATE)
    return _rising(best, distance, n_runs * math.ceil(n_rounds / n_runs))._replace(n_runs=n_runs)


def plan_like_run(best: Hyperparameters, best_round: int) -> Plan:
    """Plan a run on a fold that errs about as the final run does, in half its rounds. The search's own errs more."""
    if not best.rate_growth:
        return Plan(best, best_round)
    n_rounds = plan_final_run(best, best_round).n_rounds // 2
    return _rising(best, best_round * best.mean_rate(best_round), n_rounds)
