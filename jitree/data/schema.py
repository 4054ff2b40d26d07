"""The columns that a model was fitted on, and the encoding of any later table or row to match them."""

import difflib
import operator
import struct
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._cached import cached_property
from jitree.data.cells import Cells, fits_float32
from jitree.data.column import Column, Unseen
from jitree.data.disguises import may_round
from jitree.data.infer import chosen_categorical, learn_column
from jitree.data.limits import MAX_COLUMNS, examples, warn
from jitree.data.suspicions import check_integers
from jitree.data.table import Table, canonical_sparse, float_array, open_table
from jitree.data.values import DAMAGE, distinct_from_plain, objects, to_plain

__all__ = ["Column", "Encoded", "Schema"]

# What kernels get: an aligned, native-endian float32 or float64 matrix of any strides, perhaps read-only and perhaps
# the user's own, with NaN for missing; or a canonical CSR or CSC array of those dtypes, with 32-bit indices.
Encoded: TypeAlias = np.ndarray | sparse.csr_array | sparse.csc_array

_ABSENT = object()


class Schema:
    """`labels` is None after fitting on an array. `special` has the columns that are not plain numbers, by position.

    `underscored` labels may have underscores where the user's have spaces, as in a model from LightGBM.
    """

    def __init__(
        self,
        n_columns: int,
        labels: Sequence[Hashable] | None = None,
        special: Mapping[int, Column] | None = None,
        underscored: bool = False,
    ) -> None:
        self.n_columns = n_columns
        self.underscored = underscored
        self.named = labels is not None
        self.labels: Sequence[Hashable] = range(n_columns) if labels is None else list(labels)
        self.special = dict(special or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.n_columns, self.labels if self.named else None, self.special, self.underscored)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.__reduce__() == other.__reduce__()

    @classmethod
    def of(cls, columns: Sequence[Column], named: bool = True) -> "Schema":
        special = {position: column for position, column in enumerate(columns) if column.kind != "number"}
        return cls(len(columns), [column.name for column in columns] if named else None, special)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(self.special.get(position) or Column(label) for position, label in enumerate(self.labels))

    @cached_property
    def names(self) -> list[str]:
        """Each column's name for display."""
        return [str(label) if self.named else f"feature_{label}" for label in self.labels]

    @property
    def index(self) -> pd.Index:
        """For a result that has a row for each column."""
        return pd.Index(self.labels if self.named else self.names, name="column", tupleize_cols=False)

    @cached_property
    def feature_names(self) -> np.ndarray | None:
        """`feature_names_in_`: the labels, if all are text."""
        return objects(self.labels) if _all_text(self.labels) else None

    @cached_property
    def n_categories(self) -> np.ndarray:
        """The number of categories in each "category" column; 0 for columns that are cut in order."""
        counts = np.zeros(self.n_columns, np.int32)
        for position, column in self.special.items():
            counts[position] = len(column.categories) if column.kind == "category" else 0
        return counts

    @classmethod
    def learn(cls, X: Any, categorical_features: Any = "from_dtype") -> tuple["Schema", Encoded]:
        """The schema of a training table, and the table encoded."""
        table = open_table(X)
        n_columns = table.shape[1]
        labels = table.labels
        refuse_repeated(labels or ())
        categorical = chosen_categorical(categorical_features, labels, n_columns)
        if sparse.issparse(table.data):
            if categorical:
                raise ValueError("categorical_features is not supported with sparse input; pass a dense table.")
            matrix = canonical_sparse(table.data)
            if table.data.format in ("csr", "csc", "coo"):
                check_integers("of the sparse X", table.data.data)
            return cls(n_columns), matrix
        numbers = None if categorical else table.numbers()
        if numbers is not None and not may_round(numbers):
            return cls(n_columns, labels), float_array(numbers)
        columns = []
        encoded = []
        for position, cells in enumerate(table.columns()):
            column, cells = learn_column(labels[position] if labels else position, cells, position in categorical)
            columns.append(column)
            encoded.append(column.encode(cells, {}))
        return cls.of(columns, named=labels is not None), _stack(encoded)

    def encode(self, X: Any, owner: str = "the model") -> Encoded:
        """A table, or a dict that is one row, encoded as the training table was. `owner` names the estimator."""
        if isinstance(X, Mapping) and not sparse.issparse(X) and self._is_row(X):  # a DOK matrix is a dict
            return self.encode_row(X)[None]
        return self.encode_aligned(self.aligned(open_table(X), owner), owner)

    def _is_row(self, X: Mapping[Any, Any]) -> bool:
        """Whether a dict holds single values, not columns. Keys that the model does not read may hold anything."""
        values = [X[label] for label in self.labels if label in X] or X.values()
        return not any(map(pd.api.types.is_list_like, values))

    def encode_aligned(self, table: Table, owner: str, report: Callable[[str], None] = warn) -> Encoded:
        """A table whose columns are in the training order. `report` is given any warning of unseen categories."""
        if not self.special and (numbers := table.numbers()) is not None:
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
        """Columns that are in the training order. Unseen categories are added to `unseen`, for the caller to report."""
        return _stack([column.encode(cells, unseen) for column, cells in zip(self.columns, columns, strict=True)])

    def aligned(self, table: Table, owner: str) -> Table:
        """The table with the training columns in the training order: by name if both have names, else by position."""
        labels = table.labels
        if labels is not None and self.named:
            if labels == self.labels:
                return table
            if self._shares_names(labels):
                return table.select(self.positions(labels, owner))
        if table.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.n_columns} features as input."
            )
        by_position = "Columns are matched by position."
        if self.feature_names is not None:
            warn(f"X does not have valid feature names, but {owner} was fitted with feature names. {by_position}")
        elif labels is not None and _all_text(labels):
            warn(f"X has feature names, but {owner} was fitted without feature names. {by_position}")
        return table

    def _respelt(self, labels: list[Hashable]) -> list[Hashable]:
        return [str(label).replace(" ", "_") for label in labels] if self.underscored else labels

    def _shares_names(self, labels: list[Hashable]) -> bool:
        """False if one side has text names and the other only pandas' default numbering."""
        return not any(
            _all_text(one) and list(other) == list(range(len(other)))
            for one, other in ((labels, self.labels), (self.labels, labels))
        )

    def positions(self, labels: list[Hashable], owner: str) -> list[int]:
        labels = self._respelt(labels)
        found = {label: position for position, label in enumerate(labels)}
        wanted = set(self.labels)
        if len(found) < len(labels):
            refuse_repeated(label for label in labels if label in wanted)
        absent = [label for label in self.labels if label not in found]
        if absent:
            others = tuple(label for label in labels if label not in wanted)
            lines = [f"- {label}{_hint(label, others, 0.5)}\n" for label in absent[:5]]
            raise ValueError(
                f"X lacks {len(absent)} of the columns that {owner} was fitted on. "
                f"Feature names seen at fit time, yet now missing:\n{''.join(lines)}{'- ...' * (len(absent) > 5)}"
            )
        return [found[label] for label in self.labels]

    def encode_row(self, row: Any) -> np.ndarray:
        """One row as float64: a dict or Series by name (an absent key is a missing value), else by position."""
        if type(row) is dict:
            try:  # a whole row of known categories and plain numbers needs no step in Python
                pack, readers = self._plain_row
                return np.frombuffer(pack(*map(operator.call, readers, map(row.get, self.labels))))
            except (KeyError, TypeError, OverflowError, struct.error):
                pass
        elif isinstance(row, pd.Series) and self.named and self._shares_names(keys := row.index.tolist()):
            row = dict(zip(keys, row.tolist(), strict=True))
        elif not isinstance(row, Mapping):
            return self._encode_sequence(row)
        if self.underscored:
            row = dict(zip(self._respelt(list(row)), row.values(), strict=True))
        values = [row.get(label, _ABSENT) for label in self.labels]
        return self._encode_values(values, row)

    def _encode_sequence(self, row: Any) -> np.ndarray:
        shape = (len(row),) if isinstance(row, list | tuple) else np.shape(row)
        if shape != (self.n_columns,):
            raise ValueError(
                f"A row must be a dict or a 1-D array of {self.n_columns} values; got {type(row).__name__} "
                f"of shape {shape}."
            )
        if type(row) is np.ndarray and row.dtype.kind in "fiu":
            return self._encode_values(row.tolist(), {}) if self.special else row.astype(np.float64)
        return self._encode_values([None if value is np.ma.masked else value for value in row], {})

    @cached_property
    def _row_codes(self) -> list[dict[Any, float] | None]:
        return [None if column.kind == "number" else column.codes for column in self.columns]

    @cached_property
    def _plain_row(self) -> tuple[Callable[..., bytes], list[Callable[[Any], float]]]:
        """A float's own product takes only Python's numbers, where `float` would convert dates and text too."""
        readers = [(1.0).__mul__ if codes is None else codes.__getitem__ for codes in self._row_codes]
        return struct.Struct(f"{self.n_columns}d").pack, readers

    def _encode_values(self, values: list[Any], row: Mapping[Any, Any]) -> np.ndarray:
        """Known categories and plain numbers take one step each; only the rest go through their column."""
        unseen: Unseen = {}
        n_absent = 0
        try:
            for position, codes in enumerate(self._row_codes):
                value = values[position]
                if codes is None:
                    if type(value) is float or type(value) is int:
                        continue
                elif (code := codes.get(value)) is not None:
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
            self._check_keys(row)
        if unseen:
            warn_of_unseen(unseen)
        return np.array(values, np.float64)

    def _check_keys(self, row: Mapping[Any, Any]) -> None:
        """A row that both lacks columns and has others may have misspelt them."""
        absent = [label for label in self.labels if label not in row]
        if len(absent) == self.n_columns:
            raise ValueError(f"The row has none of the model's columns ({examples(absent)}); it has {examples(row)}.")
        others = tuple(key for key in row if key not in self.labels)
        for label in absent:
            if hint := _hint(label, others, 0.8):
                warn(f"The row has no {label!r}{hint}, so that value is treated as missing.")

    def to_state(self) -> dict[str, Any]:
        """Plain data that JSON can hold."""
        return {
            "n_columns": self.n_columns,
            "labels": list(map(to_plain, self.labels)) if self.named else None,
            "columns": [{"position": position, **column.to_state()} for position, column in self.special.items()],
        } | ({"underscored": True} if self.underscored else {})

    @classmethod
    def from_state(cls, state: Any) -> "Schema":
        """The inverse of `to_state`; ValueError if the state is damaged."""
        try:
            n_columns = state["n_columns"]
            labels = None if state["labels"] is None else distinct_from_plain(state["labels"])
            if type(n_columns) is not int or not 0 < n_columns <= MAX_COLUMNS:
                raise ValueError("the number of columns is out of range")
            if labels is not None and len(labels) != n_columns:
                raise ValueError("there is not one label for each column")
            special: dict[int, Column] = {}
            for stored in state["columns"]:
                position = stored["position"]
                if type(position) is not int or not 0 <= position < n_columns or position in special:
                    raise ValueError("a column's position is out of range or repeated")
                special[position] = Column.from_state(labels[position] if labels else position, stored)
        except DAMAGE as error:
            raise ValueError(f"The stored description of the columns is damaged: {error!r}") from None
        return cls(n_columns, labels, special, state.get("underscored") is True)


