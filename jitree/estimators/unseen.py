"""What a supervised estimator's parameters mean for unseen categories: see data/unseen.py."""

from typing import Any

import numpy as np

from jitree.data.schema import Schema
from jitree.data.unseen import ordered_positions
from jitree.growing.binary.settings import directions_by_position


def learns_from_gaps(estimator: Any) -> bool:
    """Say whether a forest's trees, or binary ones, can give a missing value an answer of its own.

    Surrogates and C4.5's fractions treat such a value as unknown, which is right for an unseen category too.
    """
    has_fractions = getattr(estimator, "algorithm", None) in ("id3", "c45")
    return not has_fractions and getattr(estimator, "missing", None) != "surrogate"


def cut_in_order(estimator: Any, schema: Schema) -> set[int]:
    """Return the positions of the ordered categories, and of the columns with a monotonic constraint."""
    directions = directions_by_position(getattr(estimator, "monotonic_cst", None), schema)
    return ordered_positions(schema).union(np.flatnonzero(directions).tolist())
