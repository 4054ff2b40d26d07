"""The columns that a model was fitted on, and the encoding of any later table or row to match them.

`Schema.encode_row` is on the path of `predict_one`, where every Python call counts. It and its helpers are written
to make few calls, so do not factor them further.
"""

import operator
import struct
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._cached import cached_property
from jitree.data.cells import Cells, fits_float32
from jitree.data.column import Column, Unseen
from jitree.data.disguises import may_round
from jitree.data.infer import chosen_categorical, learn_column
from jitree.data.labels import absent_columns_error, all_text, can_match_by_name, spelling_hint
from jitree.data.limits import MAX_COLUMNS, examples, warn
from jitree.data.suspicions import check_integers
from jitree.data.table import Table, canonical_sparse, float_array, open_table
from jitree.data.values import DAMAGE, distinct_from_plain, objects, to_plain

__all__ = ["Column", "Encoded", "Schema"]

# An encoded table, as the kernels get it. A dense one is an aligned, native-endian matrix of float32 or float64, with
# NaN for a missing value. It may have any strides, may be read-only, and may be the user's own array. A sparse one is
# a canonical CSR or CSC array of the same dtypes, with 32-bit indices.
Encoded: TypeAlias = np.ndarray | sparse.csr_array | sparse.csc_array

_ABSENT = object()  # This marks a column for which a row has no key.
_SIMILARITY_TO_WARN = 0.8  # A row's key that is this similar to an absent column's label, from 0 to 1, gets a warning.


