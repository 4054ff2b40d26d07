"""Where machine code is kept: in the wheel, or in a cache that is never stale.

Numba's own cache watches only the file that defines a function, so an edited callee leaves old code behind. Here a
file's name ends in a digest of everything that shaped its code. Such a file never changes, so any number of processes
may fill one folder at once, and a folder that is no longer writable can still be read. Each starts with a checksum of
its name and content, because one flipped bit in machine code can crash the process.
"""

import hashlib
import os
import re
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from numba import config

from jitree.kernels.runtime.numba_private import user_cache_folders
from jitree.kernels.runtime.objects import ObjectCode

KERNELS = Path(__file__).resolve().parents[1]
SHIPPED = KERNELS / "compiled"  # only in a wheel
_SEAL = hashlib.sha256().digest_size
_IMPORT = re.compile(rb"^from jitree\.kernels([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_UNUSED_SECONDS = 30 * 24 * 3600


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
def sources_digest(path: Path) -> bytes:
    """A digest of a file and of every kernel file that it can reach."""
    digests: dict[Path, bytes] = {}
    waiting = [path]
    for file in waiting:
        if file not in digests:
            digests[file], imported = _source(file)
            waiting += imported
    return b"".join(digests.values())


def _folders() -> list[Path]:
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR) / "jitree"]
    return [KERNELS / "__pycache__", *user_cache_folders()]


def _sealed(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest() + content


def find(name: str) -> ObjectCode | None:
    """The code in a sound file of this name. A damaged one is passed over."""
    for folder in SHIPPED, *_folders():
        with suppress(OSError):
            stored = (folder / name).read_bytes()
            if stored == _sealed(name, stored[_SEAL:]):
                imports, _, content = stored[_SEAL:].partition(b"\n")
                return ObjectCode(imports.decode().split(), content)
    return None


def write(folder: Path, name: str, code: ObjectCode) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{uuid.uuid4().hex}.tmp"
    draft.write_bytes(_sealed(name, " ".join(code.imports).encode() + b"\n" + code.content))
    os.replace(draft, folder / name)


def keep(name: str, code: ObjectCode) -> None:
    """Put code in the first cache folder that takes it, if any does."""
    for folder in _folders():
        with suppress(OSError):
            write(folder, name, code)
            _prune(folder, name)
            return


def _prune(folder: Path, newest: str) -> None:
    """Delete the files that `newest` replaces, and those that nobody has read for a month."""
    for path in folder.iterdir():
        if path.suffix in (".o", ".tmp") and path.name != newest:
            with suppress(OSError):
                replaced = path.name.rpartition("-")[0] == newest.rpartition("-")[0]
                if replaced or time.time() - max(path.stat().st_atime, path.stat().st_mtime) > _UNUSED_SECONDS:
                    path.unlink()
