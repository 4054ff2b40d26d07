"""The hyperparameters of a run, and the presets that fill in those that the user left open.

The estimators call a preset a *style*. docs/boosting.md says what each one suits.
Throughout, `given` holds the fields of `Hyperparameters` that the user set, and they override the preset's.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from jitree.growing.limits import UNLIMITED

PresetName = Literal["plain", "deep", "smooth", "sparing", "varied"]

# The search's learning rate rises with each round. A noisy table, which stops soon, then gets small steps, and a table
# with much to learn still goes far in few rounds.
_FIRST_SEARCH_RATE = 0.08
_SEARCH_RATE_GROWTH = 0.001
_SAMPLE_FRACTION = 0.5
_MOST_ROWS_AT_THAT_FRACTION = 250_000  # Beyond these, a tree's sample grows only as the square root of the rows.
_MIN_LEAVES = 4
_MAX_SQRT_ROWS = 180  # Trees stop growing with the table at about 32,000 rows.
_VECTOR_LEAVES_FACTOR = 2  # A tree for all the classes has this many times the leaves.
_MOST_STEPS_IN_A_TREE = 1 << 16  # Leaves times classes. It keeps a model of thousands of classes under a gigabyte.

# These two are for a fit with a given number of rounds. Its rounds may be too few to average out the noise of sampling,
# so a tree draws at least this many rows, or all of them.
_PLAIN_MIN_SAMPLE_ROWS = 25_000
_PLAIN_LEARNING_RATE = 0.1


class Hyperparameters(NamedTuple):
    preset: str  # Its name.
    learning_rate: float  # In the first round.
    rate_growth: float  # What each round adds to that.
    max_leaf_nodes: int
    max_depth: int
    min_samples_leaf: int
    l2_regularization: float  # In the kernels' units: see `BoostingLearner.l2_unit`.
    max_features: float  # The share of the features that a node draws.
    max_samples: float  # The share of the rows that a tree draws.
    cuts_per_column: int  # How many of a feature's cuts a node tries, at random; 0 means all.
    has_vector_leaves: bool  # A round is then one tree for all the classes, and not one for each.

    def learning_rates(self, n_rounds: int) -> np.ndarray:
        """Return the rate of each of so many rounds."""
        return self.learning_rate + self.rate_growth * np.arange(n_rounds)

    def mean_rate(self, n_rounds: int) -> float:
        """Return the constant rate that covers the distance of so many rounds."""
        return self.learning_rate + self.rate_growth * (n_rounds - 1) / 2


class _Preset(NamedTuple):
    name: str
    leaves_per_sqrt_rows: float
    l2_regularization: float
    max_features: float
    cuts_per_column: int


_PLAIN = _Preset("plain", 0.35, l2_regularization=1.0, max_features=1.0, cuts_per_column=0)
_DEEP = _Preset("deep", 0.6, l2_regularization=0.3, max_features=0.7, cuts_per_column=5)
_SMOOTH = _Preset("smooth", 0.35, l2_regularization=0.2, max_features=0.6, cuts_per_column=1)
_SPARING = _Preset("sparing", 0.12, l2_regularization=1.0, max_features=0.8, cuts_per_column=16)
_VARIED = _Preset("varied", 0.6, l2_regularization=0.2, max_features=0.2, cuts_per_column=1)
_PRESETS_BY_NAME = {preset.name: preset for preset in (_PLAIN, _DEEP, _SMOOTH, _SPARING, _VARIED)}

_SEARCHED = _DEEP, _SMOOTH, _SPARING, _VARIED
# A needless leaf adds noise to every class. Where an id nearly decides the class, the smallest trees are far the best.
_SEARCHED_FOR_MANY_CLASSES = _DEEP, _SMOOTH, _SPARING, _SPARING._replace(leaves_per_sqrt_rows=0.0)


def _leaf_count(preset: _Preset, n_rows: int, steps_per_leaf: int) -> int:
    n_leaves = preset.leaves_per_sqrt_rows * min(math.sqrt(n_rows), _MAX_SQRT_ROWS)
    if steps_per_leaf > 1:
        n_leaves = min(_VECTOR_LEAVES_FACTOR * n_leaves, _MOST_STEPS_IN_A_TREE // steps_per_leaf)
    return max(round(n_leaves), _MIN_LEAVES)


def _from_preset(preset: _Preset, given: dict[str, Any], n_rows: int, n_margins: int) -> Hyperparameters:
    """The preset's hyperparameters for the search, without those that are given."""
    has_vector_leaves = given.get("has_vector_leaves", n_margins > 1 and preset is not _PLAIN)
    return Hyperparameters(
        preset=preset.name,
        learning_rate=_FIRST_SEARCH_RATE,
        rate_growth=0.0 if "learning_rate" in given else _SEARCH_RATE_GROWTH,
        max_leaf_nodes=_leaf_count(preset, n_rows, n_margins if has_vector_leaves else 1),
        max_depth=UNLIMITED,
        min_samples_leaf=1,
        l2_regularization=preset.l2_regularization,
        max_features=preset.max_features,
        max_samples=_SAMPLE_FRACTION * min(math.sqrt(_MOST_ROWS_AT_THAT_FRACTION / n_rows), 1.0),
        cuts_per_column=preset.cuts_per_column,
        has_vector_leaves=has_vector_leaves,
    )


def fixed_hyperparameters(given: dict[str, Any], n_rows: int, n_margins: int) -> Hyperparameters:
    """The hyperparameters of a fit that has a given number of rounds, and so no search."""
    preset = _PRESETS_BY_NAME[given.get("preset", _PLAIN.name)]
    max_samples = min(max(_PLAIN_MIN_SAMPLE_ROWS / n_rows, _SAMPLE_FRACTION), 1.0)
    defaults: dict[str, Any] = {"learning_rate": _PLAIN_LEARNING_RATE, "rate_growth": 0.0, "max_samples": max_samples}
    return _from_preset(preset, given, n_rows, n_margins)._replace(**defaults | given)


def search_candidates(given: dict[str, Any], n_rows: int, n_margins: int) -> list[Hyperparameters]:
    """The hyperparameters that the search tries: one set for each preset, without any duplicates."""
    presets: tuple[_Preset, ...] = _SEARCHED_FOR_MANY_CLASSES if n_margins > 1 else _SEARCHED
    if "preset" in given:
        presets = (_PRESETS_BY_NAME[given["preset"]],)
    candidates = [_from_preset(preset, given, n_rows, n_margins)._replace(**given) for preset in presets]
    return list(dict.fromkeys(candidates))
