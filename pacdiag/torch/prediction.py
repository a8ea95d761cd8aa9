"""``predict``: any modules' outputs, as `pacdiag.diagnose` reads them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pacdiag._errors import InputError, check_count
from pacdiag._storage import written_atomically
from pacdiag.predictions.assemble import assemble
from pacdiag.predictions.predictions import Predictions
from pacdiag.torch.engine import devices
from pacdiag.torch.engine.batches import in_order, no_examples
from pacdiag.torch.engine.ensemble import Ensemble
from pacdiag.torch.engine.exactness import full_float32
from pacdiag.torch.engine.likelihoods import gaussian_parts, widened
from pacdiag.torch.engine.modules import evaluating, float_type, output_of
from pacdiag.torch.engine.tasks import GAUSSIAN, task_named
from pacdiag.torch.runs import Run


def predict(
    members: Run | Iterable[nn.Module] | Mapping[str, nn.Module],
    data: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    task: str | None = None,
    classes: Any = None,
    batch_size: int = 512,
    device: str | torch.device | None = None,
) -> Predictions:
    """Run the members on the same examples, in evaluation mode and without mixed precision or TF32.

    The data is read once, so the members' rows agree even if a DataLoader shuffles. The modules
    are left in the mode and on the device where they were.

    Parameters
    ----------
    members : Run, Ensemble, or list or dict of modules
        They may differ in architecture, and may have been trained anywhere.
    data : (inputs, labels), inputs, Dataset or DataLoader
    out : path, optional
        Also write a .npz file for ``pacdiag diagnose``.
    task : {"classification", "regression", "gaussian"}, optional
        As in `fit`. By default the run's task, or classification.
    classes : list, optional
        The class names.
    batch_size : int
        Unless ``data`` is a DataLoader.
    device : optional
        CUDA, MPS or the CPU by default, whichever is there.

    Returns
    -------
    Predictions

    Examples
    --------
    >>> import torch, pacdiag.torch
    >>> networks = {"a": torch.nn.Linear(5, 3), "b": torch.nn.Linear(5, 3)}
    >>> pacdiag.torch.predict(networks, torch.randn(100, 5))
    <Predictions: logits of 'a', 'b' on 100 examples>
    """
    if isinstance(members, Run):
        task, members = task or members.task, members.members
    chosen_task, named = task_named(task or "classification"), _named(members)
    if out is not None and Path(out).suffix != ".npz":
        raise InputError(
            f"out must name a .npz file; got {os.fspath(out)!r}.", code="bad_option", option="out"
        )
    place = devices.choose_device(device)
    batches = in_order(data, check_count("batch_size", batch_size), "data")
    outputs, labels = _run(list(named.values()), batches, place)

    scales = None
    if chosen_task is GAUSSIAN:
        pairs = [gaussian_parts(columns) for columns in outputs]
        outputs = [means for means, _ in pairs]
        scales = [log_scales.exp().numpy() for _, log_scales in pairs]
    predictions = assemble(
        list(named),
        [chosen_task.kind] * len(named),
        [values.numpy() for values in outputs],
        None if labels is None else labels.numpy(),
        scales,
        classes,
    )
    if out is not None:
        _save(predictions, Path(out))
    return predictions


def _run(
    modules: Sequence[nn.Module],
    batches: Iterable[tuple[Tensor, Tensor | None]],
    device: torch.device,
) -> tuple[list[Tensor], Tensor | None]:
    """Return each module's outputs and the labels, if any, on the CPU."""
    output_batches: list[list[Tensor]] = [[] for _ in modules]
    label_batches = []
    with full_float32(device), ExitStack() as stack:
        for module in modules:
            stack.enter_context(_borrowed(module, device))
        for inputs, labels in batches:
            for outputs, module in zip(output_batches, modules, strict=True):
                batch = devices.moved(inputs, device, float_type(module))
                outputs.append(widened(output_of(module, batch)).cpu())
            if labels is not None:
                labels = widened(labels) if labels.is_floating_point() else labels
                label_batches.append(labels.cpu())
    if not output_batches[0]:
        raise no_examples("data")
    all_labels = torch.cat(label_batches) if label_batches else None
    return [torch.cat(outputs) for outputs in output_batches], all_labels


def _named(members: Any) -> dict[str, nn.Module]:
    if isinstance(members, Mapping | nn.ModuleDict):
        named = {str(name): module for name, module in members.items()}
    elif isinstance(members, list | tuple | Ensemble | nn.ModuleList):
        named = {str(m): module for m, module in enumerate(members)}
    else:
        named = {}
    if not named or not all(isinstance(module, nn.Module) for module in named.values()):
        raise InputError(
            "members must be a Run, an Ensemble, or a list or dict of modules.",
            code="not_a_module",
            option="members",
        )
    return named


@contextmanager
def _borrowed(module: nn.Module, device: torch.device) -> Iterator[None]:
    home = next((t.device for t in chain(module.parameters(), module.buffers())), device)
    with evaluating(module):
        try:
            module.to(device)
            yield
        finally:
            module.to(home)


def _save(predictions: Predictions, path: Path) -> None:
    arrays: dict[str, Any] = {
        predictions.kinds[0]: predictions.members,
        "scales": predictions.scales,
        "labels": predictions.labels,
        "member_names": predictions.names,
        "classes": predictions.class_names,  # as text, since the labels are indices by now
    }
    arrays = {key: np.asarray(values) for key, values in arrays.items() if values is not None}
    with written_atomically(path) as stream:
        np.savez(stream, **arrays)
