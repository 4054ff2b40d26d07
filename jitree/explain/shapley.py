"""`shap_values`: path-dependent TreeSHAP. This module plans and launches the work of `kernels/explain/shapley.py`.

The kernel finds a SHAP value for each feature, and the feature map then shares those among the inputs. With `pairs`, it
finds one for each ordered pair of features, flattened onto one axis, which `interactions.py` makes into interactions.

A leaf's value is a flat vector, which has room for the most classes of any output for every output. A *position* is a
place in that vector. An *output* of the result is one class's probability, one regression target or one margin.
"""

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._hints import TableLike
from jitree._progress import notices, progress
from jitree.data.schema import Encoded
from jitree.explain.feature_views import By, seen_by
from jitree.explain.quadrature import quadrature_fields
from jitree.explain.shap_result import NamedClasses, ShapValues
from jitree.kernels.explain.covers import Cover, Covers, measure_tree
from jitree.kernels.explain.shap_path import LANES, OUTPUT_LANES, Shapley, ShapPath
from jitree.kernels.explain.shapley import add_shap_interactions, add_shap_values
from jitree.kernels.runtime.launch import launch
from jitree.kernels.table.matrix import as_matrix
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel, ModelLike, fitted
from jitree.model.forgetting import with_columns_of
from jitree.model.offsets import OffsetColumn
from jitree.model.pipelines import unwrap
from jitree.model.stages import Levels, Offset, applied

TREES_PER_LAUNCH = 16  # This fixes the order of the sums, so it must not depend on the number of threads.
_MOST_ROWS_PER_BLOCK = 32
_VISITS_PER_LAUNCH = 1 << 24  # Each thread's work in one launch, as rows times nodes times passes over a tree.
_VISITS_PER_PAIRS_VISIT = 8  # A visit that finds interactions counts as this many.
_SCRATCH_BYTES = 1 << 26
_FEWEST_OUTPUTS_BY_LEAF = 6  # With fewer, it is as quick to carry each output's sums up the tree.

# Covers are kept for as long as the trees live, so that explaining one row at a time does not measure them again.
_cached_covers: WeakKeyDictionary[Ensemble, list[Cover]] = WeakKeyDictionary()


class FeatureShap(NamedTuple):
    """SHAP values by feature. The fields are otherwise as in `ShapValues`."""

    values: np.ndarray
    base_values: np.ndarray
    output_names: list[str] | None
    scale: str


def shap_values(model: ModelLike, X: TableLike, *, by: By = "column") -> ShapValues:
    """How much each column adds to each answer: exact path-dependent TreeSHAP values.

    A column that is not known sends the row down every branch of its tests, in proportion to the training weights. A
    row routed by a surrogate credits the column that was missing. An oblique test is one player, whose value is divided
    among the columns that push the row to its side.

    Parameters
    ----------
    model : a fitted jitree model
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.
    X : DataFrame, array or sparse matrix
        Rows with the model's columns.
    by : {"column", "feature"}, default="column"
        "feature" shows each feature that ``columns_`` lists, such as a date's time of day, in place of each column.

    Returns
    -------
    ShapValues
        Of ``predict_proba``, a regressor's ``predict``, or boosted trees' ``decision_function``, before any
        calibration.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> result = jitree.shap_values(forest, X)
    >>> total = result.base_values + result.values.sum(axis=1)
    >>> bool(abs(total - forest.predict_proba(X)).max() < 1e-12)
    True
    """
    model, X = unwrap(model, X)
    fitted_model = with_columns_of(fitted(model, "shap_values"), X)
    row_labels = X.index if isinstance(X, pd.DataFrame) else None
    return shap_of_inputs(*seen_by(by, fitted_model, fitted_model.encode_inputs(X)), row_labels)


def shap_of_inputs(model: FittedModel, inputs: Encoded, row_labels: Any = None) -> ShapValues:
    """Do as `shap_values`, for an encoded table of inputs."""
    X = model.features.apply(inputs)
    by_feature, base_values, output_names, scale = shap_of_features(model, X, pairs=False)
    by_input = model.features.credit(by_feature, axis=1)
    classes = None
    if model.classifies:
        classes = NamedClasses(_output_names(model), model.quiet().predicted_classes(X)[:, 0])
    return ShapValues(by_input, base_values, output_names, model.schema, inputs.copy(), scale, row_labels, classes)


