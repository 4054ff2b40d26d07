"""The parameters that the two boosted estimators share, and their conversion to and from the learner's units."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal

from jitree._hints import ArrayLike
from jitree.data.values import native
from jitree.estimators.category_pairs import pairs_setting
from jitree.estimators.kept_columns import kept_columns_setting, n_kept_features
from jitree.estimators.parameters import MaxFeatures, parameters
from jitree.growing.boosting.hyperparameters import PresetName
from jitree.growing.boosting.learner import BoostedFit
from jitree.growing.boosting.learners import Learner
from jitree.growing.limits import UNLIMITED, feature_count, row_count
from jitree.growing.training import Training
from jitree.losses import HuberLoss

_RUNNING_PARAMETERS = ("warm_start", "random_state", "n_jobs", "verbose")  # They are no part of `settings_`.


@parameters
class BoostingOptions:
    n_estimators: int | None = None
    learning_rate: float | None = None
    max_leaf_nodes: int | None = None
    max_depth: int | None = None
    min_samples_leaf: int | float | None = None
    l2_regularization: float | None = None
    max_features: MaxFeatures = None
    max_samples: int | float | None = None
    max_bins: int | None = None
    monotonic_cst: ArrayLike | Mapping[Any, int] | None = None
    interaction_cst: Literal["pairwise", "no_interactions"] | Collection[Collection[Hashable]] | None = None
    style: PresetName | None = None
    offset: Hashable | None = None
    category_pairs: Sequence[tuple[Hashable, Hashable]] | None = None
    kept_columns: Literal["all"] | Collection[Hashable] | None = None
    warm_start: bool = False

    def _given_hyperparameters(self, training: Training, learner: Learner) -> dict[str, Any]:
        """The fields of `Hyperparameters` that the user set, converted to the learner's units."""
        n_rows = training.n_weighted
        n_columns = n_kept_features(training.features, learner.options)
        converters: dict[str, Callable[[Any], float]] = {
            "learning_rate": float,
            "max_leaf_nodes": int,
            "max_depth": lambda depth: min(int(depth), UNLIMITED),
            "min_samples_leaf": lambda limit: row_count(limit, n_rows),
            "l2_regularization": lambda penalty: float(penalty) / learner.l2_unit,
            "max_features": lambda limit: feature_count(limit, n_columns) / n_columns,
            "max_samples": lambda size: min(size if isinstance(size, float) else size / n_rows, 1.0),
        }
        given: dict[str, Any] = {} if self.style is None else {"preset": str(self.style)}
        for name, convert in converters.items():
            value = native(getattr(self, name))
            if value is not None:
                given[name] = convert(value)
        return given

    def _settings_of(self, fit: BoostedFit, learner: Learner) -> dict[str, Any]:
        """Return parameters that give a like model with no search: those that were chosen, and those that were set."""
        best = fit.plan.hyperparameters
        n_columns = n_kept_features(fit.model.features, learner.options)
        chosen = {
            "style": best.preset,
            "learning_rate": best.mean_rate(fit.n_rounds),
            "max_leaf_nodes": best.max_leaf_nodes,
            "max_depth": None,
            "min_samples_leaf": best.min_samples_leaf,
            "l2_regularization": best.l2_regularization * learner.l2_unit,
            "max_features": math.ceil(best.max_features * n_columns - 1e-9),  # A rounding error must not add a column.
            "max_samples": float(best.max_samples),
        }
        if isinstance(fit.model.loss, HuberLoss):
            chosen["delta"] = fit.model.loss.delta
        chosen |= pairs_setting(fit.model.features)
        chosen |= kept_columns_setting(fit.model, learner.options)
        return chosen | self._changed_parameters() | {"n_estimators": fit.model.n_rounds}

    def _changed_parameters(self) -> dict[str, Any]:
        """Return the parameters that shape the model and differ from their defaults."""
        changed = {}
        for field in fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            is_default = isinstance(value, type(field.default)) and value == field.default
            if not is_default and field.name not in _RUNNING_PARAMETERS:
                changed[field.name] = value
        return changed
