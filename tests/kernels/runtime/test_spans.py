import numpy as np
import pytest

from jitree.kernels.runtime.atomics import fetch_add
from jitree.kernels.runtime.compile import routine
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import (
    CACHE_LINE,
    F64,
    I32,
    I64,
    U8,
    U16,
    U32,
    lazy_scratch,
    prefetch,
    reinterpret,
    scratch,
)
from jitree.kernels.runtime.structs import Struct


class Spans(Struct):
    floats: F64
    ints: I32
    bytes: U8
    halves: U16
    words: U32
    results: I64


@routine
def read(job: Spans, unused: int) -> None:
    results = job.results
    ints = job.ints
    results[0] = job.bytes[0] - 256
    results[1] = -job.halves[0]
    results[2] = job.words[0] * 2
    results[3] = len(ints)
    results[4] = len(ints[2:])
    results[5] = len(ints[1:3])
    results[6] = len(ints[3:99])
    results[7] = ints[2:][1:][0]
    results[8] = len(reinterpret(job.floats, np.int32))
    results[9] = reinterpret(job.floats, np.int64)[1]
    prefetch(ints, 1 << 40)


@routine
def write(job: Spans, unused: int) -> None:
    job.bytes[0] = 257
    job.halves[0] = True
    job.ints[4:][0] = -7
    job.floats[1:3] = 0.5
    job.floats[3:3] = 9.0
    job.floats[4:] = job.ints[1:]
    job.words[:] = 3


@routine
def count(job: Spans, task: int) -> None:
    for _ in range(1000):
        job.ints[fetch_add(job.results, 0, 1)] += 1


def spans():
    return Spans(
        floats=np.arange(6.0),
        ints=np.arange(10, 15, dtype=np.int32),
        bytes=np.array([255], np.uint8),
        halves=np.array([65535], np.uint16),
        words=np.array([2**32 - 1, 0], np.uint32),
        results=np.zeros(10, np.int64),
    )


def test_reading_and_slicing():
    job = spans()
    read(job)
    assert job.results.tolist() == [-1, -65535, 2**33 - 2, 5, 3, 2, 2, 13, 12, np.float64(1).view(np.int64)]


def test_writing_items_and_slices():
    job = spans()
    write(job)
    assert (job.bytes[0], job.halves[0], job.ints[4], job.words.tolist()) == (1, 1, -7, [3, 3])
    assert job.floats.tolist() == [0, 0.5, 0.5, 3, 11, 12]


def test_threads_never_fetch_the_same_number():
    job = Spans(ints=np.zeros(200_000, np.int32), results=np.zeros(1, np.int64))
    launch(count, job, range(200), 8)
    assert job.results[0] == 200_000 and (job.ints == 1).all()


@pytest.mark.parametrize("allocate", [scratch, lazy_scratch])
@pytest.mark.parametrize(("size", "dtype"), [(0, np.uint8), (5, np.uint16), (1 << 19, np.float64), (3, "i8,i8,f8")])
def test_scratch_is_zeroed_aligned_and_has_room_for_a_vector_more(allocate, size, dtype):
    array = allocate(size, dtype)
    assert array.dtype == dtype and array.flags.writeable and not array.view(np.uint8).any()
    assert array.ctypes.data % CACHE_LINE == 0 and array[size:].nbytes >= 3 * CACHE_LINE
