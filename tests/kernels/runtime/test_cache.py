"""The compile cache is shared between processes, and never stale."""

import ast
import os
import time

import pytest

from jitree.kernels.runtime import cache
from jitree.kernels.runtime.objects import ObjectCode
from tests.support.processes import ONE_KERNEL, copy_of_package, finish, posix, start


@pytest.mark.processes
def test_several_processes_fill_an_empty_cache(tmp_path):
    processes = [start(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(3)]
    assert [finish(process)[0] for process in processes] == ["9 False"] * 3
    assert finish(start(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path))) == ("9 False", "")


@pytest.mark.processes
def test_a_process_that_compiles_several_kernels_prints_one_notice(tmp_path):
    second_kernel = "from jitree.kernels.tree.structure import find_depths; find_depths.address"
    out, err = finish(start(ONE_KERNEL + second_kernel, NUMBA_CACHE_DIR=str(tmp_path)))
    assert len(list(tmp_path.rglob("*.o"))) == 2
    assert out == "9 False"
    assert err == "jitree: compiling kernels on first use; later runs reuse them.\n"


@pytest.fixture
def package(tmp_path):
    return copy_of_package(tmp_path)


@pytest.mark.processes
def test_editing_a_callee_compiles_its_caller_again(package, tmp_path):
    before, _ = finish(start(ONE_KERNEL, tmp_path, NUMBA_CACHE_DIR=""))
    callee = package / "kernels" / "random.py"
    callee.write_text(callee.read_text().replace("return int(uniform(state) * limit)", "return 0"))
    after, err = finish(start(ONE_KERNEL, tmp_path, NUMBA_CACHE_DIR=""))
    assert (before, after) == ("9 False", "9 True")
    assert err.count("\n") == 1 and "compiling" in err
    assert len(list(package.rglob("*.o"))) == 1


def test_only_replaced_and_long_unread_files_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_folders", lambda: [tmp_path])
    long_ago = time.time() - 40 * 24 * 3600
    now = time.time()
    kept = {"sort-other cpu-1.o": now, "scan-cpu-1.o": now, "being written.tmp": now}
    kept |= {"module.pyc": long_ago, "sort.nbc": long_ago}  # Python's and Numba's files are not jitree's to delete
    stale = {"sort-cpu-1.o": now, "scan-old cpu-1.o": long_ago, "abandoned.tmp": long_ago}
    for name, read in (kept | stale).items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (read, long_ago))
    cache.keep("sort-cpu-2.o", ObjectCode(["log"], b"\ncode"))
    assert {path.name for path in tmp_path.iterdir()} == {*kept, "sort-cpu-2.o"}
    assert cache.find("sort-cpu-2.o") == (["log"], b"\ncode")


def test_the_cache_sees_every_import_of_a_kernel_file():
    for path in cache.KERNELS.rglob("*.py"):
        for statement in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(statement, ast.Import):
                assert not any(alias.name.startswith("jitree") for alias in statement.names), path
            elif isinstance(statement, ast.ImportFrom) and (statement.level or statement.module.startswith("jitree")):
                assert (statement.col_offset, statement.level) == (0, 0), path
                assert statement.module.startswith("jitree.kernels"), path


@pytest.mark.processes
@posix
def test_an_install_with_nowhere_to_write(package, tmp_path):
    # A file in a folder's place stops root too, which permissions do not.
    for source in list(package.rglob("__init__.py")):
        source.with_name("__pycache__").touch()
    blocked = str(package / "__pycache__")
    out, err = finish(start(ONE_KERNEL, tmp_path, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=""))
    assert out == "9 False" and "compiling" in err


@pytest.mark.processes
def test_a_damaged_cache_file_is_compiled_again(tmp_path):
    finish(start(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)))
    (file,) = tmp_path.rglob("*.o")
    sound = file.read_bytes()
    flipped = bytearray(sound)
    flipped[sound.index(b"\x7fELF") + 100 if b"\x7fELF" in sound else len(sound) // 2] ^= 4
    for damaged in flipped, sound[:-9], b"":
        file.write_bytes(damaged)
        out, err = finish(start(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)))
        assert out == "9 False" and "compiling" in err
    assert finish(start(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path))) == ("9 False", "")


@pytest.mark.processes
def test_disabling_the_compiler_is_refused_by_name():
    process = start("from jitree import DecisionTreeClassifier", NUMBA_DISABLE_JIT="1")
    assert "NUMBA_DISABLE_JIT" in process.communicate()[1].splitlines()[-1]
