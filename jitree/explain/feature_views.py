"""Views of a model in which features stand as input columns, so that the tools which go by column can show them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from jitree.data.calendar import CalendarPart, DayOfMonth, DaysBetween, TimeOfDay, Weekday
from jitree.data.category_pairs import CategoryPair
from jitree.data.column import Column
from jitree.data.features import Feature, FeatureMap
from jitree.data.schema import Encoded, Schema
from jitree.data.text_features import TextPart
from jitree.data.texts import TextValues
from jitree.data.transforms import Identity, Transform
from jitree.explain.inputs import MOST_CATEGORIES, position_of
from jitree.model.fitted import FittedModel
from jitree.model.phrases import phrased_schema

By = Literal["column", "feature"]

# Each row keeps its own value of these while a date is varied. Otherwise the curve would jump with the hour and the
# weekday on which each grid point happens to fall, and would put an order years before its delivery.
_KEPT = (TimeOfDay, Weekday, DayOfMonth, DaysBetween)


def goes_by_feature(by: Any) -> bool:
    """Return whether the user's `by` asks for features."""
    if not (isinstance(by, str) and by in ("column", "feature")):
        raise ValueError(f"by must be 'column' or 'feature'; got {by!r}.")
    return by == "feature"


def by_feature(model: FittedModel) -> FittedModel:
    """Return the model with its features as its inputs. Its table of inputs is what `model.encode` gives."""
    if model.features.is_identity:
        return model
    return replace(model, features=FeatureMap(phrased_schema(model.features)))


def seen_by(by: Any, model: FittedModel, inputs: Encoded) -> tuple[FittedModel, Encoded]:
    """Return the model and its table of inputs as they are, or by feature if the user's `by` asks for that."""
    return (by_feature(model), model.features.apply(inputs)) if goes_by_feature(by) else (model, inputs)


# A *choice* is what a tool varies. It is an input's position or, from there on, the number of inputs plus a feature's.


def choice_of_feature(model: FittedModel, position: int) -> int:
    """Return the choice for a feature. One that is an input as it is stands for that input."""
    sources, transform = model.features[position]
    return sources[0] if isinstance(transform, Identity) else model.schema.n_columns + position


def choice_of(model: FittedModel, name: Any) -> int:
    """Return the choice that the user gave as a column, or by a name that `columns_["features"]` lists."""
    feature_names = model.features.schema.names
    if isinstance(name, str) and name in feature_names and name not in model.schema.names:
        return choice_of_feature(model, feature_names.index(name))
    return position_of(model, name)


@dataclass(frozen=True)
class _Given(Transform):
    """The first source, but missing where one of the others is. The others are the feature's own sources."""

    words: str  # what a caption calls the feature

    def label(self, *names: str) -> str:
        return self.words

    def column(self, *sources: Column) -> Column:
        return sources[0]

    def apply(self, sources: Sequence[Column], *values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values).any(axis=0), np.nan, values[0])


def _kept_features(features: FeatureMap, choices: list[int]) -> list[int]:
    """Return the features that do not follow the varied inputs. The time between two varied dates must follow them."""
    kept = []
    for position, (sources, transform) in enumerate(features):
        n_varied = len(set(sources).intersection(choices))
        if isinstance(transform, _KEPT) and n_varied == 1:
            kept.append(position)
    return kept


def _with_words_as_categories(model: FittedModel, inputs: Any, position: int) -> tuple[FittedModel, np.ndarray]:
    """Return a model and a table in which a text column's first codes are texts that are just one telling word."""
    column = model.features.text_columns[position]
    lexicon = column.lexicon
    assert lexicon
    assert column.texts
    terms = lexicon.flagged.tolist() or range(lexicon.n_terms)  # The commonest come first.
    words = tuple(map(lexicon.spelling, terms[:MOST_CATEGORIES]))
    column = replace(column, categories=words, texts=TextValues(column.name, [*words, *column.texts.listed]))
    inputs = inputs.astype(np.float64)
    inputs[:, position] += len(words)
    return replace(model, features=model.features.with_columns({position: column})), inputs


def ready_to_vary(model: FittedModel, inputs: Any, choices: list[int]) -> tuple[FittedModel, Any, list[int]]:
    """Return a model and a table in which each choice is an input, and the choices' positions.

    A text column gets its telling words as categories. The chosen features, and those that each row keeps, become
    further inputs. Predictions are unchanged.
    """
    for position in model.features.text_columns.keys() & choices:
        model, inputs = _with_words_as_categories(model, inputs, position)
    features = model.features
    n_inputs = model.schema.n_columns
    chosen = [choice - n_inputs for choice in choices if choice >= n_inputs]
    added = list(dict.fromkeys(chosen + _kept_features(features, choices)))
    if not added:
        return model, inputs, choices

    dense = inputs if isinstance(inputs, np.ndarray) else inputs.toarray()
    added_values = FeatureMap(model.schema, [features[position] for position in added]).apply(dense)
    added_columns = phrased_schema(features).columns
    columns = [*model.schema.columns, *(added_columns[position] for position in added)]
    labels = [*model.schema.index, *(column.name for column in columns[n_inputs:])]
    schema = Schema(len(columns), labels, dict(enumerate(columns)))

    rerouted = list(features)
    for place, position in enumerate(added, n_inputs):
        sources, transform = features[position]
        words = transform.words if isinstance(transform, CalendarPart) else schema.names[place]
        # A missing text has features too, and a missing category is in a pair.
        may_be_missing = () if isinstance(transform, TextPart | CategoryPair) else sources
        rerouted[position] = Feature((place, *may_be_missing), _Given(words))
    positions = [choice if choice < n_inputs else n_inputs + added.index(choice - n_inputs) for choice in choices]
    return replace(model, features=FeatureMap(schema, rerouted)), np.hstack([dense, added_values]), positions


def is_added(model: FittedModel, position: int) -> bool:
    """Return whether an input is a feature that `ready_to_vary` added. Such a one is never missing by itself."""
    return not model.features.is_identity and any(
        isinstance(transform, _Given) and sources[0] == position for sources, transform in model.features
    )


def names_kept(model: FittedModel, position: int) -> list[str]:
    """Return the words for an input's features that do not follow it, in a model from `ready_to_vary`."""
    given = (feature for feature in model.features if isinstance(feature.transform, _Given))
    return [transform.label() for sources, transform in given if position in sources[1:]]
