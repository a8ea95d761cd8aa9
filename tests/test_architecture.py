"""Imports point one way."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "pacdiag"
LAYERS = [{"inputs"}, {"scoring"}, {"measures", "bounds"}, {"report", "plots"}, {"torch"}, {"cli"}]
LEVELS = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}


@pytest.mark.parametrize("folder", sorted(LEVELS))
def test_no_layer_imports_a_later_one(folder):
    paths = list((PACKAGE / folder).rglob("*.py"))
    assert paths
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                stem = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for package, *inner in ((stem + alias.name).split(".") for alias in node.names):
                    if package == "pacdiag" and inner:
                        assert LEVELS.get(inner[0], 0) <= LEVELS[folder], f"{path}: {inner[0]}"
