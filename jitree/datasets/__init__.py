"""The small tables on which the textbooks work their examples, in the books' row order; and a made-up raw one."""

from importlib.resources import files

import pandas as pd

__all__ = ["CREDITS", "load"]

_ZHOU = "周志华 (Zhou Zhihua), 《机器学习》 (2016), table"
_LI = "李航 (Li Hang), 《统计学习方法》, table"

# The source of each table, by the name that `load` takes.
CREDITS = {
    "golf": "Quinlan, C4.5: Programs for Machine Learning (1993)",
    "loan_application": f"{_LI} 5.1",
    "loan_default": "Tan, Steinbach and Kumar, Introduction to Data Mining",
    "play_tennis": "Quinlan, Induction of Decision Trees (1986), as worded in Mitchell, Machine Learning, table 3.2",
    "regression_10": f"{_LI} 8.2",
    "tickets": "made up: support tickets with a date, an amount and a message, as a help desk might export them",
    "watermelon_2.0": f"{_ZHOU} 4.1",
    "watermelon_2.0_alpha": f"{_ZHOU} 4.4",
    "watermelon_3.0": f"{_ZHOU} 4.3",
    "watermelon_3.0_alpha": f"{_ZHOU} 4.5",
}


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """One of the textbooks' small tables, or the made-up ``"tickets"`` as ``read_csv`` leaves it.

    Rows are indexed from 0, so a book's row 4 is ``X.iloc[3]``.

    Parameters
    ----------
    name : str
        One of the keys of ``CREDITS``, which gives each table's source.

    Returns
    -------
    X : DataFrame
        The columns.
    y : Series
        The target.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> X.shape, y.name
    ((14, 4), 'play')
    """
    if name not in CREDITS:
        raise ValueError(f"There is no teaching table named {name!r}. The tables are: {', '.join(CREDITS)}.")
    with (files(__name__) / f"{name}.csv").open("rb") as file:
        # The golf table's "true" and "false" stay as words, like its other values.
        frame = pd.read_csv(file, dtype={"windy": str})
    X = frame.iloc[:, :-1].copy()
    y = frame.iloc[:, -1].copy()
    return X, y
