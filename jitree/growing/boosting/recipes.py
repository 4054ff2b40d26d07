"""The rules that fill in what the user left open. docs/boosting.md gives their reasons."""

import math
from typing import Any, NamedTuple

from jitree.growing.boosting.runs import Recipe
from jitree.growing.limits import UNLIMITED

PLAIN_RATE = 0.1  # for a given number of rounds
SEARCH_RATE, SEARCH_ROUNDS = 0.15, 500
LOWEST_RATE, AIMED_ROUNDS = 0.02, 1000
GROWTH = 1.3  # all the rows bear more boosting than those that the search trained on
_MOST_ROOT = 180  # of the number of rows: trees stop growing with the table at about 32,000


class _Style(NamedTuple):
    leaves: float  # times the square root of the number of rows
    l2_regularization: float
    max_features: float
    cuts_per_column: float
    thrift: float


_PLAIN = _Style(0.35, 1.0, 1.0, 0, 0)
STYLES = (
    _Style(0.6, 0.3, 0.7, 5, 0),  # deep, for much signal and many interactions
    _Style(0.35, 0.2, 0.6, 1, 0),  # smooth, with one random cut in a column
    _Style(0.12, 1.0, 0.8, 16, 0.7),  # small and sparing of columns, for much noise
)


def _recipe(style: _Style, rate: float, n_rows: int, given: dict[str, Any]) -> Recipe:
    return Recipe(
        learning_rate=rate,
        max_leaf_nodes=max(round(style.leaves * min(math.sqrt(n_rows), _MOST_ROOT)), 4),
        max_depth=UNLIMITED,
        min_samples_leaf=1,
        l2_regularization=style.l2_regularization,
        max_features=style.max_features,
        max_samples=0.5,
        cuts_per_column=style.cuts_per_column,
        thrift=style.thrift,
    )._replace(**given)


def plain(given: dict[str, Any], n_rows: int) -> Recipe:
    """For a fit with no search. `given` has the fields that the user set."""
    return _recipe(_PLAIN, PLAIN_RATE, n_rows, given)


def candidates(given: dict[str, Any], n_rows: int) -> list[Recipe]:
    return [_recipe(style, SEARCH_RATE, n_rows, given) for style in STYLES]


def most_search_rounds(rate: float) -> int:
    return min(round(SEARCH_ROUNDS * max(SEARCH_RATE / rate, 1)), 10_000)


def final_rate(rate: float, distance: float) -> float:
    """Smaller steps are more accurate, as far as there is time to go the distance in them."""
    return min(max(distance / AIMED_ROUNDS, LOWEST_RATE), rate)
