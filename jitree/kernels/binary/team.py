"""Workers with nothing to grow, who wait in the launch until another has work for them.

A leader asks for help with a step of its node, and starts on it at once. It takes back whatever is not answered by the
time that the step is done. So helpers may come late, leave early or never run at all.
"""

from jitree.kernels.binary.best_split import BestSplit
from jitree.kernels.binary.search.slots import GROUP
from jitree.kernels.runtime.atomics import APART, change, fetch_add, look, rest
from jitree.kernels.runtime.compile import Routine, inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import I64
from jitree.kernels.runtime.structs import Struct, call

# A worker's state. ASKED is raised by twice the leader's index, and by one more once the worker is helping.
AWAY, WAITING, HIRED, GIVEN, ASKED = range(5)
MOST_PARTS = 64  # of a node's rows


class WorkerTeam(Struct):
    """One worker's view of it."""

    states: I64  # every worker's, `APART`
    index: int
    fewest_rows: int  # of a large node; 0 if the table has none
    # The step that it is leading:
    step: Routine
    n_parts: int
    next_part: I64 = room(1)
    # What the steps of `large_nodes` have in common:
    n_slots: int
    offers: list[BestSplit] = room(GROUP, "large")
    cut_key: int
    n_left: int
    lefts_before: I64 = room(MOST_PARTS, "large")


@inline
def take_parts(team: WorkerTeam, worker: Struct) -> None:
    part = fetch_add(team.next_part, 0, 1)
    while part < team.n_parts:
        call(team.step, worker, part)
        part = fetch_add(team.next_part, 0, 1)


@kernel
def lead(team: WorkerTeam, worker: Struct, step: Routine, n_parts: int) -> None:
    """Run `step(some worker, part)` for each part, and wait for them all."""
    states = team.states
    asked = ASKED + 2 * team.index
    n_asked = 0
    team.step = step
    team.n_parts = n_parts
    team.next_part[0] = 0
    for other in range(0, len(states), APART):
        n_asked += n_asked < n_parts - 1 and look(states, other) == WAITING and change(states, other, WAITING, asked)
    take_parts(team, worker)
    for other in range(0, len(states) if n_asked else 0, APART):
        if look(states, other) != asked or not change(states, other, asked, WAITING):
            while look(states, other) == asked + 1:
                rest()
