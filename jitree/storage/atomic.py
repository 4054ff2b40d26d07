"""Writing a file so that it appears only when whole."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A hidden file beside `path`, which takes its place on success and is removed on failure."""
    path = Path(path).resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} exists and is not an ordinary file, so it cannot be replaced by one.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
    draft = path.with_name(f".jitree-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.chmod(stat.S_IWRITE)  # Windows will not delete a draft that took a read-only mode
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A device, a pipe or an open descriptor, such as /dev/stdout, even one that leads to an ordinary file."""
    if not path.is_file():
        return path.exists()
    while path.parent.resolve().name != "fd" and path.is_symlink():
        path = path.parent / path.readlink()
    return path.parent.resolve().match("/dev/fd") or path.parent.resolve().match("/proc/*/fd")


def _overwrite(path: Path, content: bytes) -> None:
    """In place. If that fails, the old bytes go back into the room that they still hold."""

    def write(content: bytes) -> None:
        with path.open("r+b") as file:
            file.write(content)
            file.truncate()

    old = path.read_bytes()
    try:
        write(content)
    except BaseException:
        write(old)
        raise


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Write wherever `open` could, but leave an old file whole if the write fails."""
    path = Path(path)
    if _is_stream(path):
        path.write_bytes(content)
    elif path.exists() and (path.stat().st_nlink > 1 or not os.access(path, os.W_OK)):
        _overwrite(path, content)  # a new file would part from the other links, or get round the protection
    else:
        try:
            with replacing(path) as file:
                file.write(content)
        except OSError as error:
            if not path.exists() or error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
                raise
            _overwrite(path, content)  # the folder is closed to us, or the file is mounted on its own
