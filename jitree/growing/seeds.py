"""From a user's `random_state` to a seed for each tree."""

import threading

import numpy as np
from sklearn.utils.validation import check_random_state

from jitree._hints import Seed

_per_thread = threading.local()  # a RandomState is twenty times as slow to make as to seed, so each thread keeps one


def draw_seeds(random_state: Seed, count: int) -> np.ndarray:
    """One seed for each tree. Asking for more leaves the first ones as they were."""
    if isinstance(random_state, int | np.integer):
        if not hasattr(_per_thread, "generator"):
            _per_thread.generator = np.random.RandomState()
        _per_thread.generator.seed(int(random_state))
        random_state = _per_thread.generator
    return check_random_state(random_state).randint(2**31 - 1, size=int(count)).astype(np.int64)
