"""Every part of every step is done once, whether the helpers are there, late or absent."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jitree.kernels.runtime.compile import Routine, routine
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.thread_team import ThreadTeam, assist, dismiss, part_of, run_step


class Job(Struct):
    team: ThreadTeam = scratch_field(1)
    step: Routine
    counts: I64
    n_in_step: int  # The number of steps after which the leader saw the first and the last count both up to date.


@routine
def count(job: Job, part: int) -> None:
    first, end = part_of(job.team, part, len(job.counts))
    for i in range(first, end):
        job.counts[i] += 1


@routine
def work(job: Job, member: int) -> None:
    if member:
        assist(job.team, job, member)
        return
    for step in range(5000):
        run_step(job.team, job.step, job, step % 7)
        job.n_in_step += job.counts[0] == job.counts[len(job.counts) - 1] == step + 1
    dismiss(job.team)


@pytest.mark.parametrize(("size", "n_threads"), [(1, 1), (2, 2), (5, 1), (5, 2)])
def test_each_part_is_done_once(size, n_threads):
    job = Job.with_scratch({"members": size}, step=count, counts=np.zeros(999, np.int64))
    job.team.size = size
    launch(work, job, range(size), n_threads)
    assert job.n_in_step == 5000
    assert_array_equal(job.counts, 5000)
