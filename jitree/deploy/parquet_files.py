"""Reading and writing Parquet in batches, in memory that does not grow with the file."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import dataset, parquet

from jitree.data.limits import examples

_READ_BUFFER = 1 << 16  # bytes for each column; without a buffer, pyarrow reads a row group's whole column at once
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class Source:
    """A file, or the files under a folder in the order of their paths. Subfolders named `key=value` add a column."""

    def __init__(self, path: Path) -> None:
        found = dataset.dataset(path.resolve(), format="parquet", partitioning="hive" if path.is_dir() else None)
        if not found.files:
            raise ValueError(f"There is no Parquet file in {path}.")
        self._partitions = {
            fragment.path: dataset.get_partition_keys(fragment.partition_expression)
            for fragment in found.get_fragments()
        }
        self._schemas, self.n_rows = {}, 0
        for file in sorted(self._partitions):
            with parquet.ParquetFile(file) as reader:
                keys = [found.schema.field(name) for name in self._partitions[file]]
                stored = reader.schema_arrow
                self._schemas[file] = pa.schema([*stored, *(key for key in keys if key.name not in stored.names)])
                self.n_rows += reader.metadata.num_rows
        self.names = [name for name in found.schema.names if not _PANDAS_INDEX.fullmatch(name)]

    def _require(self, names: list[str]) -> None:
        for file, schema in self._schemas.items():
            if absent := [name for name in names if schema.get_field_index(name) < 0]:
                raise ValueError(f"{file} lacks, or repeats, the columns {examples(absent)}.")

    def fields(self, names: list[str]) -> list[pa.Field]:
        """These columns, in types that hold every file's values."""
        self._require(names)
        schemas = [pa.schema([_widened(schema.field(name)) for name in names]) for schema in self._schemas.values()]
        return list(pa.unify_schemas(schemas, promote_options="permissive"))

    def batches(self, features: list[str], keep: list[str], n_rows: int) -> Iterator[dict[str, pa.Array]]:
        """Text is read as the file stores it, codes and a dictionary, so that no row's string is built or hashed."""
        names = list(dict.fromkeys(features + keep))
        self._require(names)
        for file, schema in self._schemas.items():
            keys = {name: value for name, value in self._partitions[file].items() if name in names}
            stored = [name for name in names if name not in keys]
            text = [name for name in features if name in stored and _is_text(schema.field(name).type)]
            with parquet.ParquetFile(file, read_dictionary=text, buffer_size=_READ_BUFFER, pre_buffer=False) as reader:
                for batch in reader.iter_batches(n_rows, columns=stored):
                    constant = {
                        name: pa.repeat(pa.scalar(value, schema.field(name).type), len(batch))
                        for name, value in keys.items()
                    }
                    yield dict(zip(batch.schema.names, batch.columns, strict=True)) | constant


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _widened(field: pa.Field) -> pa.Field:
    """A dictionary column's codes may be too narrow for the categories of several files together."""
    kind = field.type
    return (
        field.with_type(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
        if pa.types.is_dictionary(kind)
        else field
    )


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
        columns = [column.cast(field.type) for column, field in zip(columns, kept, strict=True)]
        columns += [pa.array(a) if each is None else each.take(a) for a, each in zip(answers, labels, strict=True)]
        writer.write_batch(pa.record_batch(columns, schema=schema))

    # Ids and probabilities seldom repeat, and trying a dictionary on them takes most of the time to write.
    repeating = [field.name for field in schema if field.type not in (pa.int64(), pa.float64())]
    with parquet.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
        yield write
