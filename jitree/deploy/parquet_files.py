"""Writing Parquet in batches, in memory that does not grow with the file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from jitree.data.limits import examples


def _cast(column: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return column.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise ValueError(f"The kept column {field.name!r} differs in type between files: {error}") from None


def _labels(classes: np.ndarray) -> pa.Array:
    try:
        return pa.array(classes)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        raise ValueError(f"A Parquet column cannot hold the class labels {examples(classes)}.") from None


@contextmanager
def writing(
    file: BinaryIO, kept: list[pa.Field], added: list[tuple[str, np.ndarray | None]]
) -> Iterator[Callable[[list[pa.Array], list[np.ndarray]], None]]:
    """Yield a function that writes one batch, given its kept columns and its added ones.

    `added` has each added column's name and class labels. A column with labels is given as codes, and one without as
    numbers.
    """
    all_labels = [None if classes is None else _labels(classes) for _, classes in added]
    added_fields = [
        pa.field(name, pa.float64() if labels is None else labels.type)
        for (name, _), labels in zip(added, all_labels, strict=True)
    ]
    schema = pa.schema([*kept, *added_fields])

    def write(kept_columns: list[pa.Array], added_columns: list[np.ndarray]) -> None:
        columns = [_cast(column, field) for column, field in zip(kept_columns, kept, strict=True)]
        for column, labels in zip(added_columns, all_labels, strict=True):
            columns.append(pa.array(column) if labels is None else labels.take(column))
        writer.write_batch(pa.record_batch(columns, schema=schema))

    # Ids and probabilities seldom repeat, and trying dictionary encoding on them takes most of the writing time.
    repeating = [field.name for field in schema if field.type not in (pa.int64(), pa.float64())]
    with parquet.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
        yield write
