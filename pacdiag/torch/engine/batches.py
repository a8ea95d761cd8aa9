"""Tensors, Datasets and DataLoaders as streams of batches."""

import copy
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset

from pacdiag._errors import InputError
from pacdiag.torch.engine import devices, randomness
from pacdiag.torch.engine.distributed import World


class Batch(NamedTuple):
    """One step's data: a batch for each stream, in one tensor where they came as one."""

    inputs: Tensor | Sequence[Tensor]
    labels: Tensor | Sequence[Tensor]
    share: float  # of the whole batch, where several processes train


def as_tensor(values: Any, what: str) -> Tensor:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        if values.dtype.kind == "u" and values.itemsize > 1:  # torch can hardly compute in these
            values = values.astype(np.int64)
        return torch.from_numpy(np.require(values, values.dtype.newbyteorder("="), ["C", "W"]))
    if not isinstance(values, Tensor):
        raise InputError(f"{what} must be a tensor or an array of numbers; got {values!r:.60}.")
    return values.detach()


def as_pair(data: Any, what: str, need_labels: bool = True) -> tuple[Tensor, Tensor | None]:
    """Return the inputs and labels of a data set held in memory, or of one batch."""
    parts = list(data) if isinstance(data, list | tuple) else [data]
    if not need_labels + 1 <= len(parts) <= 2:
        raise InputError(
            f"{what} must be a pair (inputs, labels), a Dataset or a DataLoader of pairs."
        )
    inputs = as_tensor(parts[0], f"The inputs of {what}")
    labels = as_tensor(parts[1], f"The labels of {what}") if len(parts) == 2 else None
    if inputs.ndim == 0 or len(inputs) == 0:
        raise InputError(f"{what} is empty.")
    if labels is not None and labels.shape[:1] != inputs.shape[:1]:
        raise InputError(
            f"{what} has {len(inputs):,} inputs, and labels of shape {tuple(labels.shape)}."
        )
    return inputs, labels


def in_order(
    data: Any, batch_size: int, what: str, need_labels: bool = False
) -> Iterator[tuple[Tensor, Tensor | None]]:
    if isinstance(data, Dataset | DataLoader):
        for batch in data if isinstance(data, DataLoader) else DataLoader(data, batch_size):
            yield as_pair(batch, what, need_labels)
        return
    inputs, labels = as_pair(data, what, need_labels)
    for start in range(0, len(inputs), batch_size):
        rows = slice(start, start + batch_size)
        yield inputs[rows], None if labels is None else labels[rows]


