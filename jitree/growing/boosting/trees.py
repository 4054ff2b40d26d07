"""A run's trees, which test bins, as trees that test the table's own values."""

import numpy as np

from jitree.growing.boosting.bins import Lane
from jitree.growing.boosting.runs import Run
from jitree.kernels.boosting.state import BINS
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.pooled_trees import SubsetPool, pooled_trees
from jitree.model.splits import Splits


def _subset(lane: Lane, test: int, rule: int, pool: SubsetPool) -> tuple[int, int]:
    """The rule and the record of a test on a lane of categories."""
    assert lane.bin_of is not None
    by_bin = np.int64(test) >> np.arange(lane.n_bins) & 1 == 1 if lane.is_unordered else np.arange(BINS) <= test
    by_bin[0] = not rule & nodes.MISSING_RIGHT
    goes_left = by_bin[lane.bin_of]
    seen = rule & nodes.MISSING_SEEN or (lane.has_missing and lane.bin_of[-1] > 0)
    rule = nodes.SUBSET | nodes.MISSING_RIGHT * (not goes_left[-1]) | nodes.MISSING_SEEN * bool(seen)
    return rule, pool.start_of(lane.column, np.flatnonzero(goes_left[:-1]))


def trees_of(run: Run, n_rounds: int, n_columns: int, step_unit: float, weight_unit: float) -> list[FlatTree]:
    n_margins = run.job.n_margins
    lanes = run.fold.lanes
    sizes = np.concatenate(run.tree_sizes)[: n_rounds * n_margins]
    grown = np.concatenate(run.grown)[: sizes.sum()]
    width = len(lanes) // n_margins
    column = np.where(grown["link"] >= 0, grown["column"], 0)
    columns = np.array([lane.column if lane else 0 for lane in lanes[:width]])
    cuts = np.array([lane.cuts if lane and lane.cuts is not None else np.full(BINS, np.nan) for lane in lanes[:width]])
    threshold = cuts[column, np.clip(grown["test"], 1, BINS - 1) - 1]
    rule = grown["rule"]
    detail = np.zeros(len(grown), np.int32)
    pool = SubsetPool()
    if len(tests := np.flatnonzero((grown["link"] >= 0) & np.isnan(threshold))):
        place = np.repeat(np.arange(len(sizes)) % n_margins * width, sizes)[tests] + column[tests]
        keys = list(zip(place.tolist(), grown["test"][tests].tolist(), rule[tests].tolist(), strict=True))
        found = {key: _subset(lanes[key[0]], *key[1:], pool) for key in dict.fromkeys(keys)}  # type: ignore[arg-type]
        rule[tests], detail[tests] = np.array([found[key] for key in keys]).T
    splits = Splits(columns[column], threshold, grown["link"], rule, detail, pool.details)
    return pooled_trees(
        splits, sizes, grown["n_rows"], grown["weight"] * weight_unit, grown["value"] * step_unit, n_columns
    )
