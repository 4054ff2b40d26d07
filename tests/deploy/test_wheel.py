"""The wheel's build, with the compile step cut down. `.ci/versions` builds a whole one."""

import re
import subprocess
import sys
import zipfile

import jitree
from tests.support.processes import ROOT, copy_of_package


def build(folder, compile_step):
    """The wheel's name, the compiled files in it, and what the build said."""
    (copy_of_package(folder) / "deploy" / "precompile.py").write_text(compile_step)
    (folder / "tools").mkdir()
    for name in "pyproject.toml", "README.md", "LICENSE", "tools/wheel_hook.py":
        (folder / name).write_bytes((ROOT / name).read_bytes())
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    (wheel,) = folder.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        return wheel.name, [name for name in archive.namelist() if name.endswith(".o")], done.stderr


WRITE_ONE = "import pathlib, sys; pathlib.Path(sys.argv[1], 'one.o').touch()"


def test_a_wheel_with_kernels_is_for_one_platform_and_any_python(tmp_path):
    name, files, _ = build(tmp_path, WRITE_ONE)
    assert "-py3-none-" in name and "-any" not in name and files == ["jitree/kernels/compiled/one.o"]


def test_a_failed_compile_step_is_reported_and_leaves_a_plain_wheel(tmp_path):
    name, files, said = build(tmp_path, f"{WRITE_ONE}; sys.exit('out of memory')")
    assert name.endswith("-py3-none-any.whl") and not files
    assert "out of memory" in said and "did not compile" in said


def test_the_tour_uses_every_estimator_and_function():
    used = set(re.findall(r"jitree\.(\w+)", (ROOT / "benchmarks" / "tour.py").read_text("utf-8")))
    assert {name for name in jitree.__all__ if name.islower() or hasattr(getattr(jitree, name), "fit")} <= used
