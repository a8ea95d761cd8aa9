"""A user's training data in one .npz file, for ``pacdiag train``."""

from pathlib import Path

import numpy as np
from torch import Tensor

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag._words import some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.registry import open_arrays
from pacdiag.predictions.arrays import as_array, as_numbers
from pacdiag.predictions.labels import class_indices, read_classes, read_labels
from pacdiag.torch.datasets import Data
from pacdiag.torch.engine.inputs import as_tensor

_INPUTS = ("x", "inputs", "images", "features", "data")
_Pair = tuple[Array, Array]


def read(path: Path, task: str | None) -> tuple[Data, str, list[Note]]:
    """Return the data, its task, and notes on what was inferred."""
    (train_inputs, train_labels), (test_inputs, test_labels), notes = _train_and_test(path)
    if train_inputs.shape[1:] != test_inputs.shape[1:]:
        raise InputError(
            f"{path}: the inputs have shapes {train_inputs.shape} and {test_inputs.shape}.",
            code="shapes_differ",
            file=str(path),
        )

    labels = np.concatenate([train_labels, test_labels])
    classes: tuple[object, ...] = ()
    if task is None:
        task = "regression" if _has_fractions(labels) else "classification"
        sentence = f"Took the task for {task}, from the labels (--task changes that)."
        notes.append(Note("task_inferred", sentence, task=task))
    if task == "classification":
        classes = _classes(labels, path)
        labels = class_indices(labels, read_classes(classes), "Labels").astype(np.int64)
    targets = as_tensor(as_numbers(labels, "The labels"), "labels")
    if _are_pixels(train_inputs):
        notes.append(Note("pixels_scaled", "Divided the pixels by 255."))
    train = _inputs(train_inputs), targets[: len(train_labels)]
    test = _inputs(test_inputs), targets[len(train_labels) :]
    return Data(train, test, tuple(map(str, classes)), None), task, notes


def _train_and_test(path: Path) -> tuple[_Pair, _Pair, list[Note]]:
    """Return the file's two splits or, if it has none, hold out a fifth of its examples."""
    file = open_arrays(path)
    train, test = _pair(file, ("train", "training")), _pair(file, ("test",))
    if train is not None and test is not None:
        return train, test, []
    whole = _pair(file, (None,)) if train is None and test is None else None
    if whole is None or len(whole[0]) < 5:
        raise InputError(
            f"{path}: it needs x_train, y_train, x_test and y_test, or just x and y; it holds "
            f"{some(list(file), 20)}.",
            code="no_training_data",
            file=str(path),
        )
    inputs, labels = whole
    order = np.random.default_rng(0).permutation(len(inputs))
    held, kept = map(np.sort, np.split(order, [len(order) // 5]))
    note = Note("test_held_out", "Held out a random fifth of the examples for testing.")
    return (inputs[kept], labels[kept]), (inputs[held], labels[held]), [note]


def _pair(file: ArrayFile, splits: tuple[str | None, ...]) -> _Pair | None:
    """Return the inputs and labels of these splits, if exactly one array is named as each."""
    keys = [key for key in file if usual_names.split_of(key) in splits]
    input_keys = [key for key in keys if usual_names.plain(key) in _INPUTS]
    label_keys = [key for key in keys if usual_names.plain(key) in usual_names.LABELS]
    if len(input_keys) != 1 or len(label_keys) != 1:
        return None
    (x,), (y,) = input_keys, label_keys
    inputs = as_numbers(file[x], file.place(x))
    labels = read_labels(as_array(file[y], file.place(y)), file.place(y))
    if inputs.shape[:1] != labels.shape:
        raise InputError(
            f"{file.place(x)}: has shape {inputs.shape}, for {len(labels):,} labels.",
            code="label_count",
            file=str(file.path),
            key=x,
        )
    for key, values in (x, inputs), (y, labels):
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0, 0]
            raise InputError(
                f"{file.place(key)}: example {row} is NaN or infinite.",
                code="bad_value",
                row=row,
                file=str(file.path),
                key=key,
            )
    if inputs.ndim == 1:  # one feature
        inputs = inputs[:, None]
    return inputs, labels


def _has_fractions(labels: Array) -> bool:
    return labels.dtype.kind == "f" and bool((labels != np.floor(labels)).any())


def _classes(labels: Array, path: Path) -> tuple[object, ...]:
    """Indices from 0 keep their meaning even if some are absent; other labels are sorted."""
    seen = np.unique(labels if labels.dtype.kind in "Uf" else labels.astype(np.int64))
    if seen.dtype.kind == "f" and not _has_fractions(seen):
        seen = seen.astype(np.int64)
    if seen.dtype.kind == "f" or not 2 <= len(seen) <= max(2, len(labels) // 2):
        raise InputError(
            f"{path}: {len(seen):,} distinct labels in {len(labels):,} examples, such as "
            f"{seen[-1].item()!r}, are no classes. For regression, pass --task regression.",
            code="labels_not_classes",
            file=str(path),
        )
    if seen.dtype.kind == "i" and seen[0] == 0 and seen[-1] < 2 * len(seen):
        seen = np.arange(seen[-1] + 1)
    return tuple(seen.tolist())


def _are_pixels(inputs: Array) -> bool:
    return inputs.dtype == np.uint8 and inputs.ndim > 2


def _inputs(values: Array) -> Tensor:
    inputs = as_tensor(values, "inputs")
    return inputs / 255 if _are_pixels(values) else inputs
