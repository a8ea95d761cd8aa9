"""Predictions, scores and images from the device agree with the CPU's, to float32's digits."""

import io
import tempfile
import warnings
from contextlib import ExitStack, redirect_stdout
from functools import partial

import numpy as np
import torch
from torch import nn

import pacdiag
from pacdiag.cli import main
from pacdiag.torch import Ensemble, corruptions, landscape, methods, predict
from pacdiag.torch.engine.exactness import full_float32
from tests.helpers import assert_same, noisy_logits
from tests.torch.device_checks.harness import (
    IMAGES,
    INPUTS,
    LABELS,
    assert_close,
    network,
    on,
    outputs,
)
from tests.torch.toys import perceptron, train


def wide_network():
    """Return a network that is wide enough for a GPU to use TF32 if it may."""
    layers = nn.Conv2d(64, 64, 3, padding=1), nn.Tanh(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(64 * 8 * 8, 32), nn.Linear(32, 4))


def keeps_full_float32(device, where):
    """Compare the last outputs with float64 on the CPU. TF32 would be ten times too far off."""
    generator = torch.Generator().manual_seed(0)
    data = torch.randn(32, 64, 8, 8, generator=generator), torch.arange(32) % 4
    networks, exact, calls = Ensemble(wide_network, 1, vectorize=False), wide_network().double(), []

    def record(module, arguments, result):
        exact.load_state_dict({name: value.cpu() for name, value in module.state_dict().items()})
        calls.append((arguments[0].detach().cpu(), result.detach().cpu()))

    networks[0].register_forward_hook(record)
    method = methods.HMC(chains=1, most_steps=1, length=1e-4) if where == "hmc" else where
    with ExitStack() as stack:
        stack.enter_context(device.rounding_to_tf32())
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "HMC has not converged")
        stack.callback(torch.set_float32_matmul_precision, "highest")
        torch.set_float32_matmul_precision("high")
        if where == "predict":
            path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/saved.npz"
            predict(networks, data, device=device.name, out=path)
            inputs, found = data[0], pacdiag.load(path).members[0]
        else:
            options = {"members": 1, "epochs": 1, "batch_size": 32, "device": device.name}
            train(networks, data, method=method, **options)
            inputs, found = calls[-1]
        assert torch.backends.cudnn.allow_tf32
        assert torch.get_float32_matmul_precision() == "high"
    expected = exact(inputs.double()).detach().numpy()
    error = abs(np.asarray(found) - expected).max() / abs(expected).max()
    assert error < 3e-5, f"too few digits: the relative error is {error:.1e}"


def the_command_gives_labels_their_units(device):
    """In float32, means near 1e9 could only be multiples of 64."""
    found = []
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        np.savez(f"{folder}/own.npz", x=INPUTS, y=1e9 + INPUTS.double().sum(1))
        for place in device.name, "cpu":
            flags = f"--model mlp --task gaussian --epochs 1 --members 2 --quiet --device {place}"
            places = ["--dataset", f"{folder}/own.npz", "--out", f"{folder}/{place}"]
            assert main(["train", *places, *flags.split()]) == 0
            found.append(np.array(pacdiag.load(f"{folder}/{place}/test.npz").members) - 1e9)
    assert found[0].std() > 0
    assert_close(*found, device.tolerance)


def predicts_with_modules_from_anywhere(device):
    networks = list(Ensemble(perceptron, 2))
    expected = outputs(networks, "cpu", (INPUTS, LABELS))
    networks[0].to(device.name)
    for place in device.name, "cpu":
        assert_close(outputs(networks, place, on(device, (INPUTS, LABELS))), expected, 1e-5)
        assert [member[0].weight.device.type for member in networks] == [device.name, "cpu"]


def corrupts_images(device):
    images = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    for name in corruptions.NAMES:
        with full_float32(torch.device(device.name)):
            found = corruptions.corrupt(images.to(device.name), name, 3)
        assert found.device.type == device.name
        # The mean, since rounding can move a pixel across a step of JPEG's quantisation.
        assert (found.cpu() - corruptions.corrupt(images, name, 3)).abs().mean() < 1e-2, name


def samples_a_subspace(device):
    found = []
    for place in device.name, "cpu":
        checkpoints = Ensemble(partial(network, "ensemble"), 3).to(place)
        drawn = landscape.subspace_samples(checkpoints, "diagonal", 2, scale=0.1, train=IMAGES)
        found.append(outputs(drawn, place))
    assert_close(*found, device.tolerance)


def scores_tensors(device, kind):
    logits, labels = noisy_logits()
    logits = torch.tensor(logits, dtype=torch.float32)
    values = {
        "logits": logits,
        "probs": logits.softmax(-1),
        "votes": logits.argmax(-1),
        "means": logits[..., 0],
    }[kind]
    found, expected = (
        pacdiag.score(**{kind: values.to(place)}, labels=torch.tensor(labels).to(place))
        for place in (device.name, "cpu")
    )
    assert_same(pacdiag.decompose(found).to_dict(), pacdiag.decompose(expected).to_dict(), 1e-5)


CHECKS = {
    **{
        f"{where} keeps full float32": partial(keeps_full_float32, where=where)
        for where in ("predict", "hmc", "laplace")
    },
    "the command": the_command_gives_labels_their_units,
    "corruptions": corrupts_images,
    "subspace samples": samples_a_subspace,
    "predict": predicts_with_modules_from_anywhere,
    **{
        f"scoring {kind}": partial(scores_tensors, kind=kind)
        for kind in ("logits", "probs", "votes", "means")
    },
}
