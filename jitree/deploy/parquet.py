"""`score_parquet`: predictions for a table that need not fit in memory.

The table is read, scored and written a batch at a time. A second thread does the reading and writing, so that they
overlap with the scoring.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from jitree._extras import extra
from jitree._hints import FilePath
from jitree._progress import progress
from jitree.data.cells import from_arrow
from jitree.data.findings import Findings
from jitree.data.limits import examples
from jitree.data.schema import Encoded, Schema
from jitree.model.fitted import FittedModel, ModelLike, fitted
from jitree.storage.atomic import replacing

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

    from jitree.deploy.parquet_source import Batch

# A column that scoring adds: its name and, if it holds class labels, all the labels that it may hold.
AddedColumn = tuple[str, np.ndarray | None]

_BATCH_ROWS = 1 << 17  # The most in a batch.
_BATCH_CELLS = 1 << 23  # The same for cells, so that a wide table, or a model of many classes, gets fewer rows.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")  # As pandas and Dask write one.


def score_parquet(
    model: ModelLike,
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
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.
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
        taken.intervals.reach(coverage)  # This refuses a bad coverage before any file is opened.

    location = locate(source, filesystem)
    destination = local_destination(destination, location)
    files = Source(location)
    features = _feature_columns(taken, files.names, files.index_columns, keep)
    added = _added_columns(taken, probabilities, coverage)
    _check_kept(keep, files.names, [name for name, _ in added])
    files.require(features + keep)
    int96_unit = files.int96_unit(features + keep)

    cells_per_row = len(features) + len(keep) + np.prod(taken.value_shape)
    rows_per_batch = int(np.clip(_BATCH_CELLS // cells_per_row, 1, _BATCH_ROWS))
    scorer = _BatchScorer(taken.quiet(), features, probabilities, coverage)
    with (
        replacing(destination) as file,
        writing(file, files.fields(keep, int96_unit), added) as write,
        progress(files.n_rows, "scoring", "row", taken.verbose) as advance,
    ):
        _score_batches(files.batches(features, keep, rows_per_batch, int96_unit), scorer, write, advance)
    scorer.findings.report()
    return files.n_rows


class _BatchScorer:
    """Computes the added columns of each batch, and collects what it could not read, to warn once at the end."""

    def __init__(self, model: FittedModel, features: list[str], probabilities: bool, coverage: float | None) -> None:
        self._model = model
        self._features = features
        self._probabilities = probabilities
        self._coverage = coverage
        self.findings = Findings()

    def score(self, batch: "Batch") -> list[np.ndarray]:
        """Return the columns in the order of `_added_columns`, with class labels as their codes."""
        model = self._model
        cells = map(from_arrow, batch.features, self._features)
        features, inputs = model.features.read_cells(cells, batch.n_rows, self.findings, model.n_threads)
        X = features.apply(inputs)
        columns = self._predictions(X)
        if self._coverage is not None:
            lower, upper = model.intervals.around(X, columns[0], self._coverage, model.n_threads).T
            columns += [lower, upper]
        return columns

    def _predictions(self, X: Encoded) -> list[np.ndarray]:
        model = self._model
        if model.classifies and not self._probabilities:
            return list(model.predicted_classes(X).T)
        values = model.values(X)
        columns = list(model.classes_from(values).T) if model.labels else []
        for output, n_values in enumerate(model.target.n_classes.tolist()):
            columns += [values[:, output, index] for index in range(n_values)]
        return columns


def _score_batches(
    batches: Iterator["Batch"], scorer: _BatchScorer, write: Callable[..., None], advance: Callable[[int], object]
) -> None:
    """Score each batch on this thread, while another writes the one before and reads the one after."""
    with ThreadPoolExecutor(1) as io_thread:
        pending_write = None
        pending_read = io_thread.submit(lambda: next(batches, None))
        while batch := pending_read.result():
            pending_read = io_thread.submit(lambda: next(batches, None))
            columns = scorer.score(batch)
            if pending_write:
                pending_write.result()
            pending_write = io_thread.submit(write, batch.kept, columns)
            advance(len(columns[0]))
        if pending_write:
            pending_write.result()


def _feature_columns(model: FittedModel, names: list[str], index_columns: list[str], keep: list[str]) -> list[str]:
    """Return the source's name for each column that the model reads."""
    schema = model.schema
    if schema.named:
        # Parquet stores every column label as text, so match by the names, and not by the original labels.
        text_schema = Schema(schema.n_columns, schema.names, schema.described, schema.underscored, schema.scales)
        return [names[position] for position in text_schema.positions([*names], model.name)]

    # Match by position. Leave out the kept columns, the index or both, if that leaves the right number.
    names = [name for name in names if not _UNNAMED_INDEX.fullmatch(name)]
    for excluded in ([], keep, index_columns, keep + index_columns):
        candidates = [name for name in names if name not in excluded]
        if len(candidates) == schema.n_columns:
            return [candidates[position] for position in schema.read_positions]
    raise ValueError(
        f"This {model.name} was fitted on an array of {schema.n_columns} columns, so the source's are matched by "
        f"position, but it has {len(names)} ({examples(names)}). List those that are not features in `keep`."
    )


def _added_columns(model: FittedModel, probabilities: bool, coverage: float | None) -> list[AddedColumn]:
    n_outputs = model.target.n_outputs
    classes = model.labels
    suffixes = [""] if n_outputs == 1 else [f"_{output}" for output in range(n_outputs)]
    added = [(f"prediction{suffix}", classes[output] if classes else None) for output, suffix in enumerate(suffixes)]
    if classes and probabilities:
        for suffix, labels in zip(suffixes, classes, strict=True):
            added += [(f"probability{suffix}_{label}", None) for label in labels]
    if model.finds_outliers:
        added.append(("score", None))
    if coverage is not None:
        added += [("lower", None), ("upper", None)]
    return added


def _check_kept(keep: list[str], names: list[str], added: list[str]) -> None:
    if absent := [name for name in keep if name not in names]:
        raise ValueError(f"keep names {examples(absent)}, but the source has only {examples(names, 20)}.")
    if repeated := [name for name, count in Counter(keep + added).items() if count > 1]:
        raise ValueError(f"The destination would have more than one column named {examples(repeated)}.")
