"""Finding columns that matter only in pairs, such as those of an XOR. Each column is one bit for each row, a *flag*.

The rows are on two *sides*: those that a model puts too high, and those that it puts too low. Two columns act together
if the correlation of their flags differs between the sides. One AND and one population count cover 64 rows of a pair.
"""

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones


class PackedFlags(Struct):
    """The flags of one side's rows."""

    n_rows: int
    n_words: int  # For one column. The spare bits are 0.
    words: I64  # Shaped (columns, words).
    means: F64  # For each column, the share of its flags that are set,
    scales: F64  # and 1 over their standard deviation, or 0 if they are all alike.


class PartnerSearch(Struct):
    too_high: PackedFlags
    too_low: PackedFlags
    partners: I32  # The output, for each column: its best partner,
    differences: F64  # and the absolute difference between their two correlations.


@inline
def _correlation(side: PackedFlags, first: int, second: int) -> float:
    first_words = side.words[first * side.n_words :]
    second_words = side.words[second * side.n_words :]
    n_both = 0
    for index in range(side.n_words):
        n_both += count_ones(first_words[index] & second_words[index])
    covariance = n_both / side.n_rows - side.means[first] * side.means[second]
    return covariance * side.scales[first] * side.scales[second]


@routine
def find_partner(job: PartnerSearch, column: int) -> None:
    """Try one column with every other. The first partner wins a tie."""
    best_partner = column
    best_difference = 0.0
    for partner in range(len(job.too_high.means)):
        difference = abs(_correlation(job.too_high, column, partner) - _correlation(job.too_low, column, partner))
        if difference > best_difference and partner != column:
            best_partner = partner
            best_difference = difference
    job.partners[column] = best_partner
    job.differences[column] = best_difference
