"""The outputs of boosted trees that have a list of quantiles."""

from jitree.data.targets import Target
from jitree.losses import Loss, QuantileLoss


def target_under(loss: Loss, target: Target) -> Target:
    """Return what a model of this target predicts under this loss: an output for each level, if the loss lists them."""
    if not (isinstance(loss, QuantileLoss) and isinstance(loss.quantile, tuple)):
        return target
    prefix = f"{target.names[0]} " if target.names else ""
    return Target(None, len(loss.levels), tuple(f"{prefix}quantile {level}" for level in loss.levels))
