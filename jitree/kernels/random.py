"""Random numbers with explicit state, so that a tree's draws depend on its seed and never on its thread.

This is SplitMix64. The state is an int64 counter, which the caller advances by `STEP` before each draw. The functions
here only hash it, so the same state always gives the same number.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline

STEP = 0x9E3779B97F4A7C15 - 2**64  # 2**64 / the golden ratio, as an int64
FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


@inline
def scramble(state: int) -> int:
    """Return 63 random bits, as an integer that is not negative."""
    bits = np.uint64(state)
    bits = (bits ^ (bits >> np.uint64(30))) * FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * SECOND_MULTIPLIER
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inline
def uniform(state: int) -> float:
    """Return a float in [0, 1), made from 53 random bits."""
    return (scramble(state) >> 10) * 2.0**-53


@inline
def random_below(state: int, limit: int) -> int:
    """Return a whole number in [0, limit)."""
    return int(uniform(state) * limit)
