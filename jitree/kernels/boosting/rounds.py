"""What a launch runs: the leader grows trees up to `end_tree`, and the rest of the crew helps."""

from jitree.kernels.boosting.leaves import take_newton_steps, write_tree
from jitree.kernels.boosting.state import Boosting, Hand, Sapling, over_shards
from jitree.kernels.random import STEP, scramble
from jitree.kernels.runtime.compile import kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.thread_team import assist, dismiss, share

UNITS = 2.0**29  # that a sample's sums are scaled to, which leaves room in 31 bits for a unit more from each row


class Seat(Struct):
    """One thread's view of the runs that go on side by side, and the scratch that it lends to those that it leads."""

    jobs: list[Boosting]
    sapling: Sapling = room(1)
    hands: list[Hand] = room("members")


@kernel
def _choose_units(job: Boosting) -> None:
    sapling = job.sapling
    sizes = job.rows.drawn_sizes
    sapling.h_scale = UNITS / max(over_shards(job, sizes, 3), 1e-28)
    sapling.g_scale = UNITS / max(over_shards(job, sizes[1:], 3), 1e-28)
    sapling.variance = over_shards(job, sizes[2:], 3) * sapling.g_scale * sapling.g_scale / UNITS
    sapling.l2 = min(job.l2 * sapling.h_scale, 2.0**50)
    lightest = max(int(min(job.lightest * sapling.h_scale * (1 - 1e-6), UNITS)), 1)
    sapling.least_h = min(lightest * job.min_rows, 2**31 - 1)  # no side with less can have enough rows


@kernel
def _add_tree(job: Boosting) -> None:
    crew = job.crew
    steps = job.steps
    n_parts = job.rows.n_shards
    job.tree_seed = scramble(job.seed + STEP * job.tree)
    share(crew, steps.draw, job, n_parts)
    _choose_units(job)
    share(crew, steps.round_pairs, job, n_parts)
    call(steps.grow, job, 0)
    share(crew, steps.place_rows, job, n_parts)
    take_newton_steps(job)
    if steps.find_steps:
        call(steps.find_steps, job, n_parts)
    write_tree(job)
    job.tree += 1
    share(crew, steps.weigh, job, n_parts)


@routine
def boost(seat: Seat, task: int) -> None:
    """The first tasks are the leaders', so a launch without threads never waits for one."""
    job = seat.jobs[task % len(seat.jobs)]
    member = task // len(seat.jobs)
    if member:
        assist(job.crew, job, member)
        return
    job.sapling = seat.sapling
    job.hands = seat.hands
    job.n_grown = 0
    if job.tree == 0:
        job.sapling.steps[0] = 0.0
        share(job.crew, job.steps.weigh, job, job.rows.n_shards)
    for i in range(job.end_tree - job.tree):
        _add_tree(job)
        job.tree_ends[i] = job.n_grown
        job.history[2 * i] = over_shards(job, job.rows.losses, 2)
        job.history[2 * i + 1] = over_shards(job, job.rows.losses[1:], 2)
    dismiss(job.crew)