class Source:
    """Training data. An epoch's order depends only on the seed, the epoch and the stream."""

    def __init__(self, data: Any, batch_size: int, seed: int, world: World) -> None:
        self._data, self._seed, self._world = data, seed, world
        self.tensors: tuple[Tensor, Tensor] | None = None
        #: If set, an epoch keeps its length but cycles through these rows alone.
        self.only: Tensor | None = None
        #: What a resumed run must have in common with the one that it continues.
        self.description: dict[str, Any] = {"data": "a Dataset or tensors"}
        if isinstance(data, DataLoader):
            self.steps = _length(data)
            if world.size > 1 and not isinstance(data.sampler, DistributedSampler):
                raise InputError(
                    "Under torchrun, pass the Dataset, or a DataLoader with a DistributedSampler."
                )
            self.description = {"data": f"a DataLoader of {self.steps} batches"}
            return
        if isinstance(data, IterableDataset):
            raise InputError("An IterableDataset cannot be shuffled here: pass a DataLoader of it.")
        if isinstance(data, Dataset):
            n = _length(data)
            some = DataLoader(data, batch_sampler=[list(range(0, n, max(1, n // 16)))])
            labels = as_pair(next(iter(some)), "train")[1]
            assert labels is not None
            self.description["data checksum"] = _checksum(labels)  # its inputs may be random
        else:
            inputs, labels = as_pair(data, "train")
            assert labels is not None
            n, self.tensors = len(inputs), (inputs, labels)
            self.description["data checksum"] = _checksum(inputs[:: max(1, n // 500)], labels)
        self.description.update({"examples": n, "batch_size": batch_size})
        # A last batch of one example joins the one before, since BatchNorm cannot train on it.
        self._cuts = list(range(batch_size, n - (batch_size > 1), batch_size))
        self._n, self.steps = n, len(self._cuts) + 1

    @property
    def drops_rows(self) -> bool:
        sampler = self._data.batch_sampler if isinstance(self._data, DataLoader) else None
        return bool(getattr(sampler, "drop_last", False))

    @property
    def n_examples(self) -> int:
        if not isinstance(self._data, DataLoader):
            return self._n
        sampler = getattr(self._data.batch_sampler, "sampler", None)
        counted = isinstance(sampler, Sized) and not isinstance(sampler, DistributedSampler)
        return _length(sampler if counted else self._data.dataset)

    def keep_on(self, device: torch.device, labels: Tensor, dtype: torch.dtype) -> None:
        """Hold the tensors, with their checked labels, on the device if they fit."""
        assert self.tensors is not None
        if device.type != "cpu" and not devices.fits_on(device, *self.tensors):
            device = self.tensors[0].device
        inputs = devices.moved(self.tensors[0], device, dtype)
        self.tensors = inputs, devices.moved(labels, device, dtype)

    def epoch(self, epoch: int, streams: int) -> Iterator[Batch]:
        seeds = [randomness.derived(self._seed, randomness.ORDER, epoch, s) for s in range(streams)]
        if isinstance(self._data, DataLoader):
            loaders = [_reseeded(self._data, seed) for seed in seeds]
            yield from _zipped(loaders, itertools.repeat(1 / self._world.size))
            return

        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        orders = torch.stack([torch.randperm(self._n, generator=g) for g in generators])
        if self.only is not None:
            orders = self.only[orders % len(self.only)]
        if self.tensors is not None:
            orders = orders.to(self.tensors[0].device)
        whole = orders.tensor_split(self._cuts, dim=1)
        parts, shares = zip(*(self._world.share(rows.shape[1]) for rows in whole), strict=True)
        own = [rows[:, part] for rows, part in zip(whole, parts, strict=True)]
        if self.tensors is None:
            samplers = ([rows[s].tolist() for rows in own] for s in range(streams))
            yield from _zipped([DataLoader(self._data, batch_sampler=s) for s in samplers], shares)
            return
        inputs, labels = self.tensors
        for rows, share in zip(own, shares, strict=True):
            taken = inputs.index_select(0, rows.flatten()).unflatten(0, rows.shape)
            yield Batch(taken, labels[rows], share)


def _length(data: Any) -> int:
    try:
        length = len(data)
    except TypeError:
        raise InputError("train needs a length, by which the schedule is laid out.") from None
    if length == 0:
        raise InputError("train is empty.")
    return length


def _reseeded(loader: DataLoader[Any], seed: int) -> Iterator[Any]:
    """Start a pass of its own over a user's loader, leaving the loader as it was."""
    own = copy.copy(loader)
    own._iterator = None  # persistent workers would serve all members from one stream
    batch_sampler = _own_sampler(loader.batch_sampler, seed)
    # A DataLoader refuses plain assignment. With no generator, its workers' seeds come from the
    # global one, which each epoch seeds.
    sampler = _own_sampler(loader.sampler, seed)
    vars(own).update(sampler=sampler, batch_sampler=batch_sampler, generator=None)
    return iter(own)


def _own_sampler(sampler: Any, seed: int) -> Any:
    sampler = copy.copy(sampler)
    if isinstance(sampler, DistributedSampler):
        sampler.set_epoch(seed % 2**31)
    elif hasattr(sampler, "sampler"):
        sampler.sampler = _own_sampler(sampler.sampler, seed)
    elif isinstance(getattr(sampler, "generator", None), torch.Generator):
        sampler.generator = torch.Generator().manual_seed(seed)
    return sampler


def _checksum(*parts: Tensor) -> int:
    return zlib.crc32(b"".join(part.cpu().double().numpy().tobytes() for part in parts))


def _zipped(loaders: Sequence[Any], shares: Iterable[float]) -> Iterator[Batch]:
    for share, *batches in zip(shares, *loaders, strict=False):
        pairs: list[Any] = [as_pair(batch, "train") for batch in batches]
        yield Batch([inputs for inputs, _ in pairs], [labels for _, labels in pairs], share)
