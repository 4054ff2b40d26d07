"""Sharing out steps of a few microseconds, which a launch from Python would dwarf.

One launch runs a leader and its helpers. The leader offers each helper a part of a step, and does itself any part that
nobody has taken by the time its own is done. So the helpers may come late, leave early or never run at all.
"""

from jitree.kernels.runtime.atomics import APART, change, look, rest, tell
from jitree.kernels.runtime.compile import Routine, inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import I64
from jitree.kernels.runtime.structs import Struct, call

IDLE, OFFERED, TAKEN, DISMISSED = range(4)
PATIENCE = 1 << 16  # looks, for a millisecond or two. After that the leader has probably lost its core


class ThreadTeam(Struct):
    size: int  # with the leader, who is member 0
    states: I64 = room("members", APART)  # Python zeroes them before each launch
    step: Routine
    n_parts: int  # of the current step


@kernel
def share(crew: ThreadTeam, step: Routine, job: Struct, n_parts: int) -> None:
    """Run `step(job, part)` for each of at most that many parts, and wait for them all."""
    states = crew.states
    crew.step = step
    crew.n_parts = max(1, min(n_parts, crew.size))
    for member in range(1, crew.n_parts):
        tell(states, member * APART, OFFERED)
    call(step, job, 0)
    for member in range(1, crew.n_parts):
        if change(states, member * APART, OFFERED, TAKEN):
            call(step, job, member)
            tell(states, member * APART, IDLE)
    for member in range(1, crew.n_parts):
        while look(states, member * APART) != IDLE:
            rest()


@inline
def part_of(crew: ThreadTeam, part: int, count: int) -> tuple[int, int]:
    """The start and end of this part's share of that many things."""
    return part * count // crew.n_parts, (part + 1) * count // crew.n_parts


@kernel
def assist(crew: ThreadTeam, job: Struct, member: int) -> None:
    """A helper's whole task."""
    states = crew.states
    waited = 0
    while waited < PATIENCE:
        state = look(states, member * APART)
        waited = waited + 1
        if state == DISMISSED:
            return
        if state == OFFERED and change(states, member * APART, OFFERED, TAKEN):
            call(crew.step, job, member)
            tell(states, member * APART, IDLE)
            waited = 0
        rest()


@inline
def dismiss(crew: ThreadTeam) -> None:
    for member in range(1, crew.size):
        tell(crew.states, member * APART, DISMISSED)
