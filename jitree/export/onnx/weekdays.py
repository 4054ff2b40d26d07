"""Turns tests on sets of weekdays into cuts, so that a model of dates and numbers needs no sets.

ONNX Runtime 1.21 takes very long to load deep trees that test sets, and misroutes some rows. A week has few sets of
days, so each set that is tested gets a column of its own, after the features: 0 if the day is in it, and 1 if not.
"""

from typing import TYPE_CHECKING

import numpy as np

from jitree.data.calendar import WEEKDAYS, Weekday
from jitree.data.features import FeatureMap
from jitree.kernels.tree import nodes
from jitree.model.splits import Splits

if TYPE_CHECKING:
    from jitree.export.onnx.graph import Graph

THRESHOLD = 0.5  # of a cut on a set's column


class WeekdaySets:
    """Gives the sets their columns as the trees are written, and then adds those columns to the graph."""

    def __init__(self, features: FeatureMap) -> None:
        self._n_features = features.n_features
        listed = () if features.only_selects else features
        self._weekdays = [position for position, own in enumerate(listed) if isinstance(own.transform, Weekday)]
        self._columns: dict[tuple[int, tuple[int, ...]], int] = {}  # by the feature and the days that go left

    def columns_of(self, splits: Splits, split_nodes: np.ndarray) -> np.ndarray:
        """Return, for each of these splits, the column of its set of weekdays, or -1 if it tests something else."""
        columns = np.full(len(split_nodes), -1)
        is_subset = splits.rule[split_nodes] & nodes.KIND == nodes.SUBSET
        for place in np.flatnonzero(is_subset & np.isin(splits.feature[split_nodes], self._weekdays)):
            test = splits.test(int(split_nodes[place]))
            key = (test.column, tuple(test.categories))
            columns[place] = self._columns.setdefault(key, self._n_features + len(self._columns))
        return columns

    def appended_to(self, graph: "Graph", features: str) -> str:
        """Return the matrix of features, followed by the columns that have been given out."""
        if not self._columns:
            return features
        missing = len(WEEKDAYS)  # A missing day looks up NaN, which follows the days in each set's row of the table.
        table = np.ones((len(self._columns), missing + 1))
        table[:, missing] = np.nan
        for row, (_, days) in zip(table, self._columns, strict=True):
            row[list(days)] = 0

        days_by_set = graph.add("Gather", features, np.array([feature for feature, _ in self._columns]), axis=1)
        codes = graph.add("Where", graph.add("IsNaN", days_by_set), np.array(float(missing)), days_by_set)
        places = graph.add("Add", codes, np.arange(0.0, table.size, missing + 1))
        return graph.add("Concat", features, graph.add("Gather", table.ravel(), graph.as_indices(places)), axis=1)
