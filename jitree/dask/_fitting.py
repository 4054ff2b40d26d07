"""`fit`, and growing a forest's trees on a Dask cluster in one of two ways. Boosted trees are in `_boosting/`.

A table that fits in memory is sent whole to every worker, and each task grows a batch of trees. A larger Dask table is
never gathered: `_learning.py` learns its columns and classes from a census, and each task grows one tree on a sample
that `_samples.py` draws from all the partitions.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

import dask
import numpy as np
from distributed import Client, Future, get_client
from sklearn.base import is_classifier

from jitree._arguments import check_count
from jitree._hints import ArrayLike, TableLike
from jitree._progress import progress
from jitree.dask._boosting.fitting import fit_booster
from jitree.dask._boosting.table import FEWEST_MAX_ROWS
from jitree.dask._census import Census, outline, take_census
from jitree.dask._cluster import Partition, partitions, thread_total
from jitree.dask._job import Job
from jitree.dask._learning import learn_sampler, partition_masses
from jitree.dask._samples import Sampler, SampleRows, quotas
from jitree.data.declared import declared_types
from jitree.data.findings import Findings
from jitree.data.limits import MAX_ROWS, refuse_above
from jitree.data.schema import refuse_repeated
from jitree.estimators.base import adopt
from jitree.estimators.boosting_base import BoostedTrees, checked_loss
from jitree.estimators.forest_base import Forest, fit_with, forest_settings
from jitree.estimators.survival import RandomSurvivalForest
from jitree.growing.forest import ForestSettings, class_weight_of_table, grow_trees, refuse_overflow
from jitree.growing.limits import draw_count
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training
from jitree.model.bootstrap import Bootstrap
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel, Sampling
from jitree.model.flat_tree import FlatTree
from jitree.model.forgetting import without_unused_values

# The default limits on one tree's sample.
_MOST_ROWS = 250_000
_MOST_CELLS = 1 << 24  # rows times columns
# Each batch of trees ranks the table again, so few are best; but Dask needs over two a thread to share them evenly.
_BATCHES_PER_THREAD = 3
_SAMPLES_PER_THREAD = 2  # how many trees' samples may be on the cluster at once, for each of its threads
_NEED_ALL_ROWS = ("oob_score", "quantiles", "warm_start")  # the parameters that a fit on samples cannot serve

ForestOrBooster = TypeVar("ForestOrBooster", bound=Forest | BoostedTrees)


def fit(
    forest: ForestOrBooster,
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    max_rows: int | None = None,
    client: Client | None = None,
) -> ForestOrBooster:
    """Fit a forest or boosted trees on a Dask cluster.

    A table in memory gives the same model as its own ``fit``, to the bit. So does a Dask table of at most ``max_rows``
    rows, which is gathered. From a larger one, each tree of a forest draws its rows across all the partitions. Boosted
    trees choose their splits on such samples, and take their leaves' values and their size from all the rows.

    Parameters
    ----------
    forest : a jitree forest, or boosted trees
        It is fitted in place.
    X, y, sample_weight : as in ``fit``, or Dask collections
        Dask ones must have the same partitions.
    max_rows : int, optional
        The most rows that are gathered from a Dask table, or that a tree draws from it. The default is 250,000, or
        fewer for a table of over 67 columns; a forest's ``max_samples`` may ask for more. Boosted trees need at least
        1,000, and by default draw up to a million.
    client : distributed.Client, optional
        By default the current one.

    Returns
    -------
    forest
        The same estimator, fitted.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import jitree.dask
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> from distributed import Client
    >>> with Client(processes=False, dashboard_address=None):
    ...     forest = jitree.dask.fit(jitree.RandomForestClassifier(20), dd.from_pandas(X, 2), dd.from_pandas(y, 2))
    >>> len(forest.estimators_)
    20
    """
    _check_estimator(forest)
    check_count("max_rows", max_rows, least=FEWEST_MAX_ROWS if isinstance(forest, BoostedTrees) else 1)
    client = client or get_client()
    if dask.is_dask_collection(X):
        parts = _aligned_partitions(X, y, sample_weight)
        n_columns = _count_columns(forest, X)
        census = take_census(parts, n_columns, is_classifier(forest)).compute(scheduler=client)
        default_max_rows = _default_max_rows(n_columns)
        if sum(census.n_rows) > (max_rows or default_max_rows):
            fit_large = fit_booster if isinstance(forest, BoostedTrees) else _fit_on_samples
            with closing(Job(client)) as job:
                fit_large(forest, job, parts, census, max_rows, default_max_rows)  # type: ignore[arg-type]
            return forest
    elif max_rows is not None:
        raise ValueError("max_rows bounds the samples of a Dask table; for a table in memory, set max_samples.")
    if any(map(dask.is_dask_collection, (X, y, sample_weight))):
        X, y, sample_weight = dask.compute(X, y, sample_weight, scheduler=client, traverse=False)
    if isinstance(forest, BoostedTrees):
        forest.fit(X, y, sample_weight)
    else:
        fit_with(forest, X, y, sample_weight, partial(_grow_on_whole_table, client))
    return forest


def _check_estimator(estimator: Any) -> None:
    """Refuse another kind of model, or a mistake in its parameters, before any partition is read."""
    if isinstance(estimator, BoostedTrees):
        checked_loss(estimator)
    elif isinstance(estimator, RandomSurvivalForest):
        raise TypeError(
            "jitree.dask.fit does not take a RandomSurvivalForest, whose curves need all its rows. Use its fit."
        )
    elif isinstance(estimator, Forest):
        forest_settings(estimator)
    else:
        raise TypeError(
            f"jitree.dask.fit spreads the trees of a jitree forest or booster, and got {type(estimator).__name__}."
        )


def _count_columns(forest: Forest | BoostedTrees, X: Any) -> int:
    """Return the number of columns. A mistake in naming them is refused here, before any partition is read."""
    table = outline(X)
    refuse_repeated(table.labels or ())
    declared_types(forest.column_types, forest.categorical_features, table.labels, table.shape[1])
    return table.shape[1]


def _default_max_rows(n_columns: int) -> int:
    rows_within_cells = _MOST_CELLS // max(n_columns, 1)
    return max(min(_MOST_ROWS, rows_within_cells), 1)


def _aligned_partitions(X: Any, y: Any, sample_weight: Any) -> list[Partition]:
    X_parts = partitions(X)
    y_parts = _partitions_like(X, len(X_parts), y, "y")
    if sample_weight is None:
        weight_parts: list[Any] = [None] * len(X_parts)
    else:
        weight_parts = _partitions_like(X, len(X_parts), sample_weight, "sample_weight")
    return list(zip(X_parts, y_parts, weight_parts, strict=True))


def _partitions_like(X: Any, n_partitions: int, other: Any, name: str) -> list[Any]:
    """Return the partitions of y or the weights, which must be as many as X's. An array is rechunked to match X."""
    if not dask.is_dask_collection(other):
        raise TypeError(f"X is a Dask table, so {name} must be one too, not {type(other).__name__}.")
    if hasattr(X, "chunks") and hasattr(other, "chunks") and X.shape[0] == other.shape[0]:
        other = other.rechunk({0: X.chunks[0]})
    parts = partitions(other)
    if len(parts) != n_partitions:
        raise ValueError(f"X has {n_partitions} partitions and {name} has {len(parts)}. Take both from one Dask table.")
    return parts


