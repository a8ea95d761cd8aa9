"""torch's switches work without a GPU, so these need none."""

import itertools
from contextlib import suppress

import pytest
import torch
from torch import backends

from pacdiag.torch.engine.exactness import full_float32

PARENTS = [backends, backends.cudnn]
MATMULS = [backends.cuda.matmul, backends.mkldnn.matmul]
CUDNN = [backends.cudnn.conv, backends.cudnn.rnn]
OPERATIONS = [*MATMULS, *CUDNN, backends.mkldnn.conv, backends.mkldnn.rnn]
OLDER = [
    lambda: backends.cudnn.allow_tf32,
    lambda: backends.cuda.matmul.allow_tf32,
    torch.get_float32_matmul_precision,
]
#: In this order, since nothing brings back torch's default for cuDNN's operations.
SETTINGS = {
    "nothing": [],
    "newer, for all": [(backends, "fp32_precision", "tf32")],
    "newer, for CUDA": [(backends.cudnn, "fp32_precision", "tf32")],
    "newer, for products": [(backends.cuda.matmul, "fp32_precision", "tf32")],
    "older, for products": [(backends.cuda.matmul, "allow_tf32", True)],
    "high": "high",
    "medium": "medium",
    "newer, for convolutions": [(backends.cudnn.conv, "fp32_precision", "ieee")],
    "older, on": [(backends.cudnn, "allow_tf32", True)],
    "older, off": [(backends.cudnn, "allow_tf32", False)],
    "both, at odds": [
        (backends.cudnn, "allow_tf32", False),
        *[(switch, "fp32_precision", "tf32") for switch in CUDNN],
    ],
}


def readings():
    found = [switch.fp32_precision for switch in PARENTS + OPERATIONS]
    for read in OLDER:
        found.append("refused")
        with suppress(RuntimeError):
            found[-1] = read()
    return found


def behaviour():
    """Return what the switches show now, and what they would show after a change of a parent."""
    found = [readings()]
    for value in "ieee", "tf32":
        with backends.flags(fp32_precision=value):
            found.append(readings())
    return found


@pytest.fixture(params=SETTINGS)
def settings(request):
    chosen = SETTINGS[request.param]
    if isinstance(chosen, str):
        torch.set_float32_matmul_precision(chosen)
    else:
        list(itertools.starmap(setattr, chosen))
    yield request.param
    torch.set_float32_matmul_precision("highest")
    for switch in PARENTS + MATMULS:
        switch.fp32_precision = "none"
    if any(switch.fp32_precision != "tf32" for switch in CUDNN) or "odds" in request.param:
        backends.cudnn.allow_tf32 = True


def test_every_switch_is_exact_inside_and_as_before_afterwards(settings):
    before = behaviour()
    for device in "cpu", "cuda":
        with suppress(KeyboardInterrupt), full_float32(torch.device(device)):
            inside = readings()
            raise KeyboardInterrupt
        assert behaviour() == before
    assert inside[len(PARENTS) : -len(OLDER)] == ["ieee"] * len(OPERATIONS)
    assert inside[-2:] == [False, "highest"]  # torch.compile reads these
    if settings.startswith("older, o"):
        assert inside[-3] is False


def test_a_network_on_the_cpu_may_still_use_cudnns_own_context():
    before = backends.cudnn.allow_tf32
    with full_float32(torch.device("cpu")):
        assert backends.cudnn.allow_tf32 == before  # `cudnn.flags` starts by reading this
