"""Every SIMD operation against NumPy. Each kernel stores its results as the rows of one table."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jitree.kernels.runtime import simd
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.logarithm import exp, log
from jitree.kernels.runtime.simd import convert, load, store, view
from jitree.kernels.runtime.spans import F32, F64, I32, I64, U16
from jitree.kernels.runtime.structs import Struct


class Job(Struct):
    floats: F64
    singles: F32
    ints: I32
    halves: U16
    rows: F64  # (results, 8)
    words: I64
    n_rows: int


@inline
def put(job, result):
    store(job.rows, 8 * job.n_rows, result)
    job.n_rows += 1


@inline
def put_integers(job, result):
    put(job, convert(convert(result, np.int64), np.float64))


@pytest.fixture
def job(rng):
    floats = rng.normal(size=16) * 9
    ints = rng.integers(-99, 99, 16).astype(np.int32)
    floats[8] = floats[0]
    ints[8] = ints[0]
    halves = rng.permutation(np.r_[0, 65535, 40_000, rng.integers(0, 65536, 29)]).astype(np.uint16)
    singles = floats.astype(np.float32)
    rows = np.full((24, 8), -1.0)
    words = np.zeros(8, np.int64)
    return Job(floats=floats, singles=singles, ints=ints, halves=halves, rows=rows, words=words)


def assert_rows(job, *wanted):
    assert_array_equal(job.rows[: job.n_rows], np.array(wanted, float))


@routine
def float_arithmetic(job: Job, unused: int) -> None:
    a = load(job.floats, 0, 8)
    b = load(job.floats, 8, 8)
    for result in a + b, a - b, a * b, a / b, 2 - a, a / 3.0, max(a, b), min(a, b), max(a, 0.0), min(1.0, b):
        put(job, result)
    for mask in a < b, a <= b, a > b, a >= b, a == b, a != b, (a < b) & (a > 0), (a < b) | (a > 0.0):
        put_integers(job, mask)
    put(job, simd.where(a < b, a, 7.0))
    a += b
    put(job, a)


@pytest.mark.parametrize("with_nans", [False, True])
def test_floats(job, with_nans):
    job.floats[[1, 10, 3, 11]] = np.nan if with_nans else 1.0
    a, b = job.floats.reshape(2, 8)
    float_arithmetic(job)
    extremes = [
        list(map(f, *pair)) for f, pair in [(max, (a, b)), (min, (a, b)), (max, (a, [0] * 8)), (min, ([1] * 8, b))]
    ]
    differ = (a < b) | (a > b)  # unlike NumPy's, `!=` is false for a NaN, as every other comparison is
    masks = a < b, a <= b, a > b, a >= b, a == b, differ, (a < b) & (a > 0), (a < b) | (a > 0)
    assert_rows(job, a + b, a - b, a * b, a / b, 2 - a, a / 3, *extremes, *masks, np.where(a < b, a, 7), a + b)


@routine
def swap_halves(job: Job, unused: int) -> None:
    low, high = simd.halves(load(job.floats, 0, 8))
    put(job, simd.joined(high, low))


def test_halves_are_taken_apart_and_joined(job):
    swap_halves(job)
    assert_rows(job, np.roll(job.floats[:8], 4))


@routine
def integer_arithmetic(job: Job, unused: int) -> None:
    a = load(job.ints, 0, 8)
    b = load(job.ints, 8, 8)
    c = load(job.halves, 0, 8)
    d = load(job.halves, 8, 8)
    for signed in a + b, a - b, a * b, a & b, a | b, a << 3, a >> 2, max(a, b), min(a, b):
        put_integers(job, signed)
    for unsigned in c + d, c - d, c * 3, c << 1, c >> 2, max(c, d), min(c, d):
        put_integers(job, unsigned)
    for mask in a < b, a >= b, a == b, c < d, c > 32_768, c != d:
        put_integers(job, mask)


def test_signed_and_unsigned_integers(job):
    a, b = job.ints.reshape(2, 8)
    c, d = job.halves[:16].reshape(2, 8)
    integer_arithmetic(job)
    signed = a + b, a - b, a * b, a & b, a | b, a << 3, a >> 2, np.maximum(a, b), np.minimum(a, b)
    unsigned = c + d, c - d, c * 3, c << 1, c >> 2, np.maximum(c, d), np.minimum(c, d)
    assert_rows(job, *signed, *unsigned, a < b, a >= b, a == b, c < d, c > 32_768, c != d)


@routine
def conversions(job: Job, unused: int) -> None:
    a = load(job.floats, 0, 8)
    ints = load(job.ints, 0, 8)
    put(job, convert(load(job.singles, 0, 8), np.float64))
    put(job, convert(convert(a, np.float32), np.float64))
    put(job, convert(ints, np.float64))
    put_integers(job, convert(a, np.int32))
    put_integers(job, convert(ints, np.uint16))
    put_integers(job, simd.lane_indices(np.int32, 8))
    put(job, simd.broadcast(3, np.float64, 8))
    store(job.words, 0, view(a, np.int64))


def test_conversions_and_constants(job):
    a = job.floats[:8]
    ints = job.ints[:8]
    conversions(job)
    assert_rows(job, job.singles[:8], job.singles[:8], ints, np.trunc(a), ints.astype(np.uint16), range(8), [3] * 8)
    assert_array_equal(job.words, a.view(np.int64))


@routine
def across_lanes(job: Job, unused: int) -> None:
    a = load(job.floats, 0, 8)
    b = load(job.floats, 8, 8)
    halves = load(job.halves, 0, 32)
    words = job.words
    firsts, seconds = simd.load_pairs(job.floats, 0)
    for result in simd.evens(a, b), simd.odds(a, b), firsts, seconds, simd.preceding(a, b):
        put(job, result)
    store(job.rows, 8 * 20, simd.interleaved(a, b))
    store(job.rows, 8 * 22, simd.running_total(a, b))
    job.rows[8 * 23] = simd.total(a)
    job.rows[8 * 23 + 1] = simd.largest(a)
    job.rows[8 * 23 + 2] = simd.smallest(a)
    words[0] = simd.total(halves)
    words[1] = simd.largest(halves)
    words[2] = simd.smallest(load(job.ints, 0, 16))
    words[3] = simd.bits(a < b)
    words[4] = simd.bits(halves > 30_000)


def test_rearrangements_and_reductions(job):
    a, b = job.floats.reshape(2, 8)
    both = job.floats
    halves = job.halves
    across_lanes(job)
    assert_rows(job, both[::2], both[1::2], both[::2], both[1::2], both[7:15])
    assert_array_equal(job.rows[20:22].ravel(), np.column_stack([a, b]).ravel())
    assert_allclose(job.rows[22], a[-1] + np.cumsum(b), atol=1e-13)
    folded = a.reshape(2, 2, 2).sum(axis=0).sum(axis=0).sum()  # halves are added, on every CPU
    assert job.rows[23, :3].tolist() == [folded, a.max(), a.min()]
    as_bits = [mask @ (1 << np.arange(len(mask))) for mask in (a < b, halves > 30_000)]
    assert job.words[:5].tolist() == [halves.sum(dtype=np.uint16), halves.max(), job.ints.min(), *as_bits]


@routine
def partial_stores(job: Job, count: int) -> None:
    a = load(job.floats, 0, 8)
    ints = load(job.ints, 0, 16)
    places = (simd.lane_indices(np.int32, 8) * 3 + count) & 7
    put(job, simd.gather(job.floats[8:], places))
    simd.scatter(job.rows[8:], places, a)
    simd.store_first(job.rows, 16, a, count)
    simd.compress_store(job.rows, 24, a, simd.bits(a > 0.0))
    simd.compress_store(job.ints, 0, ints, simd.bits(ints > 10 * count - 50))


@pytest.mark.parametrize("count", [0, 1, 5, 8, 20])
def test_gathering_and_partial_stores(job, count):
    a, b = job.floats.reshape(2, 8)
    ints = job.ints.copy()
    places = (np.arange(8) * 3 + count) & 7
    partial_stores(job, count)
    assert_rows(job, b[places])
    assert_array_equal(job.rows[1, places], a)
    assert_array_equal(job.rows[2], np.where(np.arange(8) < count, a, -1))
    for stored, chosen in (job.rows[3], a[a > 0]), (job.ints, ints[ints > 10 * count - 50]):
        assert_array_equal(stored[: len(chosen)], chosen)


@routine
def logarithms(job: Job, unused: int) -> None:
    put(job, log(load(job.floats, 0, 8)))
    for k in range(8):
        job.rows[8 + k] = log(job.floats[k])


def test_the_logarithm_of_vectors_and_of_floats(job):
    job.floats[:8] = 1, 2**0.5, 0.7071, 1 + 1e-9, 1e-290, 1e308, 0, -1e-17
    logarithms(job)
    assert_allclose(job.rows[:2, :6], [np.log(job.floats[:6])] * 2, rtol=1e-15)
    assert np.isfinite(job.rows[:2]).all()


@routine
def exponentials(job: Job, unused: int) -> None:
    put(job, exp(load(job.floats, 0, 8), 13))
    put(job, exp(load(job.floats, 0, 8), 7))


def test_the_exponential(job):
    job.floats[:4] = 0, -700, 700, -1e9
    exponentials(job)
    for row, tolerance in zip(job.rows, (4e-16, 1e-8), strict=False):
        assert_allclose(row, np.exp(np.maximum(job.floats[:8], -708)), tolerance)
