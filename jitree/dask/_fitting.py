"""Growing a forest's trees on a cluster: from a table in memory, or each from a sample of a Dask table."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, futures_of, get_client
from sklearn.base import is_classifier

from jitree._arguments import check_count
from jitree._hints import ArrayLike, TableLike
from jitree._progress import progress
from jitree.dask._census import Census, CensusTaker
from jitree.dask._cluster import cancelling, finished, new_key, partitions, shared, thread_total
from jitree.dask._samples import Sampler, SampleRows, quotas, weights_of_classes
from jitree.data.features import choose_features
from jitree.data.limits import MAX_ROWS, refuse_above
from jitree.estimators.base import adopt
from jitree.estimators.forest_base import AnyForest, Forest, fit_with, forest_settings
from jitree.growing.forest import ForestSettings, class_weight_of_table, grow_trees
from jitree.growing.limits import draw_count
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training
from jitree.model.bootstrap import Bootstrap
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel, Sampling
from jitree.model.flat_tree import FlatTree

_MOST_ROWS, _MOST_CELLS = 250_000, 1 << 24  # in one tree's sample, unless the user says otherwise
# Each batch ranks the table again, so few are best; but with over two for each thread, Dask deals them out evenly.
_BATCHES_PER_THREAD = 3
_NEED_ALL_ROWS = ("oob_score", "quantiles", "warm_start")


def fit(
    forest: AnyForest,
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    max_rows: int | None = None,
    client: Client | None = None,
) -> AnyForest:
    """Fit a forest on a Dask cluster.

    A table in memory gives the same forest as ``forest.fit``, to the bit. So does a Dask table of at most ``max_rows``
    rows, which is gathered. From a larger one, each tree draws its rows across all the partitions.

    Parameters
    ----------
    forest : a jitree forest
        It is fitted in place.
    X, y, sample_weight : as in ``fit``, or Dask collections
        Dask ones must have the same partitions.
    max_rows : int, optional
        The most rows that a tree draws from a Dask table. The default is 250,000, or fewer for a table of over 67
        columns; a forest's ``max_samples`` may ask for more.
    client : distributed.Client, optional
        By default the current one.

    Returns
    -------
    forest
        The same forest, fitted.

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
    if not isinstance(forest, Forest):
        raise TypeError(f"jitree.dask.fit spreads the trees of a jitree forest, and got {type(forest).__name__}.")
    settings = forest_settings(forest)
    check_count("max_rows", max_rows, least=1)
    client = client or get_client()
    if dask.is_dask_collection(X):
        parts = _aligned_partitions(X, y, sample_weight)
        taker = CensusTaker(X, y, forest.categorical_features, is_classifier(forest))
        census = taker.census(parts).compute(scheduler=client)
        bound = max_rows or max(min(_MOST_ROWS, _MOST_CELLS // max(taker.n_columns, 1)), 1)
        if sum(census.n_rows) > bound:
            most_draws = bound if max_rows or forest.max_samples is None else None
            return _fit_on_samples(forest, settings, client, parts, taker, census, most_draws)
    elif max_rows is not None:
        raise ValueError("max_rows bounds the samples of a Dask table; for a table in memory, set max_samples.")
    if any(map(dask.is_dask_collection, (X, y, sample_weight))):
        X, y, sample_weight = dask.compute(X, y, sample_weight, scheduler=client, traverse=False)
    return fit_with(forest, X, y, sample_weight, partial(_spread, client))


def _aligned_partitions(X: Any, y: Any, sample_weight: Any) -> list[tuple[Any, Any, Any]]:
    columns = [partitions(X)]
    for name, other in ("y", y), ("sample_weight", sample_weight):
        if other is None and name != "y":
            columns.append([None] * len(columns[0]))
            continue
        if not dask.is_dask_collection(other):
            raise TypeError(f"X is a Dask table, so {name} must be one too, not {type(other).__name__}.")
        if hasattr(X, "chunks") and hasattr(other, "chunks") and X.shape[0] == other.shape[0]:
            other = other.rechunk({0: X.chunks[0]})
        columns.append(partitions(other))
        if len(columns[-1]) != len(columns[0]):
            raise ValueError(
                f"X has {len(columns[0])} partitions and {name} has {len(columns[-1])}. Take both from one Dask table."
            )
    return list(zip(*columns, strict=True))


def _for_workers(settings: ForestSettings) -> ForestSettings:
    """A task uses one thread, since the worker's others have tasks of their own."""
    return replace(settings, n_jobs=1, verbose=0)


def _collect(
    client: Client, batches: Iterator[Future], n_trees: int, window: int, verbose: int | None
) -> list[FlatTree]:
    grown: dict[int, list[FlatTree]] = {}
    with (
        progress(n_trees, "growing", "tree", verbose) as advance,
        closing(finished(client, batches, window)) as results,
    ):
        for position, trees in results:
            grown[position] = trees
            advance(len(trees))
    return [tree for position in sorted(grown) for tree in grown[position]]


def _grow_batch(work: tuple[Training, ForestSettings, Bootstrap | None], seeds: np.ndarray) -> list[FlatTree]:
    return grow_trees(*work, seeds)


def _spread(
    client: Client, training: Training, settings: ForestSettings, bootstrap: Bootstrap | None, seeds: np.ndarray
) -> list[FlatTree]:
    batches = np.array_split(seeds, min(len(seeds), _BATCHES_PER_THREAD * thread_total(client)))
    with cancelling(client, futures_of(shared((training, _for_workers(settings), bootstrap), "table", client))) as (
        work,
    ):
        key = new_key("grow")
        keys = [(key, number) for number in range(len(batches))]
        futures = client.map(_grow_batch, [work] * len(batches), batches, key=keys)
        return _collect(client, iter(futures), len(seeds), len(futures), settings.verbose)


def _grow_sample(settings: ForestSettings, sampler: Sampler, seed: int, *pieces: SampleRows) -> list[FlatTree]:
    return grow_trees(sampler.training(list(pieces)), settings, None, np.array([seed], np.int64))


def _draw_count(forest: Forest, n_rows: int, masses: np.ndarray, most_draws: int | None) -> int:
    n_units = None if forest.replace else int(masses.sum())  # the rows that have weight
    n_draws = draw_count(forest.max_samples, n_rows, forest.replace, n_units)
    n_draws = min(n_draws if forest.bootstrap else int(masses.sum()), most_draws or n_draws)
    refuse_above(n_draws, MAX_ROWS, "rows", "A tree's sample")
    return n_draws


def _fit_on_samples(
    forest: AnyForest,
    settings: ForestSettings,
    client: Client,
    parts: list[tuple],
    taker: CensusTaker,
    census: Census,
    most_draws: int | None,
) -> AnyForest:
    n_rows = sum(census.n_rows)
    for name in _NEED_ALL_ROWS:
        if getattr(forest, name, False):
            raise ValueError(
                f"{name} is not supported when each tree samples a Dask table. Turn it off or, if all {n_rows:,} rows "
                f"fit in memory, pass max_rows={n_rows}."
            )
    features = choose_features(taker.schema(census))
    target = taker.target(census)
    by_class = weights_of_classes(class_weight_of_table(settings.class_weight, settings.bootstrap), target, census)
    sampler = shared(
        Sampler(features, target, by_class, forest.bootstrap and forest.replace, settings.balances_samples),
        "sampler",
        client,
    )
    parts = [part for part, count in zip(parts, census.n_rows, strict=True) if count]
    masses = np.array([count for count in census.n_rows if count], np.float64)
    if by_class or parts[0][2] is not None:
        weighing = [dask.delayed(Sampler.mass)(sampler, y, weights) for _, y, weights in parts]
        masses = np.array(dask.compute(*weighing, scheduler=client))
    if not masses.any():
        raise ValueError("sample_weight gives every row a weight of zero; at least one must be positive.")

    seeds = draw_seeds(forest.random_state, forest.n_estimators)
    n_draws = _draw_count(forest, n_rows, masses, most_draws)
    counts = np.array([quotas(masses, n_draws, seed) for seed in seeds.tolist()])  # (trees, partitions)
    used = np.flatnonzero(counts.any(axis=0)).tolist()
    drawing = [dask.delayed(Sampler.pool)(sampler, *parts[number], number, seeds, counts[:, number]) for number in used]
    with cancelling(client, client.compute(drawing) + futures_of(sampler)) as (*pools, sent):
        trees = _sampled_trees(client, _for_workers(settings), sent, pools, counts[:, used], seeds)
        grown = _collect(client, trees, len(seeds), 2 * thread_total(client), settings.verbose)
    model = FittedModel.averaging(features, target, Ensemble(grown), sampling=Sampling(seeds, None, n_rows))
    return adopt(forest, model, n_rows_per_tree_=n_draws)


def _sampled_trees(
    client: Client,
    settings: ForestSettings,
    sampler: Future,
    pools: list[Future],
    counts: np.ndarray,
    seeds: np.ndarray,
) -> Iterator[Future]:
    """Submitted one by one as they are wanted, so that the cluster holds only a few trees' samples at a time."""
    for tree, seed in enumerate(seeds.tolist()):
        sources = [pool for pool, count in zip(pools, counts[tree], strict=True) if count]
        pieces = client.map(
            Sampler.piece, [sampler] * len(sources), sources, key=new_key("piece"), pure=False, tree=tree
        )
        yield client.submit(_grow_sample, settings, sampler, seed, *pieces, key=new_key("grow"))
