"""The kernels that a wheel carries. `.ci/run` builds a whole one; these tests ship a single routine."""

import pytest
from numba import config

from jitree.deploy import precompile
from jitree.kernels.runtime import cache, launch
from jitree.kernels.runtime.cpus import levels, this_cpu, this_level
from jitree.kernels.sampling import draw_rows
from tests.support.processes import ONE_KERNEL, copy_of_package, finish, start

SHIP_ONE = """
from jitree.deploy import precompile
from jitree.kernels.runtime import cache, cpus
from jitree.kernels.sampling import draw_rows
precompile.routines = lambda: [draw_rows]
precompile.ship(cache.SHIPPED, cpus.levels())
"""


@pytest.fixture
def shipped(tmp_path):
    package = copy_of_package(tmp_path)
    finish(start(SHIP_ONE, tmp_path))
    return package / "kernels" / "compiled"


def compiles(folder, **settings):
    out, err = finish(start(ONE_KERNEL, folder, NUMBA_CACHE_DIR=str(folder / "cache"), **settings))
    assert out == "9 False"
    return "compiling" in err


@pytest.mark.processes
def test_shipped_code_serves_this_cpu_and_older_ones(shipped, tmp_path):
    assert len(list(shipped.iterdir())) == len(levels())
    assert not compiles(tmp_path) and not compiles(tmp_path, NUMBA_CPU_NAME="generic")
    assert not (tmp_path / "cache").exists()


@pytest.mark.processes
@pytest.mark.parametrize("fault", ["a flipped bit", "another level's code", "an edited source"])
def test_shipped_code_that_does_not_match_is_never_run(shipped, tmp_path, fault):
    file = shipped / draw_rows.file_name(this_level())
    if fault == "a flipped bit":
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    elif fault == "another level's code":
        cache.write(shipped, "other", cache.ObjectCode([], b"not for this CPU"))
        (shipped / "other").replace(file)
    else:
        with (shipped.parent / "random.py").open("a") as source:
            source.write("# changed\n")
    assert compiles(tmp_path)


def test_code_for_another_architecture_has_another_name():
    here = this_level()
    (arm,) = levels("aarch64-unknown-linux-gnu")
    (risc,) = levels("riscv64-unknown-linux-gnu")
    assert len({draw_rows.file_name(cpu) for cpu in (here, arm, risc)}) == 3


@pytest.mark.skipif(bool(config.BOUNDSCHECK), reason="checked code reports its errors through Python")
def test_routines_call_nothing_of_pythons_or_numbas():
    """That is why one wheel serves every version, and why no kernel may allocate."""
    routines = [routine for routine in precompile.routines() if routine is not launch._on_threads]
    assert len(routines) > 70
    for routine in routines:
        assert routine.address
        code = cache.find(routine.file_name(this_level())) or cache.find(routine.file_name(this_cpu()))
        assert set(code.imports) <= {"sqrt", "sqrtf", "expm1"}, routine.name
