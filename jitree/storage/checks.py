"""Validates a model that comes from a file or from another library.

Kernels check no bounds, so all that they take on trust must be checked first. Each check raises ValueError.
tree_checks.py checks the trees, and stages.py the output stages.
"""

from dataclasses import astuple
from typing import Any

import numpy as np

from jitree.data.limits import MAX_ROWS
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.losses import QuantileLoss
from jitree.model.bootstrap import Bootstrap, CopyBootstrap, UnitBootstrap, WeightsByTarget
from jitree.model.calibration import Calibration
from jitree.model.fingerprint import Fingerprint
from jitree.model.fitted import FittedModel
from jitree.model.leafmates import check_rows
from jitree.model.notes import Notes
from jitree.model.pooled import PooledEnsemble
from jitree.storage.require import is_finite_array, require
from jitree.storage.stages import check_stages
from jitree.storage.tree_checks import check_pooled_trees, check_trees


def check_model(model: FittedModel) -> None:
    require(isinstance(model.schema, Schema) and isinstance(model.target, Target), "the columns are not described")
    n_categories = np.zeros(model.features.n_features, np.int64)  # For each feature, ordered ones included.
    for position, column in model.features.schema.special.items():
        n_categories[position] = column.n_codes
    check_stages(model)
    if isinstance(model.ensemble, PooledEnsemble):
        _check_rounds(model.ensemble)
        require(model.classifies or not model.has_vector_leaves, "only a classifier's trees add to several margins")
        check_pooled_trees(model.trees, n_categories)
        require(not model.is_forest and model.leaf_rows is None, "boosted trees have a forest's samples")
    else:
        check_trees(model.trees, n_categories, model.classifies)
    if model.is_forest:
        _check_sampling(*model.sampling, len(model.trees))
    require(not model.is_single or len(model.trees) == 1, "a single tree has several")
    if model.leaf_rows is not None:
        check_rows(model.leaf_rows, model)
    _check_loss(model)
    if model.offset:
        _check_offset(model, *model.offset)
    _check_notes(model.notes, model.features.n_features)
    if model.calibration:
        _check_calibration(model.calibration, model.target, n_categories)


def _check_loss(model: FittedModel) -> None:
    """A loss's parameters must be numbers, except that a model with an output for each level lists those."""
    loss = model.loss
    if isinstance(loss, QuantileLoss) and isinstance(loss.quantile, tuple):
        fits = model.has_levels and len(loss.levels) == model.target.n_outputs and model.target.names is not None
        require(fits, "the levels do not fit the target")
    else:
        require(not model.has_levels, "the levels do not fit the target")
        values = astuple(loss) if loss else ()
        require(all(type(value) is float and 0 < value < np.inf for value in values), "the loss is damaged")


def _check_offset(model: FittedModel, feature: Any, mean: Any, unit: float) -> None:
    require(type(feature) is int and 0 <= feature < model.features.n_features, "the offset is not one of the features")
    require(model.features.schema.columns[feature].kind == "number", "the offset is not a number")
    require(type(mean) is float and bool(np.isfinite(mean)), "the offset's mean is not finite")
    require(model.is_boosted and model.output.divisor == 1, "the offset does not fit the trees")


def _check_rounds(ensemble: PooledEnsemble) -> None:
    """Each round must have all its trees, and a positive learning rate."""
    require(len(ensemble.trees) % ensemble.trees_per_round == 0, "the margins do not fit the trees")
    require(ensemble.rates.shape == (ensemble.n_rounds,) and ensemble.rates > 0, "the rates do not fit the trees")


def _check_sampling(seeds: Any, bootstrap: Any, n_rows: Any, n_trees: int) -> None:
    """Check what a forest needs in order to draw its trees' samples again."""
    require(isinstance(seeds, np.ndarray) and seeds.dtype == np.int64, "the seeds are not integers")
    require(seeds.shape == (n_trees,), "there is not one seed for each tree")
    require(isinstance(n_rows, int | np.integer) and n_rows > 0, "the number of training rows is out of range")
    if bootstrap is not None:
        _check_bootstrap(bootstrap)
        require(bootstrap.n_rows == n_rows or not isinstance(bootstrap, WeightsByTarget), "a row lacks its weight")


