"""Leaves out the wholly empty rows that spreadsheets have between and after their tables."""

from typing import Any, NamedTuple

import numpy as np

from jitree.data.outputs import require_finite
from jitree.data.schema import Encoded
from jitree.data.table import as_array
from jitree.data.targets import Outputs


class KeptRows(NamedTuple):
    """The user's rows that take part in a fit or a score."""

    mask: np.ndarray | None = None  # None if all do

    def of(self, per_row: Any) -> Any:
        """Return the kept rows' part of an argument such as `sample_weight`.

        An argument of the wrong length is returned as it is, for its own check to refuse.
        """
        if self.mask is None or np.shape(per_row)[:1] != self.mask.shape:
            return per_row
        return as_array(per_row)[self.mask]

    def spread(self, per_kept_row: np.ndarray) -> np.ndarray:
        """Return a result with a place for each of the user's rows, which is NaN for the empty ones."""
        if self.mask is None:
            return per_kept_row
        per_row = np.full((len(self.mask), *per_kept_row.shape[1:]), np.nan)
        per_row[self.mask] = per_kept_row
        return per_row

    def positions(self, rows: Any) -> Any:
        """Return the positions among the kept rows of `rows`, which are positions or a mask over the user's rows."""
        if self.mask is None:
            return rows
        given = np.arange(len(self.mask))[rows]
        kept_position = np.cumsum(self.mask) - 1
        return kept_position[given[self.mask[given]]]


ALL_ROWS = KeptRows()


def without_empty_rows(inputs: Encoded, outputs: Outputs) -> tuple[Encoded, Outputs, KeptRows]:
    """Leave out the rows that have neither a target nor any input. One that has only inputs is refused."""
    no_target = outputs.missing_rows()
    if not isinstance(inputs, np.ndarray) or not no_target.any() or no_target.all():
        return inputs, outputs, ALL_ROWS
    is_empty = no_target.copy()
    is_empty[no_target] = np.isnan(inputs[no_target]).all(axis=1)
    # This raises the usual error for the first row that has inputs but no target.
    require_finite(np.where(no_target & ~is_empty, np.nan, 0.0))
    return inputs[~is_empty], outputs.take(~is_empty), KeptRows(~is_empty)
