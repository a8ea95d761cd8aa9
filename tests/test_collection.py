"""The rules of the root conftest.py, on a small copy of the layout."""

import subprocess
import sys
from pathlib import Path

import pytest

CONFTEST = Path(__file__).parent.parent / "conftest.py"
FILES = {
    "tests/torch/test_a.py": "import safetensors\ndef test_a(): pass",
    "tests/test_b.py": "import pytest\npytest.importorskip('safetensors')",
    "tests/test_c.py": "def test_c(): pass",
}


@pytest.mark.parametrize(
    ("no_skips", "status", "summary"), [("", 0, "1 passed, 2 skipped"), ("1", 2, "2 errors")]
)
def test_a_missing_package_hides_no_file(no_skips, status, summary, tmp_path, monkeypatch):
    (tmp_path / "tests/torch").mkdir(parents=True)
    for name, text in {"conftest.py": CONFTEST.read_text(), **FILES}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PACDIAG_NO_SKIPS", no_skips)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    code = "import sys, pytest; sys.modules['safetensors'] = None; sys.exit(pytest.main(['-ra']))"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == status
    assert summary in done.stdout
    assert "needs" in done.stdout
