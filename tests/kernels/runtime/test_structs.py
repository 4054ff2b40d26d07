import gc
import weakref

import numpy as np
import pytest

from jitree.kernels.runtime import scratch_layout
from jitree.kernels.runtime.compile import Routine, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import CACHE_LINE, F64, I32
from jitree.kernels.runtime.structs import Struct, call, view_as


class Part(Struct):
    count: int
    values: F64 = scratch_field(2, "rows")


class Whole(Struct):
    flag: bool
    amount: float
    numbers: I32
    given: Part
    own: Part = scratch_field()
    optional: Part = scratch_field("wanted")
    parts: list[Part] = scratch_field(3)
    anything: Struct
    step: Routine


as_part = view_as(Part)


@routine
def add_to(part: Part, amount: int) -> None:
    part.count += amount


@routine
def use_every_field(whole: Whole, task: int) -> None:
    whole.flag = not whole.flag
    whole.amount = whole.amount + whole.given.values[1] + len(whole.numbers)
    for place in range(len(whole.parts)):
        call(whole.step, whole.parts[place], task + place)
    call(whole.step, as_part(whole.anything), task)
    whole.given = whole.own
    whole.given.count = -1


def test_kernels_and_python_see_the_same_fields():
    given = Part(values=np.array([0.0, 0.25]))
    anything = Part(count=5)
    whole = Whole.with_scratch({"rows": 1, "wanted": 0}, amount=1.5, given=given, anything=anything, step=add_to)
    use_every_field(whole, 10)
    assert (whole.flag, whole.amount, anything.count, whole.own.count, given.count) == (True, 1.75, 15, -1, 0)
    assert [part.count for part in whole.parts] == [10, 11, 12]


def test_a_field_left_out_is_zero_or_empty():
    whole = Whole()
    assert (whole.flag, whole.amount, whole.numbers, whole.given) == (False, 0.0, None, None)


def test_a_misspelt_field_is_refused():
    with pytest.raises(AttributeError, match="cuont"):
        Part(cuont=1)
    with pytest.raises(AttributeError, match="valeus"):
        Part().valeus = np.zeros(1)


@pytest.mark.parametrize("array", [np.zeros(4, np.float32), np.zeros(4)[::2], np.zeros((2, 2), order="F")])
def test_a_span_refuses_another_type_or_layout(array):
    with pytest.raises(TypeError, match="contiguous float64"):
        Part(values=array)


@pytest.mark.parametrize("name", ["address", "kept", "scratch_fields"])
def test_a_field_cannot_hide_what_every_struct_has(name):
    with pytest.raises(TypeError, match=name):
        type(Struct)("Clash", (Struct,), {"__annotations__": {name: int}})


def test_a_struct_keeps_its_arrays_alive_and_no_longer():
    array = np.zeros(3)
    held = weakref.ref(array)
    whole = Whole(parts=[Part(values=array)])
    del array
    gc.collect()
    assert held() is not None
    del whole  # with no collection: a fit's scratch must go as soon as it is dropped
    assert held() is None


def test_scratch_fields_are_sized_zeroed_and_aligned():
    whole = Whole.with_scratch({"rows": 50, "wanted": 1})
    arrays = [part.values for part in (whole.own, whole.optional, *whole.parts)]
    assert len({array.ctypes.data for array in arrays}) == 5
    assert all(len(array) >= 100 + 8 and not array.any() and array.ctypes.data % CACHE_LINE == 0 for array in arrays)
    empty = Whole.with_scratch({"rows": 0, "wanted": 0})
    assert empty.optional is None and empty.own.values is None
    with pytest.raises(KeyError, match="wanted"):
        Whole.with_scratch({"rows": 1})


@pytest.mark.parametrize("own_block_bytes", [100_000, 1 << 26])
def test_structs_of_one_layout_share_nothing_and_scratch_outlives_its_struct(own_block_bytes, monkeypatch):
    monkeypatch.setattr(scratch_layout, "_OWN_BLOCK_BYTES", own_block_bytes)
    scratch_layout._blueprint.cache_clear()
    wholes = [Whole.with_scratch({"rows": 70_001, "wanted": 1}) for _ in range(2)]
    parts = [part for whole in wholes for part in (whole.own, whole.optional, *whole.parts)]
    for number, part in enumerate(parts):
        part.values[:] = number
        part.count = number
    del wholes
    gc.collect()
    assert [(part.count, *np.unique(part.values)) for part in parts] == [(number, number) for number in range(10)]


def test_a_field_cannot_hide_behind_the_length_of_a_span():
    with pytest.raises(TypeError, match="stack_size"):

        class Clashing(Struct):
            stack: I32
            stack_size: int
