"""Planning the final run from the search's results: its rounds, its mix of presets and its learning-rate schedule.

The *distance* that a run covers is its learning rate times its number of rounds. The search finds the best distance in
large steps, and the final run covers a little more in small ones. docs/boosting.md gives the reasons.
"""

import math
from collections.abc import Iterator, Sequence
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
_LOSS_NOISE = 3.0  # Two presets' validation losses differ by chance by a share of this / sqrt(held-out rows).
_MIN_PRESET_WEIGHT = 0.1  # A preset that weighs less than this, beside the best one's 1, is dropped.
_ROUNDS_PER_TURN = 4


class SearchResult(NamedTuple):
    hyperparameters: Hyperparameters
    best_round: int
    best_loss: float


class Plan(NamedTuple):
    """The final run, in which several sets of hyperparameters take turns."""

    mix: list[Hyperparameters]  # The best comes first.
    shares: list[float]  # Each one's share of the rounds.
    n_rounds: int
    # The learning-rate schedule. The rate rises linearly from (1 - this) to (1 + this) times that in `mix`.
    rate_swing: float = 0.0

    def turns(self) -> Iterator[tuple[Hyperparameters, int]]:
        """The hyperparameters of each turn, with its scheduled learning rate, and its number of rounds.

        Each turn goes to the set that is furthest behind its share, by the Sainte-Laguë method.
        """
        turns_taken = np.full(len(self.mix), 0.5)
        for n_done in range(0, self.n_rounds, _ROUNDS_PER_TURN):
            chosen = int((turns_taken / self.shares).argmin())
            turns_taken[chosen] += 1
            n_rounds = min(_ROUNDS_PER_TURN, self.n_rounds - n_done)
            position = (2 * n_done + n_rounds) / self.n_rounds - 1  # The turn's middle, where the run spans -1 to 1.
            learning_rate = self.mix[chosen].learning_rate * (1 + self.rate_swing * position)
            yield self.mix[chosen]._replace(learning_rate=learning_rate), n_rounds

    def learning_rates(self) -> np.ndarray:
        """The rate of each round."""
        rates = []
        for hyperparameters, n_rounds in self.turns():
            rates += [hyperparameters.learning_rate] * n_rounds
        return np.array(rates)

    def mean_rate(self, n_rounds: int) -> float:
        """Return the constant rate that covers the distance of the first rounds."""
        return self.mix[0].learning_rate * (1 + self.rate_swing * (n_rounds / self.n_rounds - 1))


def round_budget(n_rows: int, n_margins: int) -> float:
    """How many rounds there is time for, as a multiple of the usual number. A round has a tree for each margin."""
    if n_rows < MANY_ROWS:
        return 2.0
    return min(math.sqrt(_MANY_MARGINS / n_margins), 1.0)


def max_search_rounds(learning_rate: float, budget: float) -> int:
    """The limit on the search's rounds. A rate below the search's own gets more, to cover the same distance."""
    slowdown = max(SEARCH_LEARNING_RATE / learning_rate, 1)
    return min(math.ceil(_USUAL_SEARCH_ROUNDS * min(budget, 1) * slowdown), _MAX_SEARCH_ROUNDS)


def _preset_weights(results: Sequence[SearchResult], n_held_out: int) -> np.ndarray:
    """Weights for the first few results, which did about as well as the best: exp(-excess loss / its noise)."""
    best_loss = results[0].best_loss
    noise = best_loss * _LOSS_NOISE / math.sqrt(n_held_out)
    weights = [1.0]
    if 0 < noise < math.inf:
        for result in results[1:]:
            excess = (result.best_loss - best_loss) / noise
            # Rounding keeps the last bit of one platform's exponential from changing the plan.
            weights.append(round(math.exp(-excess), 3))
    return np.array([weight for weight in weights if weight >= _MIN_PRESET_WEIGHT])


def plan_final_run(results: Sequence[SearchResult], budget: float, n_held_out: int, keeps_rate: bool) -> Plan:
    """Share the rounds among the search's results, which come with the lowest loss first.

    `keeps_rate` says that the user gave the learning rate, which then stays constant.
    """
    weights = _preset_weights(results, n_held_out)
    kept = results[: len(weights)]
    best_rounds = np.array([result.best_round for result in kept], float)
    weighted_rounds = best_rounds * weights / weights.sum()
    mean_best_round = weighted_rounds.sum()
    rate = results[0].hyperparameters.learning_rate
    distance = rate * mean_best_round * _DISTANCE_FACTOR
    if not keeps_rate:
        # Smaller steps are more accurate, so take the smallest that cover the distance within the budget.
        affordable_rate = distance / (_USUAL_FINAL_ROUNDS * budget)
        rate = min(max(affordable_rate, _MIN_LEARNING_RATE), rate)
    return Plan(
        mix=[result.hyperparameters._replace(learning_rate=float(rate)) for result in kept],
        shares=(weighted_rounds / mean_best_round).tolist(),
        n_rounds=math.ceil(distance / rate - 1e-9),  # A rounding error must not add a round.
        rate_swing=0.0 if keeps_rate else _RATE_SWING,
    )
