"""Without torch, the doctests and tests of pacdiag.torch cannot even be imported."""

from importlib.util import find_spec

_PACKAGES = ("torch", "safetensors", "tqdm", "pooch")
collect_ignore = [] if all(map(find_spec, _PACKAGES)) else ["pacdiag/torch", "tests/training"]


def pytest_report_header():
    return "pacdiag.torch is not tested: install the extra 'torch'" if collect_ignore else []
