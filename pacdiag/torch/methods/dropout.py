"""Monte Carlo dropout."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError
from pacdiag.torch.engine import randomness
from pacdiag.torch.engine.method import Method, Stepper
from pacdiag.torch.engine.modules import DROPOUT, copied


class FixedDropout(nn.Module):
    """One draw of a dropout layer's mask, for every example and in every mode."""

    def __init__(self, layer: nn.Module, seed: int) -> None:
        super().__init__()
        self._kind, self.p, self._seed = type(layer), layer.p, seed
        self._masks: dict[tuple[int, torch.Size], Tensor] = {}
        self.calls = 0  # in this forward pass: a layer that is used twice has two masks

    def forward(self, inputs: Tensor) -> Tensor:
        self.calls += 1
        shape = inputs.shape[1:]
        key = self.calls, shape
        if key not in self._masks:
            with randomness.seeded(randomness.derived(self._seed, self.calls)):
                self._masks[key] = self._kind(self.p)(torch.ones(1, *shape))
        self._masks[key] = self._masks[key].to(inputs.device)
        return inputs * self._masks[key].to(inputs.dtype)


def _rewind(member: nn.Module, inputs: object) -> None:
    for part in member.modules():
        if isinstance(part, FixedDropout):
            part.calls = 0


def _dropout_layers(network: nn.Module) -> list[str]:
    named = network.named_modules(remove_duplicate=False)
    return [name for name, part in named if isinstance(part, DROPOUT) and part.p > 0]


class _Stepper(Stepper):
    def _set_up(self) -> None:
        if not _dropout_layers(self.ensemble[0]):
            raise InputError(
                "MC dropout needs a dropout layer, such as nn.Dropout, and this network has none. "
                "Calls of torch.nn.functional.dropout do not count.",
                code="unsuitable_network",
                method=self.method.name,
            )

    def finish(self) -> list[nn.Module]:
        return [copied(self.ensemble[0]) for _ in range(self.plan.members)]


@dataclass(frozen=True, kw_only=True)
class MCDropout(Method):
    """``"dropout"``: each member is the one trained network under a dropout mask of its own.

    A member keeps its mask for all examples, so that it is one function, as the regime test needs.
    Every dropout layer gets a mask, even one that was in evaluation mode during training. The batch
    must be the first axis wherever dropout acts.
    """

    name = "dropout"
    _stepper = _Stepper
    _dropout_rate = 0.05

    def _networks(self, members: int) -> int:
        return 1

    def _dress(self, member: nn.Module, seed: int) -> None:
        member.register_forward_pre_hook(_rewind)
        layers = {name: member.get_submodule(name) for name in _dropout_layers(member)}
        for index, (name, layer) in enumerate(layers.items()):
            member.set_submodule(name, FixedDropout(layer, randomness.derived(seed, index)))
