"""Atomic writes: a reader of the path sees the old file or the whole new one, and never a part."""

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
    """Open a hidden file beside `path`. It replaces `path` if the block succeeds, and is removed if it fails."""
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
            draft.chmod(stat.S_IWRITE)  # Windows will not delete a draft that was given a read-only mode.
        draft.unlink(missing_ok=True)
