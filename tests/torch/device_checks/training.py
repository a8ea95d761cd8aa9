"""Every method trains and resumes on the device, and no step waits for it."""

import tempfile
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from pacdiag.torch import datasets, load_run
from pacdiag.torch.engine.exactness import full_float32
from tests.helpers import assert_same, refused
from tests.torch.device_checks.harness import (
    BATCH,
    HOST_DRAWN,
    IMAGES,
    INPUTS,
    LABELS,
    METHODS,
    STEPS_PER_EPOCH,
    assert_close,
    epochs_to_watch,
    network,
    on,
    outputs,
    steps_never_wait,
    trained,
)
from tests.torch.toys import interrupted, train


def trains_resumes_and_predicts(device, name):
    """Compare a resumed run with an unbroken one, which is the CPU's if it draws the same."""
    validation = IMAGES if name in ("ensemble", "hmc") else None
    run = partial(trained, name, epochs=3, precision="float32", validation=validation)
    reference = "cpu" if device.draws_as_cpu or name in HOST_DRAWN else device.name
    with full_float32(torch.device(device.name)), tempfile.TemporaryDirectory() as folder:
        resumable = partial(run, device=device.name, out=folder)
        interrupted(pytest.MonkeyPatch(), 2 if name == "hmc" else 2 * STEPS_PER_EPOCH, resumable)
        resumed, whole = resumable(), run(device=reference)
        loaded = load_run(folder, partial(network, name))
    assert {weights.device.type for weights in resumed.members.parameters()} == {device.name}
    assert_close(losses(resumed), losses(whole), device.tolerance)
    assert_same(resumed.diagnostics, whole.diagnostics, 10 * device.tolerance)
    found = outputs(resumed, device.name)
    assert_close(found, outputs(loaded, "cpu"), 1e-4)
    if name != "laplace":  # its draws follow the signs of eigenvectors, which rounding flips
        assert_close(found, outputs(whole, reference), device.tolerance)


def losses(run):
    return [(epoch.train_loss, epoch.validation_loss or 0) for epoch in run.history]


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


def regresses(device, name, task):
    """The inputs and labels are float64, as NumPy makes them."""
    data = INPUTS.double().numpy(), INPUTS.double().sum(1).numpy()
    factory = partial(nn.Linear, 6, 2 if task == "gaussian" else 1)
    run = partial(train, factory, data, method=METHODS[name], task=task, members=2, epochs=2)
    found, expected = run(device=device.name), run()
    assert np.isfinite(outputs(found, device.name, data)).all()
    assert_close(found.history[-1].train_loss, expected.history[-1].train_loss, device.tolerance)


KINDS_OF_DATA = (
    "tensors on the device",
    "a Dataset on the device",
    "one-hot rows on the device",
    "a DataLoader",
)
CHECKS = {
    **{f"{name} runs": partial(trains_resumes_and_predicts, name=name) for name in METHODS},
    **{f"{name} never waits": partial(never_waits, name=name) for name in METHODS},
    **{
        f"{name} never waits with {kind}": partial(never_waits, name=name, kind=kind)
        for name in ("ensemble", "second-order")
        for kind in KINDS_OF_DATA
    },
    **{
        # On CUDA, vmap cannot run BatchNorm in mixed precision.
        f"{name} never waits when vectorised": partial(
            never_waits, name=name, vectorize=True, precision="float32"
        )
        for name in ("ensemble", "second-order")
    },
    "a Dataset on the device": learns_the_same_from_a_dataset_on_the_device,
    **{
        f"{name} reports a bad label": partial(reports_a_bad_label_before_saving, name=name)
        for name in ("ensemble", "hmc")
    },
    **{
        f"{name} for {task}": partial(regresses, name=name, task=task)
        for name, task in [
            ("second-order", "regression"),
            ("dca", "gaussian"),
            ("laplace", "gaussian"),
        ]
    },
}
