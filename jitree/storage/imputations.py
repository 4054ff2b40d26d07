"""An imputer's forests as plain data and back, and the checks on stored ones."""

import numpy as np

from jitree.data.features import without_ignored
from jitree.data.schema import Schema
from jitree.model.fitted import FittedModel
from jitree.model.imputation import MOST_PASSES, Imputation, Round
from jitree.storage import plain
from jitree.storage.checks import check_model
from jitree.storage.models import State, model_of, model_state, training_records, with_training_records
from jitree.storage.require import require, whole


def _forest_state(position: int, forest: FittedModel, for_file: bool) -> State:
    records = plain.encode(training_records(forest), for_file)
    return {"column": position, "attributes": records, **model_state(forest, for_file)}


def imputation_state(imputation: Imputation, for_file: bool) -> State:
    return {
        "rounds": rounds_state(imputation.rounds, for_file),
        "n_passes": imputation.n_passes,
        "levels": [{"column": position, "values": values} for position, values in imputation.levels.items()],
    }


def rounds_state(rounds: list[Round], for_file: bool) -> list[list[State]]:
    return [[_forest_state(*item, for_file) for item in forests.items()] for forests in rounds]


def imputation_of(state: State, schema: Schema, from_file: bool) -> Imputation:
    features = without_ignored(schema)

    def forest_of(forest: State) -> FittedModel:
        return with_training_records(model_of(forest, features.schema, from_file), plain.decode(forest["attributes"]))

    def round_of(forests: list[State]) -> Round:
        return {forest["column"]: forest_of(forest) for forest in forests}

    rounds = [round_of(forests) for forests in state["rounds"]]
    levels = {entry["column"]: entry["values"] for entry in state.get("levels", [])}
    return Imputation(features, rounds, state.get("n_passes", 1), levels)


def _check_levels(levels: dict[int, np.ndarray], schema: Schema) -> None:
    for position, values in levels.items():
        is_in_range = type(position) is int and 0 <= position < schema.n_columns
        require(is_in_range and schema.columns[position].kind == "number", "levels are not of a column of numbers")
        require(isinstance(values, np.ndarray) and values.dtype == np.float64, "a column's levels are not numbers")
        require(values.ndim == 1 and np.isfinite(values).all(), "a column's levels are not numbers")
        require(values[:-1] < values[1:], "a column's levels are out of order")


def check_imputation(imputation: Imputation) -> None:
    schema = imputation.features.schema
    n_passes = imputation.n_passes
    require(type(n_passes) is int and 1 <= n_passes <= MOST_PASSES, "the number of passes is out of range")
    _check_levels(imputation.levels, schema)
    for forests in imputation.rounds:
        for position, forest in forests.items():
            require(type(position) is int and 0 <= position < schema.n_columns, "a forest's column is out of range")
            check_model(forest)
            column = schema.columns[position]
            fits = forest.is_forest and forest.target.n_outputs == 1 and forest.classifies == column.is_coded
            require(fits and forest.features.is_identity, "a forest does not fit its column")
            for codes in forest.target.classes or ():
                whole(np.asarray(codes, np.float64), 0, len(column.categories), "a category code")