def _for_workers(settings: ForestSettings) -> ForestSettings:
    """Return the settings for a task. It uses one thread, since the worker's other threads have tasks of their own."""
    return replace(settings, n_jobs=1, verbose=0)


def _collect_trees(
    job: Job, batches: Iterator[Future], n_trees: int, window: int, verbose: int | None
) -> list[FlatTree]:
    """Wait for the batches, `window` at a time and with a progress bar, and return their trees in order."""
    trees_of_batch: dict[int, list[FlatTree]] = {}
    with progress(n_trees, "growing", "tree", verbose) as advance:
        for batch, trees in job.finished(batches, window):
            trees_of_batch[batch] = trees
            advance(len(trees))
    return [tree for batch in sorted(trees_of_batch) for tree in trees_of_batch[batch]]


def _grow_on_whole_table(
    client: Client, training: Training, settings: ForestSettings, bootstrap: Bootstrap | None, seeds: np.ndarray
) -> list[FlatTree]:
    """Do as `grow_trees` does, on the cluster: send the table once, and grow a batch of the seeds in each task."""
    n_batches = min(len(seeds), _BATCHES_PER_THREAD * thread_total(client))
    batches = np.array_split(seeds, n_batches)
    with closing(Job(client)) as job:
        table = job.share((training, _for_workers(settings), bootstrap), "table")
        futures = job.map("grow", _grow_batch, [table] * n_batches, batches)
        return _collect_trees(job, iter(futures), len(seeds), n_batches, settings.verbose)


def _grow_batch(work: tuple[Training, ForestSettings, Bootstrap | None], seeds: np.ndarray) -> list[FlatTree]:
    """Grow a tree for each seed. This runs on a worker."""
    return grow_trees(*work, seeds)


