"""`partial_dependence`: a model's mean answer along one or two columns, as a table."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from jitree._arguments import check_count
from jitree._hints import TableLike
from jitree.explain import dependence
from jitree.model.fitted import Estimator, FittedModel, fitted

_MOST_CATEGORIES = 100
_MOST_ANSWERS = 1 << 28


def _answer_labels(model: FittedModel) -> list[Any]:
    if model.target.n_outputs > 1:
        return dependence.answer_names(model)
    return ["prediction"] if model.target.classes is None else model.target.classes[0].tolist()


def partial_dependence(
    model: Estimator, X: TableLike, columns: Hashable | list[Hashable], *, individual: bool = False, n_points: int = 30
) -> pd.DataFrame:
    """The mean answer for the rows, as one or two columns are set to each value of a grid and the rest are kept.

    Parameters
    ----------
    model : a fitted jitree model
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.
    X : DataFrame, array or sparse matrix
        Every row is scored at every point of the grid, so pass a sample of a large table.
    columns : name or position, or a list of one or two
        The columns to vary.
    individual : bool, default=False
        Give each row's own curve in place of their mean.
    n_points : int, default=30
        A column with more values than this is set to so many quantiles, from 1% to 99%. Categories take their 100
        commonest values. A column with gaps is also set to missing.

    Returns
    -------
    DataFrame
        Indexed by the grid, in the user's own values; with ``individual``, first by ``row``, as X labels them. It has
        ``prediction``, or a column for each class or output.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> jitree.partial_dependence(jitree.ID3Classifier().fit(X, y), X, "outlook")["yes"].round(2).to_dict()
    {'overcast': 1.0, 'rain': 0.57, 'sunny': 0.5}
    """
    taken = fitted(model, "partial_dependence")
    check_count("n_points", n_points, 2, optional=False)
    positions = dependence.positions_of(taken, columns)
    table = taken.encode_inputs(X)
    labels = _answer_labels(taken)
    grids = [dependence.grid_of(taken, table, position, n_points, _MOST_CATEGORIES) for position in positions]
    described = [taken.schema.columns[position] for position in positions]
    levels = [
        pd.Index(list(map(column.decode, grid)), tupleize_cols=False)
        for column, grid in zip(described, grids, strict=True)
    ]
    names = taken.schema.index[positions].tolist()
    if individual and (size := table.shape[0] * np.prod([*map(len, grids), len(labels)], dtype=float)) > _MOST_ANSWERS:
        raise ValueError(f"The individual curves would take {size / 2**27:,.1f} GiB. Pass fewer rows.")
    answers = dependence.on_grid(taken, table, positions, grids, individual)
    if individual:
        rows = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(table.shape[0])
        levels = [rows.to_flat_index(), *levels]
        names = ["row", *names]
    index = pd.MultiIndex.from_product(levels, names=names) if levels[1:] else levels[0].rename(names[0])
    return pd.DataFrame(answers.reshape(len(index), -1), index, labels)
