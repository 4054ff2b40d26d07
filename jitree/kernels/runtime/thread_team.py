"""Fork-join parallelism inside one launch, for steps of a few microseconds that a launch from Python would dwarf.

One launch runs a leader and its helpers, which spin while they wait. For each step the leader offers one part to each
helper and runs part 0. It then runs any part that no helper has taken yet. So the helpers may come late, leave early or
never run at all.

Boosting uses `ThreadTeam`, because only one tree grows at a time: the leader is fixed, the team shares one job, and
part i is offered only to member i. Forests and single trees use `WorkerTeam`, in kernels/binary/team.py, because their
workers are peers: any of them may lead a step, several may do so at once, each recruits whichever workers are idle, and
those take the parts from a shared counter.
"""

from jitree.kernels.runtime.atomics import FLAG_STRIDE, atomic_load, atomic_store, compare_and_swap, spin_pause
from jitree.kernels.runtime.compile import Routine, inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import I64
from jitree.kernels.runtime.structs import Struct, call

# The states of a helper's part.
IDLE = 0  # There is nothing to do: no part has been offered, or it is finished.
OFFERED = 1  # The part waits for the helper or the leader to take it.
TAKEN = 2  # One of them is running it.
DISMISSED = 3  # No more steps will come.

# A helper leaves after this many polls without work, which take a millisecond or two. By then the leader has probably
# lost its core.
MOST_IDLE_POLLS = 1 << 16


class ThreadTeam(Struct):
    """A fixed leader, who is member 0, and its helpers."""

    size: int  # The number of members, including the leader.
    # One for each member, `FLAG_STRIDE` items apart. Python zeroes them for a launch.
    states: I64 = scratch_field("members", FLAG_STRIDE)
    step: Routine  # The current step.
    n_parts: int  # The number of parts in the current step.


@kernel
def run_step(team: ThreadTeam, step: Routine, job: Struct, n_parts: int) -> None:
    """As the leader, run `step(job, part)` for each part, and return when all are done.

    `n_parts` is clamped to between 1 and the team's size. The step finds the actual number in `team.n_parts`.
    """
    states = team.states
    team.step = step
    team.n_parts = max(1, min(n_parts, team.size))
    for member in range(1, team.n_parts):
        atomic_store(states, member * FLAG_STRIDE, OFFERED)
    call(step, job, 0)
    # Take back the parts that no helper has started.
    for member in range(1, team.n_parts):
        if compare_and_swap(states, member * FLAG_STRIDE, OFFERED, TAKEN):
            call(step, job, member)
            atomic_store(states, member * FLAG_STRIDE, IDLE)
    # Wait for those that helpers are running.
    for member in range(1, team.n_parts):
        while atomic_load(states, member * FLAG_STRIDE) != IDLE:
            spin_pause()


@inline
def part_of(team: ThreadTeam, part: int, count: int) -> tuple[int, int]:
    """Divide `count` items evenly among the current step's parts, and return the start and end of one part's."""
    start = part * count // team.n_parts
    end = (part + 1) * count // team.n_parts
    return start, end


@kernel
def assist(team: ThreadTeam, job: Struct, member: int) -> None:
    """As a helper, run the parts that are offered to `member`, until dismissed or left idle for too long."""
    states = team.states
    idle_polls = 0
    while idle_polls < MOST_IDLE_POLLS:
        state = atomic_load(states, member * FLAG_STRIDE)
        idle_polls += 1
        if state == DISMISSED:
            return
        if state == OFFERED and compare_and_swap(states, member * FLAG_STRIDE, OFFERED, TAKEN):
            call(team.step, job, member)
            atomic_store(states, member * FLAG_STRIDE, IDLE)
            idle_polls = 0
        spin_pause()


@inline
def dismiss(team: ThreadTeam) -> None:
    """As the leader, let the helpers return, so that the launch can end."""
    for member in range(1, team.size):
        atomic_store(team.states, member * FLAG_STRIDE, DISMISSED)
