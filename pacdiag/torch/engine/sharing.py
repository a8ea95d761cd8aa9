"""Frozen weights that several members hold in common, such as one backbone under many heads."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from torch import nn

Networks = TypeVar("Networks", bound=nn.Module | Sequence[nn.Module])


def shared_tensors(members: Iterable[nn.Module]) -> set[int]:
    """Return the ids of the parameters and buffers that more than one member holds."""
    holders = Counter(
        id(tensor) for member in members for tensor in (*member.parameters(), *member.buffers())
    )
    return {identity for identity, count in holders.items() if count > 1}


def hold_still(members: Sequence[nn.Module]) -> None:
    """Put the parts that the members share in evaluation mode.

    In training mode, a shared BatchNorm would learn from every member's batches in turn. That would
    tie the members together, and change a backbone that other runs may use too.
    """
    shared = shared_tensors(members)
    if not shared:
        return
    holders = Counter(part for member in members for part in member.modules())
    for part, count in holders.items():
        is_shared = count > 1 and any(
            id(t) in shared for t in (*part.parameters(), *part.buffers())
        )
        if is_shared or id(getattr(part, "running_mean", None)) in shared:
            part.eval()


def frozen(module: nn.Module) -> dict[str, nn.Parameter]:
    """Return the parameters that do not train, under every name that they have."""
    named = module.named_parameters(remove_duplicate=False)
    return {name: parameter for name, parameter in named if not parameter.requires_grad}


def light_copy(networks: Networks, *, unshared: Iterable[nn.Parameter] = ()) -> Networks:
    """Return a deep copy of one network or a list, but with the original's frozen parameters.

    The modules and buffers are new, so the copy has its own modes and statistics. Frozen
    parameters that will be written to must be listed in ``unshared``.
    """
    listed = [networks] if isinstance(networks, nn.Module) else networks
    kept: dict[int, Any] = {id(p): p for network in listed for p in frozen(network).values()}
    for parameter in unshared:
        kept.pop(id(parameter), None)
    return copy.deepcopy(networks, kept)
