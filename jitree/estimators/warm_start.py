"""Checks that a fitted booster can be continued under its estimator's present parameters."""

from typing import Any

from jitree.growing.boosting.warm_start import knows_its_rows
from jitree.losses import HuberLoss, Loss, QuantileLoss
from jitree.model.fitted import FittedModel

_REMEDY = "Set it back, or fit with warm_start=False."


def rounds_to_add(n_estimators: Any, earlier: FittedModel, has_validation: bool) -> int | None:
    """Return how many rounds `n_estimators` asks for beyond the earlier model's; None if a search is to find out."""
    n_earlier = earlier.n_rounds
    if n_estimators is None:
        if not (has_validation or knows_its_rows(earlier)):
            raise ValueError(
                "warm_start cannot find the number of rounds, because this model does not record which rows it has "
                f"learnt from, so none can be held out. Set n_estimators above its {n_earlier} rounds, or pass new "
                "rows as X_val and y_val."
            )
        return None
    if n_estimators < n_earlier:
        raise ValueError(
            f"n_estimators={n_estimators} must be at least n_estimators_={n_earlier} with warm_start. It is the total, "
            "and not the number of rounds to add."
        )
    return int(n_estimators) - n_earlier


def loss_to_continue(loss: Loss, earlier: FittedModel) -> Loss:
    """Return the loss of the new trees, which must make the margins mean what they did."""
    before = earlier.loss
    assert before
    if loss.name != before.name:
        raise ValueError(f"warm_start cannot change the loss from {before.name!r} to {loss.name!r}. {_REMEDY}")
    if isinstance(loss, QuantileLoss) and isinstance(before, QuantileLoss) and loss.quantile != before.quantile:
        raise ValueError(f"warm_start cannot change quantile from {before.quantile} to {loss.quantile}. {_REMEDY}")
    if earlier.classifies and earlier.ensemble.shape[1] == 2:
        raise ValueError(
            "warm_start cannot continue a model that has a margin for each of two classes. Train it with a binary "
            "objective in place of a multiclass one."
        )
    return before if isinstance(loss, HuberLoss) and loss.delta is None else loss


def check_same_offset(offset: int | None, earlier: FittedModel) -> None:
    """Raise unless this feature is the earlier model's offset."""
    before = earlier.offset.feature if earlier.offset else None
    if offset != before:
        names = [None if feature is None else earlier.features.schema.names[feature] for feature in (before, offset)]
        raise ValueError(f"warm_start cannot change offset from {names[0]!r} to {names[1]!r}. {_REMEDY}")
