"""`ShapValues`: Shapley values with their rows, and the ways to read them."""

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


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues:
    """Shapley values, as `shap_values` gives them, in the ``shap`` package's shapes.

    ``base_values + values.sum(axis=1)`` is the model's answer or, for boosted trees, its margin.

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
    _schema: Schema
    _encoded: Encoded
    scale: str = "prediction"
    _index: pd.Index | None = None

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
            if column.kind != "number":
                codes, distinct = pd.factorize(data[:, position], use_na_sentinel=False)
                shown[:, position] = np.array([column.format(value) for value in distinct], object)[codes]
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
        effects = self.values
        rows = np.arange(len(self.values))
        about = {}
        if (names := self.output_names) is not None:
            if target is not None and str(target) not in names:
                raise ValueError(f"target must be one of {examples(names, 20)}; got {target!r}.")
            likeliest = (self.base_values + effects.sum(axis=1)).argmax(axis=1) * (self.scale != "prediction")
            outputs = likeliest if target is None else np.full(len(rows), names.index(str(target)))
            effects = effects[rows, :, outputs]
            about = {"output": np.array(names, object)[outputs]}
        elif target is not None:
            raise ValueError(f"These values are of one {self.scale}, so there is no target to choose.")
        top = np.argsort(effects if self.scale == "path length" else -np.abs(effects), axis=1, kind="stable")[:, :n]
        rows = rows.repeat(top.shape[1])
        columns = top.ravel()
        cells = np.empty(top.size, object)
        encoded: Any = self._encoded
        codes = np.asarray((encoded.tocsr() if sparse.issparse(encoded) else encoded)[rows, columns]).ravel()
        for position in np.unique(columns).tolist():
            cells[columns == position] = objects(
                list(map(self._schema.columns[position].decode, codes[columns == position].tolist()))
            )
        labels = pd.RangeIndex(len(top)) if self._index is None else self._index.to_flat_index()
        index = pd.MultiIndex.from_product([labels, range(1, top.shape[1] + 1)], names=["row", "rank"])
        table = {
            "column": self._schema.index[columns],
            "value": pd.array(cells, object),
            "effect": effects[rows, columns],
        }
        return pd.DataFrame(table | {name: own[rows] for name, own in about.items()}, index)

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
