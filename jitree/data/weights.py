"""The groups and weights of a fit's rows, checked and turned into arrays of numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jitree.data.folding import LooseIndex
from jitree.data.limits import examples
from jitree.data.table import as_array
from jitree.data.targets import Target
from jitree.data.values import native


def group_codes(groups: Any, n_rows: int) -> np.ndarray | None:
    """Number the groups from 0, and return each row's number."""
    if groups is None:
        return None
    labels = as_array(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups has shape {labels.shape}, but needs one label for each of the {n_rows} rows.")
    codes = pd.factorize(labels.ravel())[0]
    if (codes < 0).any():
        raise ValueError(
            f"groups has no label at row {codes.argmin()}. Give such rows a group, each its own if need be."
        )
    return codes


def row_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Return a checked float64 copy of `sample_weight`. A single number applies to every row."""
    if sample_weight is None:
        return None
    try:
        weights = np.array(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold a number for each row: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}: one weight for each row.")
    return _checked_weights(weights, "sample_weight")


def training_weights(
    sample_weight: Any, class_weight: Any, target: Target, y: np.ndarray, balances_weights: bool = False
) -> np.ndarray | None:
    """Return each row's sample weight times its class weight, or None if neither is given.

    "balanced" evens out the classes' numbers of rows or, with `balances_weights`, their total sample weights.
    """
    weights = row_weights(sample_weight, len(y))
    if class_weight is None:
        return weights
    from_classes = class_weights(class_weight, target, y, weights if balances_weights else None)
    combined = from_classes if weights is None else from_classes * weights
    return row_weights(combined, len(y))


def class_weights(
    class_weight: Any, target: Target, y_codes: np.ndarray, sample_weight: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's class weight, multiplied over the outputs. The caller multiplies it by the sample weight.

    `sample_weight` only decides what "balanced" balances: the classes' total weights or, without it, their rows.
    """
    weights = np.ones(len(y_codes))
    if class_weight is None or target.classes is None:
        return weights
    per_output = class_weight if isinstance(class_weight, list) else [class_weight] * target.n_outputs
    if target.n_outputs > 1 and isinstance(class_weight, Mapping):
        raise ValueError("For multi-output, class_weight should be a list of dicts, or the string 'balanced'.")
    if len(per_output) != target.n_outputs:
        raise ValueError(
            "For multi-output, number of elements in class_weight should match number of outputs. "
            f"Got {len(per_output)} for {target.n_outputs}."
        )
    for given, classes, codes in zip(per_output, target.classes, y_codes.T.astype(np.intp), strict=True):
        if isinstance(given, Mapping):
            by_class = _weights_from_dict(given, classes)
        elif isinstance(given, str) and given == "balanced":
            # Each class weighs (mean of the totals) / (its total). Adding 1 puts the code -1 in a bin that is dropped.
            totals = np.bincount(codes + 1, sample_weight, len(classes) + 1)[1:]
            by_class = np.divide(totals.mean(), totals, out=np.zeros(len(classes)), where=totals > 0)
        else:
            raise ValueError(f"class_weight must be 'balanced', a dict or a list of dicts; got {class_weight!r}.")
        # A validation row may have a class that training lacked. Its code, -1, selects the appended weight of 1.
        weights *= np.append(by_class, 1.0)[codes]
    _checked_weights(weights if sample_weight is None else weights * (sample_weight > 0), "class_weight")
    return weights


def _weights_from_dict(given: Mapping[Any, float], classes: np.ndarray) -> np.ndarray:
    """Return the weight of each class. A class that the dict leaves out weighs 1.

    A key may also match no class. But both together suggest a misspelt key, and are refused.
    """
    labels = list(map(native, classes))
    loosely = LooseIndex((label, label) for label in labels)
    given = {loosely.find(key) or key: weight for key, weight in given.items()}
    unweighted = [label for label in labels if label not in given]
    n_matched_keys = len(labels) - len(unweighted)
    if unweighted and n_matched_keys != len(given):
        unknown = examples(key for key in given if key not in labels)
        raise ValueError(f"The classes, [{examples(unweighted, 10)}], are not in class_weight, which has {unknown}.")
    return np.array([given.get(label, 1.0) for label in labels], dtype=np.float64)


def _checked_weights(weights: np.ndarray, source: str) -> np.ndarray:
    """Return the weights if all are finite, none is negative and one is positive. `source` names the argument."""
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"{source} must be finite and not negative, but gives row {row} the weight {weights[row]}.")
    if not weights.any():
        raise ValueError(f"{source} gives every row a weight of zero; at least one must be positive.")
    return weights
