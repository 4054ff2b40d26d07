"""Reads boosted trees' `interaction_cst`."""

from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from jitree.data.declared import column_finder
from jitree.data.schema import Schema
from jitree.growing.boosting.interactions import InteractionConstraint

_MAX_INPUTS = {"no_interactions": 1, "pairwise": 2}


def interaction_constraint(parameter: Any, inputs: Schema) -> InteractionConstraint | None:
    """Check the parameter, and return it with the columns as positions."""
    if parameter is None or isinstance(parameter, str):
        return _MAX_INPUTS.get(parameter or "")
    find = column_finder(inputs.labels if inputs.named else None, inputs.n_columns)
    sets = []
    for columns in parameter:
        if not is_list_like(columns):
            raise ValueError(
                f"interaction_cst must be a list of sets of columns, such as [['a', 'b'], ['c']], but it has the item "
                f"{columns!r}."
            )
        if any(isinstance(column, bool | np.bool_) for column in columns):
            raise ValueError("interaction_cst takes columns by name or position, and not as a mask.")
        sets.append({find("interaction_cst", column) for column in columns})
    return sets
