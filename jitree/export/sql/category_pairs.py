"""Finds the code of a pair of categories, from the codes of the two."""

from collections.abc import Sequence

from jitree.data.category_pairs import STRIDE, CategoryPair
from jitree.data.column import Column
from jitree.export.sql.dialects import Dialect
from jitree.export.sql.layers import Layers
from jitree.export.sql.lookups import lookup


def pair_code(
    layers: Layers, transform: CategoryPair, dialect: Dialect, sources: Sequence[Column], first: str, second: str
) -> str:
    """Return a reference to the code. The key is a double, since it would overflow an engine's 32-bit integers."""
    key = layers.once(f"{STRIDE} * {dialect.as_number.format(f'({first} + 1)')} + {second} + 1", "pair_key")
    codes = transform.codes or {0: transform.other_code}  # A lookup needs at least one key.
    return layers.once(f"COALESCE({lookup(key, codes, dialect, layers)}, {transform.other_code})", "pair")
