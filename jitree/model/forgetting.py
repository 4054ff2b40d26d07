"""A model keeps no value of a column that it does not use, so its files and exports cannot give one away."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from jitree.data.evidence import Evidence
from jitree.data.features import Feature, FeatureMap
from jitree.data.foreign import ForeignSchema
from jitree.data.learning import relearn_schema
from jitree.data.schema import Encoded
from jitree.model.fingerprint import Fingerprint
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree
from jitree.model.notes import node_total


def _untested(trees: Iterable[FlatTree], features: set[int]) -> set[int]:
    """Return those of the features that no tree tests. A forest's first tree or two usually rule them all out."""
    for tree in trees:
        if not features:
            break
        features = features - tree.splits.tested_features()
    return features


def _forgetting(features: FeatureMap, unused: set[int]) -> FeatureMap:
    """Return the map without the values of these inputs, in their descriptions or in their features'."""
    features = features.with_columns({position: features.inputs.columns[position].forgotten() for position in unused})
    if features.is_identity:
        return features
    kept = [Feature(sources, own.forgotten() if unused.intersection(sources) else own) for sources, own in features]
    return FeatureMap(features.inputs, kept)


def without_unused_values(model: FittedModel, X: Encoded | None = None) -> FittedModel:
    """Return the model without the categories, words and origins of the inputs that no tree tests.

    `X` is its table of training features, from which its fingerprint is taken again.
    """
    features = model.features
    inputs = model.schema
    candidates = {position for position, column in inputs.special.items() if column.holds_values and column.is_read}
    if not candidates or isinstance(inputs, ForeignSchema):  # An imported model reads all its columns.
        return model
    features_of = {position: set[int]() for position in candidates}
    for position, feature in enumerate(features):
        for source in candidates.intersection(feature.sources):
            features_of[source].add(position)
    untested = _untested(model.trees, set().union(*features_of.values()))
    unused = {position for position, own in features_of.items() if own <= untested}
    if not unused:
        return model

    notes = model.notes
    # Later tables will have missing values in those features, so rows must be recognised without them.
    missing = set().union(*(features_of[position] for position in unused))
    if notes.fingerprint and not missing.issubset(notes.fingerprint.skipped):
        skipped = sorted(missing.union(notes.fingerprint.skipped))
        notes = notes._replace(fingerprint=None if X is None else Fingerprint.of(X, node_total(model.trees), skipped))
    return replace(model, features=_forgetting(features, unused), notes=notes)


def with_columns_of(model: FittedModel, X: Any, evidence: Evidence | None = None) -> FittedModel:
    """Return the model with X's texts, and its forgotten columns described anew, for tools that use every column."""
    model, _ = model.with_texts_of(X)
    inputs = relearn_schema(model.schema, X, evidence)
    return model if inputs is model.schema else replace(model, features=model.features.with_inputs(inputs))
