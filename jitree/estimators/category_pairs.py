"""Reads boosted trees' `category_pairs`."""

from typing import Any

from jitree.data.category_pairs import CategoryPair
from jitree.data.declared import column_position
from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.growing.boosting.category_pairs import Sources
from jitree.growing.boosting.interactions import InteractionConstraint, may_interact


def given_pairs(parameter: Any, inputs: Schema, constraint: InteractionConstraint | None) -> list[Sources]:
    """Check the parameter, and return its pairs as positions."""
    labels = inputs.labels if inputs.named else None
    pairs = []
    for columns in parameter:
        if not isinstance(columns, list | tuple) or len(columns) != 2:
            raise ValueError(
                f"category_pairs must be a list of pairs of columns, such as [('user', 'item')], but it has the item "
                f"{columns!r}."
            )
        first, second = sorted(column_position("category_pairs", own, labels, inputs.n_columns) for own in columns)
        if first == second:
            raise ValueError(f"category_pairs pairs {inputs.names[first]!r} with itself.")
        for position in first, second:
            if inputs.columns[position].kind != "category":
                name = inputs.labels[position]
                raise ValueError(
                    f"category_pairs names {name!r}, which is not read as unordered categories. To read it so, pass "
                    f"column_types={{{name!r}: 'category'}}."
                )
        if not may_interact(constraint, first, second):
            raise ValueError(
                f"category_pairs pairs {inputs.names[first]!r} and {inputs.names[second]!r}, which interaction_cst "
                "keeps apart."
            )
        pairs.append((first, second))
    return list(dict.fromkeys(pairs))


def pairs_setting(features: FeatureMap) -> dict[str, Any]:
    """Return the entry of `settings_` that gives a model's pairs, if it has any."""
    labels = features.inputs.labels
    derived = () if features.only_selects else features
    pairs = [
        (labels[own.sources[0]], labels[own.sources[1]]) for own in derived if isinstance(own.transform, CategoryPair)
    ]
    return {"category_pairs": pairs} if pairs else {}
