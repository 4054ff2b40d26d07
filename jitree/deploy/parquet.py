"""`score_parquet`: predictions for a table that need not fit in memory."""

import re
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from jitree._extras import extra
from jitree._hints import FilePath
from jitree._progress import progress
from jitree.data.cells import from_arrow
from jitree.data.column import Unseen
from jitree.data.limits import examples
from jitree.data.schema import Encoded, Schema, warn_of_unseen
from jitree.model.fitted import Estimator, FittedModel, fitted
from jitree.storage.atomic import replacing

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

_BATCH_ROWS = 1 << 17
_BATCH_CELLS = 1 << 23  # so that a wide table, or many classes, get fewer rows at a time
_UNSEEN_KEPT = 10  # for each column; more than the warning shows
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def score_parquet(
    model: Estimator,
    source: FilePath,
    destination: FilePath,
    keep: str | Iterable[str] = (),
    *,
    probabilities: bool = False,
    coverage: float | None = None,
    filesystem: "FileSystem | None" = None,
) -> int:
    """Score a Parquet file, or a folder of them, a batch at a time. It needs the ``parquet`` extra.

    The model's ``n_jobs`` and ``verbose`` decide the threads and the progress bar.

    Parameters
    ----------
    model : a fitted jitree model
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.
    source : path or URI
        A file, or a folder, whose subfolders named ``key=value`` add a column. Arrow resolves a URI.
    destination : path
        One local Parquet file, which appears only when it is whole. It has the source's rows in their order, with the
        kept columns and ``prediction``; for an `IsolationForest` also ``score``, which is its ``score_samples``.
    keep : str or list of str, default=()
        Columns of the source to copy, such as an id.
    probabilities : bool, default=False
        Also write ``probability_<class>`` for each class.
    coverage : float, optional
        Also write ``lower`` and ``upper``, as a calibrated regressor's ``predict_interval`` gives them.
    filesystem : pyarrow.fs.FileSystem, optional
        The file system that ``source`` is a path in.

    Returns
    -------
    int
        The number of rows.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> X.to_parquet("days.parquet")
    >>> jitree.score_parquet(forest, "days.parquet", "scored.parquet", keep="outlook", probabilities=True)
    14
    """
    with extra("parquet"):
        from jitree.deploy.parquet_files import writing
        from jitree.deploy.parquet_source import Source, local_destination, locate

    taken = fitted(model, "score_parquet")
    keep = [keep] if isinstance(keep, str) else list(keep)
    if probabilities and not taken.classifies:
        raise ValueError(f"probabilities=True needs a classifier, not a {taken.name}.")
    if coverage is not None:
        taken.intervals.reach(coverage)
    place = locate(source, filesystem)
    destination = local_destination(destination, place)
    files = Source(place)
    features = _features(taken, files.names, files.row_labels, keep)
    added = _added_columns(taken, probabilities) + [("lower", None), ("upper", None)] * (coverage is not None)
    _check_kept(keep, files.names, [name for name, _ in added])
    files.require(features + keep)
    unit = files.int96_unit(features + keep)

    n_rows = int(np.clip(_BATCH_CELLS // (len(features) + len(keep) + np.prod(taken.value_shape)), 1, _BATCH_ROWS))
    unseen: Unseen = {}
    with (
        replacing(destination) as file,
        writing(file, files.fields(keep, unit), added) as write,
        progress(files.n_rows, "scoring", "row", taken.verbose) as advance,
        ThreadPoolExecutor(1) as helper,  # writes the last batch and reads the next while this one is scored
    ):
        batches = files.batches(features, keep, n_rows, unit)
        written = None
        coming = helper.submit(lambda: next(batches, None))
        while batch := coming.result():
            coming = helper.submit(lambda: next(batches, None))
            X = taken.features.apply(taken.schema.encode_cells(map(from_arrow, batch.features, features), unseen))
            unseen = {name: list(dict.fromkeys(values))[:_UNSEEN_KEPT] for name, values in unseen.items()}
            answers = _answers(taken.quiet(), X, probabilities)
            if coverage is not None:
                answers += list(taken.intervals.around(X, answers[0], coverage, taken.n_threads).T)
            if written:
                written.result()
            written = helper.submit(write, batch.kept, answers)
            advance(X.shape[0])
        if written:
            written.result()
    warn_of_unseen(unseen)
    return files.n_rows


def _features(model: FittedModel, names: list[str], index: list[str], keep: list[str]) -> list[str]:
    """The file's name for each of the model's columns."""
    schema = model.schema
    owner = model.name
    if schema.named:  # Parquet spells every label as text
        spelt = Schema(schema.n_columns, schema.names, underscored=schema.underscored)
        return [names[position] for position in spelt.positions([*names], owner)]
    names = [name for name in names if not _UNNAMED_INDEX.fullmatch(name)]
    for others in ([], keep, index, keep + index):
        if len(candidates := [name for name in names if name not in others]) == schema.n_columns:
            return candidates
    raise ValueError(
        f"This {owner} was fitted on an array of {schema.n_columns} columns, so the source's are matched by position, "
        f"but it has {len(names)} ({examples(names)}). List those that are not features in `keep`."
    )


def _added_columns(model: FittedModel, probabilities: bool) -> list[tuple[str, np.ndarray | None]]:
    """Each new column's name and, if it holds class labels, all of them."""
    n_outputs = model.target.n_outputs
    classes = model.labels
    suffixes = [""] if n_outputs == 1 else [f"_{output}" for output in range(n_outputs)]
    added = [(f"prediction{suffix}", classes[output] if classes else None) for output, suffix in enumerate(suffixes)]
    for suffix, labels in zip(suffixes, classes, strict=True) if classes and probabilities else ():
        added += [(f"probability{suffix}_{label}", None) for label in labels]
    if model.finds_outliers:
        added.append(("score", None))
    return added


def _answers(model: FittedModel, X: Encoded, probabilities: bool) -> list[np.ndarray]:
    """The new columns, with class labels as their codes."""
    if model.classifies and not probabilities:
        return list(model.predicted_classes(X).T)
    values = model.values(X)
    codes = list(model.classes_from(values).T) if model.labels else []
    n_values = model.target.n_classes.tolist()
    return codes + [values[:, output, index] for output, count in enumerate(n_values) for index in range(count)]


def _check_kept(keep: list[str], names: list[str], added: list[str]) -> None:
    if absent := [name for name in keep if name not in names]:
        raise ValueError(f"keep names {examples(absent)}, but the source has only {examples(names, 20)}.")
    if repeated := [name for name, count in Counter(keep + added).items() if count > 1]:
        raise ValueError(f"The destination would have more than one column named {examples(repeated)}.")
