"""`ShapValues`: SHAP values with the rows that they explain, and the ways to read them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._arguments import check_count
from jitree.data.limits import examples
from jitree.data.schema import Encoded, Schema
from jitree.data.values import objects
from jitree.model.phrases import Phrased

_ROUNDING = 1e-12  # An effect under this share of its row's largest is the rounding error of a zero.


class NamedClasses(NamedTuple):
    """What the reasons of a classifier need to know of it."""

    names: list[str]  # Every class has one, even where two classes share one margin.
    predicted: np.ndarray  # The code of the class that `predict` names for each row, in the first output.


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues:
    """Shapley values, as `shap_values` gives them, in the ``shap`` package's shapes.

    ``base_values + values.sum(axis=1)`` is the model's answer or, for boosted trees, its margin. With
    ``by="feature"``, each "column" below is a feature.

    Attributes
    ----------
    values : ndarray of shape (rows, columns) or (rows, columns, outputs)
        The first shape is for one regression target, or boosted trees' one margin for two classes, which is the second
        class's. The outputs are the classes, or the targets, or each target's classes in turn.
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
    _classes: NamedClasses | None = None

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

        The reasons for a class are the columns that make it likelier, so their effects are all above zero. A row may
        have fewer than ``n`` of those, or none.

        Parameters
        ----------
        n : int, default=3
            The most for each row. They go by size or, for an isolation forest, from the one that shortens the path
            most.
        target : label, optional
            A class, or one of ``output_names``. By default it is the class that ``predict`` names for each row, under
            any threshold, or the first output.

        Returns
        -------
        DataFrame
            Indexed by ``row``, as X labels them, and ``rank``, from 1. It has the ``column``, its ``value`` in the row
            and its ``effect``; and, for classes or several outputs, the ``output`` that it acts on.
        """
        check_count("n", n, 1, optional=False)
        outputs = self._output_of_each_row(target)
        effects = self._effects_on(outputs)
        rows, ranks, columns = self._top_cells(effects, n)
        table = {
            "column": self._schema.index[columns],
            "value": pd.array(self._decoded_cells(rows, columns), object),
            "effect": effects[rows, columns],
        }
        if self._target_names:
            table["output"] = np.array(self._target_names, object)[outputs[rows]]
        row_labels = pd.RangeIndex(len(effects)) if self._index is None else self._index.to_flat_index()
        index = pd.MultiIndex.from_arrays([row_labels[rows], ranks + 1], names=["row", "rank"])
        return pd.DataFrame(table, index)

    @property
    def _target_names(self) -> list[str] | None:
        """The classes or outputs that `reasons` can explain, or None if there is one number."""
        return self._classes.names if self._classes else self.output_names

    def _output_of_each_row(self, target: Hashable) -> np.ndarray:
        """Return the position among `_target_names` of what `reasons` explains for each row."""
        n_rows = len(self.values)
        if target is None:
            return self._classes.predicted if self._classes else np.zeros(n_rows, np.intp)
        names = self._target_names
        if names is None:
            raise ValueError(f"These values are of one {self.scale}, so there is no target to choose.")
        if str(target) not in names:
            raise ValueError(f"target must be one of {examples(names, 20)}; got {target!r}.")
        return np.full(n_rows, names.index(str(target)))

    def _effects_on(self, outputs: np.ndarray) -> np.ndarray:
        """Return each column's effect on each row's own output, shaped (rows, columns)."""
        if self.values.ndim == 3:
            return self.values[np.arange(len(outputs)), :, outputs]
        if self._classes:  # The one margin is the second class's log-odds. The first class's are minus those.
            return np.where(outputs[:, None] == 1, self.values, -self.values)
        return self.values

    def _top_cells(self, effects: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the row, the rank from 0 and the column of each reason."""
        if self._classes:
            strengths = effects
            least = _ROUNDING * np.abs(effects).max(axis=1, keepdims=True)
        else:
            strengths = -effects if self.scale == "path length" else np.abs(effects)
            least = -np.inf
        top_columns = np.argsort(-strengths, axis=1, kind="stable")[:, :n]
        is_reason = np.take_along_axis(strengths, top_columns, axis=1) > least
        rows, ranks = np.nonzero(is_reason)
        return rows, ranks, top_columns[rows, ranks]

    def _decoded_cells(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the user's own value in each of these cells of the explained table."""
        if not len(rows):
            return np.empty(0, object)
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
