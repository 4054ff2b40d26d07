"""The feature map: from the user's *input* columns to the *features* that trees test.

An input may give one feature, several or none, and a feature may have several inputs as its *sources*. Learners,
scorers and kernels see only features. All that a user gives or reads by column goes by input, under two rules:

- A feature's importance or SHAP value is credited to its sources, in equal parts. An input's SHAP value is then a sum
  of its features'. These still add up to the prediction, but are not in general the input's own Shapley value.
- To shuffle an input, or set it to a value, changes every feature that has it as a source. Partial dependence on a
  date is the exception: see explain/feature_views.py.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree._cached import cached_property
from jitree.data.calendar import DayOfMonth, DayOfYear, DaysBetween, TimeOfDay, Weekday, YearsBefore
from jitree.data.category_pairs import CategoryPair
from jitree.data.cells import Cells, Coded
from jitree.data.column import Column
from jitree.data.findings import Findings
from jitree.data.lexicon import MOST_FLAGS
from jitree.data.limits import MAX_COLUMNS
from jitree.data.schema import Encoded, Schema
from jitree.data.text_column import TextColumn, as_texts_coded
from jitree.data.text_features import HasWord, WordCount, WordScore
from jitree.data.transforms import Identity, RowFunction, Transform

TRANSFORMS: dict[str, type[Transform]] = {
    transform.name: transform
    for transform in (
        Identity,
        *(TimeOfDay, Weekday, DayOfMonth, DayOfYear, YearsBefore, DaysBetween),
        *(WordCount, HasWord, WordScore),
        CategoryPair,
    )
}


class Feature(NamedTuple):
    sources: tuple[int, ...]  # the inputs' positions
    transform: Transform = Identity()


class FeatureMap:
    """The features that a model derives from its inputs.

    Without a list of `features`, it is the identity map: each input is one feature, and no table is copied.
    """

    def __init__(self, inputs: Schema, features: Sequence[Feature] | None = None) -> None:
        self.inputs = inputs
        self.is_identity = features is None
        self._features = tuple(features or ())
        self.n_features = inputs.n_columns if features is None else len(features)

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureMap, (self.inputs, None if self.is_identity else self._features)

    def __getitem__(self, position: int) -> Feature:
        return Feature((position,)) if self.is_identity else self._features[position]

    def __iter__(self) -> Iterator[Feature]:
        return map(self.__getitem__, range(self.n_features))

    @cached_property
    def schema(self) -> Schema:
        """The features, described as if they were the columns of a table."""
        if self.is_identity:
            return self.inputs
        columns = []
        for (sources, transform), name in zip(self, self.names(self.inputs.names), strict=True):
            column = transform.column(*self.source_columns(sources))
            keeps_label = isinstance(transform, Identity) and self.inputs.named  # A label need not be text.
            columns.append(column if keeps_label else replace(column, name=name))
        return Schema.of(columns)

    def source_columns(self, sources: Sequence[int]) -> list[Column]:
        return [self.inputs.columns[source] for source in sources]

    @cached_property
    def first_sources(self) -> np.ndarray:
        """For each feature, the position of its first source."""
        return np.arange(self.n_features) if self.is_identity else np.array([own.sources[0] for own in self._features])

    @cached_property
    def last_sources(self) -> np.ndarray:
        """For each feature, the position of its last source. None has more than two."""
        return self.first_sources if self.is_identity else np.array([own.sources[-1] for own in self._features])

    @cached_property
    def only_selects(self) -> bool:
        """Whether every feature is an input as it is."""
        return all(isinstance(feature.transform, Identity) for feature in self._features)

    def with_inputs(self, inputs: Schema) -> "FeatureMap":
        """Return a map of the same features, from inputs that are described anew."""
        return FeatureMap(inputs, None if self.is_identity else self._features)

    def with_columns(self, changed: Mapping[int, Column]) -> "FeatureMap":
        """Return a map of the same features, in which the inputs at some positions are described anew."""
        columns = [changed.get(position, column) for position, column in enumerate(self.inputs.columns)]
        return self.with_inputs(self.inputs.with_columns(columns))

    # Free text is encoded as positions among its own table's texts, so a map must take those before it encodes a table.

    @cached_property
    def text_columns(self) -> dict[int, TextColumn]:
        """The inputs of free text that predictions need, by position."""
        special = self.inputs.special.items()
        return {position: own for position, own in special if isinstance(own, TextColumn) and own.is_read}

    def with_texts(self, cells: Mapping[int, Cells], n_threads: int) -> "FeatureMap":
        """Return a map that has the texts of these cells, which are given by their inputs' positions."""
        columns = self.text_columns.items()
        return self.with_columns({position: own.with_texts_of(cells[position], n_threads) for position, own in columns})

    def with_texts_of(self, X: Any, n_threads: int = 1) -> tuple["FeatureMap", Any]:
        """Return a map that has the texts of a table or a row; and X, such that they need not be read again."""
        if not self.text_columns or sparse.issparse(X):
            return self, X
        table = self.inputs.as_table(X)
        places = self.inputs.places_in(table)
        cells = dict.fromkeys(self.text_columns, Coded([], np.empty(0, np.intp)))  # The encoding refuses an absent one.
        already_read = {}
        for position in self.text_columns:
            place = places[position]
            if place is not None:
                cells[position] = as_texts_coded(next(table.columns([place])))
                already_read[table.labels[place] if table.labels else place] = cells[position]
        is_row = table.shape[0] == 1
        return self.with_texts(cells, n_threads), X if is_row else table.with_cells(already_read)

    def without_texts(self) -> "FeatureMap":
        """Return a map that holds nothing of the table that it has read."""
        columns = self.text_columns.items()
        return self.with_columns({position: replace(own, texts=None) for position, own in columns}) if columns else self

    @property
    def n_categories(self) -> np.ndarray:
        """For each feature, its number of categories; 0 if it is cut in order."""
        return self.schema.n_categories

    def names(self, input_names: list[str]) -> list[str]:
        """Return the features' names, where the inputs have these."""
        if self.is_identity:
            return input_names
        return [transform.label(*(input_names[source] for source in sources)) for sources, transform in self]

    def apply(self, inputs: Encoded) -> Encoded:
        """Return the table of features, for an encoded table of inputs."""
        if self.is_identity:
            return inputs
        if self.only_selects:
            return inputs[:, self.first_sources]
        dense = inputs if isinstance(inputs, np.ndarray) else inputs.toarray()
        is_narrow = dense.dtype == np.float32 and all(transform.fits_float32 for _, transform in self)
        table = np.empty((len(dense), self.n_features), np.float32 if is_narrow else np.float64, order="F")
        for position, (sources, transform) in enumerate(self):
            table[:, position] = transform.apply(self.source_columns(sources), *(dense[:, own] for own in sources))
        return table

    def read_cells(
        self, columns: Iterable[Cells], n_rows: int, findings: Findings, n_threads: int = 1
    ) -> tuple["FeatureMap", Encoded]:
        """Return this map with their texts, and the table of inputs, for the columns of `read_positions`."""
        features = self
        if self.text_columns:
            cells = dict(zip(self.inputs.read_positions, columns, strict=True))
            cells |= {position: as_texts_coded(cells[position]) for position in self.text_columns}
            features = self.with_texts(cells, n_threads)
            columns = cells.values()
        return features, features.inputs.encode_cells(columns, n_rows, findings)

    def encode_row(self, row: Any) -> np.ndarray:
        """Return the features of one row as the user gave it. Python's floats are far quicker than tiny arrays."""
        if self.only_selects:
            return self.inputs.encode_row(row)[self.first_sources]
        values = self.inputs.row_values(row)
        for position, column in self.text_columns.items():
            values[position] = column.summary(values[position])
        features = np.array([function(values) for function in self._row_functions], np.float64)
        if not self.text_columns:
            return features
        # A text has dozens of flags, which are quicker to unpack at once than by a function each.
        flags = [values[position].flags for position in self.text_columns]
        return np.concatenate([features, *flags])[self._places_in_row]

    def _is_flag(self, feature: Feature) -> bool:
        return isinstance(feature.transform, HasWord) and feature.sources[0] in self.text_columns

    @cached_property
    def _row_functions(self) -> list[RowFunction]:
        """A function for each feature but the flags."""
        others = (feature for feature in self if not self._is_flag(feature))
        return [transform.row_function(self.source_columns(sources), *sources) for sources, transform in others]

    @cached_property
    def _places_in_row(self) -> np.ndarray:
        """Each feature's place in a row that has the results of `_row_functions`, and then each text's flags."""
        next_place = count()
        first_flags = dict(zip(self.text_columns, count(len(self._row_functions), MOST_FLAGS), strict=False))
        places = []
        for feature in self:
            transform: Any = feature.transform
            is_flag = self._is_flag(feature)
            places.append(first_flags[feature.sources[0]] + transform.index if is_flag else next(next_place))
        return np.array(places)

    def credit(self, amounts: np.ndarray, axis: int = 0) -> np.ndarray:
        """Return an amount for each input, by sharing each feature's equally among its sources along that axis."""
        if self.is_identity:
            return amounts
        by_feature = np.moveaxis(amounts, axis, 0)
        by_input = np.zeros((self.inputs.n_columns, *by_feature.shape[1:]))
        for (sources, _), amount in zip(self, by_feature, strict=True):
            for source in sources:
                by_input[source] += amount / len(sources)
        return np.moveaxis(by_input, 0, axis)

    def features_of(self, is_input: np.ndarray) -> np.ndarray:
        """Return a mask of the features whose sources are all in a mask of the inputs, along its last axis."""
        return is_input[..., self.first_sources] & is_input[..., self.last_sources]

    def inputs_of(self, is_feature: np.ndarray) -> np.ndarray:
        """Return a mask of the sources of the features in a mask."""
        is_input = np.zeros(self.inputs.n_columns, bool)
        is_input[self.first_sources[is_feature]] = True
        is_input[self.last_sources[is_feature]] = True
        return is_input

    def directions(self, by_input: np.ndarray) -> np.ndarray:
        """Return each feature's monotonic constraint, given each input's."""
        if self.is_identity:
            return by_input
        directions = np.zeros(self.n_features, by_input.dtype)
        for position, (sources, transform) in enumerate(self):
            own = by_input[list(sources)]
            if not own.any():
                continue
            if not transform.keeps_order or own.min() < 0 < own.max():
                name = self.inputs.names[sources[np.flatnonzero(own)[0]]]
                raise ValueError(
                    f"monotonic_cst constrains {name!r}, but its feature {self.schema.names[position]!r} "
                    "does not keep its order."
                )
            directions[position] = np.sign(own.sum())
        return directions

    def groupings(self, input_groups: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield groupings of the features, for shuffling groups of inputs.

        A grouping is a group for each feature, and comes with the groups that then have all their features.
        One grouping serves for all, unless a feature has sources in several groups. Each of those but the first then
        gets a grouping of its own.
        """
        groups = np.unique(input_groups)
        if self.is_identity:
            yield input_groups, groups
            return
        by_first_source = input_groups[self.first_sources]
        lacking = []
        for group in groups:
            is_own = np.array([group in input_groups[list(feature.sources)] for feature in self])
            if (by_first_source[is_own] != group).any():
                lacking.append(group)
                yield np.where(is_own, group, by_first_source).astype(input_groups.dtype), np.array([group])
        yield by_first_source, np.setdiff1d(groups, lacking).astype(groups.dtype)

    def to_state(self) -> list[dict[str, Any]] | None:
        """Return the features as data that JSON can hold; None for the identity map."""
        if self.is_identity:
            return None
        return [
            {"sources": list(sources), "transform": transform.name, "parameters": asdict(transform)}
            for sources, transform in self
        ]

    @classmethod
    def from_state(cls, inputs: Schema, state: list[dict[str, Any]] | None) -> "FeatureMap":
        """Rebuild a map from what `to_state` gave. Damaged input raises one of `values.DAMAGE`."""
        if state is None:
            if any(column.kind == "text" for column in inputs.special.values()):
                raise ValueError("a column of text has no features")
            return cls(inputs)
        if not 0 < len(state) <= MAX_COLUMNS:
            raise ValueError("the number of features is out of range")
        features = []
        for stored in state:
            if stored["transform"] not in TRANSFORMS:
                raise ValueError(f"the transform {stored['transform']!r} is unknown")
            transform = TRANSFORMS[stored["transform"]](**stored["parameters"])
            sources = tuple(stored["sources"])
            are_inputs = all(type(source) is int and 0 <= source < inputs.n_columns for source in sources)
            if len(sources) != len(transform.source_kinds) or not are_inputs:
                raise ValueError("a feature's sources are out of range")
            if not transform.suits(*(inputs.columns[source] for source in sources)):
                raise ValueError("a feature's sources are of the wrong kind")
            features.append(Feature(sources, transform))
        return cls(inputs, features)


def without_ignored(inputs: Schema) -> FeatureMap:
    """Return the map that takes each input as it is, unless it is ignored or is text."""
    ignored = {position for position, column in inputs.special.items() if column.kind in ("ignored", "text")}
    if not ignored:
        return FeatureMap(inputs)
    return FeatureMap(inputs, [Feature((position,)) for position in range(inputs.n_columns) if position not in ignored])


def transform_code(features: FeatureMap, position: int, table: dict[type, Any], language: str) -> Any:
    """Return the entry for a feature's transform in an exporter's table."""
    transform = features[position].transform
    if type(transform) not in table:
        source = features.inputs.names[features[position].sources[0]]
        raise ValueError(
            f"{language} cannot express the feature {features.schema.names[position]!r} of column {source!r}."
        )
    return table[type(transform)]
