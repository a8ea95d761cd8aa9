"""``predict``: any modules' outputs, as `pacdiag.diagnose` reads them."""

import os
from collections.abc import Iterable, Iterator, Mapping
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
from pacdiag.torch.engine.batches import in_order
from pacdiag.torch.engine.ensemble import Ensemble
from pacdiag.torch.engine.modules import evaluating, float_type, output_of
from pacdiag.torch.engine.tasks import gaussian_parts, task_named
from pacdiag.torch.losses import widened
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
    """Run the members on the same examples, in evaluation mode and without mixed precision.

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
    chosen, named = task_named(task or "classification"), _named(members)
    if out is not None and Path(out).suffix != ".npz":
        raise InputError(f"out must name a .npz file; got {os.fspath(out)!r}.")
    place = devices.choose_device(device)

    parts: list[list[Tensor]] = [[] for _ in named]
    labels = []
    with ExitStack() as stack:
        for module in named.values():
            stack.enter_context(_borrowed(module, place))
        for inputs, own in in_order(data, check_count("batch_size", batch_size), "data"):
            for outputs, module in zip(parts, named.values(), strict=True):
                batch = devices.moved(inputs, place, float_type(module))
                outputs.append(widened(output_of(module, batch)).cpu())
            if own is not None:
                labels.append(widened(own).cpu() if own.is_floating_point() else own.cpu())
    if not parts[0]:
        raise InputError("data is empty.")

    values, scales = [torch.cat(outputs) for outputs in parts], None
    if chosen.name == "gaussian":
        pairs = [gaussian_parts(outputs) for outputs in values]
        values, scales = [mean for mean, _ in pairs], [log.exp().numpy() for _, log in pairs]
    predictions = assemble(
        list(named),
        [chosen.kind] * len(named),
        [outputs.numpy() for outputs in values],
        torch.cat(labels).numpy() if labels else None,
        scales,
        classes,
    )
    if out is not None:
        _save(predictions, Path(out))
    return predictions


def _named(members: Any) -> dict[str, nn.Module]:
    if isinstance(members, Mapping | nn.ModuleDict):
        named = {str(name): module for name, module in members.items()}
    elif isinstance(members, list | tuple | Ensemble | nn.ModuleList):
        named = {str(m): module for m, module in enumerate(members)}
    else:
        named = {}
    if not named or not all(isinstance(module, nn.Module) for module in named.values()):
        raise InputError("members must be a Run, an Ensemble, or a list or dict of modules.")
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
    held: dict[str, Any] = {k: np.asarray(v) for k, v in arrays.items() if v is not None}
    with written_atomically(path) as stream:
        np.savez(stream, **held)