def shap_of_features(model: FittedModel, X: Encoded, pairs: bool) -> FeatureShap:
    """Explain the model's margins for the table of features X."""
    parts, linear_stages = model.additive_parts()
    explained = [_explain_additive(part, X, pairs) for part in parts]
    if len(explained) == 1:
        values, base_values = explained[0]
    else:  # Each part is one margin of boosted trees.
        values = np.concatenate([part_values for part_values, _ in explained], axis=-1)
        base_values = np.concatenate([part_base_values for _, part_base_values in explained], axis=-1)
    base_values = applied(linear_stages, base_values)
    # SHAP values are differences from the base value, so an offset leaves them as they are.
    values = applied([stage for stage in linear_stages if not isinstance(stage, Offset)], values)

    if model.offset:
        _add_offsets(model, model.offset, X, values[:, :: X.shape[1] + 1] if pairs else values, base_values)
    if model.has_levels:  # A row's levels are its margins in rising order, so each takes that margin's values.
        order = model.output.find(Levels).order(model.quiet().margins(X))
        values = np.take_along_axis(values, order, axis=2)
        base_values = np.take_along_axis(base_values, order[:, 0], axis=1)

    scale = f"uncalibrated {model.margin_scale}" if model.calibrators else model.margin_scale
    if values.shape[2] == 1 and scale != "probability" and not model.has_levels:
        # As in the shap package, a lone number gets no axis.
        return FeatureShap(values[:, :, 0], base_values[:, 0], None, scale)
    return FeatureShap(values, base_values, _output_names(model), scale)


def _add_offsets(
    model: FittedModel, offset: OffsetColumn, X: Encoded, values: np.ndarray, base_values: np.ndarray
) -> None:
    """Credit the offset with its distance from its mean, in place. It is a term of its own, so that is exact."""
    mean = offset.mean / offset.unit
    values[:, offset.feature] += (offset.of(X, model.features) - mean)[:, None]
    base_values += mean


def _output_names(model: FittedModel) -> list[str]:
    target = model.target
    if target.names:
        target_names = [str(name) for name in target.names]
    else:
        target_names = [f"output_{index}" for index in range(target.n_outputs)]
    if target.classes is None:
        return target_names
    if target.n_outputs == 1:
        return [f"{label}" for label in target.classes[0]]
    return [f"{name}={label}" for name, labels in zip(target_names, target.classes, strict=True) for label in labels]


def _explain_additive(model: FittedModel, X: Encoded, pairs: bool) -> tuple[np.ndarray, np.ndarray]:
    """Explain a model whose margins are proportional to the sum of its trees.

    Return the values, shaped (rows, features or pairs, outputs), and the base values, shaped (rows, outputs).
    """
    n_rows, n_features = X.shape
    with notices(model.verbose):
        covers = _covers(model)
    expected_value = np.sum([cover.mean for cover in covers], axis=0) / model.output.divisor

    # Of two classes, the first loses what the second gains. So its values are implied, and need no computing.
    n_classes = model.target.n_classes
    most_classes = model.ensemble.shape[1]
    positions = np.flatnonzero(np.arange(most_classes) < n_classes[:, None])  # One for each output of the result.
    implied_positions = np.flatnonzero(n_classes == 2) * most_classes
    computed_positions = np.setdiff1d(positions, implied_positions)
    implied_outputs = np.searchsorted(positions, implied_positions)
    computed_outputs = np.searchsorted(positions, computed_positions)

    values = np.empty((n_rows, n_features**2 if pairs else n_features, len(positions)))
    offset = np.zeros_like(expected_value) if model.classifies else expected_value
    job = _new_job(model, covers, X, computed_positions, offset, pairs)
    _compute_outputs(values, computed_outputs, job, model, pairs)
    values[:, :, implied_outputs] = 0.0 - values[:, :, implied_outputs + 1]  # Negation would give -0.0.

    base_values = np.tile(expected_value[positions], (n_rows, 1))
    if model.ensemble.votes and any(tree.shares_rows for tree in model.trees):
        by_feature = values[:, :: n_features + 1] if pairs else values  # The pairs' diagonal has the whole values.
        _correct_for_votes(model, X, by_feature, base_values, positions)
    return values, base_values


def _covers(model: FittedModel) -> list[Cover]:
    """Return each tree's covers, depth and expected value."""
    ensemble = model.ensemble
    if ensemble in _cached_covers:
        return _cached_covers[ensemble]
    n_outputs, most_classes = ensemble.shape
    covers = []
    for tree in ensemble.trees:
        leaves = tree.leaves
        cover = Cover(nodes=tree.nodes, leaf_weight=leaves.weight, width=n_outputs * most_classes)
        cover.amounts = np.zeros_like(leaves.value_amount) if ensemble.votes else leaves.value_amount
        cover.voting_classes = most_classes if ensemble.votes else 0
        cover.share = np.empty(tree.node_count)
        cover.mean = np.zeros(cover.width)
        covers.append(cover)
    sizes = {"nodes": max(tree.node_count for tree in ensemble.trees)}
    jobs = [Covers.with_scratch(sizes, trees=covers) for _ in range(model.n_threads)]
    launch(measure_tree, jobs, range(len(covers)), model.n_threads)
    _cached_covers[ensemble] = covers
    return covers


