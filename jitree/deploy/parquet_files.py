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
    """Yield a function that writes one batch. An added column holds numbers, or codes of the labels beside its name."""
    labels = [None if classes is None else _labels(classes) for _, classes in added]
    new = [(name, pa.float64() if each is None else each.type) for (name, _), each in zip(added, labels, strict=True)]
    schema = pa.schema([*kept, *new])

    def write(columns: list[pa.Array], answers: list[np.ndarray]) -> None:
        columns = [_cast(column, field) for column, field in zip(columns, kept, strict=True)]
        columns += [pa.array(a) if each is None else each.take(a) for a, each in zip(answers, labels, strict=True)]
        writer.write_batch(pa.record_batch(columns, schema=schema))

    # Ids and probabilities seldom repeat, and trying a dictionary on them takes most of the time to write.
    repeating = [field.name for field in schema if field.type not in (pa.int64(), pa.float64())]
    with parquet.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
        yield write
