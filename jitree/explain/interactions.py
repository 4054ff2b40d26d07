"""`shap_interactions`: how much each pair of columns adds to a prediction, beyond what each does alone."""

from dataclasses import dataclass

import numpy as np

from jitree._hints import TableLike
from jitree.explain.feature_views import By, by_feature, goes_by_feature
from jitree.explain.shapley import TREES_PER_LAUNCH, shap_of_features
from jitree.kernels.tree import nodes
from jitree.model.fitted import FittedModel, ModelLike, fitted
from jitree.model.pipelines import unwrap

_MOST_BYTES = 1 << 32
_BYTES_PER_CHUNK = 1 << 24  # The result is made symmetric in chunks of this size, to keep temporary arrays small.


@dataclass(frozen=True, eq=False, repr=False)
class ShapInteractions:
    """Shapley interaction values, as `shap_interactions` gives them, in the ``shap`` package's shapes.

    Attributes
    ----------
    values : ndarray of shape (rows, columns, columns) or (rows, columns, columns, outputs)
        A pair's interaction is halved between its two cells, and the diagonal has what a column adds alone. So
        ``values.sum(axis=2)`` is `shap_values`.
    base_values, output_names, scale : as in `ShapValues`
        What the values start from, and what they add up to.
    feature_names : list of str
        The columns' names.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> jitree.shap_interactions(jitree.ID3Classifier().fit(X, y), X)
    ShapInteractions(shape=(14, 4, 4, 2))
    """

    values: np.ndarray
    base_values: np.ndarray
    output_names: list[str] | None
    scale: str
    feature_names: list[str]

    def __repr__(self) -> str:
        return f"ShapInteractions(shape={self.values.shape})"


def _bytes_per_row(model: FittedModel, n_features: int) -> int:
    parts, _ = model.additive_parts()
    n_outputs = sum(int(part.target.n_classes.sum()) for part in parts)
    return 8 * n_features**2 * n_outputs


def _check_memory(n_rows: int, n_features: int, bytes_per_row: int) -> None:
    # However few the rows are, each tree of a launch needs its own copy of one row's result.
    fewest_bytes = TREES_PER_LAUNCH * bytes_per_row
    n_bytes = max(n_rows * bytes_per_row, fewest_bytes)
    if n_bytes > _MOST_BYTES:
        remedy = f"at most {_MOST_BYTES // bytes_per_row:,} rows" if fewest_bytes <= _MOST_BYTES else "fewer columns"
        raise ValueError(
            f"The interactions of {n_features:,} columns in {n_rows:,} rows would take "
            f"{n_bytes / 2**30:,.1f} GiB of memory; the limit is {_MOST_BYTES >> 30}. Use {remedy}."
        )


def _symmetrise(values: np.ndarray) -> None:
    """Turn the kernel's result, shaped (rows, features, features, ...), into interaction values, in place.

    The kernel divides a pair's interaction unevenly between its two cells, and puts a feature's whole SHAP value on the
    diagonal. Afterwards each cell has half, and the diagonal has the main effect: the SHAP value less those halves.
    """
    diagonal = np.arange(values.shape[1])
    shap_values = values[:, diagonal, diagonal]
    values[:, diagonal, diagonal] = 0.0
    values[...] = (values + values.swapaxes(1, 2)) / 2
    values[:, diagonal, diagonal] = shap_values - values.sum(axis=2)


def shap_interactions(model: ModelLike, X: TableLike, *, by: By = "column") -> ShapInteractions:
    """Exact path-dependent Shapley interaction values.

    A result of over 4 GiB, and oblique tests, raise ValueError.

    Parameters
    ----------
    model : a fitted jitree model
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.
    X : DataFrame, array or sparse matrix
        Rows with the model's columns.
    by : {"column", "feature"}, default="column"
        "feature" shows each feature that ``columns_`` lists, such as a date's time of day, in place of each column.

    Returns
    -------
    ShapInteractions
        Of what `shap_values` explains.

    Examples
    --------
    >>> import jitree
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 8]
    >>> jitree.shap_interactions(jitree.DecisionTreeRegressor().fit(X, y), X).values[3].round(9).tolist()
    [[2.0, 1.0], [1.0, 2.0]]
    """
    model, X = unwrap(model, X)
    fitted_model = fitted(model, "shap_interactions")
    if any((tree.splits.rule & nodes.KIND == nodes.OBLIQUE).any() for tree in fitted_model.trees):
        raise ValueError("shap_interactions does not take oblique tests, each of which already mixes its columns.")
    features = fitted_model.encode(X)
    if goes_by_feature(by):
        fitted_model = by_feature(fitted_model)
    n_rows, n_features = features.shape
    bytes_per_row = _bytes_per_row(fitted_model, n_features)
    _check_memory(n_rows, n_features, bytes_per_row)

    by_pair, base_values, output_names, scale = shap_of_features(fitted_model, features, pairs=True)
    values = by_pair.reshape(n_rows, n_features, n_features, *by_pair.shape[2:])
    rows_per_chunk = max(_BYTES_PER_CHUNK // bytes_per_row, 1)
    for start in range(0, n_rows, rows_per_chunk):
        _symmetrise(values[start : start + rows_per_chunk])
    for axis in (1, 2):  # Both axes go from features to inputs.
        values = fitted_model.features.credit(values, axis=axis)
    return ShapInteractions(values, base_values, output_names, scale, list(fitted_model.schema.names))
