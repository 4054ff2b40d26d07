"""Storage for compiled routines: the files that a wheel ships, and a cache on disk that is never stale.

Numba's own cache watches only the file that defines a function, so it keeps old code after a callee is edited. Here a
file's name ends in a digest of everything that shaped its code. Such a file never changes, so any number of processes
may fill one folder at once, and a folder that is no longer writable can still be read.

A file holds a checksum, a line that lists the symbols that the code imports, and the object code. The checksum covers
the name and the content, because one flipped bit in machine code can crash the process.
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
SHIPPED = KERNELS / "compiled"  # This folder exists only in a wheel.

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Matches an import from the kernels. The groups are the module's path below `kernels`, and the imported names.
_IMPORT = re.compile(rb"^from jitree\.kernels([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_UNUSED_SECONDS = 30 * 24 * 3600  # A cached file that goes unread for this long is deleted.


@cache
def _digest_and_imports(path: Path) -> tuple[bytes, list[Path]]:
    """Return a source file's digest, and the kernel files that it imports."""
    text = path.read_bytes()
    candidates = []
    for module, names in _IMPORT.findall(text):
        base = KERNELS.joinpath(*module.decode().split("."))
        if base.is_dir():  # The names that come from a package may be modules.
            candidates += [base / f"{name}.py" for name in re.findall(r"\w+", names.decode())]
        candidates.append(base.with_suffix(".py"))
    imported = [candidate for candidate in candidates if candidate.is_file()]
    return hashlib.sha256(text).digest(), imported


@cache
def sources_digest(path: Path) -> bytes:
    """Return a digest of a source file and of every kernel file that it imports, directly or not."""
    digests: dict[Path, bytes] = {}
    queue = [path]
    for file in queue:  # This is a breadth-first search: the queue grows during the loop.
        if file not in digests:
            digest, imported = _digest_and_imports(file)
            digests[file] = digest
            queue += imported
    return b"".join(digests.values())


def _folders() -> list[Path]:
    """Return the cache folders, in order of preference."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR) / "jitree"]
    return [KERNELS / "__pycache__", *user_cache_folders()]


def _checksum(name: str, body: bytes) -> bytes:
    return hashlib.sha256(name.encode() + body).digest()


def find(name: str) -> ObjectCode | None:
    """Return the code in the first undamaged file of this name, in the wheel or the cache; None if there is none."""
    for folder in SHIPPED, *_folders():
        with suppress(OSError):
            stored = (folder / name).read_bytes()
            checksum = stored[:_CHECKSUM_BYTES]
            body = stored[_CHECKSUM_BYTES:]
            if checksum == _checksum(name, body):
                imports, _, content = body.partition(b"\n")
                return ObjectCode(imports.decode().split(), content)
    return None


def write(folder: Path, name: str, code: ObjectCode) -> None:
    """Write a file atomically, so that another process never reads half of it."""
    body = " ".join(code.imports).encode() + b"\n" + code.content
    folder.mkdir(parents=True, exist_ok=True)
    temporary = folder / f"{uuid.uuid4().hex}.tmp"
    temporary.write_bytes(_checksum(name, body) + body)
    os.replace(temporary, folder / name)


def keep(name: str, code: ObjectCode) -> None:
    """Store code in the first cache folder that is writable. Do nothing if none is."""
    for folder in _folders():
        with suppress(OSError):
            write(folder, name, code)
            _prune(folder, name)
            return


def _without_digest(name: str) -> str:
    return name.rpartition("-")[0]


def _prune(folder: Path, newest: str) -> None:
    """Delete the older versions of the file named `newest`, and the files that nobody has read for a month."""
    for path in folder.iterdir():
        if path.suffix not in (".o", ".tmp") or path.name == newest:
            continue
        with suppress(OSError):
            status = path.stat()
            last_used = max(status.st_atime, status.st_mtime)
            is_replaced = _without_digest(path.name) == _without_digest(newest)
            if is_replaced or time.time() - last_used > _UNUSED_SECONDS:
                path.unlink()