class Schema:
    """The columns of a training table.

    `labels` is None for an array. The schema is then not `named`, and its labels are the columns' positions.
    `special` maps a position to its `Column`, only for the columns that are not plain numbers, so a wide numeric table
    needs no object for each column. `underscored` says that the labels may have underscores where the user's have
    spaces, as in a model from LightGBM.

    In the methods, `owner` is the name by which messages call the estimator.
    """

    def __init__(
        self,
        n_columns: int,
        labels: Sequence[Hashable] | None = None,
        special: Mapping[int, Column] | None = None,
        underscored: bool = False,
    ) -> None:
        self.n_columns = n_columns
        self.named = labels is not None
        self.labels: Sequence[Hashable] = range(n_columns) if labels is None else list(labels)
        self.special = dict(special or {})
        self.underscored = underscored

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.n_columns, self.labels if self.named else None, self.special, self.underscored)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.__reduce__() == other.__reduce__()

    @classmethod
    def of(cls, columns: Sequence[Column], named: bool = True) -> "Schema":
        """Make a schema from the description of every column."""
        labels = [column.name for column in columns] if named else None
        special = {position: column for position, column in enumerate(columns) if column.kind != "number"}
        return cls(len(columns), labels, special)

    @classmethod
    def learn(cls, X: Any, categorical_features: Any = "from_dtype") -> tuple["Schema", Encoded]:
        """Infer the schema of a training table. Return it with the encoded table."""
        table = open_table(X)
        n_columns = table.shape[1]
        labels = table.labels
        refuse_repeated(labels or ())
        categorical = chosen_categorical(categorical_features, labels, n_columns)

        if sparse.issparse(table.data):
            if categorical:
                raise ValueError("categorical_features is not supported with sparse input; pass a dense table.")
            matrix = canonical_sparse(table.data)
            if table.data.format in ("csr", "csc", "coo"):  # In these formats, `data` is an array of the values.
                check_integers("of the sparse X", table.data.data)
            return cls(n_columns), matrix

        # A table of numbers is taken whole, unless it has huge integers, whose warning must name their column.
        numbers = None if categorical else table.numbers()
        if numbers is not None and not may_round(numbers):
            return cls(n_columns, labels), float_array(numbers)

        columns = []
        encoded = []
        for position, cells in enumerate(table.columns()):
            name = labels[position] if labels else position
            column, cells = learn_column(name, cells, position in categorical)
            columns.append(column)
            encoded.append(column.encode(cells, {}))
        return cls.of(columns, named=labels is not None), _stack_columns(encoded)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The description of every column, including those of plain numbers."""
        return tuple(self.special.get(position) or Column(label) for position, label in enumerate(self.labels))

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

    # Encoding a table

    def encode(self, X: Any, owner: str = "the model") -> Encoded:
        """Encode a table, or a dict that is one row, as the training table was encoded."""
        # SciPy's DOK matrix is a dict too.
        if isinstance(X, Mapping) and not sparse.issparse(X) and self._is_row(X):
            return self.encode_row(X)[None]
        return self.encode_aligned(self.aligned(open_table(X), owner), owner)

    def _is_row(self, X: Mapping[Any, Any]) -> bool:
        """Say whether a dict holds single values, not columns. Keys that the model does not read may hold anything."""
        values = [X[label] for label in self.labels if label in X] or X.values()
        return not any(map(pd.api.types.is_list_like, values))

    def encode_aligned(self, table: Table, owner: str, report: Callable[[str], None] = warn) -> Encoded:
        """Encode a table whose columns are in the training order. `report` gets any warning of unseen categories."""
        if not self.special:
            numbers = table.numbers()
            if numbers is not None:
                return float_array(numbers)
        if sparse.issparse(table.data):
            if self.special:
                names = examples(column.name for column in self.special.values())
                raise ValueError(f"X is sparse, but {owner} was fitted on columns that are not numbers ({names}).")
            return canonical_sparse(table.data)
        unseen: Unseen = {}
        encoded = self.encode_cells(table.columns(), unseen)
        warn_of_unseen(unseen, report)
        return encoded

    def encode_cells(self, columns: Iterable[Cells], unseen: Unseen) -> np.ndarray:
        """Encode columns that are in the training order. Add unseen categories to `unseen` for the caller to report."""
        encoded = [column.encode(cells, unseen) for column, cells in zip(self.columns, columns, strict=True)]
        return _stack_columns(encoded)

    def aligned(self, table: Table, owner: str) -> Table:
        """Put the table's columns in the training order: by name if both sides have names, and else by position."""
        labels = table.labels
        if labels is not None and self.named:
            if labels == self.labels:
                return table
            if can_match_by_name(labels, self.labels):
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

    def positions(self, labels: list[Hashable], owner: str) -> list[int]:
        """Return the position of each training column among `labels`. Refuse if one is absent or repeated."""
        labels = self._spelt_as_trained(labels)
        position_of = {label: position for position, label in enumerate(labels)}
        wanted = set(self.labels)
        if len(position_of) < len(labels):
            refuse_repeated(label for label in labels if label in wanted)
        absent = [label for label in self.labels if label not in position_of]
        if absent:
            unused = tuple(label for label in labels if label not in wanted)
            raise absent_columns_error(absent, unused, owner)
        return [position_of[label] for label in self.labels]

    def _spelt_as_trained(self, labels: list[Hashable]) -> list[Hashable]:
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
        elif isinstance(row, pd.Series) and self.named:
            keys = row.index.tolist()
            if not can_match_by_name(keys, self.labels):
                return self._encode_sequence(row)
            row = dict(zip(keys, row.tolist(), strict=True))
        elif not isinstance(row, Mapping):
            return self._encode_sequence(row)
        if self.underscored:
            row = dict(zip(self._spelt_as_trained(list(row)), row.values(), strict=True))
        values = [row.get(label, _ABSENT) for label in self.labels]
        return self._encode_values(values, row)

    @cached_property
    def _codes_by_column(self) -> list[dict[Any, float] | None]:
        """Each column's dict of category codes. It is None for numbers, and empty for dates and durations."""
        return [None if column.kind == "number" else column.codes for column in self.columns]

    @cached_property
    def _fast_row_encoder(self) -> tuple[Callable[..., bytes], list[Callable[[Any], float]]]:
        """A function that packs a row's floats into bytes, and for each column a built-in that gives its float.

        A number is converted by `(1.0).__mul__`, because `float` would convert text and NumPy's dates too. For
        anything but a float or an int, it returns NotImplemented, which the packing function refuses.
        """
        converters = [(1.0).__mul__ if codes is None else codes.__getitem__ for codes in self._codes_by_column]
        return struct.Struct(f"{self.n_columns}d").pack, converters

    def _encode_sequence(self, row: Any) -> np.ndarray:
        """Encode a row whose values are in the training order."""
        shape = (len(row),) if isinstance(row, list | tuple) else np.shape(row)
        if shape != (self.n_columns,):
            raise ValueError(
                f"A row must be a dict or a 1-D array of {self.n_columns} values; got {type(row).__name__} "
                f"of shape {shape}."
            )
        if type(row) is np.ndarray and row.dtype.kind in "fiu":
            return self._encode_values(row.tolist(), {}) if self.special else row.astype(np.float64)
        return self._encode_values([None if value is np.ma.masked else value for value in row], {})

    def _encode_values(self, values: list[Any], row: Mapping[Any, Any]) -> np.ndarray:
        """Encode a list of one value for each column, overwriting it. `row` is the mapping that it came from, if any.

        Python's numbers and known categories are handled inline. Only other values cost a call to their `Column`.
        """
        unseen: Unseen = {}
        n_absent = 0
        try:
            for position, codes in enumerate(self._codes_by_column):
                value = values[position]
                if codes is None:
                    if type(value) is float or type(value) is int:
                        continue
                else:
                    code = codes.get(value)
                    if code is not None:
                        values[position] = code
                        continue
                if value is _ABSENT:
                    values[position] = np.nan
                    n_absent += 1
                else:
                    values[position] = self.columns[position].encode_value(value, unseen)
        except TypeError:
            raise TypeError(f"Column {self.labels[position]!r} needs a single value, not {value!r}.") from None
        if n_absent and len(row) > self.n_columns - n_absent:
            self._check_for_misspelt_keys(row)
        if unseen:
            warn_of_unseen(unseen)
        return np.array(values, np.float64)

    def _check_for_misspelt_keys(self, row: Mapping[Any, Any]) -> None:
        """Check a row that both lacks some columns and has keys that the model does not read."""
        absent = [label for label in self.labels if label not in row]
        if len(absent) == self.n_columns:
            raise ValueError(f"The row has none of the model's columns ({examples(absent)}); it has {examples(row)}.")
        unused = tuple(key for key in row if key not in self.labels)
        for label in absent:
            hint = spelling_hint(label, unused, _SIMILARITY_TO_WARN)
            if hint:
                warn(f"The row has no {label!r}{hint}, so that value is treated as missing.")

    # Storage

    def to_state(self) -> dict[str, Any]:
        """Return the schema as data that JSON can hold."""
        state: dict[str, Any] = {
            "n_columns": self.n_columns,
            "labels": list(map(to_plain, self.labels)) if self.named else None,
            "columns": [{"position": position, **column.to_state()} for position, column in self.special.items()],
        }
        if self.underscored:
            state["underscored"] = True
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
            special: dict[int, Column] = {}
            for column_state in state["columns"]:
                position = column_state["position"]
                if type(position) is not int or not 0 <= position < n_columns or position in special:
                    raise ValueError("a column's position is out of range or repeated")
                name = labels[position] if labels else position
                special[position] = Column.from_state(name, column_state)
        except DAMAGE as error:
            raise ValueError(f"The stored description of the columns is damaged: {error!r}") from None
        return cls(n_columns, labels, special, underscored=state.get("underscored") is True)


def refuse_repeated(labels: Iterable[Hashable]) -> None:
    """Raise ValueError if two columns have the same label."""
    repeated = [label for label, count in Counter(labels).items() if count > 1]
    if repeated:
        raise ValueError(f"X has more than one column named {examples(repeated)}; column names must be unique.")


def warn_of_unseen(unseen: Unseen, report: Callable[[str], None] = warn) -> None:
    """Give one warning that lists the unseen categories of all the columns, if there are any."""
    if unseen:
        found = "; ".join(f"{examples(values, 5)} in column {name!r}" for name, values in unseen.items())
        report(f"Categories unseen in training are treated as missing: {found}.")


def _stack_columns(columns: list[np.ndarray]) -> np.ndarray:
    """Join encoded columns into a column-major matrix, which is float32 if that loses nothing."""
    dtype = np.float32 if all(map(fits_float32, columns)) else np.float64
    matrix = np.empty((len(columns[0]), len(columns)), dtype, order="F")
    for position, values in enumerate(columns):
        matrix[:, position] = values
    return matrix
