"""`partial_dependence`: a model's mean prediction along one or two columns, as a table."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from jitree._arguments import check_count
from jitree._hints import TableLike
from jitree.explain.answers import answer_names
from jitree.explain.dependence import answers_on_grid, choices_to_vary, grid_of
from jitree.explain.feature_views import ready_to_vary
from jitree.model.fitted import FittedModel, ModelLike
from jitree.model.forgetting import with_columns_of
from jitree.model.pipelines import as_one_model

_MOST_CATEGORIES = 100
_MOST_BYTES = 1 << 31  # The limit on the size of the individual curves.


def _answer_labels(model: FittedModel) -> list[Any]:
    """Return the labels of the result's columns."""
    if model.target.n_outputs > 1:
        return answer_names(model)
    return ["prediction"] if model.target.classes is None else model.target.classes[0].tolist()


def _check_size_of_curves(n_rows: int, grids: list[np.ndarray], n_answers: int) -> None:
    n_bytes = 8 * n_rows * np.prod([*map(len, grids), n_answers], dtype=float)
    if n_bytes > _MOST_BYTES:
        raise ValueError(f"The individual curves would take {n_bytes / 2**30:,.1f} GiB. Pass fewer rows.")


def _result_index(
    model: FittedModel, positions: list[int], grids: list[np.ndarray], row_labels: pd.Index | None
) -> pd.Index:
    """Return an index with a level for the rows, if they are given, and one for each grid in the user's own values."""
    names = model.schema.index[positions].tolist()
    levels = []
    for position, grid in zip(positions, grids, strict=True):
        decode = model.schema.columns[position].decode
        levels.append(pd.Index([decode(value) for value in grid], tupleize_cols=False))
    if row_labels is not None:
        names = ["row", *names]
        levels = [row_labels.to_flat_index(), *levels]
    if len(levels) == 1:
        return levels[0].rename(names[0])
    return pd.MultiIndex.from_product(levels, names=names)


def partial_dependence(
    model: ModelLike, X: TableLike, columns: Hashable | list[Hashable], *, individual: bool = False, n_points: int = 30
) -> pd.DataFrame:
    """The mean answer for the rows, as one or two columns are set to each value of a grid and the rest are kept.

    Parameters
    ----------
    model : a fitted jitree model
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.
    X : DataFrame, array or sparse matrix
        Every row is scored at every point of the grid, so pass a sample of a large table.
    columns : name or position, or a list of one or two
        The columns to vary, or features that ``columns_`` lists, such as "opened (time of day)". A date itself shows
        the trend and the season: each row keeps its time of day, weekday, day of the month and days to other dates.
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
    fitted_model = with_columns_of(as_one_model(model, X, "partial_dependence"), X)
    check_count("n_points", n_points, 2, optional=False)
    choices = choices_to_vary(fitted_model, columns)
    fitted_model, inputs, positions = ready_to_vary(fitted_model, fitted_model.encode_inputs(X), choices)
    labels = _answer_labels(fitted_model)
    grids = [grid_of(fitted_model, inputs, position, n_points, _MOST_CATEGORIES) for position in positions]
    row_labels = None
    if individual:
        _check_size_of_curves(inputs.shape[0], grids, len(labels))
        row_labels = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(inputs.shape[0])
    answers = answers_on_grid(fitted_model, inputs, positions, grids, individual)
    index = _result_index(fitted_model, positions, grids, row_labels)
    return pd.DataFrame(answers.reshape(len(index), -1), index, labels)
