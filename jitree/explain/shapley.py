"""`shap_values`: how much each column adds to each answer."""

import math
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import roots_legendre

from jitree._hints import TableLike
from jitree._progress import notices, progress
from jitree.data.schema import Encoded
from jitree.explain.shap_result import ShapValues
from jitree.kernels.explain.covers import Cover, Covers, measure_tree
from jitree.kernels.explain.shapley import LANES, Shapley, ShapPath, add_credits, add_pair_credits
from jitree.kernels.runtime.launch import launch
from jitree.kernels.table.matrix import as_matrix
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import Estimator, FittedModel, fitted
from jitree.model.stages import Offset, applied

_TREES_PER_LAUNCH = 16  # fixes the order of the sums, so it must not follow the number of threads
_ROWS_PER_BLOCK = 32
_VISITS_PER_LAUNCH = 1 << 24  # rows times nodes, for each thread
_SCRATCH_BYTES = 1 << 26

# Kept for as long as the trees live, so that explaining one row at a time does not measure them again.
_measured: WeakKeyDictionary[Ensemble, list[Cover]] = WeakKeyDictionary()


def shap_values(model: Estimator, X: TableLike) -> ShapValues:
    """How much each column adds to each answer: exact path-dependent TreeSHAP values.

    A column that is not known sends the row down every branch of its tests, in proportion to the training weights. A
    row routed by a surrogate credits the column that was missing. An oblique test is one player, whose value is divided
    among the columns that push the row to its side.

    Parameters
    ----------
    model : a fitted jitree model
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.
    X : DataFrame, array or sparse matrix
        Rows with the model's columns.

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
    taken = fitted(model, "shap_values")
    return explain_encoded(taken, taken.encode_inputs(X), X.index if isinstance(X, pd.DataFrame) else None)


def explain_encoded(model: FittedModel, inputs: Encoded, index: Any = None) -> ShapValues:
    values, base_values, names, scale = credits_of(model, model.features.apply(inputs), pairs=False)
    by_input = model.features.credit(values, axis=1)
    return ShapValues(by_input, base_values, names, model.schema, inputs.copy(), scale, index)


def credits_of(model: FittedModel, X: Encoded, pairs: bool) -> tuple[np.ndarray, np.ndarray, list[str] | None, str]:
    """The values, base values, outputs' names and scale. With `pairs`, there is a value for each column by each."""
    parts, linear_stages = model.additive_parts()
    explained = [_credits(part, X, pairs) for part in parts]
    if len(explained) == 1:
        values, base_values = explained[0]
    else:
        values, base_values = (np.concatenate(each, -1) for each in zip(*explained, strict=True))
    base_values = applied(linear_stages, base_values)
    # SHAP values are differences from the base value, so an offset leaves them as they are.
    values = applied([stage for stage in linear_stages if not isinstance(stage, Offset)], values)
    scale = f"uncalibrated {model.margin_scale}" if model.calibrators else model.margin_scale
    if values.shape[2] == 1 and scale != "probability":
        return values[:, :, 0], base_values[:, 0], None, scale
    return values, base_values, _output_names(model), scale


def _credits(model: FittedModel, X: Encoded, pairs: bool) -> tuple[np.ndarray, np.ndarray]:
    """The values and base values of a model whose answers add up over its trees."""
    with notices(model.verbose):
        covers = _measure(model)
    base = np.sum([cover.mean for cover in covers], axis=0) / model.output.divisor

    n_classes = model.target.n_classes
    most = model.ensemble.shape[1]
    shown = np.flatnonzero(np.arange(most) < n_classes[:, None])
    implied = np.flatnonzero(n_classes == 2) * most  # of two classes, the first loses what the second gains
    computed = np.setdiff1d(shown, implied)
    values = np.empty((X.shape[0], X.shape[1] ** (1 + pairs), len(shown)))
    offset = np.zeros_like(base) if model.classifies else base
    _fill(values, np.searchsorted(shown, computed), _job(model, covers, X, computed, offset, pairs), model, pairs)
    first = np.searchsorted(shown, implied)
    values[:, :, first] = 0.0 - values[:, :, first + 1]
    base_values = np.tile(base[shown], (X.shape[0], 1))
    if model.ensemble.votes and any(tree.shares_rows for tree in model.trees):
        _settle_shared_votes(model, X, values[:, :: 1 + pairs * X.shape[1]], base_values, shown)
    return values, base_values


def _output_names(model: FittedModel) -> list[str]:
    target = model.target
    names = [str(name) for name in target.names or (f"output_{index}" for index in range(target.n_outputs))]
    if target.classes is None:
        return names
    prefixes = [f"{name}=" for name in names] if target.n_outputs > 1 else [""]
    return [f"{prefix}{label}" for prefix, labels in zip(prefixes, target.classes, strict=True) for label in labels]


def _measure(model: FittedModel) -> list[Cover]:
    ensemble = model.ensemble
    votes = model.ensemble.votes
    if ensemble not in _measured:
        n_outputs, most = ensemble.shape
        covers = []
        for tree in ensemble.trees:
            leaves = tree.leaves
            cover = Cover(nodes=tree.nodes, leaf_weight=leaves.weight, width=n_outputs * most)
            cover.amounts = np.zeros_like(leaves.value_amount) if votes else leaves.value_amount
            cover.voting_classes = most * votes
            cover.share = np.empty(tree.node_count)
            cover.mean = np.zeros(cover.width)
            covers.append(cover)
        sizes = {"nodes": max(tree.node_count for tree in ensemble.trees)}
        jobs = [Covers.with_room(sizes, trees=covers) for _ in range(model.n_threads)]
        launch(measure_tree, jobs, range(len(covers)), model.n_threads)
        _measured[ensemble] = covers
    return _measured[ensemble]


