"""Leave out what cannot even be imported without an extra."""

from importlib.util import find_spec

_NEEDS = {
    "pacdiag/torch": ("torch", "safetensors", "pooch"),
    "pacdiag/cli/train_run.py": ("torch", "safetensors", "pooch"),
    "tests/torch": ("torch", "safetensors", "pooch"),
    "pacdiag/passes/backends/device.py": ("torch",),
    "pacdiag/passes/kernels.py": ("numba",),
}
collect_ignore = [path for path, names in _NEEDS.items() if not all(map(find_spec, names))]


def pytest_report_header():
    return [f"not tested, for want of an extra: {', '.join(collect_ignore)}"] * bool(collect_ignore)
