"""The stored form of a run: one safetensors file, with the rest of the state as JSON inside it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from pacdiag._errors import InputError
from pacdiag._versions import StoredFormat

FORMAT = StoredFormat("checkpoint")
NAME = "checkpoint.safetensors"


class Log(list[Any]):
    """A list that only grows, of items that hold no tensors and never change.

    Every epoch writes a checkpoint, and walking through all earlier epochs' items would soon cost
    more than an epoch of a small model. So each is encoded once. A log is read back as a list.
    """

    def __init__(self, items: Iterable[Any] = ()) -> None:
        super().__init__(items)
        self.encoded: list[Any] = []


def serialised(state: Mapping[str, Any]) -> bytes:
    """Return the file that stores nested dicts, lists and tuples of tensors and values.

    A tensor that is in several places, as a backbone that the members share is, is stored once.
    """
    found: dict[int, tuple[str, Tensor]] = {}
    text = json.dumps({"format_version": FORMAT.version, "state": _encoded(state, "run", found)})
    paths = [path for path, _ in found.values()]
    tensors = dict(zip(paths, on_host([tensor for _, tensor in found.values()]), strict=True))
    tensors["json"] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
    return safetensors.torch.save(tensors)


def on_host(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Return contiguous copies on the CPU. A GPU is waited for once, and not once per tensor."""
    layout = torch.contiguous_format
    copies = [
        tensor.detach().to("cpu", non_blocking=tensor.is_cuda, copy=True, memory_format=layout)
        for tensor in tensors
    ]
    for device in {tensor.device for tensor in tensors if tensor.is_cuda}:
        torch.cuda.synchronize(device)
    return copies


def _encoded(value: Any, path: str, tensors: dict[int, tuple[str, Tensor]]) -> Any:
    """Return the value as JSON data. ``tensors`` gets each tensor and its first path, by its id."""
    if isinstance(value, Tensor):
        first_path, _ = tensors.setdefault(id(value), (path, value))
        return {"tensor": first_path}
    if isinstance(value, Mapping):  # JSON's keys are text, and an optimiser's are numbers
        pairs = [[key, _encoded(item, f"{path}/{key}", tensors)] for key, item in value.items()]
        return {"dict": pairs}
    if isinstance(value, list | tuple):
        items = value.encoded if isinstance(value, Log) else []
        for index in range(len(items), len(value)):
            items.append(_encoded(value[index], f"{path}/{index}", tensors))
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, np.number):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise InputError(
        f"{path} is a {type(value).__name__}, which a checkpoint cannot hold.",
        code="unstorable_state",
        field=path,
    )


def is_ours(path: Path) -> bool:
    """Say whether a file began as a checkpoint, however damaged it is now, or is empty."""
    try:
        with path.open("rb") as stream:
            start = stream.read(64)
    except OSError:
        return False
    # Eight bytes give the length of the header, which lists the tensors by their paths.
    return not start or start[8:].startswith(b'{"run/')


def contents(folder: Path) -> bytes:
    """Return the checkpoint's bytes, or no bytes if there is no checkpoint."""
    path = folder / NAME
    try:
        return path.read_bytes() or b"empty"  # an empty file is damaged, not absent
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise InputError(
            f"{path}: cannot be read ({error.strerror}).", code="unreadable_file", file=str(path)
        ) from None


def parse(data: bytes, folder: Path) -> dict[str, Any]:
    """Return the state that `serialised` stored. A damaged or newer file raises `InputError`."""
    try:
        tensors = safetensors.torch.load(data)
        stored = json.loads(tensors["json"].numpy().tobytes())
        return dict(_decoded(FORMAT.upgraded(stored)["state"], tensors))
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder / NAME}: is damaged, or no checkpoint ({error}).",
            code="damaged_file",
            file=str(folder / NAME),
        ) from None


def _decoded(value: Any, tensors: Mapping[str, Tensor]) -> Any:
    if isinstance(value, list):
        return [_decoded(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return tensors[value["tensor"]]
    if "tuple" in value:
        return tuple(_decoded(value["tuple"], tensors))
    return {key: _decoded(item, tensors) for key, item in value["dict"]}
