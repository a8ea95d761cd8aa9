"""Running members one after another, or in a single call on their stacked tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pacdiag.torch.engine.inputs import Inputs, rows_of
from pacdiag.torch.engine.modules import output_of

_ELEMENTWISE = (
    nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Softplus, nn.Tanh, nn.Sigmoid, nn.Dropout,
    nn.Identity,
)  # fmt: skip


def run_looped(members: Sequence[nn.Module], inputs: Inputs, per_member: bool) -> Tensor:
    batches = [rows_of(inputs, m) if per_member else inputs for m in range(len(members))]
    return torch.stack([output_of(m, x) for m, x in zip(members, batches, strict=True)])


def run_stacked(members: Sequence[nn.Module], inputs: Inputs, per_member: bool) -> Tensor:
    """Return [members, batch, ...], and update each member's buffers.

    A tensor that all members share is not stacked, so on one batch a shared backbone runs once.
    """
    if isinstance(inputs, Tensor):
        feature_axis = 2 if per_member else 1
        flat_inputs = inputs.ndim == feature_axis + 1
        if _is_perceptron(members[0], flat_inputs) and not _shares_a_weight(members):
            return _multiplied(members, inputs.flatten(feature_axis))
    return _mapped(members, inputs, per_member)


def _are_one(tensors: Sequence[object]) -> bool:
    return len(tensors) > 1 and all(tensor is tensors[0] for tensor in tensors[1:])


def _is_perceptron(member: nn.Module, flat_inputs: bool) -> bool:
    """Recognise a plain sequence of linear layers and activations, with no hooks."""
    if type(member) is not nn.Sequential:
        return False
    layers = list(member._modules.values())
    if any(part._forward_hooks or part._forward_pre_hooks for part in (member, *member)):
        return False
    first = layers[0] if layers else None
    if type(first) is nn.Flatten and (first.start_dim, first.end_dim) == (1, -1):
        layers = layers[1:]
    elif not flat_inputs:
        return False
    kinds = [type(layer) for layer in layers]
    if not kinds or kinds[0] is not nn.Linear:
        return False
    return all(kind is nn.Linear or kind in _ELEMENTWISE for kind in kinds)


def _shares_a_weight(members: Sequence[nn.Module]) -> bool:
    pairs = zip(members[0]._modules.values(), members[-1]._modules.values(), strict=True)
    return len(members) > 1 and any(
        isinstance(first, nn.Linear) and first._parameters["weight"] is last._parameters["weight"]  # type: ignore[union-attr]
        for first, last in pairs
    )


def _multiplied(members: Sequence[nn.Module], inputs: Tensor) -> Tensor:
    """Run perceptrons as batched products, which takes a third less time than vmap.

    With the batch last, the weights' gradients come out in the weights' own layout.
    """
    values = inputs.mT
    for layers in zip(*(member._modules.values() for member in members), strict=True):
        first = layers[0]
        if isinstance(first, nn.Linear):
            weights = torch.stack([layer._parameters["weight"] for layer in layers])
            if values.ndim == 2:  # one batch for all
                values = weights.flatten(0, 1).mm(values).view(*weights.shape[:2], -1)
            else:
                values = weights.bmm(values)
            if first.bias is not None:
                biases = torch.stack([layer._parameters["bias"] for layer in layers])
                values = values + biases[..., None]
        elif not isinstance(first, nn.Flatten):
            values = first(values)
    return values.mT.contiguous()


def _mapped(members: Sequence[nn.Module], inputs: Inputs, per_member: bool) -> Tensor:
    """Run the first member's code on all members' stacked tensors."""
    places_by_member = [_places(member) for member in members]
    tensors = [[holder[name] for holder, name in places] for places in places_by_member]
    places, originals = places_by_member[0], tensors[0]
    slots = {id(tensor): slot for slot, tensor in enumerate(originals)}  # tied weights stack once
    columns = {slot: [row[slot] for row in tensors] for slot in slots.values()}
    stacks = {slot: torch.stack(column) for slot, column in columns.items() if not _are_one(column)}

    def run(values: tuple[Tensor, ...], batch: Inputs) -> Tensor:
        by_slot = dict(zip(stacks, values, strict=True))
        lent = [by_slot.get(slots[id(tensor)], tensor) for tensor in originals]
        try:
            for (holder, name), value in zip(places, lent, strict=True):
                holder[name] = value
            output = output_of(members[0], batch)
            for (holder, name), value in zip(places, lent, strict=True):
                if holder[name] is not value:
                    raise RuntimeError("the network replaces a buffer instead of updating it")
            return output
        finally:
            for (holder, name), tensor in zip(places, originals, strict=True):
                holder[name] = tensor

    mapped = torch.vmap(run, (0, 0 if per_member else None), randomness="different")
    outputs: Tensor = mapped(tuple(stacks.values()), inputs)
    buffers = [slot for slot in stacks if not isinstance(originals[slot], nn.Parameter)]
    if buffers and any(part.training for part in members[0].modules()):
        with torch.no_grad():  # BatchNorm has updated the stacked copies
            torch._foreach_copy_(
                [row[slot] for slot in buffers for row in tensors],
                [value for slot in buffers for value in stacks[slot].unbind()],
            )
    return outputs


def _places(module: nn.Module) -> list[tuple[dict[str, Tensor], str]]:
    """List where a module keeps its tensors. It runs at every step, so it avoids the generators."""
    places: list[tuple[dict[str, Tensor], str]] = []
    for holder in module._parameters, module._buffers:
        if holder:
            places += [(holder, name) for name, value in holder.items() if value is not None]  # type: ignore[misc]
    for child in module._modules.values():
        if child is not None:
            places += _places(child)
    return places
