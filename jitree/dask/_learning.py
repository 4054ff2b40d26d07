"""Learning a Dask table's schema and target on the client, by the rules for a table in memory.

`learn_schema` reads the census's sample of rows. A sample cannot list every category, or show that a column is an id
or empty. Those columns are tallied in another pass, and `learn_column` reads a stand-in for each.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pandas as pd
from distributed import Client, Future
from scipy import sparse
from sklearn.base import is_classifier

from jitree.dask._census import Census
from jitree.dask._cluster import Partition, tree_reduction
from jitree.dask._row_sample import RowSample
from jitree.dask._samples import HeldOutScores, Sampler, class_totals, weights_of_classes
from jitree.dask._tallies import merged_tallies, stand_in, tallies_of_partition
from jitree.data.cells import Cells, Plain, as_coded
from jitree.data.column import Column
from jitree.data.declared import declared_types
from jitree.data.evidence import Evidence
from jitree.data.features import without_ignored
from jitree.data.findings import Findings
from jitree.data.identifiers import IDENTIFIER
from jitree.data.infer import learn_column
from jitree.data.learning import learn_schema
from jitree.data.learnt import EMPTY, Question
from jitree.data.outputs import output_column
from jitree.data.schema import Schema
from jitree.data.table import open_table
from jitree.data.targets import Outputs, Target, read_outputs
from jitree.data.unseen import with_unseen_code, with_unseen_codes
from jitree.estimators.base import with_chosen_features
from jitree.estimators.offsets import with_offset_declared
from jitree.estimators.unseen import cut_in_order, learns_from_gaps
from jitree.growing.text.learning import score_positions

_IDS_TALLIED = 1 << 16  # about so many rows of a suspected id are tallied, to see whether its values repeat
_FEW_VALUES = 200  # With no more in the sample, each value of a column of text may bear on what the column is.


def learn_sampler(estimator: Any, class_weight: Any, client: Client, parts: list[Partition], census: Census) -> Sampler:
    """Return the sampler, with all that a fit learns of the table before it grows trees."""
    sample = census.sample
    if sample is None:
        raise ValueError("Input y contains NaN (a missing target) in every row.")
    classifies = is_classifier(estimator)
    outputs = sampled_outputs(sample, classifies)
    target = learn_target(census, outputs, classifies)
    output_columns = [] if classifies else list(map(output_column, outputs.cells))
    schema = learn_inputs(estimator, sample, outputs.evidence(classifies), parts, client)
    class_weights = weights_of_classes(class_weight, target, census)
    sampler = Sampler(without_ignored(schema), target, output_columns, class_weights)
    if not any(column.has_calendar or column.kind == "text" for column in schema.special.values()):
        return sampler
    inputs = sampler.encoded_inputs(sample.X, sample.y).with_copies_grouped(1)
    chosen = with_chosen_features(estimator, inputs)
    scores = [place for source in inputs.features.text_columns for place in score_positions(chosen.features, source)]
    first_rows = np.cumsum([0, *census.n_labelled])
    held_out = HeldOutScores(first_rows, sample.positions, scores, chosen.X[:, scores]) if scores else None
    return replace(sampler, features=chosen.features, held_out_scores=held_out)


def has_weights(sampler: Sampler, parts: dict[int, Partition]) -> bool:
    return bool(sampler.class_weights) or any(weights is not None for _, _, weights in parts.values())


def partition_masses(
    client: Client, sampler: Sampler, sampler_task: Future, parts: dict[int, Partition], census: Census
) -> np.ndarray:
    """Return each partition's `Sampler.mass`. If there are weights, this takes one more pass over them and y."""
    if not has_weights(sampler, parts):
        return np.array([census.n_labelled[number] for number in parts], np.float64)
    tasks = [dask.delayed(Sampler.mass)(sampler_task, y, weights) for _, y, weights in parts.values()]
    masses = np.array(dask.compute(*tasks, scheduler=client))
    if not masses.any():
        raise ValueError("sample_weight gives every row a weight of zero; at least one must be positive.")
    return masses


def sampled_outputs(sample: RowSample, classifies: bool) -> Outputs:
    return read_outputs(sample.y, len(sample.keys), is_regression=not classifies)


def learn_target(census: Census, outputs: Outputs, classifies: bool) -> Target:
    """Return the description of y. `outputs` are the sample's, and a classifier's classes come from the census."""
    if not classifies:
        return _described(outputs, classify=False)
    targets = []
    for output, cells in enumerate(outputs.cells):
        labels = _labels_like(cells, census.class_rows[output])
        one_output = outputs._replace(cells=[labels], names=None)
        targets.append(_described(one_output, classify=True))
    classes = tuple(labels for target in targets for labels in target.classes or ())
    totals = [class_totals(target, census.class_rows[output]) for output, target in enumerate(targets)]
    whole = replace(targets[0], classes=classes, n_outputs=len(targets), names=outputs.names)
    return whole.with_positives(by_class[0] / by_class.sum() for by_class in totals)


