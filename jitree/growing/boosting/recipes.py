"""The rules that fill in what the user left open. docs/boosting.md gives their reasons."""

import math
from typing import Any, NamedTuple

from jitree.growing.boosting.runs import Recipe
from jitree.growing.limits import UNLIMITED

PLAIN_RATE = 0.1  # for a given number of rounds
SEARCH_RATE, SEARCH_ROUNDS = 0.15, 500
_LOWEST_RATE, _AIMED_ROUNDS = 0.02, 1000
_GROWTH = 1.2  # all the rows bear more boosting than those that the search trained on


class _Style(NamedTuple):
    leaves: float  # times the square root of the number of rows
    l2_regularization: float
    max_features: float
    cuts_per_column: float


_STYLES = (_Style(0.7, 0.5, 0.8, 0), _Style(0.4, 0.3, 0.5, 3), _Style(0.12, 2.0, 0.7, 0))


def candidates(given: dict[str, Any], n_rows: int, searches: bool) -> list[Recipe]:
    """The distinct recipes to try, or else the one to use. `given` has the fields that the user set."""
    recipes = [
        Recipe(
            learning_rate=SEARCH_RATE if searches else PLAIN_RATE,
            max_leaf_nodes=min(max(round(style.leaves * math.sqrt(n_rows)), 4), round(180 * style.leaves)),
            max_depth=UNLIMITED,
            min_samples_leaf=1,
            l2_regularization=style.l2_regularization,
            max_features=style.max_features,
            max_samples=0.5,
            cuts_per_column=style.cuts_per_column,
        )._replace(**given)
        for style in _STYLES
    ]
    return list(dict.fromkeys(recipes)) if searches else recipes[:1]


def final_steps(rate: float, n_rounds: int) -> tuple[float, int]:
    """A rate and rounds that go as far in smaller steps."""
    distance = rate * n_rounds * _GROWTH
    lower = min(max(distance / _AIMED_ROUNDS, _LOWEST_RATE), rate)
    return lower, math.ceil(distance / lower)
