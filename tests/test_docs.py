"""Every example in the README and the manual runs, every link leads somewhere, and the index lists every page."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *MANUAL]
INDEX = ROOT / "docs" / "index.md"


def prose_of(page):
    """The page without its blocks of code, in which a comment would look like a heading."""
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def links_of(page):
    """The file and the anchor of each relative link. The anchor is empty if the link has none."""
    without_inline_code = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", without_inline_code):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """The anchors that GitHub gives the page's headings: in lower case, without punctuation, and hyphenated."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=[pytest.mark.processes] * (page.stem == "dask")) for page in PAGES]
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {"__name__": "__main__"}
    for example in re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL):
        exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_their_anchors_resolve(page):
    broken = []
    for path, anchor in links_of(page):
        if not path.exists() or (anchor and anchor not in anchors_of(path)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_every_page_is_in_the_index():
    listed = {path for path, _ in links_of(INDEX)}
    assert set(MANUAL) - listed - {INDEX} == set()


def test_quick_start(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    printed = capsys.readouterr().out
    assert "malignant" in printed
    assert float(re.search(r"forest: accuracy ([\d.]+)%", printed)[1]) > 94
