"""`ForeignSchema`: the columns of an imported model, which reads a table as its own library does.

Every reader of tables goes through a schema, so `predict`, one row, Parquet, Dask and the explaining tools all follow
these conventions, and other models pay nothing for them. SQL and ONNX apply them to each input that they read.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._cached import cached_property
from jitree.data.cells import Cells
from jitree.data.column import Column
from jitree.data.findings import Findings
from jitree.data.limits import MAX_STORED_VALUES, examples, refuse_above
from jitree.data.schema import Encoded, Schema
from jitree.data.table import Table
from jitree.data.values import DAMAGE, from_plain, to_plain

OTHER_CODE = -1  # It stands for every number that is out of a column's range of codes.


class Library(NamedTuple):
    """How a library reads its input."""

    absent_is_missing: bool  # An entry that a sparse matrix does not store is missing, and not 0.
    rounds_integer_arrays: bool  # An array of integers is rounded to float32, though a frame of them is not.
    rounds_codes: bool  # A code is rounded to float32 before it loses its fraction.
    lowest_code: float  # The lowest number that is read as the code 0.


LIBRARIES = {
    # Half of the smallest float32 still rounds to 0.
    "xgboost": Library(True, rounds_integer_arrays=False, rounds_codes=True, lowest_code=-(2.0**-150)),
    "lightgbm": Library(False, rounds_integer_arrays=True, rounds_codes=False, lowest_code=-1 + 2.0**-53),
}


class Conventions(NamedTuple):
    """What one imported model needs in order to read a table. Columns are given by their ascending positions."""

    library: str  # A key of `LIBRARIES`.
    tested: tuple[int, ...] = ()  # The columns that the trees test.
    # The columns whose categories have no names. Their cells are numbers, which lose any fraction and are then codes.
    code_columns: tuple[int, ...] = ()
    sentinel: float | None = None  # A float32. Whatever rounds to it is a missing value.


class ForeignSchema(Schema):
    """A schema that reads the cells as plain numbers or named categories, and then applies the `conventions`."""

    def __init__(self, schema: Schema, conventions: Conventions) -> None:
        super().__init__(
            schema.n_columns, schema.labels if schema.named else None, schema.described, schema.underscored
        )
        self.conventions = conventions
        self.library = LIBRARIES[conventions.library]
        self._schema = schema
        self._changes_values = bool(conventions.code_columns) or conventions.sentinel is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return ForeignSchema, (self._schema, self.conventions)

    def with_columns(self, columns: Sequence[Column]) -> "ForeignSchema":
        return ForeignSchema(self._schema.with_columns(columns), self.conventions)

    def also_testing(self, columns: Iterable[int]) -> "ForeignSchema":
        """Return the schema of a model that has gained trees, which test these columns."""
        tested = tuple(sorted({*self.conventions.tested, *map(int, columns)}))
        return ForeignSchema(self._schema, self.conventions._replace(tested=tested))

    def is_missing(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the numbers that are NaN or the sentinel."""
        return np.isnan(values) | (_as_float32(values) == self.conventions.sentinel)

    @cached_property
    def _reader(self) -> Schema:
        """The schema of the cells as they come, in which a column of codes is one of numbers."""
        code_columns = set(self.conventions.code_columns)
        named = {position: column for position, column in self.described.items() if position not in code_columns}
        return Schema(self.n_columns, self.labels if self.named else None, named, self.underscored)

    @cached_property
    def highest_codes(self) -> dict[int, float]:
        """For each column of codes, the highest number that is truncated. Any higher one is `OTHER_CODE`.

        No tree tells a column's last code from `OTHER_CODE`, so it does not matter where in that code the range ends.
        """
        columns = self.conventions.code_columns
        return {position: float(max(self.described[position].categories)) for position in columns}

    # Labels

    def spelt_as_trained(self, labels: list[Hashable]) -> list[Hashable]:
        texts = [" ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in labels]
        return super().spelt_as_trained([*texts]) if self.named else labels

    def _matches_by_name(self, labels: list[Hashable]) -> bool:
        return super()._matches_by_name(labels) or self._label_set <= set(self.spelt_as_trained(labels))

    @cached_property
    def _label_set(self) -> set[Hashable]:
        return set(self.labels)

    # Tables

    def as_table(self, X: Any) -> Table:
        return super().as_table(self._rounded(X))

    def encode_table(self, table: Table, owner: str, findings: Findings) -> Encoded:
        if isinstance(table.data, pd.DataFrame):
            self._refuse_unnamed_categories(table.data)
        encoded: Any = self._reader.encode_table(table._replace(data=self._rounded(table.data)), owner, findings)
        if not sparse.issparse(encoded):
            return self._converted(encoded.copy("K")) if self._changes_values else encoded
        if self.library.absent_is_missing:
            return self._with_gaps(encoded)
        return self._converted(encoded.toarray()) if self._changes_values else encoded

    def encode_cells(self, columns: Iterable[Cells], n_rows: int, findings: Findings) -> np.ndarray:
        return self._converted(self._reader.encode_cells(columns, n_rows, findings))

    def _refuse_unnamed_categories(self, frame: pd.DataFrame) -> None:
        """Refuse a pandas categorical whose categories the model lacks, unless they equal their codes.

        The library would read its codes, which mean nothing unless the frame lists the categories as training did.
        """
        for position, dtype in enumerate(frame.dtypes.tolist()):
            if not isinstance(dtype, pd.CategoricalDtype) or position in self._reader.special:
                continue
            if dtype.categories.tolist() != list(range(len(dtype.categories))):
                raise ValueError(
                    f"Column {frame.columns[position]!r} has the categories {examples(dtype.categories)}, but the "
                    "model does not name any for it. If it had them in training, pass the training frame as X to "
                    f"from_{self.conventions.library}. Otherwise convert the column to numbers."
                )

    def _rounded(self, data: Any) -> Any:
        """Return an array or list of integers as float32, if the library reads it so. Anything else is unchanged."""
        if self.library.rounds_integer_arrays and isinstance(data, np.ndarray | list | tuple):
            if isinstance(data, np.ndarray):
                return data.astype(np.float32) if data.dtype.kind in "iu" else data
            if all(isinstance(value, int | np.integer) for value in data):
                return np.array(data, np.float32)
        return data

    def _with_gaps(self, matrix: Any) -> Encoded:
        """Return a sparse table with NaN for its absent entries. A wide one gets them only in the tested columns."""
        n_rows = matrix.shape[0]
        tested = self.conventions.tested
        is_wide = 2 * len(tested) < self.n_columns and not self.special
        columns = np.array(tested, np.int32) if is_wide else np.arange(self.n_columns)
        refuse_above(n_rows * len(columns), MAX_STORED_VALUES, "cells to test, counting those that it does not store")
        entries = matrix[:, columns].tocoo()
        block = np.full((n_rows, len(columns)), np.nan, matrix.dtype)
        block[entries.row, entries.col] = entries.data
        self._converted(block)
        if not is_wide:
            return block
        row_starts = np.arange(n_rows + 1, dtype=np.int32) * len(columns)
        return sparse.csr_array((block.ravel(), np.tile(columns, n_rows), row_starts), shape=matrix.shape)

    def _converted(self, table: np.ndarray) -> np.ndarray:
        """Replace sentinels and codes in a table that `_reader` encoded, and return it."""
        if self.conventions.sentinel is not None:
            table[_as_float32(table) == self.conventions.sentinel] = np.nan
        for position, highest in self.highest_codes.items():
            values = table[:, position].astype(np.float64)
            is_in_range = (values >= self.library.lowest_code) & (values <= highest)
            codes = np.trunc(_as_float32(values) if self.library.rounds_codes else values)
            codes[~is_in_range & ~np.isnan(values)] = OTHER_CODE
            places = self._code_indexes[position].get_indexer(codes)
            table[:, position] = np.where(places < 0, np.nan, places)
        return table

    @cached_property
    def _code_indexes(self) -> dict[int, pd.Index]:
        return {position: pd.Index(self.described[position].categories, float) for position in self.highest_codes}

    # One row

    def encode_row(self, row: Any) -> np.ndarray:
        if isinstance(row, pd.Series) and self.named and self._matches_by_name(row.index.tolist()):
            row = dict(zip(row.index.tolist(), row.tolist(), strict=True))
        if type(row) is not dict and not isinstance(row, Mapping):
            row = self._rounded(row)
        elif not row.keys() >= self._label_set:
            row = dict(zip(self.spelt_as_trained(list(row)), row.values(), strict=True))
        encoded = self._reader.encode_row(row)
        return self._converted_row(encoded.copy()) if self._changes_values else encoded

    def _converted_row(self, row: np.ndarray) -> np.ndarray:
        """Do what `_converted` does, with Python's floats, which are far quicker than arrays of one element."""
        if self.conventions.sentinel is not None:
            row[_as_float32(row) == self.conventions.sentinel] = np.nan
        for position, highest in self.highest_codes.items():
            value = row.item(position)
            if self.library.lowest_code <= value <= highest:
                value = int(np.float32(value) if self.library.rounds_codes else value)
            elif value == value:
                value = OTHER_CODE
            row[position] = self.described[position].codes.get(value, np.nan)
        return row

    # Storage

    def to_state(self) -> dict[str, Any]:
        library, tested, code_columns, sentinel = self.conventions
        conventions = {"library": library, "tested": list(tested), "codes": list(code_columns)}
        return super().to_state() | {"conventions": conventions | {"sentinel": to_plain(sentinel)}}


def _as_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def schema_from_state(state: Any) -> Schema:
    """Invert the `to_state` of either kind of schema. Raise ValueError if the state is damaged."""
    schema = Schema.from_state(state)
    if "conventions" not in state:
        return schema
    try:
        stored = state["conventions"]
        sentinel = from_plain(stored["sentinel"])
        conventions = Conventions(stored["library"], tuple(stored["tested"]), tuple(stored["codes"]), sentinel)
        _check_conventions(conventions, schema)
        return ForeignSchema(schema, conventions)
    except DAMAGE as error:
        raise ValueError(f"The stored conventions of the model's library are damaged: {error!r}") from None


def _check_conventions(conventions: Conventions, schema: Schema) -> None:
    for positions in (conventions.tested, conventions.code_columns):
        are_columns = all(type(position) is int and 0 <= position < schema.n_columns for position in positions)
        if not are_columns or list(positions) != sorted(set(positions)):
            raise ValueError("a column's position is out of range or out of order")
    for position in conventions.code_columns:
        codes = schema.described[position].categories
        if not codes or not all(type(code) is int and OTHER_CODE <= code <= 2**31 for code in codes):
            raise ValueError("a category code is out of range")
    if not isinstance(conventions.sentinel, float | None) or len(schema.read_positions) < schema.n_columns:
        raise ValueError("the conventions do not fit the columns")
