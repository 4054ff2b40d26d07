"""`shap_interactions`: how much each pair of columns adds to an answer, beyond what each does alone."""

from dataclasses import dataclass

import numpy as np

from jitree._hints import TableLike
from jitree.explain.shapley import credits_of
from jitree.kernels.tree import nodes
from jitree.model.fitted import Estimator, fitted

_MOST_BYTES = 1 << 32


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


def shap_interactions(model: Estimator, X: TableLike) -> ShapInteractions:
    """Exact path-dependent Shapley interaction values.

    A result of over 4 GiB, and oblique tests, raise ValueError.

    Parameters
    ----------
    model : a fitted jitree model
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.
    X : DataFrame, array or sparse matrix
        Rows with the model's columns.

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
    taken = fitted(model, "shap_interactions")
    if any((tree.splits.rule & nodes.KIND == nodes.OBLIQUE).any() for tree in taken.trees):
        raise ValueError("shap_interactions does not take oblique tests, each of which already mixes its columns.")
    table = taken.encode(X)
    n_outputs = sum(int(part.target.n_classes.sum()) for part in taken.additive_parts()[0])
    n_rows, n_columns = table.shape
    row_bytes = 8 * table.shape[1] ** 2 * n_outputs
    if max(n_rows, 16) * row_bytes > _MOST_BYTES:  # the trees of a launch each need room for a row
        remedy = f"at most {_MOST_BYTES // row_bytes:,} rows" if 16 * row_bytes <= _MOST_BYTES else "fewer columns"
        raise ValueError(
            f"The interactions of {n_columns:,} columns in {n_rows:,} rows would take "
            f"{max(n_rows, 16) * row_bytes / 2**30:,.1f} GiB of memory; the limit is {_MOST_BYTES >> 30}. Use {remedy}."
        )
    credits, base_values, names, scale = credits_of(taken, table, pairs=True)
    values = credits.reshape(n_rows, n_columns, n_columns, *credits.shape[2:])
    own = np.arange(n_columns)
    step = max((1 << 24) // row_bytes, 1)
    for part in (values[start : start + step] for start in range(0, n_rows, step)):
        whole = part[:, own, own]
        part[:, own, own] = 0.0
        part[...] = (part + part.swapaxes(1, 2)) / 2
        part[:, own, own] = whole - part.sum(axis=2)
    values = taken.features.credit(taken.features.credit(values, axis=1), axis=2)
    return ShapInteractions(values, base_values, names, scale, list(taken.schema.names))