def _fit_on_samples(
    forest: Forest, job: Job, parts: list[Partition], census: Census, max_rows: int | None, default_max_rows: int
) -> None:
    """Fit the forest without gathering the table."""
    settings = forest_settings(forest)
    # The forest's own `max_samples` may exceed the default limit on a tree's draws, but not one that the caller gave.
    most_draws = max_rows or (default_max_rows if forest.max_samples is None else None)
    _refuse_options_that_need_all_rows(forest, sum(census.n_rows))
    class_weight = class_weight_of_table(settings.class_weight, settings.bootstrap)
    sampler = learn_sampler(forest, class_weight, job.client, parts, census)
    sampler = replace(sampler, bootstrap=forest.bootstrap and forest.replace, balanced=settings.balances_samples)
    sampler_task = job.share(sampler, "sampler")

    # Empty partitions take no part. The others share the draws in proportion to their masses.
    numbered = {number: part for number, part in enumerate(parts) if census.n_rows[number]}
    masses = partition_masses(job.client, sampler, sampler_task, numbered, census)

    n_rows = sum(census.n_labelled)
    seeds = draw_seeds(forest.random_state, forest.n_estimators)
    n_draws = _draw_count(forest, n_rows, masses, most_draws)
    counts = np.array([quotas(masses, n_draws, seed) for seed in seeds.tolist()])
    trees = _grow_on_samples(job, settings, sampler_task, numbered, counts, seeds)
    refuse_overflow(np.array([np.abs(tree.leaves.value_amount).max() for tree in trees]), len(trees))
    model = FittedModel.averaging(
        sampler.features, sampler.target, Ensemble(trees), sampling=Sampling(seeds, None, n_rows)
    )
    adopt(forest, without_unused_values(model), n_rows_per_tree_=n_draws)


def _refuse_options_that_need_all_rows(forest: Forest, n_rows: int) -> None:
    for name in _NEED_ALL_ROWS:
        if getattr(forest, name, False):
            raise ValueError(
                f"{name} is not supported when each tree samples a Dask table. Turn it off or, if all {n_rows:,} rows "
                f"fit in memory, pass max_rows={n_rows}."
            )


def _draw_count(forest: Forest, n_rows: int, masses: np.ndarray, most_draws: int | None) -> int:
    """Return the number of rows that each tree draws."""
    # Unless rows are drawn with replacement, the total mass is the number of rows that have weight.
    n_units = None if forest.replace else int(masses.sum())
    n_asked = draw_count(forest.max_samples, n_rows, forest.replace, n_units)
    n_wanted = n_asked if forest.bootstrap else int(masses.sum())
    n_draws = min(n_wanted, most_draws or n_asked)
    refuse_above(n_draws, MAX_ROWS, "rows", "A tree's sample")
    return n_draws


def _grow_on_samples(
    job: Job,
    settings: ForestSettings,
    sampler: Future,
    parts: dict[int, Partition],
    counts: np.ndarray,
    seeds: np.ndarray,
) -> list[FlatTree]:
    """Grow a tree for each seed. `counts[tree, partition]` is how many rows that tree draws from that partition."""
    pool_tasks = [
        dask.delayed(Sampler.pool)(sampler, *part, number, seeds, own_counts)
        for (number, part), own_counts in zip(parts.items(), counts.T, strict=True)
    ]
    pools = job.start(pool_tasks)
    _report_findings(job, pools)
    futures = _submit_trees(job, _for_workers(settings), sampler, pools, counts, seeds)
    window = _SAMPLES_PER_THREAD * thread_total(job.client)
    return _collect_trees(job, futures, len(seeds), window, settings.verbose)


def _report_findings(job: Job, pools: list[Future]) -> None:
    """Warn once of the cells that any partition treated as missing."""
    futures = job.map("findings", attrgetter("findings"), pools)
    Findings.merged(job.client.gather(futures)).report()


def _submit_trees(
    job: Job,
    settings: ForestSettings,
    sampler: Future,
    pools: list[Future],
    counts: np.ndarray,
    seeds: np.ndarray,
) -> Iterator[Future]:
    """Yield a future for each tree. Each is submitted on demand, so the cluster holds only a few samples at a time."""
    for tree, seed in enumerate(seeds.tolist()):
        sources = [pool for pool, count in zip(pools, counts[tree], strict=True) if count]
        samplers = [sampler] * len(sources)
        pieces = job.map("piece", Sampler.piece, samplers, sources, tree=tree)
        yield job.submit("grow", _grow_sample, settings, sampler, seed, *pieces)


def _grow_sample(settings: ForestSettings, sampler: Sampler, seed: int, *pieces: SampleRows) -> list[FlatTree]:
    """Grow one tree on all the rows of its sample, and return it as a batch of one. This runs on a worker."""
    return grow_trees(sampler.training(list(pieces)), settings, None, np.array([seed], np.int64))
