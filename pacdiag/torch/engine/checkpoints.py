"""The stored form of a run: one safetensors file, with the rest of the state as JSON inside it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from pacdiag._errors import InputError
from pacdiag._storage import written_atomically
from pacdiag._versions import StoredFormat

FORMAT = StoredFormat("checkpoint")
NAME = "checkpoint.safetensors"


def write(folder: Path, state: Mapping[str, Any]) -> None:
    """Store nested dicts, lists and tuples of tensors and plain values."""
    tensors: dict[str, Tensor] = {}

    def encoded(value: Any, path: str) -> Any:
        if isinstance(value, Tensor):
            tensors[path] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
            return {"tensor": path}
        if isinstance(value, Mapping):  # JSON's keys are text, and an optimiser's are numbers
            return {"dict": [[k, encoded(v, f"{path}/{k}")] for k, v in value.items()]}
        if isinstance(value, list | tuple):
            items = [encoded(item, f"{path}/{i}") for i, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if value is None or isinstance(value, bool | int | float | str | np.number):
            return value.item() if isinstance(value, np.number) else value
        raise InputError(f"{path} is a {type(value).__name__}, which a checkpoint cannot hold.")

    text = json.dumps({"format_version": FORMAT.version, "state": encoded(state, "run")})
    tensors["json"] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
    with written_atomically(folder / NAME) as stream:
        stream.write(safetensors.torch.save(tensors))


def contents(folder: Path) -> bytes:
    """Return the checkpoint's bytes, or none if there is no checkpoint."""
    try:
        return (folder / NAME).read_bytes() or b"empty"
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise InputError(f"{folder / NAME}: cannot be read ({error.strerror}).") from None


def parse(data: bytes, folder: Path) -> dict[str, Any]:
    def decoded(value: Any) -> Any:
        if isinstance(value, list):
            return [decoded(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "tensor" in value:
            return tensors[value["tensor"]]
        if "tuple" in value:
            return tuple(decoded(value["tuple"]))
        return {key: decoded(item) for key, item in value["dict"]}

    try:
        tensors = safetensors.torch.load(data)
        stored = json.loads(tensors["json"].numpy().tobytes())
        return dict(decoded(FORMAT.upgraded(stored)["state"]))
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{folder / NAME}: is damaged, or no checkpoint ({error}).") from None
