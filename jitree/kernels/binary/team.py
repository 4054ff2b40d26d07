"""The thread team of the binary grower: workers with nothing to grow spin inside the launch, ready to help the others.

A worker with a large node becomes the *leader* of a step. It asks the waiting workers for help, and starts on the step
at once. When no part is left, it withdraws the requests that were not answered. So helpers may come late, leave early
or never run at all.

`runtime.thread_team.ThreadTeam` has one fixed leader and fixed helpers, and offers each helper one particular part. In
a `WorkerTeam` the roles change: any worker may lead, several may lead at once, and the helpers are whoever is waiting
just then. They take parts from a shared counter, so a step can have more parts than threads. A waiting worker can also
be given a whole subtree: see `pool`.
"""

from jitree.kernels.binary.best_split import BestSplit
from jitree.kernels.binary.search.split_keys import GROUP_SIZE
from jitree.kernels.runtime.atomics import FLAG_STRIDE, atomic_load, compare_and_swap, fetch_add, spin_pause
from jitree.kernels.runtime.compile import Routine, inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import I64
from jitree.kernels.runtime.structs import Struct, call

# A worker's state.
UNAVAILABLE = 0  # it is growing nodes, or is not in the launch
WAITING = 1
RESERVED = 2  # another worker is handing it a subtree
HAS_SUBTREE = 3  # it has been handed one, and has not yet started
ASKED = 4  # ASKED + 2 * leader means that this leader has asked for its help; one more, that it is helping

MOST_PARTS = 64  # a node's rows are cut into at most this many parts


class WorkerTeam(Struct):
    """One worker's view of the thread team. Only `states` is the same in every worker's."""

    states: I64  # worker i's state is at i * FLAG_STRIDE, so that no two share a cache line
    index: int  # this worker's
    fewest_rows: int  # a node with at least this many rows is large; 0 if the table is too small to have one

    # The step that this worker is leading.
    step: Routine
    n_parts: int
    next_part: I64 = scratch_field(1)

    # What the parts of the steps in `large_nodes` share.
    n_columns: int  # in the group being searched
    column_bests: list[BestSplit] = scratch_field(GROUP_SIZE, "large")  # the best split of each of those columns
    cut_key: int
    n_left: int  # the number of rows that go left
    lefts_before: I64 = scratch_field(MOST_PARTS, "large")  # for each part: how many rows of the earlier parts go left


@inline
def is_large_node(team: WorkerTeam, n_rows: int) -> bool:
    return n_rows >= team.fewest_rows > 0


@inline
def take_parts(team: WorkerTeam, worker: Struct) -> None:
    """Run parts of the current step until none is left to take."""
    part = fetch_add(team.next_part, 0, 1)
    while part < team.n_parts:
        call(team.step, worker, part)
        part = fetch_add(team.next_part, 0, 1)


@kernel
def lead_step(team: WorkerTeam, worker: Struct, step: Routine, n_parts: int) -> None:
    """Run `step(some worker, part)` for each part, with any help that is on hand, and wait for all the parts."""
    states = team.states
    asked = ASKED + 2 * team.index
    helping = asked + 1
    team.step = step
    team.n_parts = n_parts
    team.next_part[0] = 0

    n_asked = 0
    for other in range(0, len(states), FLAG_STRIDE):
        if (
            n_asked < n_parts - 1
            and atomic_load(states, other) == WAITING
            and compare_and_swap(states, other, WAITING, asked)
        ):
            n_asked += 1
    take_parts(team, worker)
    if not n_asked:
        return
    for other in range(0, len(states), FLAG_STRIDE):
        is_withdrawn = atomic_load(states, other) == asked and compare_and_swap(states, other, asked, WAITING)
        if not is_withdrawn:
            while atomic_load(states, other) == helping:
                spin_pause()
