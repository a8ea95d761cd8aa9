"""Fort et al.'s tools for the loss landscape. `methods.Trajectory` gives the checkpoints."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pacdiag._errors import InputError, check_choice, check_count, check_positive
from pacdiag._types import Floats
from pacdiag.torch.engine import devices, randomness
from pacdiag.torch.engine.batches import in_order
from pacdiag.torch.engine.inputs import Inputs, each, n_rows
from pacdiag.torch.engine.modules import (
    BATCH_NORM,
    flat,
    float_type,
    refresh_batch_norm,
    with_weights,
)

__all__ = ["subspace_samples", "weight_cosines"]

#: Theirs, for a network of a million weights.
_SCALES = {"random": 70.0, "dropout": 0.1, "diagonal": 10.0, "low_rank": 6.0}
_RANK = 5


def _weights(networks: list[nn.Module]) -> Tensor:
    rows = [flat(network).cpu().double() for network in networks]
    if len({len(row) for row in rows}) != 1:
        raise InputError(
            "This needs networks of one architecture, and at least one.",
            code="another_architecture",
        )
    return torch.stack(rows)


def weight_cosines(networks: Iterable[nn.Module]) -> Floats:
    """Return the cosine similarity of every pair's trainable weights, [networks, networks].

    Examples
    --------
    >>> a, b = nn.Linear(2, 1, bias=False), nn.Linear(2, 1, bias=False)
    >>> a.weight.data, b.weight.data = torch.tensor([[3.0, 4.0]]), torch.tensor([[1.0, 0.0]])
    >>> weight_cosines([a, b])
    array([[1. , 0.6],
           [0.6, 1. ]])
    """
    unit = nn.functional.normalize(_weights(list(networks)))
    return np.asarray(unit @ unit.T)


def subspace_samples(
    checkpoints: Iterable[nn.Module],
    kind: str,
    samples: int = 50,
    *,
    scale: float | None = None,
    train: Any = None,
    seed: int = 0,
) -> list[nn.Module]:
    """Draw networks near the end of one run, from its last few checkpoints in order.

    With w the last weights, s the scale, U uniform on [0, 1] and z standard normal, the kinds are

    - ``"random"``: ``w + s U z / |z|``;
    - ``"dropout"``: w with a share ``s U`` of its entries set to 0, and the rest scaled up;
    - ``"diagonal"``: the checkpoints' mean, plus ``s U z`` times their standard deviation;
    - ``"low_rank"``: their mean, plus ``s z`` along each of their top five principal axes.

    The default scales (70, 0.1, 10 and 6) suit a million weights; tune them for other networks.
    A network with BatchNorm needs ``train``, the data for each sample's statistics.

    Examples
    --------
    >>> last = nn.Linear(3, 1, bias=False)
    >>> drawn = subspace_samples([last], "random", 5, scale=0.1)
    >>> [bool(0 < torch.dist(network.weight, last.weight) <= 0.1) for network in drawn]
    [True, True, True, True, True]
    """
    check_choice("kind", kind, _SCALES)
    scale = check_positive("scale", _SCALES[kind] if scale is None else scale)
    networks = list(checkpoints)
    weights, template = _weights(networks), networks[-1]
    if kind in ("diagonal", "low_rank") and len(weights) < 2:
        raise InputError(
            f"The {kind} sampler needs at least two checkpoints.",
            code="too_few_checkpoints",
            option="checkpoints",
        )
    if kind == "dropout" and scale >= 1:
        raise InputError(
            "The dropout sampler's scale is its highest rate, and must be below 1.",
            code="bad_option",
            option="scale",
        )
    if train is None and any(isinstance(part, BATCH_NORM) for part in template.modules()):
        raise InputError(
            "This network has BatchNorm: pass train=, for each sample's statistics.",
            code="no_training_data",
            option="train",
        )

    sampler, like = _sampler(kind, weights, scale), flat(template)
    drawn = []
    with randomness.seeded(check_count("seed", seed, 0)):
        for _ in range(check_count("samples", samples)):
            reach, z = scale * float(torch.rand(())), torch.randn_like(weights[-1])
            drawn.append(with_weights(template, sampler(reach, z).to(like)))
        if train is not None:
            for network in drawn:
                refresh_batch_norm(network, _batches(train, like.device, float_type(template)))
    return drawn


def _sampler(kind: str, weights: Tensor, scale: float) -> Callable[[float, Tensor], Tensor]:
    """Return a function from ``s U`` and z to a sample."""
    last, mean = weights[-1], weights.mean(0)
    if kind == "random":
        return lambda reach, z: last + reach * z / z.norm()
    if kind == "dropout":
        return lambda reach, _: nn.functional.dropout(last, reach)
    if kind == "diagonal":
        sd = weights.std(0, correction=0)
        return lambda reach, z: mean + reach * sd * z
    rank = min(_RANK, len(weights) - 1)
    axes = torch.linalg.svd(weights - mean, full_matrices=False).Vh[:rank]
    return lambda _, z: mean + scale * z[: len(axes)] @ axes


def _batches(train: Any, device: torch.device, dtype: torch.dtype) -> Iterator[Inputs]:
    for inputs, _ in in_order(train, 256, "train"):
        if n_rows(inputs) > 1:  # BatchNorm needs two examples
            yield each(lambda tensor: devices.moved(tensor, device, dtype), inputs)
