"""Where views are written, and what a failed write leaves."""

import os
import signal
from contextlib import contextmanager

import pytest

import jitree
from tests.support import samples

resource = pytest.importorskip("resource")  # these tests are of POSIX files
WRITERS = {
    "tree.svg": lambda path: jitree.export_svg(samples.fitted("cart"), path),
    "saved.svg": lambda path: jitree.export_svg(samples.fitted("cart")).save(path),
    "tree.dot": lambda path: jitree.export_graphviz(samples.fitted("cart"), path),
    "page.html": lambda path: jitree.report(samples.fitted("cart"), *samples.messy()[:2], path),
}
each_writer = pytest.mark.parametrize("name", WRITERS)


@contextmanager
def full_disk():
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@each_writer
@pytest.mark.parametrize("ending", [".png", ".PDF", ".jpg"])
def test_another_formats_ending_is_refused_with_the_remedy(name, ending, tmp_path):
    with pytest.raises(ValueError, match=rf"Write a \.{name.partition('.')[2]} file"):
        WRITERS[name](tmp_path / f"t{ending}")
    assert not list(tmp_path.iterdir())


@each_writer
def test_a_failed_write_leaves_the_old_file_whole(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    path.write_text("old")
    with pytest.raises(OSError, match="too large"), full_disk():
        WRITERS[name](path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@each_writer
def test_symbolic_links_and_modes_are_respected(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    expected = path.read_text("utf-8")
    path.write_text(expected + " and more")
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    WRITERS[name](link)
    assert path.read_text("utf-8") == expected and path.stat().st_mode & 0o777 == 0o600


@each_writer
def test_a_pipe_is_refused_and_left_as_it_is(name, tmp_path):
    os.mkfifo(pipe := tmp_path / name)
    with pytest.raises(ValueError, match="not an ordinary file"):
        WRITERS[name](pipe)
    assert pipe.is_fifo()
