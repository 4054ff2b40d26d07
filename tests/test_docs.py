"""Every example in the README and the manual runs, and every link between the pages leads somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=[pytest.mark.processes] * (page.stem == "dask")) for page in PAGES]
)
def test_examples_run_and_links_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for example in re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        exec(compile(example, page.name, "exec"), names)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_quick_start(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    printed = capsys.readouterr().out
    assert "malignant" in printed
    assert float(re.search(r"forest: accuracy ([\d.]+)%", printed)[1]) > 94
