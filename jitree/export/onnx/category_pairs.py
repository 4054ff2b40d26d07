"""Finds the code of a pair of categories, from the codes of the two."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jitree.data.category_pairs import STRIDE, CategoryPair
from jitree.data.column import Column

if TYPE_CHECKING:
    from jitree.export.onnx.graph import Graph


def _from_one(graph: "Graph", codes: str) -> str:
    return graph.add("Where", graph.add("IsNaN", codes), np.array(0.0), graph.add("Add", codes, np.array(1.0)))


def pair_codes(transform: CategoryPair, graph: "Graph", sources: Sequence[Column], first: str, second: str) -> str:
    scaled = graph.add("Mul", _from_one(graph, first), np.array(float(STRIDE)))
    keys = graph.add("Add", scaled, _from_one(graph, second))
    codes = transform.codes or {0: transform.other_code}  # The operator needs at least one key.
    return graph.add(
        "LabelEncoder",
        keys,
        keys_tensor=np.array(list(codes), float),
        values_tensor=np.array(list(codes.values()), float),
        default_tensor=np.array([transform.other_code], float),
    )
