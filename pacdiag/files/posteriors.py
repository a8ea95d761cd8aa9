"""Choosing a variable of each Bayesian fit, and putting their observations in one order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag._words import count, some
from pacdiag.files.formats.array_file import Entry
from pacdiag.files.formats.pointwise import Axes, Draws, Pointwise
from pacdiag.files.roles.given import Input, Options


def settle_posteriors(inputs: Sequence[Input], options: Options, notes: list[Note]) -> list[Input]:
    """Return the inputs with each fit cut down to the chosen variable, in the first one's order."""
    settled, first = list(inputs), None
    for i, source in enumerate(inputs):
        file = source.file
        if not isinstance(file, Pointwise):
            continue
        if isinstance(file, Draws):
            file = _chosen(file, options.keys)
        if first is None:
            first = file
        elif len(first) == len(file) == 1 and options.id_key != "":
            file = _in_order_of(first, file, notes)
        settled[i] = replace(source, file=file)
    if sum(isinstance(source.file, Draws) for source in inputs) > 1:
        sentence = (
            "Took the draws of all the fits together. To make each model one member, load its "
            "result of arviz.loo(..., pointwise=True) instead."
        )
        notes.append(Note("pooled_draws", sentence))
    return settled


def _chosen(file: Draws, wanted: Sequence[str]) -> Draws:
    if wanted:
        keys = file.require(wanted)
    elif not (keys := list(file.likelihoods)):
        variables = [key.rpartition("/")[2] for key in file]
        raise InputError(
            f"{file}: there is no log_lik. If one of {some(variables, 20)} holds the pointwise "
            "log-likelihoods, name it with key= (--key). If not, compute them in Stan's generated "
            "quantities.",
            code="no_log_likelihood",
            file=str(file.path),
            keys=tuple(variables),
        )
    return replace(file, entries={key: file.entries[key] for key in keys})


def _in_order_of(first: Pointwise, file: Pointwise, notes: list[Note]) -> Pointwise:
    (first_key,), (key,) = first, file
    n_wanted, n_held = first.shape(first_key)[-1], file.shape(key)[-1]
    problem = f"The observations of {file} differ from those of {first}"
    if n_held != n_wanted:
        raise InputError(
            f"{problem}: there are {n_held:,} against {n_wanted:,}. Fit all models to the same "
            "observations.",
            code="observations_differ",
            file=str(file.path),
        )
    order = _order(first.axes[first_key], file.axes[key])
    if order is None:
        raise InputError(
            f"{problem} in their dimensions or labels. If they are the same "
            f"{count(n_held, 'observation')} in the same order, pass id_key='' (--id-key '').",
            code="observations_differ",
            file=str(file.path),
        )
    if np.array_equal(order, np.arange(n_held)):
        return file
    notes.append(Note("joined_observations", "Matched the observations by their labels."))
    return replace(file, entries={key: Entry(file.shape(key), partial(_take, file, key, order))})


def _take(file: Pointwise, key: str, order: Array) -> Array:
    return file[key][..., order]


def _order(wanted: Axes, held: Axes) -> Array | None:
    """Return the flat position in ``held`` of each wanted observation; None if they differ."""
    # Dimensions are paired by name where the names are the same, and otherwise by position.
    names = list(wanted if wanted.keys() == held.keys() else held)
    if len(names) != len(wanted):
        return None
    sizes = [len(labels) for labels in held.values()]
    flat = np.arange(np.prod(sizes, dtype=int)).reshape(sizes)
    flat = flat.transpose([list(held).index(name) for name in names])
    for axis, (labels, name) in enumerate(zip(wanted.values(), names, strict=True)):
        if (positions := _positions(labels, held[name])) is None:
            return None
        flat = flat.take(positions, axis)
    return flat.ravel()


def _positions(wanted: Array, held: Array) -> Array | None:
    if len(wanted) != len(held):
        return None
    wanted_names, held_names = wanted.astype(str).tolist(), held.astype(str).tolist()
    counter = np.arange(len(held))
    if wanted_names == held_names:
        return counter
    position_of = {name: position for position, name in enumerate(held_names)}
    if len(position_of) == len(held) and position_of.keys() == set(wanted_names):
        return np.array([position_of[name] for name in wanted_names])
    # A dimension that was given no labels counts from 0, which neither confirms nor denies names.
    is_unlabelled = counter.astype(str).tolist() in (wanted_names, held_names)
    are_all_numbers = wanted.dtype.kind in "iu" and held.dtype.kind in "iu"
    return counter if is_unlabelled and not are_all_numbers else None
