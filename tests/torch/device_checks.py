"""What must hold on any accelerator. CUDA and the simulated device run these same checks."""

import io
import itertools
import tempfile
import warnings
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import pacdiag
from pacdiag._training_methods import TRAINING_METHODS
from pacdiag.cli import main
from pacdiag.torch import Ensemble, corruptions, datasets, landscape, load_run, methods, predict
from pacdiag.torch.engine.exactness import full_float32
from pacdiag.torch.engine.method import Stepper
from pacdiag.torch.methods import hmc
from pacdiag.torch.methods.by_name import method_named
from tests.helpers import assert_same, noisy_logits, refused
from tests.torch.toys import interrupted, perceptron, problem, train


class Device(NamedTuple):
    name: str
    #: Makes a context in which waiting for the device is an error.
    never_waiting: Callable
    #: Makes a context in which the device uses TF32 wherever torch's switches allow it.
    rounding_to_tf32: Callable
    #: How many steps at the start of a run may wait, as the capture of a CUDA graph does.
    settling_steps: int
    #: True if it draws the CPU's random numbers, so that every method can be compared with the CPU.
    draws_as_cpu: bool
    tolerance: float


BATCH, STEPS_PER_EPOCH = 8, 3
INPUTS, LABELS = problem(BATCH * STEPS_PER_EPOCH)
IMAGES = INPUTS.view(-1, 1, 2, 3), LABELS
METHODS = {
    **{name: method_named(name) for name in TRAINING_METHODS},
    "hmc": methods.HMC(chains=2, most_steps=2, length=0.1),
    "dca": methods.DCA(copies=2),
    "dcwa": methods.DCWA(copies=2),
    "dca by channel": methods.DCA(copies=2, granularity="channel"),
    "vi with a certificate": methods.VI(objective="bound", prior_share=0.5, draws=2),
    "second-order, zero-one": methods.SecondOrder(loss="zero_one"),
}
#: These draw no random numbers on the device.
HOST_DRAWN = {"ensemble", "second-order", "swa", "laplace", "dca", "dcwa", "trajectory"}
HOST_DRAWN |= {"second-order, zero-one"}


def network(name):
    """Return a small convolutional network, with BatchNorm if the method allows it."""
    plain = name in ("hmc", "vi with a certificate")
    return nn.Sequential(
        nn.Conv2d(1, 4, 2, bias=plain),
        nn.Identity() if plain else nn.BatchNorm2d(4),
        nn.Tanh(),
        nn.Dropout(0.25) if name == "dropout" else nn.Identity(),
        nn.Flatten(),
        nn.Linear(8, 3),
    )


def trained(name, data=IMAGES, vectorize=False, **options):
    """Train by a method. ``vectorize`` is not left to a timing, as it changes dropout's masks."""
    method, model = METHODS[name], partial(network, name)
    if not method._needs_factory():
        model = Ensemble(model, method._networks(2), vectorize=vectorize)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "HMC has not converged")
        return train(model, data, method=method, members=2, batch_size=BATCH, **options)


def outputs(run, device, data=IMAGES, **options):
    return np.array(predict(run, data, device=device, **options).members)


def assert_close(found, expected, tolerance):
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def on(device, tensors):
    return tuple(tensor.to(device.name) for tensor in tensors)


@contextmanager
def steps_never_wait(device):
    """Forbid waiting in HMC's leapfrog steps, and from an epoch's first step to its end.

    An epoch may wait before that, to send the order of its rows to the device.
    """
    epoch, leapfrog, steps, watched = Stepper.epoch, hmc._Stepper._leapfrog, itertools.count(), []

    def watched_epoch(stepper, index):
        with watch:
            for losses in epoch(stepper, index):
                if next(steps) >= device.settling_steps:
                    watch.enter_context(device.never_waiting())
                    watched.append(losses.device.type)
                yield losses

    def watched_leapfrog(stepper, weights, *rest):
        watched.append(weights.device.type)
        with device.never_waiting():
            return leapfrog(stepper, weights, *rest)

    with ExitStack() as watch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stepper, "epoch", watched_epoch)
        patch.setattr(hmc._Stepper, "_leapfrog", watched_leapfrog)
        yield
    assert set(watched) == {device.name}


def epochs_to_watch(device):
    return 3 + device.settling_steps // STEPS_PER_EPOCH


# The checks.


