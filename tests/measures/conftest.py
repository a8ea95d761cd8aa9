import pytest

from pacdiag.numerics import tiling


@pytest.fixture
def several_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "TILE_SIZE", 300)
