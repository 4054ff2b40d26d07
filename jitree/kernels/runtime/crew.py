"""Sharing out steps of a few microseconds, which a launch from Python would dwarf.

One launch runs a leader and its helpers. The leader offers each helper a part of a step, and does itself any part that
nobody has taken by the time its own is done. So the helpers may come late, leave early or never run at all.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from jitree.kernels.runtime.compile import Routine, inline, kernel
from jitree.kernels.runtime.objects import PAUSE
from jitree.kernels.runtime.spans import I64, item_pointer
from jitree.kernels.runtime.structs import Struct, call, room

IDLE, OFFERED, TAKEN, DISMISSED = range(4)
APART = 16  # two cache lines, which CPUs fetch in pairs
PATIENCE = 1 << 16  # looks, for a millisecond or two. After that the leader has probably lost its core


class Crew(Struct):
    size: int  # with the leader, who is member 0
    states: I64 = room("members", APART)  # Python zeroes them before each launch
    step: Routine
    n_parts: int  # of the current step


@intrinsic
def _look(typing: Any, span: Any, index: Any) -> Any:
    """Read a word that another thread sets, and so see all that it wrote before."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(item_pointer(context, builder, args[0], args[1], types.int64), "acquire", 8)

    return types.int64(span, types.int64), generate


@intrinsic
def _tell(typing: Any, span: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[2], item_pointer(context, builder, args[0], args[1], types.int64), "release", 8)
        return context.get_dummy_value()

    return types.none(span, types.int64, types.int64), generate


@intrinsic
def _take(typing: Any, span: Any, index: Any) -> Any:
    """Whether this thread was the one to turn an offer into TAKEN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, word = item_pointer(context, builder, args[0], args[1], types.int64), ir.IntType(64)
        return builder.extract_value(builder.cmpxchg(pointer, word(OFFERED), word(TAKEN), "acquire", "acquire"), 1)

    return types.boolean(span, types.int64), generate


@intrinsic
def _pause(typing: Any) -> Any:
    """Leave the core to its other hardware thread for a moment."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if PAUSE not in builder.module.globals:
            function = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), []), PAUSE)
            function.linkage = "weak"
            ir.IRBuilder(function.append_basic_block()).ret_void()
        builder.call(builder.module.globals[PAUSE], [])
        return context.get_dummy_value()

    return types.none(), generate


@kernel
def share(crew: Crew, step: Routine, job: Struct, n_parts: int) -> None:
    """Run `step(job, part)` for each of at most that many parts, and wait for them all."""
    states = crew.states
    crew.step, crew.n_parts = step, max(1, min(n_parts, crew.size))
    for member in range(1, crew.n_parts):
        _tell(states, member * APART, OFFERED)
    call(step, job, 0)
    for member in range(1, crew.n_parts):
        if _take(states, member * APART):
            call(step, job, member)
            _tell(states, member * APART, IDLE)
    for member in range(1, crew.n_parts):
        while _look(states, member * APART) != IDLE:
            _pause()


@inline
def part_of(crew: Crew, part: int, count: int) -> tuple[int, int]:
    """The start and end of this part's share of that many things."""
    return part * count // crew.n_parts, (part + 1) * count // crew.n_parts


@kernel
def assist(crew: Crew, job: Struct, member: int) -> None:
    """A helper's whole task."""
    states, waited = crew.states, 0
    while waited < PATIENCE:
        state, waited = _look(states, member * APART), waited + 1
        if state == DISMISSED:
            return
        if state == OFFERED and _take(states, member * APART):
            call(crew.step, job, member)
            _tell(states, member * APART, IDLE)
            waited = 0
        _pause()


@inline
def dismiss(crew: Crew) -> None:
    for member in range(1, crew.size):
        _tell(crew.states, member * APART, DISMISSED)