@cache
def _quadrature(n_players: int) -> dict[str, np.ndarray]:
    """A Gauss-Legendre rule on [0, 1] for paths with this many distinct columns, in whole octets.

    Half as many points as players are exact. The error with q points is also below about exp(-2 q² / players), so on
    paths of over 100 columns fewer points already leave it far under rounding.
    """
    needed = min(n_players / 2, 5 * math.sqrt(n_players))
    roots, weights = _legendre_rule(LANES * max(math.ceil(needed / LANES), 1))
    return {"points": (1 + roots) / 2, "complements": (1 - roots) / 2, "point_weights": weights / 2}


def _legendre_rule(n: int) -> tuple[np.ndarray, np.ndarray]:
    """SciPy's last bits depend on the platform, so drop them, and find them again by Newton's plain arithmetic."""
    roots = roots_legendre(n)[0].round(8)
    for _ in range(4):
        below = np.ones(n)
        value = roots
        for degree in range(2, n + 1):
            below, value = value, ((2 * degree - 1) * roots * value - (degree - 1) * below) / degree
        gap = (1 - roots) * (1 + roots)
        slope = n * (below - roots * value) / gap
        roots = roots - value / slope
    return roots, 2 / (gap * slope * slope)


def _job(
    model: FittedModel, covers: list[Cover], X: Encoded, computed: np.ndarray, offset: np.ndarray, pairs: bool
) -> Shapley:
    n_rows, n_columns = X.shape
    n_slots = len(computed)
    depth = max(cover.depth for cover in covers)
    n_players = depth if any(cover.is_oblique for cover in covers) else min(depth, n_columns)
    job = Shapley(trees=covers, table=as_matrix(X), n_slots=n_slots, offset=offset, **_quadrature(n_players))
    job.slot_of = np.full(len(offset), -1, np.int32)
    job.slot_of[computed] = np.arange(n_slots)
    row_bytes = 8 * n_slots * max((depth + 1) * LANES, n_columns ** (1 + pairs) * _TREES_PER_LAUNCH)
    job.rows_per_block = rows = max(min(_ROWS_PER_BLOCK, n_rows, _SCRATCH_BYTES // row_bytes), 1)
    sizes = {"levels": depth + 1, "rows": rows, "columns": n_columns, "slots": max(n_slots, 1), "pairs": pairs}
    job.paths = [ShapPath.with_room(sizes) for _ in range(model.n_threads)]
    return job


def _fill(values: np.ndarray, outputs: np.ndarray, job: Shapley, model: FittedModel, pairs: bool) -> None:
    """Compute these outputs of `values`, in launches of bounded time and memory."""
    n_rows, n_columns, _ = values.shape
    n_trees = len(job.trees)
    n_threads = len(job.paths)
    n_copies = min(n_trees, _TREES_PER_LAUNCH)
    visits = sum(len(cover.share) for cover in job.trees[:n_copies]) * len(job.points) // LANES * (1 + 7 * pairs)
    affordable = min(_VISITS_PER_LAUNCH * n_threads // visits, _SCRATCH_BYTES // (8 * n_copies * values[0].size))
    step = max(affordable // job.rows_per_block, -(-n_threads // n_copies)) * job.rows_per_block
    with progress(n_rows * n_trees, "explaining", "row·tree", model.verbose) as advance:
        for start in range(0, n_rows, step):
            job.first_row = start
            job.n_rows = min(step, n_rows - start)
            job.credits = np.zeros((n_copies, job.n_rows, n_columns, job.n_slots))
            for first_tree in range(0, n_trees, n_copies):
                count = min(n_copies, n_trees - first_tree)
                job.first_tree = first_tree
                job.n_tasks = count * -(-job.n_rows // job.rows_per_block)
                job.next_task = np.zeros(1, np.int64)
                launch(add_pair_credits if pairs else add_credits, job, range(min(n_threads, job.n_tasks)), n_threads)
                advance(count * job.n_rows)
            values[start : start + step, :, outputs] = sum(job.credits, np.zeros(1)) / model.output.divisor


def _settle_shared_votes(
    model: FittedModel, X: Any, values: np.ndarray, base_values: np.ndarray, shown: np.ndarray
) -> None:
    """A tree votes once for a row that it shares among leaves, and that vote is not the mean of the leaves' votes.

    The difference arises only when the row's missing columns are all known to be missing, so they split it equally.
    """
    if sparse.issparse(X):
        return
    tested = np.isin(np.arange(X.shape[1]), np.concatenate([tree.feature for tree in model.trees]))
    missing = np.isnan(X) & tested
    rows = np.flatnonzero(missing.any(axis=1))
    if len(rows):
        answers = model.quiet().margins(X[rows]).reshape(len(rows), -1)[:, shown]
        gap = answers - base_values[rows] - values[rows].sum(axis=1)
        values[rows] += (missing[rows] / missing[rows].sum(axis=1, keepdims=True))[:, :, None] * gap[:, None, :]
