"""scikit-learn's base classes.

They have no type annotations, and mypy lets a dataclass with an untyped base take any keyword, so it would miss a
misspelt parameter. This module therefore shows typed stand-ins to mypy, and the real classes to everything else.
"""

from typing import Any, Final, Self

__all__ = [
    "BaseEstimator",
    "ClassifierMixin",
    "MultiOutputMixin",
    "OneToOneFeatureMixin",
    "OutlierMixin",
    "RegressorMixin",
    "TransformerMixin",
]

MYPY: Final = False  # mypy takes a variable of this name to be true; Python and other type checkers do not.
if MYPY:

    class BaseEstimator:
        def __getattr__(self, name: str) -> Any: ...
        def __sklearn_tags__(self) -> Any: ...
        def _validate_params(self) -> Any: ...
        @classmethod
        def _get_param_names(cls) -> Any: ...
        def _repr_html_inner(self) -> Any: ...

        def set_params(self, **params: Any) -> Self:
            return self

    class ClassifierMixin: ...

    class MultiOutputMixin: ...

    class OneToOneFeatureMixin: ...

    class OutlierMixin: ...

    class RegressorMixin: ...

    class TransformerMixin: ...

else:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        MultiOutputMixin,
        OneToOneFeatureMixin,
        OutlierMixin,
        RegressorMixin,
        TransformerMixin,
    )
