"""Continuing a boosted model: what it makes of a table, and joining the new trees to its own.

The learner never sees the earlier trees. It starts from their margins, and fits a model of what is to be added.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jitree.data.foreign import ForeignSchema
from jitree.growing.boosting.options import HeadStart
from jitree.growing.training import Training
from jitree.kernels.tree import nodes
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree
from jitree.model.pooled import PooledEnsemble
from jitree.model.pooled_trees import with_one_pool
from jitree.model.stages import Levels, Offset, OutputStages


def _pooled(model: FittedModel) -> PooledEnsemble:
    assert isinstance(model.ensemble, PooledEnsemble)
    return model.ensemble


def knows_its_rows(model: FittedModel) -> bool:
    """Return whether a model can tell which rows it has learnt from. An imported one cannot."""
    return model.notes.fingerprint is not None and not isinstance(model.schema, ForeignSchema)


def _seen_rows(model: FittedModel, table: Training) -> np.ndarray:
    if model.notes.fingerprint and knows_its_rows(model):
        return model.notes.fingerprint.seen_rows(table.as_scored, table.y) & table.has_weight
    return np.zeros(table.n_rows, bool)


def without_seen_rows(earlier: FittedModel, validation: Training) -> Training:
    """Return the validation rows that the earlier model has not learnt from."""
    is_seen = _seen_rows(earlier, validation)
    if not is_seen.any():
        return validation
    rows = np.flatnonzero(~is_seen & validation.has_weight)
    if not len(rows):
        raise ValueError("warm_start cannot stop early on X_val, because the model has already learnt from those rows.")
    return validation.take(rows)


def reads_gaps_in(model: FittedModel, X: Any) -> bool:
    """Return whether X is a sparse table of numbers whose absent entries the model takes as missing, as XGBoost does.

    To fill those in would make it dense. So the new trees learn them as zeros, and send missing values the same way.
    """
    schema = model.schema
    is_foreign = isinstance(schema, ForeignSchema) and schema.library.absent_is_missing
    return is_foreign and sparse.issparse(X) and not schema.special


def with_gaps_as_zeros(table: Training, earlier: FittedModel) -> Training:
    """Return a table of plain numbers with 0 for every value that the earlier model takes as missing."""
    assert isinstance(earlier.schema, ForeignSchema)
    X = sparse.csr_array(table.X, copy=True)
    X.data[earlier.schema.is_missing(X.data)] = 0
    return replace(table, X=X, uncrossed=None)


def head_start_of(earlier: FittedModel, training: Training, validation: Training | None, has_gaps: bool) -> HeadStart:
    """Score the rows. With `has_gaps`, they are plain numbers, which the model has still to read in its own way."""
    scorer = replace(earlier, offset=None).quiet()
    tables = [part.X for part in (training, validation) if part]
    margins = np.concatenate([scorer.margins(scorer.encode(X) if has_gaps else X)[:, 0] for X in tables])
    if not np.isfinite(margins).all():
        raise ValueError("warm_start cannot continue this model, whose margins are not all finite on these rows.")
    return HeadStart(margins, _seen_rows(earlier, training), earlier.n_rounds, _pooled(earlier).trees_per_round)


def _with_missing_as_zero(tree: FlatTree) -> FlatTree:
    """Return a tree of cuts that sends a missing value wherever it sends 0."""
    splits = tree.splits
    zero_goes_right = (splits.link >= 0) & (splits.threshold < 0)
    rule = np.where(zero_goes_right, nodes.MISSING_RIGHT, 0).astype(splits.rule.dtype)
    return replace(tree, splits=splits._replace(rule=rule))


def _uncalibrated_stages(model: FittedModel) -> OutputStages:
    if not model.calibration:
        return model.output
    assert model.loss
    stages = OutputStages.boosted(model.output.find(Offset).base_scores, model.loss.link, model.output.divisor)
    return stages.with_links(model.output.find(Levels)) if model.has_levels else stages


def _joined_rates(earlier: PooledEnsemble, later_rates: np.ndarray) -> np.ndarray:
    """An imported model does not record its rates, and has 1 for each. They are taken to be like the new ones."""
    is_unknown = (earlier.rates == 1).all()
    return np.append(earlier.rates * later_rates.mean() if is_unknown else earlier.rates, later_rates)


def continued(earlier: FittedModel, later: FittedModel, training: Training, has_gaps: bool) -> FittedModel:
    """Return the earlier model with the trees and the base scores of one that was fitted from its head start.

    Any calibration is dropped, since it was for other margins.
    """
    assert _pooled(later).trees_per_round == _pooled(earlier).trees_per_round  # The scorers take all trees to be alike.
    new_trees = list(map(_with_missing_as_zero, later.trees) if has_gaps else later.trees)
    if earlier.output.divisor != 1:  # LightGBM's random forests divide the sum of their trees.
        new_trees = [tree.in_unit(1 / earlier.output.divisor) for tree in new_trees]
    trees = with_one_pool([*earlier.trees, *new_trees])
    ensemble = PooledEnsemble(trees, _pooled(later).n_margins, _joined_rates(_pooled(earlier), _pooled(later).rates))
    output = _uncalibrated_stages(earlier).shifted(later.output.find(Offset).base_scores)

    features = later.features  # It has learnt again any columns that the earlier trees left untested.
    if isinstance(earlier.schema, ForeignSchema):
        tested = set().union(*(tree.splits.tested_features() for tree in new_trees))
        features = earlier.features.with_inputs(earlier.schema.also_testing(tested))
    notes = earlier.notes if has_gaps else earlier.notes.with_more_trees(later.notes, trees, training.as_scored)
    return replace(later, features=features, target=earlier.target, ensemble=ensemble, output=output, notes=notes)
