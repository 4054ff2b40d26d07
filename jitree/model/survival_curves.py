"""A survival forest's curves. A row's curve is that of its leafmates, weighted as for quantiles: see leafmates.py."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from jitree._progress import in_slices
from jitree.data.calendar import SECONDS_IN_DAY
from jitree.kernels.runtime.launch import launch
from jitree.kernels.survival import Curves, find_curves
from jitree.kernels.table.sorting import new_sorter
from jitree.model.fitted import FittedModel
from jitree.model.leafmates import leaf_numbers, member_rows, members_of_leaves, record_rows

_LAST_SHARE = 0.05  # Once only this share of the rows is left, a curve is mostly noise.


def curves(
    model: FittedModel, X: Any, times: np.ndarray, is_hazard: bool = False, skipped: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's survival, or else its cumulative hazard, at these times, shaped (rows, times).

    `skipped` marks, for each row and tree, those that are to have no say.
    """
    kept = model.leaf_rows
    assert kept is not None
    order = np.argsort(times)  # The kernel needs them ascending.
    n_members = len(kept["weights"])
    n_threads = model.n_threads
    starts = kept["starts"] if skipped is None else np.append(kept["starts"], kept["starts"][-1])  # an empty leaf
    mates, rows_per_launch = members_of_leaves(starts, kept["members"], len(model.trees), n_threads)
    fields = {"mates": mates, "targets": kept["targets"], "weights": kept["weights"], "times": times[order]}
    sizes = {"members": n_members}
    jobs = [Curves.with_scratch(sizes, sorter=new_sorter(n_members), **fields) for _ in range(n_threads)]
    answers = np.empty((X.shape[0], len(times)))
    for rows in in_slices(X.shape[0], rows_per_launch, "curves", "row", model.verbose):
        leaves = leaf_numbers(model, X[rows])
        if skipped is not None:
            leaves[skipped[rows]] = len(starts) - 2
        mates.leaves = leaves
        found = np.empty((len(leaves), len(times)))
        for job in jobs:
            job.is_hazard = is_hazard
            job.answers = found
        launch(find_curves, jobs, range(math.ceil(len(leaves) / mates.rows_per_task)), n_threads)
        answers[rows, order] = found
    return answers


def out_of_bag_survival(forest: FittedModel, X: Any, y: np.ndarray, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the curves of some `rows` of the training table, from the trees that did not draw them.

    Each tree lists only the rows that it drew, so neither a row's own time nor its group's is in its curve.
    """
    seeds, bootstrap, _ = forest.sampling
    assert bootstrap is not None
    # The rows are listed anew, since after a warm start the forest's own lists may have other times.
    kept = record_rows(None, forest, 0, X, y, bootstrap.weights)
    row_of_member = member_rows(y, bootstrap.weights)
    is_drawn = np.empty((len(rows), len(seeds)), bool)
    is_listed = np.empty((len(seeds), len(row_of_member)), bool)  # Every tree lists every member once.
    for tree, members in enumerate(kept["members"].reshape(is_listed.shape)):
        is_in_bag = bootstrap.counts(seeds[tree]) > 0
        is_drawn[:, tree] = is_in_bag[rows]
        is_listed[tree] = is_in_bag[row_of_member][members]
    places = np.flatnonzero(is_listed)
    in_bag = {"starts": places.searchsorted(kept["starts"]), "members": kept["members"][places]}
    return curves(replace(forest, leaf_rows=kept | in_bag), X[rows], times, skipped=is_drawn)


def horizon(y: np.ndarray) -> float:
    """Return the time up to which curves of these encoded targets are worth drawing."""
    return float(np.quantile(np.abs(y), 1 - _LAST_SHARE, method="higher"))


def axis_unit(model: FittedModel) -> tuple[float, str]:
    """Return what a chart divides the encoded times by, and what it calls them."""
    return (SECONDS_IN_DAY, "days") if model.target.times == "duration" else (1.0, "time")
