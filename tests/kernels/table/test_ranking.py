import numpy as np
import pytest

from jitree.growing.binary.codes import rank_table
from jitree.kernels.table.matrix import as_matrix


@pytest.mark.parametrize("period", [2, 8, 16])
def test_rows_that_take_turns_among_groups_still_get_even_codes(rng, period):
    values = rng.random(1 << 18) + np.arange(1 << 18) % period
    codes = rank_table(as_matrix(values[:, None]), np.zeros(1, np.int32), None, 1).codes[: len(values)]
    assert (np.diff(codes[values.argsort()].astype(int)) >= 0).all()
    assert np.bincount(codes).max() < len(values) / 500
