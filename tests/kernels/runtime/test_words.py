import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jitree.kernels.runtime.compile import routine
from jitree.kernels.runtime.spans import F32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import (
    bit_length,
    choose,
    count_ones,
    float32_bits,
    float_bits,
    float_with_bits,
    lowest_bit,
)


class Words(Struct):
    double: float
    single: F32
    results: I64


@routine
def apply(job: Words, word: int) -> None:
    results = job.results
    results[0] = count_ones(word)
    results[1] = lowest_bit(word)
    results[2] = bit_length(word)
    results[3] = choose(word < 0, word, 7)
    results[4] = float_bits(job.double)
    results[5] = float32_bits(job.single[0])
    job.double = float_with_bits(results[4])


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.integers(-(2**63), 2**63 - 1), st.floats(width=32, allow_nan=False))
@example(0, -0.0)
@example(-(2**63), np.inf)
def test_words_against_pythons_integers(word, value):
    job = Words(double=value, single=np.array([value], np.float32), results=np.zeros(6, np.int64))
    apply(job, word)
    assert job.double == value
    unsigned = word % 2**64
    lowest = (word & -word).bit_length() - 1 if word else 64
    assert job.results[:4].tolist() == [unsigned.bit_count(), lowest, unsigned.bit_length(), word if word < 0 else 7]
    assert job.results[4:].tolist() == [np.float64(value).view(np.int64), job.single.view(np.int32)[0]]
