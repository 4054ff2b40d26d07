"""The Gauss-Legendre quadrature by which `kernels/explain/shapley.py` integrates, with the same bits everywhere."""

import math
from functools import cache

import numpy as np
from scipy.special import roots_legendre

from jitree.kernels.explain.shap_path import LANES

_PORTABLE_DECIMALS = 8  # SciPy's roots are rounded to this many decimals, because their last bits vary by platform.
_NEWTON_STEPS = 4


def legendre_rule(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and the weights of the rule on [-1, 1]. The points are the roots of the polynomial P_n.

    Newton's method restores the digits that are dropped from SciPy's roots, using only exactly rounded arithmetic.
    """
    roots = roots_legendre(n_points)[0].round(_PORTABLE_DECIMALS)
    for _ in range(_NEWTON_STEPS):
        # Bonnet's recursion takes (previous, current) from (P_0, P_1) up to (P_{n-1}, P_n), at each root.
        previous = np.ones(n_points)
        current = roots
        for degree in range(2, n_points + 1):
            following = ((2 * degree - 1) * roots * current - (degree - 1) * previous) / degree
            previous = current
            current = following
        one_minus_square = (1 - roots) * (1 + roots)
        derivative = n_points * (previous - roots * current) / one_minus_square
        roots = roots - current / derivative
    weights = 2 / (one_minus_square * derivative * derivative)
    return roots, weights


@cache
def quadrature_fields(n_players: int) -> dict[str, np.ndarray]:
    """Return a rule on [0, 1], as fields of a `Shapley` job, for paths that test up to `n_players` distinct features.

    Half as many points as players are exact. The error with q points is also below about exp(-2 q² / players), so with
    over 100 players, 5 √players points are fewer and still leave it far below rounding. The number of points is rounded
    up to fill whole SIMD vectors.
    """
    n_needed = min(n_players / 2, 5 * math.sqrt(n_players))
    n_vectors = max(math.ceil(n_needed / LANES), 1)
    roots, weights = legendre_rule(LANES * n_vectors)
    return {"points": (1 + roots) / 2, "complements": (1 - roots) / 2, "point_weights": weights / 2}
