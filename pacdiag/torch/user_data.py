"""A user's training data in one .npz file, for ``pacdiag train``."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pacdiag._errors import InputError
from pacdiag._types import Array
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.predictions.arrays import as_array, as_numbers
from pacdiag.predictions.labels import class_indices, read_classes, read_labels
from pacdiag.torch.datasets import Data
from pacdiag.torch.engine.batches import as_tensor

_INPUTS = ("x", "inputs", "images", "features", "data")


def read(path: Path, task: str | None) -> tuple[Data, str, list[str]]:
    """Return the data, its task, and notes on what was inferred."""
    file, notes = ArrayFile(path), []
    train, test = _pair(file, ("train", "training")), _pair(file, ("test",))
    if train is None and test is None and (whole := _pair(file, (None,))) and len(whole[0]) >= 5:
        order = np.random.default_rng(0).permutation(len(whole[0]))
        held, kept = map(np.sort, np.split(order, [len(order) // 5]))
        train, test = ((whole[0][rows], whole[1][rows]) for rows in (kept, held))
        notes.append("Held out a random fifth of the examples for testing.")
    if train is None or test is None:
        raise InputError(
            f"{path}: it needs x_train, y_train, x_test and y_test, or just x and y; it holds "
            f"{some(list(file), 20)}."
        )
    if train[0].shape[1:] != test[0].shape[1:]:
        raise InputError(f"{path}: the inputs have shapes {train[0].shape} and {test[0].shape}.")

    labels = np.concatenate([train[1], test[1]])
    classes: tuple[object, ...] = ()
    if task is None:
        whole_numbers = labels.dtype.kind != "f" or (labels == np.floor(labels)).all()
        task = "classification" if whole_numbers else "regression"
        notes.append(f"Took the task for {task}, from the labels (--task changes that).")
    if task == "classification":
        classes = _classes(labels, path)
        labels = class_indices(labels, read_classes(classes), "Labels").astype(np.int64)
    targets = as_tensor(as_numbers(labels, "The labels"), "labels").split(
        [len(train[1]), len(test[1])]
    )
    if train[0].dtype == np.uint8 and train[0].ndim > 2:
        notes.append("Divided the pixels by 255.")
    pairs = (_inputs(train[0]), targets[0]), (_inputs(test[0]), targets[1])
    return Data(*pairs, tuple(map(str, classes)), None), task, notes


def _pair(file: ArrayFile, splits: tuple[str | None, ...]) -> tuple[Array, Array] | None:
    found = [
        [
            key
            for key in file
            if usual_names.plain(key) in usual and usual_names.split_of(key) in splits
        ]
        for usual in (_INPUTS, usual_names.LABELS)
    ]
    if [len(names) for names in found] != [1, 1]:
        return None
    (x,), (y,) = found
    inputs = as_numbers(file[x], file.place(x))
    labels = read_labels(as_array(file[y], file.place(y)), file.place(y))
    if inputs.shape[:1] != labels.shape:
        raise InputError(f"{file.place(x)}: has shape {inputs.shape}, for {len(labels):,} labels.")
    for key, values in (x, inputs), (y, labels):
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0, 0]
            raise InputError(f"{file.place(key)}: example {row} is NaN or infinite.")
    return inputs[:, None] if inputs.ndim == 1 else inputs, labels


def _classes(labels: Array, path: Path) -> tuple[object, ...]:
    """Indices from 0 keep their meaning even if some are absent; other labels are sorted."""
    seen = np.unique(labels if labels.dtype.kind in "Uf" else labels.astype(np.int64))
    if seen.dtype.kind == "f" and (seen == np.floor(seen)).all():
        seen = seen.astype(np.int64)
    if seen.dtype.kind == "f" or not 2 <= len(seen) <= max(2, len(labels) // 2):
        raise InputError(
            f"{path}: {len(seen):,} distinct labels in {len(labels):,} examples, such as "
            f"{seen[-1].item()!r}, are no classes. For regression, pass --task regression."
        )
    if seen.dtype.kind == "i" and seen[0] == 0 and seen[-1] < 2 * len(seen):
        seen = np.arange(seen[-1] + 1)
    return tuple(seen.tolist())


def _inputs(values: Array) -> Tensor:
    inputs = as_tensor(values, "inputs")
    return inputs / 255 if inputs.dtype == torch.uint8 and inputs.ndim > 2 else inputs


class Units(nn.Module):
    """Takes a network's standardised regression outputs back to the labels' units."""

    def __init__(self, labels: Tensor) -> None:
        super().__init__()
        self.mean, self.sd = (
            float(labels.double().mean()),
            float(labels.double().std(0, False)) or 1.0,
        )

    def standardised(self, labels: Tensor) -> Tensor:
        return (labels - self.mean) / self.sd

    def after(self, network: nn.Module) -> nn.Module:
        return nn.Sequential(network, self)

    def forward(self, outputs: Tensor) -> Tensor:
        means, log_scales = outputs.double().tensor_split([1], dim=1)
        return torch.cat([self.mean + self.sd * means, log_scales + math.log(self.sd)], 1)


def standardised_columns(data: Data) -> Data:
    """Standardise each feature of a table by the training examples."""
    inputs = data.train[0].double()
    mean, sd = inputs.mean(0), inputs.std(0, False)
    train, test = (((x - mean) / sd.where(sd > 0, 1), y) for x, y in (data.train, data.test))
    return replace(data, train=train, test=test)
