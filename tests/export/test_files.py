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
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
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
@pytest.mark.parametrize("linked", [False, True])
def test_a_failed_write_leaves_the_old_file_whole(name, linked, tmp_path):
    WRITERS[name](path := tmp_path / name)
    path.write_text("old")
    if linked:
        os.link(path, tmp_path / "link")
    with pytest.raises(OSError, match="too large"), full_disk():
        WRITERS[name](path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"] * (1 + linked)


@each_writer
def test_streams_links_and_modes_are_respected(name, tmp_path, capfd):
    WRITERS[name](path := tmp_path / name)
    expected = path.read_text("utf-8")
    WRITERS[name]("/dev/stdout")
    WRITERS[name](os.devnull)
    assert capfd.readouterr().out == expected
    path.chmod(0o600)
    for link in (os.symlink, os.link):
        path.write_text(expected + " and more")
        link(path, other := tmp_path / link.__name__)
        WRITERS[name](other)
        assert path.read_text("utf-8") == expected and path.stat().st_mode & 0o777 == 0o600


def test_a_file_in_a_closed_folder_is_written_in_place(tmp_path, monkeypatch):
    def closed(path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("jitree.storage.atomic.replacing", closed)  # a mode would not stop root
    (path := tmp_path / "tree.svg").write_text("old")
    assert WRITERS["tree.svg"](path) == path.read_text("utf-8")
