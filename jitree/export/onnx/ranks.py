"""Turns tests on sets of categories into cuts on their ranks, each of which is a column after the features.

That keeps boosted trees small. It is done for every set of weekdays too, so that a model of dates and numbers needs no
sets: ONNX Runtime 1.21 takes very long to load deep trees that test sets, and misroutes some rows.
"""

from typing import TYPE_CHECKING

import numpy as np

from jitree.data.calendar import Weekday
from jitree.export.rankings import Rankings
from jitree.model.fitted import FittedModel

if TYPE_CHECKING:
    from jitree.export.onnx.graph import Graph


def rankings_of(model: FittedModel) -> Rankings:
    features = () if model.features.only_selects else model.features
    return Rankings(model, [position for position, own in enumerate(features) if isinstance(own.transform, Weekday)])


def with_ranks(graph: "Graph", features: str, rankings: Rankings) -> str:
    """Return the matrix of features, followed by a column for each ranking."""
    orders = rankings.orders
    if not orders:
        return features
    # The rankings lie end to end in one table. Each starts with the NaN that a missing value looks up.
    parts = [np.append(np.nan, order.ranks) for order in orders]
    lengths = np.array([len(part) for part in parts], float)
    starts = np.cumsum(lengths) - lengths

    codes = graph.add("Gather", features, np.array([order.feature for order in orders]), axis=1)
    places = graph.add("Where", graph.add("IsNaN", codes), starts, graph.add("Add", codes, starts + 1))
    ranks = graph.add("Gather", np.concatenate(parts), graph.as_indices(places))
    return graph.add("Concat", features, ranks, axis=1)
