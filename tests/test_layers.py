"""The package's shape, as docs/internals.md describes it."""

import ast
import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MODULES = {path.relative_to(ROOT / "jitree"): ast.parse(path.read_bytes()) for path in (ROOT / "jitree").rglob("*.py")}


def layers():
    """Each folder or module's height, from the manual's own table."""
    text = (ROOT / "docs" / "internals.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", text.partition("## Layout")[2].partition("\n## ")[0], re.MULTILINE)
    return {name: -height for height, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}


def imported_parts(module):
    for statement in ast.walk(module):
        if isinstance(statement, ast.ImportFrom) and statement.module.startswith("jitree."):
            yield statement.module.split(".")[1]


def test_imports_point_down_even_inside_functions():
    height = layers()
    for path, module in MODULES.items():
        own = path.parts[0].removesuffix(".py")
        for part in imported_parts(module):
            assert part == own or height[part] < height[own], f"{path} imports {part}"


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path, module in MODULES.items():
        for statement in module.body:
            if isinstance(statement, ast.ClassDef):
                homes[statement.name.lstrip("_")].append(str(path))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_few_modules_reach_into_other_objects():
    """Some must: into Dask, Numba and scikit-learn, and a module's functions into the class that it defines."""
    uses = [
        f"{path}:{node.lineno}"
        for path, module in MODULES.items()
        for node in ast.walk(module)
        if isinstance(node, ast.Attribute)
        and re.match("_(?!replace|asdict|make|fields$)[a-z]", node.attr)  # those of a named tuple are public
        and ast.unparse(node.value) not in ("self", "cls")
    ]
    assert len(uses) <= 58, uses
    assert [use for use in uses if use.startswith(("growing", "tuning", "explain", "dask/_fitting"))] == []