def _new_job(
    model: FittedModel, covers: list[Cover], X: Encoded, positions: np.ndarray, offset: np.ndarray, pairs: bool
) -> Shapley:
    """Make the job that explains these positions of the leaves' values, with each thread's scratch."""
    n_rows, n_features = X.shape
    by_leaf = model.has_vector_leaves and len(positions) >= _FEWEST_OUTPUTS_BY_LEAF
    n_explained = math.ceil(len(positions) / OUTPUT_LANES) * OUTPUT_LANES if by_leaf else len(positions)
    depth = max(cover.depth for cover in covers)
    n_levels = depth + 1
    # A path's players are its distinct features, except that each oblique test is a player of its own.
    n_players = depth if any(cover.is_oblique for cover in covers) else min(depth, n_features)
    job = Shapley(
        trees=covers, table=as_matrix(X), n_explained=n_explained, offset=offset, **quadrature_fields(n_players)
    )
    job.by_leaf = by_leaf
    job.output_index_of = np.full(len(offset), -1, np.int32)
    job.output_index_of[positions] = np.arange(len(positions))

    # A block's sums along the path must fit in the scratch, and so must its results for the trees of a launch.
    sums_per_row = n_levels * LANES
    results_per_row = (n_features**2 if pairs else n_features) * TREES_PER_LAUNCH
    bytes_per_row = 8 * n_explained * max(sums_per_row, results_per_row)
    job.rows_per_block = max(min(_MOST_ROWS_PER_BLOCK, n_rows, _SCRATCH_BYTES // bytes_per_row), 1)
    sizes = {
        "levels": n_levels,
        "rows": job.rows_per_block,
        "columns": n_features,
        "outputs": max(n_explained, 1),
        "has_h": 1 if pairs or by_leaf else 0,
    }
    job.paths = [ShapPath.with_scratch(sizes) for _ in range(model.n_threads)]
    return job


def _rows_per_launch(job: Shapley, trees_per_launch: int, values_per_row: int, pairs: bool) -> int:
    """Choose whole blocks of rows: as many as the limits on time and memory allow, but a task for every thread."""
    n_threads = len(job.paths)
    n_nodes = sum(len(cover.share) for cover in job.trees[:trees_per_launch])
    n_passes = len(job.points) // LANES
    visits_per_row = n_nodes * n_passes
    if pairs:
        visits_per_row *= _VISITS_PER_PAIRS_VISIT
    if job.by_leaf:
        visits_per_row *= job.n_explained // OUTPUT_LANES
    rows_in_time = _VISITS_PER_LAUNCH * n_threads // visits_per_row
    rows_in_memory = _SCRATCH_BYTES // (8 * trees_per_launch * values_per_row)
    affordable_blocks = min(rows_in_time, rows_in_memory) // job.rows_per_block
    fewest_blocks = math.ceil(n_threads / trees_per_launch)
    return max(affordable_blocks, fewest_blocks) * job.rows_per_block


def _compute_outputs(values: np.ndarray, outputs: np.ndarray, job: Shapley, model: FittedModel, pairs: bool) -> None:
    """Fill `values[:, :, outputs]`, in launches that each take some of the rows and some of the trees."""
    n_rows, n_features_or_pairs, _ = values.shape
    n_trees = len(job.trees)
    n_threads = len(job.paths)
    trees_per_launch = min(n_trees, TREES_PER_LAUNCH)
    rows_per_launch = _rows_per_launch(job, trees_per_launch, values[0].size, pairs)
    routine = add_shap_interactions if pairs else add_shap_values
    with progress(n_rows * n_trees, "explaining", "row·tree", model.verbose) as advance:
        for start in range(0, n_rows, rows_per_launch):
            job.first_row = start
            job.n_rows = min(rows_per_launch, n_rows - start)
            n_blocks = math.ceil(job.n_rows / job.rows_per_block)
            # The k-th tree of every launch adds to the k-th copy of the result.
            job.contributions = np.zeros((trees_per_launch, job.n_rows, n_features_or_pairs, job.n_explained))
            for first_tree in range(0, n_trees, trees_per_launch):
                n_launched = min(trees_per_launch, n_trees - first_tree)
                job.first_tree = first_tree
                job.n_tasks = n_launched * n_blocks
                job.next_task = np.zeros(1, np.int64)
                launch(routine, job, range(min(n_threads, job.n_tasks)), n_threads)
                advance(n_launched * job.n_rows)
            total = sum(job.contributions, np.zeros(1))  # Python's sum adds the copies strictly in order.
            values[start : start + rows_per_launch, :, outputs] = total[:, :, : len(outputs)] / model.output.divisor


def _correct_for_votes(
    model: FittedModel, X: Any, values: np.ndarray, base_values: np.ndarray, positions: np.ndarray
) -> None:
    """Make a hard-voting forest's SHAP values add up for rows that missing values share among leaves. It is in place.

    A tree votes once for such a row, but the kernel explains the weighted mean of the leaves' votes. The two differ
    only when all the row's missing features are known to be missing, so those features share the difference equally.
    """
    if sparse.issparse(X):
        return
    is_tested = np.isin(np.arange(X.shape[1]), np.concatenate([tree.feature for tree in model.trees]))
    is_missing = np.isnan(X) & is_tested
    rows = np.flatnonzero(is_missing.any(axis=1))
    if not len(rows):
        return
    margins = model.quiet().margins(X[rows]).reshape(len(rows), -1)[:, positions]
    unexplained = margins - base_values[rows] - values[rows].sum(axis=1)
    shares = is_missing[rows] / is_missing[rows].sum(axis=1, keepdims=True)
    values[rows] += shares[:, :, None] * unexplained[:, None, :]