def _described(outputs: Outputs, classify: bool) -> Target:
    return Target.learn(outputs, len(outputs.missing_rows()), classify)[0]


def _labels_like(sampled: Any, tally: Counter) -> Any:
    """Return a stand-in for one output, which is an array of the same dtype if the sampled cells are an array."""
    labels = stand_in(tally, sampled)
    if not isinstance(sampled, Plain) or sampled.zone or (labels.codes < 0).any():
        return labels
    distinct = pd.Series(labels.values).to_numpy(sampled.values.dtype)
    return Plain(distinct[labels.codes])


def learn_inputs(
    estimator: Any, sample: RowSample, evidence: Evidence, parts: list[Partition], client: Client | None
) -> Schema:
    """Return the schema of X, under the estimator's `categorical_features` and `column_types`."""
    table = open_table(sample.X)
    column_types = with_offset_declared(getattr(estimator, "offset", None), estimator.column_types, table)
    declared = declared_types(column_types, estimator.categorical_features, table.labels, table.shape[1])
    X = _with_counters_in_step(sample, declared)
    # Unread cells are reported later, when those of the whole table have been counted.
    schema, inputs = learn_schema(X, estimator.categorical_features, column_types, evidence, report=lambda _: None)
    cut = cut_in_order(estimator, schema)
    if learns_from_gaps(estimator):
        schema = with_unseen_codes(schema, inputs, cut)
    if sample.is_whole or sparse.issparse(X):
        return schema

    columns = list(schema.columns)
    sampled = list(table.columns())
    shares = {
        position: min(_IDS_TALLIED / sample.n_rows, 1.0) if column.reason == IDENTIFIER else 1.0
        for position, column in enumerate(columns)
        if _needs_tally(column, sampled[position])
    }
    while shares:
        counting = [dask.delayed(tallies_of_partition)(part[0], shares) for part in parts]
        tallies = tree_reduction(merged_tallies, counting).compute(scheduler=client)
        for position in shares:
            name = schema.labels[position]
            cells = stand_in(tallies[name], sampled[position])
            has_others = any(column.kind != "ignored" for column in columns if column is not columns[position])
            question = Question(name, cells, declared.get(position), _padded(evidence, len(cells.codes)), has_others)
            column, codes = learn_column(question, Findings())
            if learns_from_gaps(estimator):
                column = with_unseen_code(column, codes, position in cut)
            columns[position] = column
        # A suspected id whose values do repeat is a column of categories, and all of those are needed.
        shares = {position: 1.0 for position, share in shares.items() if share < 1 and columns[position].is_coded}
    return schema.with_columns(columns)


def _needs_tally(column: Column, sampled: Cells) -> bool:
    """Return whether rows outside the sample could change the column's description."""
    if column.kind == "ignored":
        return column.reason in (IDENTIFIER, EMPTY)
    if column.kind == "text":
        return False
    if isinstance(sampled, Plain):
        return column.is_coded and sampled.values.dtype.kind != "b"
    if column.is_coded:
        return column.kind == "category"  # The dtype of an ordered one lists its levels.
    return int(np.count_nonzero(as_coded(sampled).counts())) <= _FEW_VALUES


def _padded(evidence: Evidence, n_rows: int) -> Evidence:
    """Return the evidence for a stand-in column, in which only the sampled rows have targets."""

    def find_strata() -> np.ndarray:
        return np.pad(evidence.strata, (0, n_rows - len(evidence.strata)), constant_values=-1)

    return Evidence(find_strata, evidence.are_classes)


def _with_counters_in_step(sample: RowSample, declared: dict[int, str]) -> Any:
    """Return the sample's X, in which a column that counts the table's rows counts the sample's instead."""
    X = sample.X
    if sample.is_whole or not isinstance(X, pd.DataFrame):
        return X
    X = X.copy(deep=False)
    for position in range(X.shape[1]):
        if position not in declared and _counts_rows(X.iloc[:, position], sample.positions):
            X.isetitem(position, np.arange(len(X)))
    return X


def _counts_rows(values: pd.Series, positions: np.ndarray) -> bool:
    """Return whether the values, as numbers or as text, are their rows' positions, counted from 0 or from 1."""
    first = str(values.iloc[0]).removesuffix(".0")
    starts = [start for start in (0, 1) if first == str(positions[0] + start)]
    if not starts or isinstance(values.dtype, pd.CategoricalDtype):
        return False
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return np.array_equal(numbers, positions + starts[0])
