"""The columns that a model was fitted on, and the encoding of any later table or row to match them.

`Schema.encode_row` is on the path of `predict_one`, where every Python call counts. It and its helpers are written
to make few calls, so do not factor them further.
"""

import operator
import struct
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse

from jitree._cached import cached_property
from jitree.data.cells import Cells, fits_float32
from jitree.data.column import Column
from jitree.data.column_state import column_from_state, column_to_state
from jitree.data.findings import Findings
from jitree.data.folding import LooseIndex
from jitree.data.labels import absent_columns_error, all_text, can_match_by_name, spelling_hint
from jitree.data.limits import MAX_COLUMNS, examples, warn
from jitree.data.spelt_numbers import SCALES
from jitree.data.table import Table, canonical_sparse, float_array, open_table
from jitree.data.values import DAMAGE, distinct_from_plain, objects, to_plain

__all__ = ["Column", "Encoded", "Schema"]

# An encoded table, as the kernels get it. A dense one is an aligned, native-endian matrix of float32 or float64, with
# NaN for a missing value. It may have any strides, may be read-only, and may be the user's own array. A sparse one is
# a canonical CSR or CSC array of the same dtypes, with 32-bit indices.
Encoded: TypeAlias = np.ndarray | sparse.csr_array | sparse.csc_array

_ABSENT = object()  # This marks a column for which a row has no key.
_SIMILARITY_TO_REFUSE = 0.8  # A row's key that is this similar to an absent column's label, from 0 to 1, is a mistake.


