"""How DCA divides a network into components, and picks one copy of each."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import chain

import torch
from torch import Tensor, nn

from pacdiag.torch.engine.modules import named_tensors

GRANULARITIES = ("channel", "layer", "block", "stage", "model")
_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def components(
    network: nn.Module, granularity: str, shared: Container[int] = ()
) -> list[list[str]]:
    """Name the tensors of each component. Those of no component are the same in all copies.

    ``shared`` has the ids of the tensors that exist only once, so that there is nothing to pick.
    """
    tensors = named_tensors(network).items()
    everything = {name: tensor for name, tensor in tensors if id(tensor) not in shared}
    if granularity == "model":
        parts = [everything]
    elif granularity in ("channel", "layer"):
        named = network.named_modules()
        parts = [named_tensors(part, name) for name, part in named if isinstance(part, _LAYERS)]
    else:
        parts = [named_tensors(network, recurse=False)]
        for name, stage in network.named_children():
            if granularity == "block" and _is_made_of_blocks(stage):
                blocks = stage.named_children()
                parts += [named_tensors(block, f"{name}.{inner}") for inner, block in blocks]
            else:
                parts.append(named_tensors(stage, name))
    # A tied weight goes with the first component that has it.
    groups = [[name for name in part if name in everything] for part in parts]
    return [names for names in groups if names]


def _is_made_of_blocks(stage: nn.Module) -> bool:
    if not isinstance(stage, nn.Sequential | nn.ModuleList) or len(stage) == 0:
        return False
    return all(list(child.children()) for child in stage.children())


class Picker:
    """Picks whole components, for the passes of one step.

    A picked tensor is the copy's own parameter. So its gradient arrives there, and a copy that was
    not picked has none and is left alone by the optimiser.
    """

    def __init__(
        self, copies: Sequence[Mapping[str, Tensor]], components: Sequence[Sequence[str]]
    ) -> None:
        self._copies, self._components = copies, components

    def pick(self) -> dict[str, Tensor]:
        """Return the tensors of one random combination, by name."""
        tensors = {}
        for names in self._components:
            copy = self._copies[int(torch.randint(len(self._copies), ()))]
            tensors.update({name: copy[name] for name in names})
        return tensors

    def hand_back_gradients(self) -> None:
        """After the passes, give the copies the gradients of what was picked from them."""

    def restore_unpicked(self) -> None:
        """After the optimiser's step, undo its change to what no pass picked."""


class ChannelPicker(Picker):
    """Picks each output channel of a layer from a copy of its own.

    The copies are stacked once, and outside autograd, which would give every copy a whole gradient
    in every pass and so cost the square of the copies.
    """

    def __init__(
        self, copies: Sequence[Mapping[str, Tensor]], components: Sequence[Sequence[str]]
    ) -> None:
        super().__init__(copies, components)
        self._stacks = {
            name: torch.stack([copy[name].detach() for copy in copies])
            for name in chain.from_iterable(components)
        }
        #: For each name and training pass: the index into its stack, and the tensor found there.
        self._picked: dict[str, list[tuple[tuple[Tensor, Tensor], Tensor]]] = defaultdict(list)

    def pick(self) -> dict[str, Tensor]:
        tensors = {}
        for names in self._components:
            stack = self._stacks[names[0]]
            n_copies, n_channels = stack.shape[:2]
            index = (
                torch.randint(n_copies, (n_channels,), device=stack.device),
                torch.arange(n_channels, device=stack.device),
            )
            for name in names:
                picked = self._stacks[name][index]
                if torch.is_grad_enabled():
                    picked.requires_grad_(self._copies[0][name].requires_grad)
                    self._picked[name].append((index, picked))
                # Autocast casts a leaf only once, and would add its gradients in half precision.
                tensors[name] = picked.view_as(picked)
        return tensors

    def hand_back_gradients(self) -> None:
        for name, passes in self._picked.items():
            gradients = [(index, used.grad) for index, used in passes if used.grad is not None]
            if not gradients:  # the layer is frozen, or the network did not call it
                continue
            total = torch.zeros_like(self._stacks[name])
            for index, gradient in gradients:
                total[index] += gradient
            for copy, gradient in zip(self._copies, total, strict=True):
                copy[name].grad = torch.empty_like(copy[name]).copy_(gradient)  # in its layout

    @torch.no_grad()
    def restore_unpicked(self) -> None:
        """An unpicked channel has a gradient of 0, so momentum and decay would still move it."""
        for name, passes in self._picked.items():
            before = self._stacks[name]
            was_picked = before.new_zeros(before.shape[:2], dtype=torch.bool)
            for (picked_copies, _), _ in passes:  # assigning True by index would wait for a GPU
                was_picked.scatter_(0, picked_copies[None], True)
            was_picked = was_picked.view(*before.shape[:2], *[1] * (before.ndim - 2))
            for copy, mask, old in zip(self._copies, was_picked, before, strict=True):
                copy[name].copy_(torch.where(mask, copy[name], old))
