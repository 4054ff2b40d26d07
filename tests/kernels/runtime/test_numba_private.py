"""A Numba that has changed inside costs time, or is named; it never ends in a traceback from its own code."""

import re
import tomllib

import pytest

from jitree.kernels.runtime import cache, numba_private
from tests.support.processes import ONE_KERNEL, ROOT, finish, start

# Numba itself still needs these names, so they are hidden only from jitree.
HIDE = """
import builtins, numba
real = builtins.__import__
def hiding(name, scope=None, *rest, **keywords):
    if name == {!r} and (scope or {{}}).get("__name__", "").startswith("jitree"):
        raise ImportError("it has moved")
    return real(name, scope, *rest, **keywords)
builtins.__import__ = hiding
"""
NEWER = "import numba; numba.version_info = numba.version_info._replace(short=(9, 0))"
NEEDED = ["numba.core.cgutils", "numba.core.typing.templates"]
HELPFUL = ["numba.core.codegen", "numba.core.types.functions", "numba.misc.appdirs"]


def test_no_other_file_reaches_into_numba():
    sources = {path.name: path.read_text("utf-8") for path in cache.KERNELS.parent.rglob("*.py")}
    reaching = [name for name, text in sources.items() if re.search(r"numba\.(core|misc|np|cpython|_[a-z])", text)]
    assert reaching == ["numba_private.py"]


def test_the_declared_versions_are_the_tested_ones():
    (_, oldest), (_, newest) = numba_private.TESTED
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert f"numba>=0.{oldest},<0.{newest + 1}" in project["dependencies"]


@pytest.mark.processes
@pytest.mark.parametrize("change", [*map(HIDE.format, HELPFUL), NEWER], ids=[*HELPFUL, "newer"])
def test_what_only_saves_time_is_done_without(change, tmp_path):
    homes = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert finish(start(change + ONE_KERNEL, **homes))[0] == "9 False"
    assert finish(start(change + ONE_KERNEL, **homes)) == ("9 False", "")


@pytest.mark.processes
@pytest.mark.parametrize(
    "change",
    [*map(HIDE.format, NEEDED), f"{NEWER}\nimport numba.core.ccallback as c; del c.CFunc.inspect_llvm"],
    ids=[*NEEDED, "newer"],
)
def test_otherwise_the_versions_that_work_are_named(change, tmp_path):
    error = start(change + ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)).communicate()[1]
    assert numba_private.WHICH_VERSIONS in error.splitlines()[-1]
    assert error.count("Traceback") == 1 and "/numba/" not in error


@pytest.mark.processes
def test_the_shortcuts_are_undone():
    code = f"""
import gc
from numba.core.types.functions import BaseFunction
before = BaseFunction.get_call_type
from jitree.kernels.runtime import cache
cache.find = cache.keep = lambda *_: None
{ONE_KERNEL}
assert gc.isenabled() and BaseFunction.get_call_type is before
"""
    assert "compiling" in finish(start(code))[1]
