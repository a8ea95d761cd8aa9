"""The checks of an accelerator, on the simulated one, and the faults that it must catch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.torch.simulated import cases


@pytest.fixture(scope="module")
def failures(request, tmp_path_factory):
    """Run the selected cases in one subprocess, and return each one's traceback or None."""
    items = [item for item in request.session.items if item.path == request.path]
    names = [item.callspec.params["name"] for item in items]
    record = tmp_path_factory.mktemp("simulated") / "record.jsonl"
    record.touch()
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-m", cases.__name__, record, *names],
        cwd=Path(__file__).parents[3],
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    found = dict.fromkeys(names, f"The process ended before this case did:\n{done.stderr[-4000:]}")
    return found | dict(map(json.loads, record.read_text().splitlines()))


@pytest.mark.parametrize("name", cases.CASES)
def test_on_the_simulated_device(name, failures):
    if failures[name]:
        pytest.fail(failures[name], pytrace=False)
