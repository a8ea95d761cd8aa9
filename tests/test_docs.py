"""The Python blocks of each page run in order, and print the text blocks that follow them."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "paper_figures/README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
BLOCK = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_code(page, capsys, monkeypatch, tmp_path):
    (tmp_path / "pacdiag").symlink_to(ROOT / "pacdiag")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, shown in BLOCK.findall(page.read_text("utf-8")):
        for module in re.findall(r"^(?:import|from) ([\w.]+)", code, re.MULTILINE):
            pytest.importorskip(module, exc_type=ImportError)
        exec(code, names)
        printed = capsys.readouterr().out
        for excerpt in shown.split("...\n"):
            assert excerpt in printed


def test_links():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize("module", ["pacdiag", "pacdiag.torch"])
def test_the_reference_lists_every_public_name(module):
    names = pytest.importorskip(module, exc_type=ImportError).__all__
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in names if f"`{name}`" not in page] == []
