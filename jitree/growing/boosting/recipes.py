"""The rules that fill in what the user left open. docs/boosting.md gives their reasons."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitree.growing.boosting.runs import Recipe
from jitree.growing.limits import UNLIMITED

MANY_ROWS = 10_000  # with more, one fold tells enough, and rounds are dear
_MANY_MARGINS = 8
_PLAIN_RATE, _PLAIN_SAMPLE = 0.1, 25_000  # for a given number of rounds, which may be too few to average out a sample
_SEARCH_RATE = 0.15
_SEARCH_ROUNDS = 500
_LOWEST_RATE = 0.02
_AIMED_ROUNDS = 1000
_RAMP = 0.95  # the first trees take the longest steps, so that is where chance does most harm
_GROWTH = 1.3  # all the rows bear more boosting than those that the search trained on
_DOUBT = 3.0  # over the root of the held-out rows: how far chance moves one style's loss, as a share of another's
_LEAST_SHARE = 0.1
_MOST_ROOT = 180  # of the number of rows: trees stop growing with the table at about 32,000


class _Style(NamedTuple):
    style: str
    leaves: float  # times the square root of the number of rows
    l2_regularization: float
    max_features: float
    cuts_per_column: float
    thrift: float


_PLAIN = _Style("plain", 0.35, 1.0, 1.0, 0, 0)
_STYLES = (
    _Style("deep", 0.6, 0.3, 0.7, 5, 0),
    _Style("smooth", 0.35, 0.2, 0.6, 1, 0),
    _Style("sparing", 0.12, 1.0, 0.8, 16, 0.7),
)
_SMALL_TABLE_STYLES = (*_STYLES, _Style("varied", 0.6, 0.2, 0.2, 1, 0))


class Plan(NamedTuple):
    """The last run. Its recipes take turns, and the first is the best."""

    recipes: list[Recipe]
    shares: list[float]  # of the rounds
    n_rounds: int
    ramp: float = 0.0  # the rate rises evenly, from this share below the recipes' to as much above

    def turns(self, most_rounds: int) -> Iterator[tuple[Recipe, int]]:
        """Some rounds at a time, of the recipe that is furthest behind its share."""
        taken = np.full(len(self.recipes), 0.5)
        for done in range(0, self.n_rounds, most_rounds):
            taken[turn := int((taken / self.shares).argmin())] += 1
            recipe = self.recipes[turn]
            n_rounds = min(most_rounds, self.n_rounds - done)
            factor = 1 + self.ramp * ((2 * done + n_rounds) / self.n_rounds - 1)
            yield recipe._replace(learning_rate=recipe.learning_rate * factor), n_rounds


def _recipe(style: _Style, rate: float, n_rows: int, given: dict[str, Any]) -> Recipe:
    fields = style._asdict()
    n_leaves = max(round(fields.pop("leaves") * min(math.sqrt(n_rows), _MOST_ROOT)), 4)
    fields |= {"learning_rate": rate, "max_leaf_nodes": n_leaves, "max_depth": UNLIMITED}
    fields |= {"min_samples_leaf": 1, "max_samples": 0.5} | given
    return Recipe(**fields)


def plain(given: dict[str, Any], n_rows: int) -> Recipe:
    """For a fit with no search. `given` has the fields that the user set."""
    return _recipe(_PLAIN, _PLAIN_RATE, n_rows, {"max_samples": min(max(_PLAIN_SAMPLE / n_rows, 0.5), 1.0)} | given)


def candidates(given: dict[str, Any], n_rows: int) -> list[Recipe]:
    styles = _SMALL_TABLE_STYLES if n_rows < MANY_ROWS else _STYLES
    return list(dict.fromkeys(_recipe(style, _SEARCH_RATE, n_rows, given) for style in styles))


def allowance(n_rows: int, n_margins: int) -> float:
    """How many rounds there is time for, as a multiple of the usual. A round has a tree for each margin."""
    return 2.0 if n_rows < MANY_ROWS else min(math.sqrt(_MANY_MARGINS / n_margins), 1.0)


def most_search_rounds(rate: float, allowed: float) -> int:
    return min(math.ceil(_SEARCH_ROUNDS * min(allowed, 1) * max(_SEARCH_RATE / rate, 1)), 10_000)


def planned(found: Sequence[tuple[Recipe, int, float]], allowed: float, n_held: int, keeps_rate: bool) -> Plan:
    """From each recipe's best round and loss, the lowest first. Those that did about as well share the work."""
    recipes = [each[0] for each in found]
    rounds, losses = np.array([each[1:] for each in found]).T
    doubt = losses[0] * _DOUBT / math.sqrt(n_held)
    excesses = [(loss - losses[0]) / doubt if 0 < doubt < math.inf else math.inf for loss in losses[1:]]
    # Rounding keeps the last bit of one platform's exponential from changing the plan.
    weights = np.array([1.0, *(round(math.exp(-excess), 3) for excess in excesses)])
    weights = weights[weights >= _LEAST_SHARE]
    parts = rounds[: len(weights)] * weights / weights.sum()
    rate = recipes[0].learning_rate
    distance = rate * parts.sum() * _GROWTH
    if not keeps_rate:  # smaller steps are more accurate, as far as there is time to go the distance in them
        rate = min(max(distance / (_AIMED_ROUNDS * allowed), _LOWEST_RATE), rate)
    recipes = [recipe._replace(learning_rate=float(rate)) for recipe in recipes[: len(parts)]]
    return Plan(recipes, (parts / parts.sum()).tolist(), math.ceil(distance / rate - 1e-9), _RAMP * (not keeps_rate))
