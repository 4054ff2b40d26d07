"""An imputer's forests as plain data and back, and the checks on stored ones."""

import numpy as np

from jitree.data.features import without_ignored
from jitree.data.schema import Schema
from jitree.model.fitted import FittedModel
from jitree.model.imputation import Imputation, Round
from jitree.storage import plain
from jitree.storage.checks import check_model
from jitree.storage.models import State, model_of, model_state, training_records, with_training_records
from jitree.storage.require import require, whole


def _forest_state(position: int, forest: FittedModel, for_file: bool) -> State:
    records = plain.encode(training_records(forest), for_file)
    return {"column": position, "attributes": records, **model_state(forest, for_file)}


def rounds_state(rounds: list[Round], for_file: bool) -> list[list[State]]:
    return [[_forest_state(*item, for_file) for item in forests.items()] for forests in rounds]


def imputation_of(rounds: list[list[State]], schema: Schema, from_file: bool) -> Imputation:
    features = without_ignored(schema)

    def forest_of(state: State) -> FittedModel:
        return with_training_records(model_of(state, features.schema, from_file), plain.decode(state["attributes"]))

    return Imputation(features, [{state["column"]: forest_of(state) for state in states} for states in rounds])


def check_imputation(imputation: Imputation) -> None:
    schema = imputation.features.schema
    for forests in imputation.rounds:
        for position, forest in forests.items():
            require(type(position) is int and 0 <= position < schema.n_columns, "a forest's column is out of range")
            check_model(forest)
            column = schema.columns[position]
            fits = forest.is_forest and forest.target.n_outputs == 1 and forest.classifies == column.is_coded
            require(fits and forest.features.is_identity, "a forest does not fit its column")
            for codes in forest.target.classes or ():
                whole(np.asarray(codes, np.float64), 0, len(column.categories), "a category code")
