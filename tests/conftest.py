import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from pacdiag.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's predictions and their reference values."""
    folder = os.environ.get("PACDIAG_TEST_DATA")
    if not folder:
        pytest.skip("PACDIAG_TEST_DATA does not name the folder of outside data")
    return Path(folder)


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    def run(*args):
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as stop:
            status = stop.code
        return Finished(status, *capsys.readouterr())

    return run
