"""Reads boosted trees' `category_pairs`, and sets up the trial that stands in for it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jitree.data.category_pairs import CategoryPair
from jitree.data.declared import column_position
from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.growing.boosting.category_pairs import Sources, candidate_pairs, pairs_that_gain
from jitree.growing.boosting.interactions import InteractionConstraint, may_interact
from jitree.growing.boosting.learner import BoostingLearner
from jitree.growing.boosting.options import BoostingProblem, LearnerOptions
from jitree.growing.boosting.screening import screened_features
from jitree.growing.training import Training
from jitree.losses import AbsoluteError, Loss


def given_pairs(
    parameter: Any, inputs: Schema, constraint: InteractionConstraint | None, is_kept: np.ndarray
) -> list[Sources]:
    """Check the parameter, and return its pairs as positions. `is_kept` has the inputs that trees may test."""
    labels = inputs.labels if inputs.named else None
    pairs = []
    for columns in parameter:
        if not isinstance(columns, list | tuple) or len(columns) != 2:
            raise ValueError(
                f"category_pairs must be a list of pairs of columns, such as [('user', 'item')], but it has the item "
                f"{columns!r}."
            )
        first, second = sorted(column_position("category_pairs", own, labels, inputs.n_columns) for own in columns)
        if first == second:
            raise ValueError(f"category_pairs pairs {inputs.names[first]!r} with itself.")
        for position in first, second:
            if inputs.columns[position].kind != "category":
                name = inputs.labels[position]
                raise ValueError(
                    f"category_pairs names {name!r}, which is not read as unordered categories. To read it so, pass "
                    f"column_types={{{name!r}: 'category'}}."
                )
            if not is_kept[position]:
                raise ValueError(f"category_pairs names {inputs.labels[position]!r}, which kept_columns leaves out.")
        if not may_interact(constraint, first, second):
            raise ValueError(
                f"category_pairs pairs {inputs.names[first]!r} and {inputs.names[second]!r}, which interaction_cst "
                "keeps apart."
            )
        pairs.append((first, second))
    return list(dict.fromkeys(pairs))


def tried_pairs(
    training: Training,
    constraint: InteractionConstraint | None,
    is_kept: np.ndarray,
    screens: bool,
    loss: Loss,
    options_for: Callable[[Training, Loss], LearnerOptions],
) -> list[Sources]:
    """Return the pairs of kept inputs that gain on held-out rows. If it `screens`, useless columns do not slow that."""
    candidates = [own for own in candidate_pairs(training) if may_interact(constraint, *own) and is_kept[[*own]].all()]
    if not candidates:
        return []
    screened = screened_features(BoostingProblem(training, loss, options_for(training, loss)), 0) if screens else None
    if screened is not None:
        is_kept = training.features.inputs_of(np.any(screened, axis=0))
        is_kept[np.ravel(candidates)] = True  # Two ids may tell much together, and nothing apart.
    # The runs' losses must compare, as they would not if each chose Huber's delta.
    trial_loss = AbsoluteError() if loss.is_robust else loss

    def make_learner(table: Training, held_out: Training) -> BoostingLearner:
        options = options_for(table, trial_loss)._replace(kept_features=table.features.features_of(is_kept[None]))
        return BoostingLearner(BoostingProblem(table, trial_loss, options, validation=held_out))

    return pairs_that_gain(training, candidates, make_learner)


def pairs_setting(features: FeatureMap) -> dict[str, Any]:
    """Return the entry of `settings_` that gives a model's pairs, if it has any."""
    labels = features.inputs.labels
    derived = () if features.only_selects else features
    pairs = [
        (labels[own.sources[0]], labels[own.sources[1]]) for own in derived if isinstance(own.transform, CategoryPair)
    ]
    return {"category_pairs": pairs} if pairs else {}
