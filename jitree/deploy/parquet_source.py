"""Finding Parquet files and reading them in batches, in memory that does not grow with them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import dataset, fs, parquet

from jitree._hints import FilePath
from jitree.data.arrow_types import register_pandas_types
from jitree.data.limits import examples
from jitree.deploy.parquet_types import common_field, decoded_intervals, is_text, key_type, overflows

_READ_BUFFER = 1 << 16  # bytes for each column; without a buffer, pyarrow reads a row group's whole column at once
_URI = re.compile(r"[a-z][a-z0-9+]+://|file:/")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


class Location(NamedTuple):
    filesystem: fs.FileSystem
    path: str


def locate(path: FilePath, filesystem: fs.FileSystem | None = None) -> Location:
    """Where a path or URI leads. A local path comes back absolute, so that two can be compared."""
    path = os.fspath(path)
    if filesystem is None:
        filesystem, path = fs.FileSystem.from_uri(path) if _URI.match(path) else (fs.LocalFileSystem(), path)
    elif not isinstance(filesystem, fs.FileSystem):
        raise TypeError(
            f"filesystem must be a pyarrow.fs.FileSystem, not {type(filesystem).__name__}. Wrap one of fsspec's as "
            "pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem))."
        )
    while isinstance(filesystem, fs.SubTreeFileSystem):
        filesystem, path = filesystem.base_fs, filesystem.base_path + path
    is_local = isinstance(filesystem, fs.LocalFileSystem)
    return Location(filesystem, Path(path).resolve().as_posix() if is_local else filesystem.normalize_path(path))


def local_destination(destination: FilePath, source: Location) -> str:
    if _URI.match(text := os.fspath(destination)) and not text.startswith("file:"):
        raise ValueError(f"The destination, {text}, must be a local file. Copy it with pyarrow.fs.copy_files.")
    path = locate(destination).path
    if isinstance(source.filesystem, fs.LocalFileSystem) and Path(path).is_relative_to(source.path):
        raise ValueError(f"The destination, {text}, must be neither the source nor inside it.")
    return path


def _natural_order(path: str) -> tuple[list[Any], str]:
    """part.2 before part.10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", path))], path


def _keys(path: str) -> dict[str, str | None]:
    """The folders named `key=value`, as text. Arrow's own reading would make 501 of 00501."""
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == _NULL_KEY else unquote(value) for key, value in pairs}


class _File(NamedTuple):
    path: str
    schema: pa.Schema
    keys: dict[str, str | None]  # those that the file does not hold itself, as Polars' files do
    n_rows: int
    row_labels: list[str]  # the columns that pandas would make the index
    int96: list[str]  # the columns of Spark's timestamps
    intervals: list[str]  # the columns of SQL's intervals, which Arrow leaves as bytes


class Batch(NamedTuple):
    features: list[pa.Array]
    kept: list[pa.Array]


class Source:
    """A file, or the files under a folder in natural order. Subfolders named `key=value` add a column."""

    def __init__(self, place: Location) -> None:
        register_pandas_types()
        self._filesystem = place.filesystem
        found = dataset.dataset(place.path, pa.schema([]), "parquet", place.filesystem).files
        if not found:
            raise ValueError(f"There is no Parquet file in {place.path}.")
        self._files = [self._describe(path, place.path) for path in sorted(found, key=_natural_order)]
        self.n_rows = sum(file.n_rows for file in self._files)
        keys = dict.fromkeys(key for file in self._files for key in file.keys)
        self._key_types = {key: key_type(file.keys.get(key) for file in self._files) for key in keys}
        stored = self._files[0].schema.names
        self.names = stored + [key for key in keys if key not in stored]
        self.row_labels = self._files[0].row_labels

    def _open(self, path: str, **options: Any) -> parquet.ParquetFile:
        try:
            return parquet.ParquetFile(
                path, filesystem=self._filesystem, buffer_size=_READ_BUFFER, pre_buffer=False, **options
            )
        except pa.ArrowInvalid as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None

    def _describe(self, path: str, folder: str) -> _File:
        with self._open(path) as reader:
            schema = reader.schema_arrow
            columns = list(reader.schema)
            return _File(
                path,
                schema,
                {key: value for key, value in _keys(path.removeprefix(folder)).items() if key not in schema.names},
                reader.metadata.num_rows,
                [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)],
                [column.path for column in columns if column.physical_type == "INT96"],
                [column.path for column in columns if column.converted_type == "INTERVAL"],
            )

    def require(self, names: list[str]) -> None:
        for file in self._files:
            if absent := [name for name in names if name not in file.keys and file.schema.get_field_index(name) < 0]:
                raise ValueError(f"{file.path} lacks, or repeats, the columns {examples(absent)}.")

    def int96_unit(self, names: list[str]) -> str:
        """Nanoseconds, unless a date in these columns is beyond their range, where Arrow would wrap it silently."""
        for file in self._files:
            if not (columns := [name for name in names if name in file.int96]):
                continue
            with self._open(file.path) as fine, self._open(file.path, coerce_int96_timestamp_unit="us") as coarse:
                readings = zip(fine.iter_batches(columns=columns), coarse.iter_batches(columns=columns), strict=True)
                if any(any(map(overflows, one.columns, other.columns)) for one, other in readings):
                    return "us"
        return "ns"

    def fields(self, names: list[str], int96_unit: str) -> list[pa.Field]:
        """These columns, in types that hold every file's values."""

        def field(file: _File, name: str) -> pa.Field:
            if name in file.keys:
                return pa.field(name, self._key_types[name])
            stored = file.schema.field(name)
            return stored.with_type(pa.timestamp(int96_unit, stored.type.tz)) if name in file.int96 else stored

        return [common_field([field(file, name) for file in self._files]) for name in names]

    def batches(self, features: list[str], keep: list[str], n_rows: int, int96_unit: str) -> Iterator[Batch]:
        """Text is read as the file stores it, codes and a dictionary, so that no row's string is built or hashed."""
        names = list(dict.fromkeys(features + keep))
        for file in self._files:
            keys = {name: pa.scalar(value, pa.string()) for name, value in file.keys.items() if name in names}
            stored = [name for name in names if name not in keys]
            text = [name for name in features if name in stored and is_text(file.schema.field(name).type)]
            with self._open(file.path, read_dictionary=text, coerce_int96_timestamp_unit=int96_unit) as reader:
                for batch in reader.iter_batches(n_rows, columns=stored):
                    read = dict(zip(batch.schema.names, batch.columns, strict=True))
                    read |= {name: pa.repeat(value, len(batch)) for name, value in keys.items()}
                    yield Batch(
                        [decoded_intervals(read[name]) if name in file.intervals else read[name] for name in features],
                        [read[name] for name in keep],
                    )
