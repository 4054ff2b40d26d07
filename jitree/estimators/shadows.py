"""Forests on a table and its *shadows*: copies of the columns, with the rows shuffled so that they say nothing of y."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from jitree._hints import Seed
from jitree._progress import in_slices, notices
from jitree.data.schema import Schema
from jitree.data.values import native
from jitree.estimators.base import draw_seeds
from jitree.estimators.forest_base import Forest

_FEWEST_TREES = 16
_ROWS_PER_FOREST = 1 << 18  # rows times trees: a small table's importances are noisy, and its trees are cheap


def with_shadows(forest: Any, X: Any, y: Any, count: int, seed: Seed) -> Iterator[tuple[Schema, Forest, Any, Any]]:
    """Each time: the table's own schema, a small fitted forest, and its encoded table and targets."""
    if not isinstance(forest, Forest):
        raise TypeError(f"select_features needs a jitree forest, not {type(forest).__name__}.")
    with notices(forest.verbose):
        training = forest._read(X, y, None)
    schema = training.schema
    table = training.X
    seeds = draw_seeds(seed, count).tolist()
    shadows = {position + schema.n_columns: column for position, column in schema.special.items()}
    wider = Schema(2 * schema.n_columns, None, schema.special | shadows)
    rows = table
    n_trees = np.clip(_ROWS_PER_FOREST // training.n_rows, forest.n_estimators // 4, 2 * forest.n_estimators)
    given: dict[str, Any] = {"n_estimators": max(int(n_trees), _FEWEST_TREES), "bootstrap": True, "oob_score": False}
    given |= {name: None for name in ("monotonic_cst",) if hasattr(forest, name)} | {"verbose": 0}
    if isinstance(native(forest.max_features), int):
        given["max_features"] = 2 * forest.max_features
    for repeat in in_slices(count, 1, "testing columns", "forest", forest.verbose):
        twin = clone(forest).set_params(**given, random_state=seeds[repeat.start])
        order = np.random.default_rng(seeds[repeat.start]).permutation(training.n_rows)
        table = (
            np.hstack([rows, rows[order]])
            if isinstance(rows, np.ndarray)
            else sparse.hstack([rows, rows[order]], "csr")
        )
        with notices(forest.verbose):
            twin._grow_and_adopt(replace(training, schema=wider, X=table), twin._grow_pruned, None)
        yield schema, twin, table, training.y
