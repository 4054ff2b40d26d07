"""Fitting boosted trees to a Dask table that is not gathered."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from distributed import Future
from scipy import sparse

from jitree._progress import notices
from jitree.dask._boosting.learner import ClusterLearner
from jitree.dask._boosting.survey import Survey, Surveyor
from jitree.dask._boosting.table import FEWEST_MAX_ROWS, Partitions
from jitree.dask._census import Census
from jitree.dask._cluster import Partition, tree_reduction
from jitree.dask._job import Job
from jitree.dask._learning import has_weights, learn_sampler, partition_masses
from jitree.dask._samples import Sampler
from jitree.data.declared import column_position
from jitree.data.features import Feature, FeatureMap
from jitree.data.limits import refuse_above
from jitree.data.values import native
from jitree.estimators.boosting_base import (
    BoostedTrees,
    boost_with,
    boosting_learner,
    checked_loss,
    with_category_pairs,
)
from jitree.growing.boosting.learner import BoostingLearner
from jitree.growing.limits import row_count
from jitree.losses import CustomLoss, Loss

_MOST_ROWS = 2**31 - 1  # A model counts the rows of a node in 32 bits.


def _refuse_what_needs_one_table(booster: BoostedTrees, loss: Loss, census: Census) -> None:
    n_rows = sum(census.n_rows)
    refuse_above(n_rows, _MOST_ROWS, "rows")
    if loss.refits_leaves:
        what, remedy = f"loss={loss.name!r}, whose leaves are quantiles of their rows,", "Use loss='huber'"
    elif isinstance(loss, CustomLoss):
        what, remedy = "A function as loss, which is given all the rows at once,", "Use a named loss"
    elif booster.warm_start:
        what, remedy = "warm_start", "Turn it off"
    elif census.sample and sparse.issparse(census.sample.X):
        what, remedy = "A sparse table", "Make its chunks dense"
    else:
        return
    raise ValueError(
        f"{what} is not supported when boosted trees are fitted across a cluster. {remedy} or, if all {n_rows:,} rows "
        f"fit in memory, pass max_rows={n_rows}."
    )


def _offset_among(features: FeatureMap, offset: Hashable | None) -> int | None:
    """Return the offset's position among the features. The learner refuses one that is not among them."""
    if offset is None:
        return None
    inputs = features.inputs
    position = column_position("offset", offset, inputs.labels if inputs.named else None, inputs.n_columns)
    return next((index for index, feature in enumerate(features) if feature == Feature((position,))), None)


def _survey(surveyor: Surveyor, sampler_task: Future, partitions: Partitions) -> Survey:
    surveyor_task = partitions.job.share(surveyor, "surveyor")
    survey = tree_reduction(Survey.merged, partitions.tasks(Surveyor.survey, surveyor_task, sampler_task))
    return survey.compute(scheduler=partitions.job.client)


def _sizes_in_rows(booster: BoostedTrees, n_rows: int, n_drawn: int) -> dict[str, Any]:
    """Return those of the user's hyperparameters that depend on a number of rows, which must not be the pilot's."""
    sizes: dict[str, Any] = {}
    if booster.min_samples_leaf is not None:
        sizes["min_samples_leaf"] = row_count(native(booster.min_samples_leaf), min(n_rows, n_drawn))
    if isinstance(max_samples := native(booster.max_samples), int):
        sizes["max_samples"] = min(max_samples / n_rows, 1.0)
    return sizes


def _weighted_partitions(
    job: Job, parts: list[Partition], census: Census, sampler: Sampler, sampler_task: Future, max_rows: int | None
) -> Partitions:
    numbered = {number: part for number, part in enumerate(parts) if census.n_rows[number]}
    masses = partition_masses(job.client, sampler, sampler_task, numbered, census)
    n_rows = masses.astype(np.int64)
    return Partitions(job, numbered, n_rows, has_weights(sampler, numbered), max_rows)


def fit_booster(
    booster: BoostedTrees,
    job: Job,
    parts: list[Partition],
    census: Census,
    max_rows: int | None,
    default_max_rows: int,
) -> None:
    """Fit the booster on all the rows. No task gathers more than `max_rows` of them, or else the default."""
    loss = checked_loss(booster)
    _refuse_what_needs_one_table(booster, loss, census)
    with notices(booster.verbose):
        sampler = learn_sampler(booster, getattr(booster, "class_weight", None), job.client, parts, census)
        sampler_task = job.share(sampler, "sampler")
        partitions = _weighted_partitions(job, parts, census, sampler, sampler_task, max_rows)
        n_rows = int(partitions.n_rows.sum())
        default_max_rows = max(default_max_rows, FEWEST_MAX_ROWS)
        is_small = n_rows <= (max_rows or default_max_rows)  # Most of its rows are empty, or have no weight.
        share = 1.0 if is_small else min(max_rows or default_max_rows, default_max_rows) / n_rows
        surveyor = Surveyor(loss, _offset_among(sampler.features, booster.offset), share)
        survey = _survey(surveyor, sampler_task, partitions)
        survey.findings.report()

        pilot = with_category_pairs(booster, survey.pilot(sampler, share).with_copies_grouped(1))
        learner = boosting_learner(booster, pilot, ())  # It has screened the columns, and chosen any Huber's delta.
        if not is_small:
            assert isinstance(learner, BoostingLearner)
            sampler = replace(sampler, features=pilot.features)
            sizes_for = partial(_sizes_in_rows, booster)
            learner = ClusterLearner(pilot, learner, len(survey.uniform.y), sampler, partitions, sizes_for)
        boost_with(booster, pilot, learner)
