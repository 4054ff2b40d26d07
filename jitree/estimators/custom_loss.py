"""Storing a regressor whose loss is the user's own function. Prediction does not need that function.

A model file never holds it, and a pickle holds it apart, so that the model still opens where the function is not
defined. The `loss` of a model that has lost its function is "custom".
"""

import pickle
from contextlib import suppress
from copy import copy
from typing import Any

from jitree.losses import CustomLoss
from jitree.model.fitted import fitted


def set_loss(estimator: Any, loss: Any) -> None:
    """Put that loss in the parameters of a fitted estimator, and in its `settings_`."""
    estimator.loss = loss
    if "loss" in getattr(estimator, "settings_", ()):
        estimator.settings_ = estimator.settings_ | {"loss": loss}


def has_function(estimator: Any) -> bool:
    """Return whether the estimator has been fitted under a function that it still holds."""
    if not estimator.__sklearn_is_fitted__() or not callable(getattr(estimator, "loss", None)):
        return False
    return isinstance(fitted(estimator, "save").loss, CustomLoss)


def without_function(estimator: Any) -> Any:
    """Return the estimator or, if it holds such a function, a copy that does not."""
    if not has_function(estimator):
        return estimator
    estimator = copy(estimator)
    set_loss(estimator, CustomLoss.name)
    return estimator


def pickled(function: Any) -> bytes | None:
    """Return a function's pickle, or None if it has none, as a lambda has not."""
    with suppress(pickle.PicklingError, AttributeError, TypeError):
        return pickle.dumps(function)
    return None


def unpickled(content: bytes) -> Any:
    """Return the function, or the name that stands for it if this program does not define it."""
    with suppress(ImportError, AttributeError):
        return pickle.loads(content)
    return CustomLoss.name