def _check_bootstrap(bootstrap: Any) -> None:
    require(isinstance(bootstrap, Bootstrap), "the bootstrap is of an unknown kind")
    require(type(bootstrap.n_rows) is int and 0 < bootstrap.n_rows <= MAX_ROWS, "the bootstrap's rows are out of range")
    require(type(bootstrap.n_draws) is int and 0 < bootstrap.n_draws < 2**31, "the bootstrap's draws are out of range")
    weights = bootstrap.weights
    if weights is not None:
        require(weights.dtype == np.float64 and weights.shape == (bootstrap.n_rows,), "a row lacks its weight")
        require(np.isfinite(weights).all() and weights.min() >= 0 and weights.any(), "a row's weight is out of range")
    if isinstance(bootstrap, UnitBootstrap) and bootstrap.units is not None:
        groups = bootstrap.units
        require(groups.dtype == np.int32 and groups.shape == (bootstrap.n_rows,), "a row lacks its group")
        is_in_range = (groups >= -1) & (groups <= np.arange(len(groups)))
        require(groups.max() >= 0 and is_in_range, "a row's group is out of range")
    if isinstance(bootstrap, CopyBootstrap):
        _check_copies(bootstrap.copies, bootstrap.n_rows)
    if isinstance(bootstrap, WeightsByTarget):
        _check_weights_by_target(bootstrap)


def _check_copies(copies: np.ndarray, n_rows: int) -> None:
    require(copies.dtype == np.int32 and copies.ndim == 2 and len(copies) == 2, "the copies of rows are damaged")
    rows, originals = copies
    require((originals >= 0) & (originals < rows) & (rows < n_rows), "a copy's row is out of range")
    require(rows[1:] > rows[:-1], "the copies of rows are out of order")
    require(~np.isin(originals, rows), "a copy's original is itself a copy")


def _check_weights_by_target(bootstrap: WeightsByTarget) -> None:
    require(type(bootstrap.rule) in (Bootstrap, CopyBootstrap, UnitBootstrap), "the bootstrap is of an unknown kind")
    _check_bootstrap(bootstrap.rule)
    factors = bootstrap.factors
    lengths = bootstrap.run_lengths
    require(is_finite_array(factors, 1) and factors.min() >= 0 and factors.any(), "a row's weight is out of range")
    require(lengths.dtype == np.int32 and lengths.shape == factors.shape, "a row lacks its weight")
    require(lengths.min() > 0 and lengths.sum(dtype=np.int64) == bootstrap.n_rows, "a row lacks its weight")


def _check_fingerprint(fingerprint: Fingerprint, n_features: int) -> None:
    n_rows, hashes, _, skipped, bloom_filter = fingerprint
    damaged = "the rows' marks are damaged"
    require(type(n_rows) is int and n_rows > 0 and hashes.dtype == np.uint32 and hashes.size > 0, damaged)
    require(type(skipped) is tuple and all(type(each) is int and 0 <= each < n_features for each in skipped), damaged)
    if bloom_filter is not None:
        require(bloom_filter.dtype == np.uint8 and bloom_filter.ndim == 1, damaged)
        require(bloom_filter.size.bit_count() == 1 and bloom_filter.size <= 1 << 28, damaged)


def _check_notes(notes: Notes, n_features: int) -> None:
    require(type(notes.weighted) is bool and type(notes.n_checked) is int, "the notes on training are damaged")
    if notes.fingerprint:
        _check_fingerprint(notes.fingerprint, n_features)
    for values in notes.neighbours.values():
        require(values.dtype == np.float64 and values.ndim == 1, "the values beside the cuts are not numbers")
        require(values[:-1] < values[1:], "the values beside the cuts are out of order")


def _check_calibration(calibration: Calibration, target: Target, n_categories: np.ndarray) -> None:
    """A calibrated model has one output. It has prediction intervals if it is a regressor, and only then."""
    intervals, votes = calibration
    require(target.n_outputs == 1 and type(votes) is bool, "the calibration does not fit the target")
    require((intervals is None) == (target.n_classes[0] > 1), "the calibration does not fit the target")
    if intervals:
        forest, floor, ratios, lowest = intervals
        # These trees read the model's prediction as one more numeric feature.
        check_trees(forest.trees, np.append(n_categories, 0), classifies=False)
        require(type(floor) is float and 0 <= floor < np.inf and lowest in (0, -np.inf), "the intervals are damaged")
        ascends_from_zero = is_finite_array(ratios, 1) and np.diff(ratios, prepend=0) >= 0
        require(ascends_from_zero, "the intervals' ratios are out of order")
