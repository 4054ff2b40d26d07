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

_READ_BUFFER = 1 << 16  # Bytes for each column. Without a buffer, pyarrow reads a row group's whole column at once.
_URI = re.compile(r"[a-z][a-z0-9+]+://|file:/")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"  # How a folder's name spells a missing value.


class Location(NamedTuple):
    filesystem: fs.FileSystem
    path: str


def locate(path: FilePath, filesystem: fs.FileSystem | None = None) -> Location:
    """Resolve a path or URI. A local path is made absolute, so that two can be compared."""
    path = os.fspath(path)
    if filesystem is None and _URI.match(path):
        filesystem, path = fs.FileSystem.from_uri(path)
    elif filesystem is None:
        filesystem = fs.LocalFileSystem()
    elif not isinstance(filesystem, fs.FileSystem):
        raise TypeError(
            f"filesystem must be a pyarrow.fs.FileSystem, not {type(filesystem).__name__}. Wrap one of fsspec's as "
            "pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem))."
        )
    while isinstance(filesystem, fs.SubTreeFileSystem):
        path = filesystem.base_path + path
        filesystem = filesystem.base_fs
    is_local = isinstance(filesystem, fs.LocalFileSystem)
    return Location(filesystem, Path(path).resolve().as_posix() if is_local else filesystem.normalize_path(path))


def local_destination(destination: FilePath, source: Location) -> str:
    """Return the destination's absolute path. It must be local, and outside the source."""
    text = os.fspath(destination)
    if _URI.match(text) and not text.startswith("file:"):
        raise ValueError(f"The destination, {text}, must be a local file. Copy it with pyarrow.fs.copy_files.")
    path = locate(destination).path
    if isinstance(source.filesystem, fs.LocalFileSystem) and Path(path).is_relative_to(source.path):
        raise ValueError(f"The destination, {text}, must be neither the source nor inside it.")
    return path


def _natural_order(path: str) -> tuple[list[Any], str]:
    """Return a sort key that compares digits as numbers, so that part.2 comes before part.10."""
    parts = re.split(r"([0-9]+)", path)  # Those at odd positions are the numbers.
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], path


def _partition_keys(path: str) -> dict[str, str | None]:
    """Read the folders named `key=value` (Hive partitioning) as text. Arrow's own reading would make 501 of 00501."""
    folders = path.split("/")[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): None if value == _NULL_KEY else unquote(value) for key, value in pairs}


class _File(NamedTuple):
    path: str
    schema: pa.Schema
    keys: dict[str, str | None]  # Its partition keys, except any that it also holds as columns, as Polars' files do.
    n_rows: int
    index_columns: list[str]  # The columns that pandas would make the index.
    int96_columns: list[str]  # The columns of Spark's timestamps.
    interval_columns: list[str]  # The columns of SQL's intervals, which Arrow leaves as bytes.


class Batch(NamedTuple):
    features: list[pa.Array]
    kept: list[pa.Array]
    n_rows: int


class Source:
    """A file, or the files under a folder in natural order. Subfolders named `key=value` add a column."""

    def __init__(self, location: Location) -> None:
        register_pandas_types()
        self._filesystem = location.filesystem
        paths = dataset.dataset(location.path, pa.schema([]), "parquet", location.filesystem).files
        if not paths:
            raise ValueError(f"There is no Parquet file in {location.path}.")
        self._files = [self._describe(path, location.path) for path in sorted(paths, key=_natural_order)]
        self.n_rows = sum(file.n_rows for file in self._files)

        keys = dict.fromkeys(key for file in self._files for key in file.keys)
        self._key_types = {key: key_type(file.keys.get(key) for file in self._files) for key in keys}
        stored_names = self._files[0].schema.names
        self.names = stored_names + [key for key in keys if key not in stored_names]
        self.index_columns = self._files[0].index_columns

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
            keys = _partition_keys(path.removeprefix(folder))
            pandas_index = (schema.pandas_metadata or {}).get("index_columns", ())
            return _File(
                path=path,
                schema=schema,
                keys={key: value for key, value in keys.items() if key not in schema.names},
                n_rows=reader.metadata.num_rows,
                index_columns=[name for name in pandas_index if isinstance(name, str)],  # A RangeIndex has no column.
                int96_columns=[column.path for column in columns if column.physical_type == "INT96"],
                interval_columns=[column.path for column in columns if column.converted_type == "INTERVAL"],
            )

    def require(self, names: list[str]) -> None:
        """Check that every file has each of these columns, once."""
        for file in self._files:
            absent = [name for name in names if name not in file.keys and file.schema.get_field_index(name) < 0]
            if absent:
                raise ValueError(f"{file.path} lacks, or repeats, the columns {examples(absent)}.")

    def int96_unit(self, names: list[str]) -> str:
        """Choose the unit in which to read these columns' INT96 timestamps.

        It is nanoseconds, unless some date is beyond their range, where Arrow would let it wrap round silently.
        """
        for file in self._files:
            columns = [name for name in names if name in file.int96_columns]
            if columns and self._overflows_nanoseconds(file.path, columns):
                return "us"
        return "ns"

    def _overflows_nanoseconds(self, path: str, columns: list[str]) -> bool:
        with self._open(path) as in_ns, self._open(path, coerce_int96_timestamp_unit="us") as in_us:
            batches = zip(in_ns.iter_batches(columns=columns), in_us.iter_batches(columns=columns), strict=True)
            return any(any(map(overflows, fine.columns, coarse.columns)) for fine, coarse in batches)

    def fields(self, names: list[str], int96_unit: str) -> list[pa.Field]:
        """Return these columns' fields, with types that hold every file's values."""

        def field_in(file: _File, name: str) -> pa.Field:
            if name in file.keys:
                return pa.field(name, self._key_types[name])
            field = file.schema.field(name)
            return field.with_type(pa.timestamp(int96_unit, field.type.tz)) if name in file.int96_columns else field

        return [common_field([field_in(file, name) for file in self._files]) for name in names]

    def batches(self, features: list[str], keep: list[str], n_rows: int, int96_unit: str) -> Iterator[Batch]:
        """Yield the rows of all the files in order, at most `n_rows` at a time.

        Text features are read as they are stored, as codes and a dictionary, so no row's string is built or hashed.
        """
        names = list(dict.fromkeys(features + keep))
        for file in self._files:
            keys = {name: pa.scalar(value, pa.string()) for name, value in file.keys.items() if name in names}
            stored = [name for name in names if name not in keys]
            text = [name for name in features if name in stored and is_text(file.schema.field(name).type)]
            with self._open(file.path, read_dictionary=text, coerce_int96_timestamp_unit=int96_unit) as reader:
                for batch in reader.iter_batches(n_rows, columns=stored):
                    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                    columns |= {name: pa.repeat(value, len(batch)) for name, value in keys.items()}
                    feature_columns = [
                        decoded_intervals(columns[name]) if name in file.interval_columns else columns[name]
                        for name in features
                    ]
                    yield Batch(feature_columns, [columns[name] for name in keep], len(batch))
