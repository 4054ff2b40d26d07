"""`ShapValues`: SHAP values with the rows that they explain, and the ways to read them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._arguments import check_count
from jitree.data.limits import examples
from jitree.data.schema import Encoded, Schema
from jitree.data.values import objects
from jitree.model.phrases import Phrased


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues:
    """Shapley values, as `shap_values` gives them, in the ``shap`` package's shapes.

    ``base_values + values.sum(axis=1)`` is the model's answer or, for boosted trees, its margin. With
    ``by="feature"``, each "column" below is a feature.

    Attributes
    ----------
    values : ndarray of shape (rows, columns) or (rows, columns, outputs)
        The first shape is for one regression target, or boosted trees' one margin for two classes. The outputs are the
        classes, or the targets, or each target's classes in turn.
    base_values : ndarray of shape (rows,) or (rows, outputs)
        The answer when no column is known.
    output_names : list of str or None
        A name for each output; None for the first shape.
    scale : str
        What they add up to: "prediction" or "probability"; boosted trees' "log-odds" or "log"; or an isolation forest's
        "path length". Calibration is no sum over trees, so it is left out, and this then starts with "uncalibrated".

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.shap_values(forest, X).display_data[0].tolist()
    ['sunny', 'hot', 'high', 'weak']
    """

    values: np.ndarray
    base_values: np.ndarray
    output_names: list[str] | None
    _schema: Schema  # The model's inputs.
    _encoded: Encoded  # The explained rows, as a table of inputs.
    scale: str = "prediction"
    _index: pd.Index | None = None  # The rows' labels, if they came in a DataFrame.

    @property
    def feature_names(self) -> list[str]:
        """The columns' names."""
        return list(self._schema.names)

    @property
    def data(self) -> np.ndarray:
        """The explained rows as numbers: a category is its code, and a missing value is NaN."""
        encoded: Any = self._encoded
        return np.asarray(encoded.toarray() if sparse.issparse(encoded) else encoded, np.float64)

    @property
    def display_data(self) -> np.ndarray:
        """The explained rows as the user knows them, with category names and dates."""
        data = self.data
        shown = data.astype(object)
        for position, column in enumerate(self._schema.columns):
            if column.kind != "number" or isinstance(column, Phrased):
                codes, distinct = pd.factorize(data[:, position], use_na_sentinel=False)
                texts = np.array([column.format(value) for value in distinct], object)
                shown[:, position] = texts[codes]
        return shown

    def reasons(self, n: int = 3, target: Hashable = None) -> pd.DataFrame:
        """Each row's top reasons, in the user's own values.

        Parameters
        ----------
        n : int, default=3
            How many. They go by size or, for an isolation forest, from the one that shortens the path most.
        target : label, optional
            One of ``output_names``; by default each row's likeliest class, or the first output.

        Returns
        -------
        DataFrame
            Indexed by ``row``, as X labels them, and ``rank``, from 1. It has the ``column``, its ``value`` in the row
            and its ``effect``; and, if there are several, the ``output`` that it acts on.
        """
        check_count("n", n, 1, optional=False)
        n_rows = len(self.values)
        outputs = self._output_of_each_row(target)
        effects = self.values if outputs is None else self.values[np.arange(n_rows), :, outputs]
        sort_keys = effects if self.scale == "path length" else -np.abs(effects)
        top_columns = np.argsort(sort_keys, axis=1, kind="stable")[:, :n]
        n_reasons = top_columns.shape[1]

        # The result has a line for each of these cells of the explained table.
        rows = np.arange(n_rows).repeat(n_reasons)
        columns = top_columns.ravel()
        table = {
            "column": self._schema.index[columns],
            "value": pd.array(self._decoded_cells(rows, columns), object),
            "effect": effects[rows, columns],
        }
        if outputs is not None:
            table["output"] = np.array(self.output_names, object)[outputs[rows]]
        row_labels = pd.RangeIndex(n_rows) if self._index is None else self._index.to_flat_index()
        index = pd.MultiIndex.from_product([row_labels, range(1, n_reasons + 1)], names=["row", "rank"])
        return pd.DataFrame(table, index)

    def _output_of_each_row(self, target: Hashable) -> np.ndarray | None:
        """Return the output that `reasons` explains for each row, or None if the values have no axis of outputs."""
        names = self.output_names
        n_rows = len(self.values)
        if names is None:
            if target is not None:
                raise ValueError(f"These values are of one {self.scale}, so there is no target to choose.")
            return None
        if target is not None:
            if str(target) not in names:
                raise ValueError(f"target must be one of {examples(names, 20)}; got {target!r}.")
            return np.full(n_rows, names.index(str(target)))
        if self.scale == "prediction":
            return np.zeros(n_rows, np.intp)
        margins = self.base_values + self.values.sum(axis=1)
        return margins.argmax(axis=1)

    def _decoded_cells(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the user's own value in each of these cells of the explained table."""
        table: Any = self._encoded
        if sparse.issparse(table):
            table = table.tocsr()
        encoded_cells = np.asarray(table[rows, columns]).ravel()
        cells = np.empty(len(rows), object)
        for position in np.unique(columns).tolist():
            decode = self._schema.columns[position].decode
            is_in_column = columns == position
            cells[is_in_column] = objects([decode(value) for value in encoded_cells[is_in_column].tolist()])
        return cells

    def to_explanation(self) -> Any:
        """The same values for the ``shap`` package's plots.

        Returns
        -------
        shap.Explanation
            With the columns' names and the rows' own values.
        """
        import shap

        fields = ("values", "base_values", "data", "display_data", "feature_names", "output_names")
        return shap.Explanation(**{name: getattr(self, name) for name in fields})

    def __repr__(self) -> str:
        return f"ShapValues(shape={self.values.shape})"