class Schema:
    """The columns of a training table.

    `labels` is None for an array. The schema is then not `named`, and its labels are the columns' positions.
    `described` maps a position to its `Column`, except for columns of plain numbers, so a wide numeric table needs no
    object for each column. `underscored` says that the labels may have underscores where the user's have spaces, as in
    a model from LightGBM.

    `scales` has a key of `spelt_numbers.SCALES` for each column. A schema that has them is *loose*: its labels match
    whatever their case and outer spaces, and its columns of plain numbers also read spelt ones.

    In the methods, `owner` is the name by which messages call the estimator.
    """

    def __init__(
        self,
        n_columns: int,
        labels: Sequence[Hashable] | None = None,
        described: Mapping[int, Column] | None = None,
        underscored: bool = False,
        scales: str = "",
    ) -> None:
        self.n_columns = n_columns
        self.named = labels is not None
        self.labels: Sequence[Hashable] = range(n_columns) if labels is None else list(labels)
        self.described = dict(described or {})
        self.special = {position: column for position, column in self.described.items() if column.kind != "number"}
        self.underscored = underscored
        self.scales = scales
        self._row_shape = (n_columns,)
        self.warned: set[Hashable] = set()  # the columns whose unseen categories have had their warning

    def __reduce__(self) -> tuple[Any, ...]:
        labels = self.labels if self.named else None
        return Schema, (self.n_columns, labels, self.described, self.underscored, self.scales)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.__reduce__() == other.__reduce__()

    @classmethod
    def of(cls, columns: Sequence[Column], named: bool = True, scales: str = "") -> "Schema":
        """Make a schema from the description of every column."""
        labels = [column.name for column in columns] if named else None
        return cls(len(columns), labels, _not_plain(columns), scales=scales)

    def with_columns(self, columns: Sequence[Column]) -> "Schema":
        labels = self.labels if self.named else None
        schema = Schema(self.n_columns, labels, _not_plain(columns), self.underscored, self.scales)
        schema.warned = self.warned  # A model with free text describes its columns anew for each table.
        return schema

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The description of every column, including those of plain numbers."""
        return tuple(map(self._column, range(self.n_columns)))

    def _column(self, position: int) -> Column:
        column = self.described.get(position) or Column(self.labels[position])
        if column.kind != "number" or column.spelling or not self.scales:
            return column
        return replace(column, is_loose=True, spelling=SCALES[self.scales[position]])

    @cached_property
    def read_positions(self) -> Sequence[int]:
        """The columns that predictions need."""
        unread = {position for position, column in self.special.items() if not column.is_read}
        every = range(self.n_columns)
        return [position for position in every if position not in unread] if unread else every

    @cached_property
    def names(self) -> list[str]:
        """Each column's name for display."""
        return [str(label) if self.named else f"feature_{label}" for label in self.labels]

    @property
    def index(self) -> pd.Index:
        """The pandas index of a result that has a row for each column."""
        return pd.Index(self.labels if self.named else self.names, name="column", tupleize_cols=False)

    @cached_property
    def feature_names(self) -> np.ndarray | None:
        """scikit-learn's `feature_names_in_`: the labels if all are text, and otherwise None."""
        return objects(self.labels) if all_text(self.labels) else None

    @cached_property
    def n_categories(self) -> np.ndarray:
        """The number of categories in each unordered categorical column, and 0 for every other column."""
        counts = np.zeros(self.n_columns, np.int32)
        for position, column in self.special.items():
            if column.kind == "category":
                counts[position] = len(column.categories)
        return counts

    @cached_property
    def n_codes(self) -> np.ndarray:
        """The same, counting any code of their own that unseen categories have."""
        counts = self.n_categories.copy()
        for position in np.flatnonzero(counts).tolist():
            counts[position] = self.special[position].n_codes
        return counts

    # Encoding a table

    def encode(self, X: Any, owner: str = "the model") -> Encoded:
        """Encode a table, or a dict that is one row, as the training table was encoded."""
        # SciPy's DOK matrix is a dict too.
        if isinstance(X, Mapping) and not sparse.issparse(X) and self._is_row(X):
            return self.encode_row(X)[None]
        return self.encode_aligned(self.aligned(open_table(X), owner), owner)

    def _is_row(self, X: Mapping[Any, Any]) -> bool:
        """Say whether a dict holds single values, not columns. Keys that the model does not read may hold anything."""
        labels = (self.labels[position] for position in self.read_positions)
        values = [X[label] for label in labels if label in X] or X.values()
        return not any(map(is_list_like, values))

    def as_table(self, X: Any) -> Table:
        """Open a table, or make a table of one row."""
        if isinstance(X, pd.Series):
            X = X.to_dict() if self.named and self._matches_by_name(X.index.tolist()) else X.tolist()
        if isinstance(X, Mapping) and self._is_row(X):
            X = [dict(X)]
        elif isinstance(X, list | tuple | np.ndarray) and len(X) == self.n_columns and not is_list_like(X[0]):
            X = objects(X)[None]
        return open_table(X)

    def encode_aligned(self, table: Table, owner: str, report: Callable[[str], None] = warn) -> Encoded:
        """Encode a table that `aligned` gave. `report` gets any warning of cells that are treated as missing."""
        findings = Findings()
        encoded = self.encode_table(table, owner, findings)
        self._report(findings, report)
        return encoded

    def _report(self, findings: Findings, say: Callable[[str], None] = warn) -> None:
        """Give the warnings, but only the first for each column's unseen categories.

        Python's own memory of warnings is no help, since any change of the filters clears it, as `read_csv` makes.
        """
        for name in self.warned.intersection(findings.unseen):
            del findings.unseen[name]
        findings.report(say)
        self.warned.update(findings.unseen)  # Where warnings are errors, this is not reached, and each call raises.

    def encode_table(self, table: Table, owner: str, findings: Findings) -> Encoded:
        """Do what `encode_aligned` does, but leave the warnings in `findings`."""
        if not self.special:
            numbers = table.numbers()
            if numbers is not None:
                return float_array(numbers)
        if sparse.issparse(table.data):
            if self.special:
                names = examples(column.name for column in self.special.values())
                raise ValueError(f"X is sparse, but {owner} was fitted on columns that are not numbers ({names}).")
            return canonical_sparse(table.data)
        return self.encode_cells(self.cells_to_read(table), table.shape[0], findings)

    def cells_to_read(self, table: Table) -> Iterable[Cells]:
        """Return the columns of `read_positions`, from a table that `aligned` gave."""
        has_unread = table.shape[1] > len(self.read_positions)
        return table.columns(self.read_positions if has_unread else None)

    def encode_cells(self, columns: Iterable[Cells], n_rows: int, findings: Findings) -> np.ndarray:
        """Encode the columns of `read_positions`, in their order. The other columns are missing throughout."""
        encoded: list[np.ndarray | None] = [None] * self.n_columns
        for position, cells in zip(self.read_positions, columns, strict=True):
            encoded[position] = self.columns[position].encode(cells, findings)
        return stack_columns(encoded, n_rows)

    def aligned(self, table: Table, owner: str) -> Table:
        """Put the table's columns in the training order: by name if both sides have names, and else by position.

        The result has either all the training columns, or only those of `read_positions`.
        """
        labels = table.labels
        if labels is not None and self.named:
            if labels == self.labels:
                return table
            if self._matches_by_name(labels):
                return table.select(self.positions(labels, owner))
        if table.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.n_columns} features as input."
            )
        by_position = "Columns are matched by position."
        if self.feature_names is not None:
            warn(f"X does not have valid feature names, but {owner} was fitted with feature names. {by_position}")
        elif labels is not None and all_text(labels):
            warn(f"X has feature names, but {owner} was fitted without feature names. {by_position}")
        return table

    def places_in(self, table: Table) -> list[int | None]:
        """Where a table has each training column, or None if it lacks it."""
        if table.labels is not None and self.named and self._matches_by_name(table.labels):
            return self._places(table.labels)
        return list(range(self.n_columns)) if table.shape[1] == self.n_columns else [None] * self.n_columns

    def positions(self, labels: list[Hashable], owner: str) -> list[int]:
        """Return where `labels` has each column that is read. Refuse if one is absent or repeated."""
        places = self._places(labels)
        found = [place for position in self.read_positions if (place := places[position]) is not None]
        if len(found) < len(self.read_positions):
            absent = [self.labels[position] for position in self.read_positions if places[position] is None]
            unused = tuple(label for place, label in enumerate(labels) if place not in places)
            raise absent_columns_error(absent, unused, owner)
        return found

    def _places(self, labels: list[Hashable]) -> list[int | None]:
        labels = self.spelt_as_trained(labels)
        place_of = {label: place for place, label in enumerate(labels)}
        if len(place_of) < len(labels):
            wanted = {self.labels[position] for position in self.read_positions}
            refuse_repeated(label for label in labels if label in wanted)
        places = list(map(place_of.get, self.labels))
        if None in places:
            for label, position in self._loose_matches(place_of).items():
                places[position] = place_of[label]
        return places

    def _loose_matches(self, labels: Collection[Hashable]) -> dict[Hashable, int]:
        """The labels that are an absent training column's but for case, spaces or Unicode form; and its position."""
        matches: dict[int, Hashable] = {}
        for label in labels:
            position = self._loose_labels.find(label)
            if position is None or self.labels[position] in labels:
                continue
            if matches.setdefault(position, label) != label and self.columns[position].is_read:
                raise ValueError(
                    f"X has the columns {matches[position]!r} and {label!r}, and either could be "
                    f"{self.labels[position]!r}. Rename or drop one."
                )
        return {label: position for position, label in matches.items()}

    @cached_property
    def _loose_labels(self) -> LooseIndex[int]:
        return LooseIndex((label, position) for position, label in enumerate(self.labels) if self.scales)

    def _matches_by_name(self, labels: list[Hashable]) -> bool:
        return can_match_by_name(labels, self.labels)

    def spelt_as_trained(self, labels: list[Hashable]) -> list[Hashable]:
        """Return a user's labels as the library that fitted the model would have stored them."""
        return [str(label).replace(" ", "_") for label in labels] if self.underscored else labels

    # Encoding one row

    def encode_row(self, row: Any) -> np.ndarray:
        """Encode one row as float64.

        A dict or Series is matched by name, and an absent key is a missing value. Anything else goes by position.
        """
        if type(row) is dict:
            # The fast path: for a full row of known categories and Python's numbers, the whole loop runs in C.
            # Any other value makes a converter or `pack` raise, and the general path below takes over.
            try:
                pack, converters = self._fast_row_encoder
                return np.frombuffer(pack(*map(operator.call, converters, map(row.get, self.labels))))
            except (KeyError, TypeError, OverflowError, struct.error):
                pass
        elif (
            type(row) is np.ndarray and row.dtype.kind in "fiu" and row.shape == (self.n_columns,) and not self.special
        ):
            return row.astype(np.float64)
        return np.array(self.row_values(row), np.float64)

    def row_values(self, row: Any) -> list[Any]:
        """Do what `encode_row` does, but give a list. Free text stays text, unless its column has a table's texts."""
        if type(row) is not dict and not isinstance(row, Mapping):
            keys = row.index.tolist() if isinstance(row, pd.Series) and self.named else None
            if keys is None or not can_match_by_name(keys, self.labels):
                return self._encode_sequence(row)
            row = dict(zip(keys, row.tolist(), strict=True))
        if self.underscored:
            row = dict(zip(self.spelt_as_trained(list(row)), row.values(), strict=True))
        values = [row.get(label, _ABSENT) for label in self.labels]
        return self._encode_values(values, row)

    @cached_property
    def _codes_by_column(self) -> list[dict[Any, float] | None]:
        """Each column's dict of category codes. It is None for numbers, and empty for times and free text."""
        return [None if column.kind == "number" else column.codes for column in self.columns]

    @cached_property
    def _fast_row_encoder(self) -> tuple[Callable[..., bytes], list[Callable[[Any], float]]]:
        """A function that packs a row's floats into bytes, and for each column a built-in that gives its float.

        A number is converted by `(1.0).__mul__`, because `float` would convert text and NumPy's dates too. For
        anything but a float or an int, it returns NotImplemented, which the packing function refuses.
        """
        converters = [(1.0).__mul__ if codes is None else codes.__getitem__ for codes in self._codes_by_column]
        for position, column in self.special.items():
            if not column.is_read:
                converters[position] = partial(next, repeat(np.nan))  # It takes any value, and gives NaN.
        return struct.Struct(f"{self.n_columns}d").pack, converters

    def _encode_sequence(self, row: Any) -> list[Any]:
        """Encode a row whose values are in the training order."""
        shape = (len(row),) if isinstance(row, list | tuple) else np.shape(row)
        if shape != self._row_shape:
            raise ValueError(
                f"A row must be a dict or a 1-D array of {self.n_columns} values; got {type(row).__name__} "
                f"of shape {shape}."
            )
        if type(row) is np.ndarray and row.dtype.kind in "fiu":
            return self._encode_values(row.tolist(), {})
        return self._encode_values([None if value is np.ma.masked else value for value in row], {})

    def _encode_values(self, values: list[Any], row: Mapping[Any, Any]) -> list[Any]:
        """Encode a list of one value for each column, overwriting it. `row` is the mapping that it came from, if any.

        Python's numbers and known categories are handled inline. Only other values cost a call to their `Column`.
        """
        findings = None
        absent = []
        try:
            for position, codes in enumerate(self._codes_by_column):
                value = values[position]
                if codes is None:
                    if type(value) is float or type(value) is int:
                        continue
                elif codes:
                    code = codes.get(value)
                    if code is not None:
                        values[position] = code
                        continue
                if value is _ABSENT:
                    values[position] = np.nan
                    absent.append(position)
                else:
                    findings = findings or Findings()
                    values[position] = self.columns[position].encode_value(value, findings)
        except TypeError:
            raise TypeError(f"Column {self.labels[position]!r} needs a single value, not {value!r}.") from None
        if absent and len(row) > self.n_columns - len(absent):  # The row lacks some columns, and has other keys.
            matches = self._loose_matches(row)
            if matches:
                respelt = {key: value for key, value in row.items() if key not in matches}
                return self.row_values(respelt | {self.labels[position]: row[key] for key, position in matches.items()})
            self._check_for_misspelt_keys(row, absent)
        if findings:
            self._report(findings)
        return values

    def _check_for_misspelt_keys(self, row: Mapping[Any, Any], absent: list[int]) -> None:
        labels = [self.labels[position] for position in absent if self.columns[position].is_read]
        if len(absent) == self.n_columns:
            raise ValueError(f"The row has none of the model's columns ({examples(labels)}); it has {examples(row)}.")
        unused = tuple(key for key in row if key not in self.labels)
        for label in labels:
            if hint := spelling_hint(label, unused, _SIMILARITY_TO_REFUSE):
                raise ValueError(
                    f"The row has no {label!r}{hint}. Rename that key or, if the value is missing, add {label!r}: None."
                )

    # Storage

    def to_state(self) -> dict[str, Any]:
        """Return the schema as data that JSON can hold."""
        state: dict[str, Any] = {
            "n_columns": self.n_columns,
            "labels": list(map(to_plain, self.labels)) if self.named else None,
            "columns": [
                {"position": position, **column_to_state(column)} for position, column in self.described.items()
            ],
        }
        if self.underscored:
            state["underscored"] = True
        if self.scales:
            state["scales"] = self.scales
        return state

    @classmethod
    def from_state(cls, state: Any) -> "Schema":
        """Invert `to_state`. Raise ValueError if the state is damaged."""
        try:
            n_columns = state["n_columns"]
            labels = None if state["labels"] is None else distinct_from_plain(state["labels"])
            if type(n_columns) is not int or not 0 < n_columns <= MAX_COLUMNS:
                raise ValueError("the number of columns is out of range")
            if labels is not None and len(labels) != n_columns:
                raise ValueError("there is not one label for each column")
            described: dict[int, Column] = {}
            for column_state in state["columns"]:
                position = column_state["position"]
                if type(position) is not int or not 0 <= position < n_columns or position in described:
                    raise ValueError("a column's position is out of range or repeated")
                name = labels[position] if labels else position
                described[position] = column_from_state(name, column_state)
            scales = state.get("scales", "")
            if type(scales) is not str or len(scales) not in (0, n_columns) or not set(scales) <= SCALES.keys():
                raise ValueError("there is not one scale for each column")
        except DAMAGE as error:
            raise ValueError(f"The stored description of the columns is damaged: {error!r}") from None
        return cls(n_columns, labels, described, state.get("underscored") is True, scales)


def refuse_repeated(labels: Iterable[Hashable]) -> None:
    """Raise ValueError if two columns have the same label."""
    repeated = [label for label, count in Counter(labels).items() if count > 1]
    if repeated:
        raise ValueError(f"X has more than one column named {examples(repeated)}; column names must be unique.")


def _not_plain(columns: Sequence[Column]) -> dict[int, Column]:
    return {position: own for position, own in enumerate(columns) if own.kind != "number" or own.is_text or own.reason}


def stack_columns(columns: list[np.ndarray | None], n_rows: int) -> np.ndarray:
    """Join encoded columns into a column-major matrix, which is float32 if that loses nothing. None is all missing."""
    dtype = np.float32 if all(values is None or fits_float32(values) for values in columns) else np.float64
    matrix = np.empty((n_rows, len(columns)), dtype, order="F")
    for position, values in enumerate(columns):
        matrix[:, position] = np.nan if values is None else values
    return matrix
