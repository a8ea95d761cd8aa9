"""No test goes missing in silence: a file that needs an absent package is reported as skipped.

With PACDIAG_NO_SKIPS set, a test may be skipped for want of a GPU and nothing else.
"""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

_ROOT = Path(__file__).parent
#: The files and folders that cannot even be imported without these packages.
_NEEDS = {
    "pacdiag/torch": ("torch", "safetensors"),
    "pacdiag/cli/train_folder.py": ("torch", "safetensors"),
    "pacdiag/cli/train_run.py": ("torch", "safetensors"),
    "tests/torch": ("torch", "safetensors"),
    "pacdiag/passes/backends/device.py": ("torch",),
    "pacdiag/passes/kernels.py": ("numba",),
}


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    if isinstance(collector, pytest.Module):
        for place, packages in _NEEDS.items():
            missing = [name for name in packages if find_spec(name) is None]
            if missing and collector.path.is_relative_to(_ROOT / place):
                collector.collect = lambda names=missing: pytest.skip(f"needs {', '.join(names)}")
    report = yield
    if report.skipped and os.environ.get("PACDIAG_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("PACDIAG_NO_SKIPS") and "gpu" not in item.keywords:
        report.outcome = "failed"
    return report