def trains_resumes_and_predicts(device, name):
    run = partial(trained, name, epochs=4, precision="float32", validation=IMAGES)
    on_device = partial(run, device=device.name)
    with full_float32(torch.device(device.name)), tempfile.TemporaryDirectory() as folder:
        whole = on_device()
        in_last_epoch = 3 if name == "hmc" else 3 * STEPS_PER_EPOCH
        interrupted(pytest.MonkeyPatch(), in_last_epoch, partial(on_device, out=folder))
        resumed = on_device(out=folder)
        loaded = load_run(folder, partial(network, name))
    assert {weights.device.type for weights in whole.members.parameters()} == {device.name}
    found = outputs(whole, device.name)
    assert_close(outputs(resumed, device.name), found, device.tolerance)
    assert_close(outputs(loaded, "cpu"), outputs(resumed, device.name), 1e-4)
    if device.draws_as_cpu or name in HOST_DRAWN:
        expected = run()
        losses = ([(e.train_loss, e.validation_loss) for e in r.history] for r in (whole, expected))
        assert_close(*losses, device.tolerance)
        assert_same(whole.diagnostics, expected.diagnostics, 10 * device.tolerance)
        if name != "laplace":  # its draws follow the signs of eigenvectors, which rounding flips
            assert_close(found, outputs(expected, "cpu"), device.tolerance)


def never_waits(device, name, kind="tensors", **options):
    data = {
        "tensors": IMAGES,
        "tensors on the device": on(device, IMAGES),
        "a Dataset on the device": TensorDataset(*on(device, IMAGES)),
        "one-hot rows on the device": TensorDataset(*on(device, (IMAGES[0], torch.eye(3)[LABELS]))),
        "a DataLoader": DataLoader(TensorDataset(IMAGES[0].double(), LABELS), BATCH, shuffle=True),
    }[kind]
    if METHODS[name]._takes_augmentation:
        options["augment"] = partial(datasets.crop_and_flip, padding=1)
    with steps_never_wait(device):
        trained(name, data, epochs=epochs_to_watch(device), device=device.name, **options)


def learns_the_same_from_a_dataset_on_the_device(device):
    run = partial(trained, "ensemble", epochs=2, precision="float32")
    with full_float32(torch.device(device.name)):
        found = run(TensorDataset(*on(device, IMAGES)), device=device.name)
    assert_close(outputs(found, device.name), outputs(run(), "cpu"), device.tolerance)


def reports_a_bad_label_before_saving(device, name):
    labels = LABELS.clone()
    labels[-1] = 3
    loader = DataLoader(TensorDataset(*on(device, (IMAGES[0], labels))), BATCH)
    with tempfile.TemporaryDirectory() as folder:
        with refused("bad_label", label=3):
            trained(name, loader, device=device.name, out=folder)
        with refused("no_checkpoint"):
            load_run(folder, partial(network, name))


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


def regresses(device, name, task):
    """The inputs and labels are float64, as NumPy makes them."""
    data = INPUTS.double().numpy(), INPUTS.double().sum(1).numpy()
    factory = partial(nn.Linear, 6, 2 if task == "gaussian" else 1)
    run = partial(train, factory, data, method=METHODS[name], task=task, members=2, epochs=2)
    found, expected = run(device=device.name), run()
    assert np.isfinite(outputs(found, device.name, data)).all()
    assert_close(found.history[-1].train_loss, expected.history[-1].train_loss, device.tolerance)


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


KINDS_OF_DATA = (
    "tensors on the device",
    "a Dataset on the device",
    "one-hot rows on the device",
    "a DataLoader",
)
#: Each takes a `Device`.
CHECKS = {
    **{f"{name} runs": partial(trains_resumes_and_predicts, name=name) for name in METHODS},
    **{f"{name} never waits": partial(never_waits, name=name) for name in METHODS},
    **{
        f"{name} never waits with {kind}": partial(never_waits, name=name, kind=kind)
        for name in ("ensemble", "second-order")
        for kind in KINDS_OF_DATA
    },
    **{
        f"{name} never waits when vectorised": partial(never_waits, name=name, vectorize=True)
        for name in ("ensemble", "second-order")
    },
    "a Dataset on the device": learns_the_same_from_a_dataset_on_the_device,
    **{
        f"{name} reports a bad label": partial(reports_a_bad_label_before_saving, name=name)
        for name in ("ensemble", "hmc")
    },
    **{
        f"{where} keeps full float32": partial(keeps_full_float32, where=where)
        for where in ("predict", "hmc", "laplace")
    },
    **{
        f"{name} for {task}": partial(regresses, name=name, task=task)
        for name, task in [
            ("second-order", "regression"),
            ("dca", "gaussian"),
            ("laplace", "gaussian"),
        ]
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