def _all_text(labels: Iterable[Hashable]) -> bool:
    return all(isinstance(label, str) for label in labels)


def refuse_repeated(labels: Iterable[Hashable]) -> None:
    repeated = [label for label, count in Counter(labels).items() if count > 1]
    if repeated:
        raise ValueError(f"X has more than one column named {examples(repeated)}; column names must be unique.")


@lru_cache(maxsize=256)
def _hint(label: Hashable, others: tuple[Hashable, ...], cutoff: float) -> str:
    """Words that name the label among `others` most like `label`, if one is alike enough."""
    by_text = {str(other).strip().casefold(): other for other in others}
    nearest = difflib.get_close_matches(str(label).strip().casefold(), by_text, n=1, cutoff=cutoff)
    return f" (the nearest match is {by_text[nearest[0]]!r})" if nearest else ""


def warn_of_unseen(unseen: Unseen, report: Callable[[str], None] = warn) -> None:
    if unseen:
        found = "; ".join(f"{examples(values, 5)} in column {name!r}" for name, values in unseen.items())
        report(f"Categories unseen in training are treated as missing: {found}.")


def _stack(columns: list[np.ndarray]) -> np.ndarray:
    dtype = np.float32 if all(map(fits_float32, columns)) else np.float64
    matrix = np.empty((len(columns[0]), len(columns)), dtype, order="F")
    for position, values in enumerate(columns):
        matrix[:, position] = values
    return matrix
