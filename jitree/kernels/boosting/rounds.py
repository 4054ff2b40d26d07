"""The boosting loop. In one launch, each job's leader adds trees up to `end_tree_number`, and its team helps."""

from jitree.kernels.boosting.leaves import finish_tree, take_newton_steps
from jitree.kernels.boosting.sampling import choose_scales
from jitree.kernels.boosting.state import (
    BoostingJob,
    ThreadScratch,
    TreeUnderConstruction,
    current_margin,
    sum_over_shards,
)
from jitree.kernels.random import STEP, scramble
from jitree.kernels.runtime.compile import kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.thread_team import assist, dismiss, run_step


class ThreadContext(Struct):
    """What a launch gives one thread: all the jobs that run side by side, and scratch to lend to any that it leads."""

    jobs: list[BoostingJob]
    tree: TreeUnderConstruction = scratch_field(1)
    scratches: list[ThreadScratch] = scratch_field("members")


@kernel
def _add_tree(job: BoostingJob) -> None:
    team = job.team
    routines = job.routines
    n_parts = job.rows.n_shards
    job.tree_seed = scramble(job.seed + STEP * job.tree_number)
    run_step(team, routines.draw_sample, job, n_parts)
    choose_scales(job)
    run_step(team, routines.quantise_gradients, job, n_parts)
    call(routines.grow_tree, job, 0)
    run_step(team, routines.assign_leaves, job, n_parts)
    take_newton_steps(job)
    if routines.refit_leaves:
        call(routines.refit_leaves, job, n_parts)
    finish_tree(job)
    job.tree_number += 1
    if current_margin(job) == 0:
        job.learning_rate += job.rate_growth
    run_step(team, routines.compute_gradients, job, n_parts)


@routine
def boost(context: ThreadContext, task: int) -> None:
    """Act as one member of one job's team.

    The first tasks are the leaders', so a launch that runs its tasks in order on one thread never waits for a leader.
    """
    job = context.jobs[task % len(context.jobs)]
    member = task // len(context.jobs)
    if member > 0:
        assist(job.team, job, member)
        return
    job.tree = context.tree
    job.scratches = context.scratches
    job.n_finished_nodes = job.n_finished_leaves = 0
    if job.tree_number == 0:
        # There is no previous tree for `compute_gradients` to add. Every leaf index is still 0, so zero that leaf.
        job.tree.leaf_values[0] = 0.0
        job.tree.class_steps[: job.n_class_lanes] = 0.0
        run_step(job.team, job.routines.compute_gradients, job, job.rows.n_shards)
        job.first_loss = sum_over_shards(job, job.rows.loss_sums, 2)
        job.first_held_out_loss = sum_over_shards(job, job.rows.loss_sums[1:], 2)
    for i in range(job.end_tree_number - job.tree_number):
        _add_tree(job)
        job.tree_ends[i] = job.n_finished_nodes
        job.loss_history[2 * i] = sum_over_shards(job, job.rows.loss_sums, 2)
        job.loss_history[2 * i + 1] = sum_over_shards(job, job.rows.loss_sums[1:], 2)
    dismiss(job.team)
