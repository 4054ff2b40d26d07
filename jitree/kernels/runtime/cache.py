"""A compile cache that is never stale.

Numba's own cache watches only the file that defines a function, so an edited callee leaves old code behind. Here a
cache file is named by a digest of everything that shaped its code. Such a file never changes, so any number of
processes may fill one folder at once, and a folder that is no longer writable can still be read. Each starts
with a checksum, because one flipped bit in machine code can crash the process.
"""

import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

KERNELS = Path(__file__).resolve().parents[1]
_SEAL = hashlib.sha256().digest_size
_IMPORT = re.compile(rb"^from jitree\.kernels([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

quiet: ContextVar[bool] = ContextVar("quiet", default=False)
_announced = False


@cache
def _source(path: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the kernel files that it imports."""
    text = path.read_bytes()
    imported = []
    for module, names in _IMPORT.findall(text):
        base = KERNELS.joinpath(*module.decode().split("."))
        imported += [base / f"{name}.py" for name in re.findall(r"\w+", names.decode())] if base.is_dir() else []
        imported.append(base.with_suffix(".py"))
    return hashlib.sha256(text).digest(), [path for path in imported if path.is_file()]


@cache
def _sources_digest(path: Path) -> bytes:
    """A digest of a file and of every kernel file that it can reach."""
    reached = [path]
    for file in reached:
        reached += [found for found in dict.fromkeys(_source(file)[1]) if found not in reached]
    return b"".join(_source(file)[0] for file in reached)


def _folders() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR) / "jitree"]
    return [KERNELS / "__pycache__", Path(AppDirs("jitree", appauthor=False).user_cache_dir)]


def _sealed(content: bytes) -> bytes:
    return hashlib.sha256(content).digest() + content


def _announce() -> None:
    global _announced
    if not _announced and not quiet.get():
        _announced = True
        print("jitree: compiling kernels for this machine; later runs reuse them.", file=sys.stderr, flush=True)


class SourceKeyedCache(caching.NullCache):
    """Takes the place of a Numba dispatcher's cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__name__
        # Read at import, so that the digest describes the code that was loaded even if the files change later.
        self._sources = _sources_digest(Path(function.__code__.co_filename).resolve())

    def _file_name(self, signature: Any, codegen: Any) -> str:
        config = numba.config
        setting = (str(signature), codegen.magic_tuple(), numba.__version__, sys.version_info[:2])
        setting += (config.BOUNDSCHECK, int(config.OPT))  # type: ignore[assignment]
        return f"{self._name}-{hashlib.sha256(self._sources + repr(setting).encode()).hexdigest()[:24]}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # loading needs only this, not the rest of the compiler, which is slow to import
        name = self._file_name(signature, context.codegen())
        for folder in _folders():
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                if stored == _sealed(content := stored[_SEAL:]):  # else it is damaged, and will be written again
                    return compiler.CompileResult._rebuild(context, *pickle.loads(content))
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses from this process are baked in
            return
        content = _sealed(serialize.dumps(compiled._reduce()))
        for folder in _folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                partial = folder / f"{uuid.uuid4().hex}.tmp"
                partial.write_bytes(content)
                os.replace(partial, folder / self._file_name(signature, compiled.codegen))
                return
