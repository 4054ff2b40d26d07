"""Finding the model inside scikit-learn's pipelines and fitted searches, however they are nested.

Only wrappers that give their last model's own answers are opened. `pipelines.py` takes rows through their transformers.
"""

from copy import copy
from typing import Any, NamedTuple


class Opened(NamedTuple):
    """What a wrapper holds. Anything that is no wrapper is its own `estimator`."""

    estimator: Any
    transformers: tuple[Any, ...] = ()  # Those that a row passes on its way to the estimator, in order.

    @property
    def transformer_names(self) -> str:
        return ", ".join(type(transformer).__name__ for transformer in self.transformers)


def _is_a(model: Any, class_name: str) -> bool:
    """Do as `isinstance` with a class of scikit-learn's, which is slow to import."""
    return any(kind.__name__ == class_name and kind.__module__.startswith("sklearn.") for kind in type(model).__mro__)


def is_search(model: Any) -> bool:
    return hasattr(model, "refit") and hasattr(model, "estimator")


def best_of(search: Any) -> Any:
    if not hasattr(search, "best_estimator_"):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(search)
        raise ValueError("This search has no best model: fit it with refit=True.")
    return search.best_estimator_


def _without_searches(model: Any) -> Any:
    """Return the model that answers for a search or a frozen estimator, and any other as it is."""
    if _is_a(model, "FrozenEstimator"):
        return _without_searches(model.estimator)
    return _without_searches(best_of(model)) if is_search(model) else model


def _transforms(step: Any) -> bool:
    """Return whether a pipeline's step acts at prediction. imbalanced-learn's samplers act only at fit."""
    return not (step is None or isinstance(step, str) or hasattr(step, "fit_resample"))


def opened(model: Any) -> Opened:
    model = _without_searches(model)
    if not _is_a(model, "Pipeline"):
        return Opened(model)
    *earlier, last = (step for _, step in model.steps)
    estimator, later = opened(last)
    return Opened(estimator, (*filter(_transforms, earlier), *later))


def without_wrappers(model: Any, caller: str) -> Any:
    """Return the model inside any wrappers, for a tool that cannot run their transformers."""
    inside = opened(model)
    if inside.transformers:
        raise TypeError(
            f"{caller} cannot include a pipeline's {inside.transformer_names}. Fit the model on the table as it is, "
            "since jitree needs no scaling, encoding or imputing; or pass the last step, for rows already transformed."
        )
    return inside.estimator


def with_estimator(model: Any, estimator: Any) -> Any:
    """Return `estimator` in copies of the pipelines around `model`. Searches go, since their scores are not its."""
    model = _without_searches(model)
    if not _is_a(model, "Pipeline"):
        return estimator
    *earlier, (name, last) = model.steps
    pipeline = copy(model)
    pipeline.steps = [*earlier, (name, with_estimator(last, estimator))]
    return pipeline


def with_transformers_refitted(model: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """Return a copy of `model` whose transformers are fitted to X and y, and the table that they gave at that fit."""
    from sklearn.base import clone

    model = _without_searches(model)
    if not _is_a(model, "Pipeline"):
        return model, X
    pipeline = copy(model)
    pipeline.steps = [(name, clone(step, safe=False)) for name, step in model.steps[:-1]]
    for _, step in pipeline.steps:
        if hasattr(step, "fit_resample"):
            raise TypeError(f"{type(step).__name__} changes the rows, so held-out errors would mislead. Leave it out.")
        if _transforms(step):
            X = step.fit_transform(X, y) if hasattr(step, "fit_transform") else step.fit(X, y).transform(X)
    name, last = model.steps[-1]
    last, X = with_transformers_refitted(last, X, y)
    pipeline.steps.append((name, last))
    return pipeline, X
