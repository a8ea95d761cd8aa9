"""The networks of the papers that pacdiag follows. Each function makes a new one.

``shape`` is that of one input, and ``outputs`` the number of classes or of regression outputs.
``dropout`` is the rate of a dropout layer before each linear or convolutional one.

Examples
--------
>>> [sum(part.numel() for part in make().parameters()) for make in (mlp, lenet5)]
[15910, 697046]
"""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError

__all__ = ["lenet5", "mlp", "resnet20"]


def mlp(
    shape: Sequence[int] = (1, 28, 28),
    outputs: int = 10,
    hidden: Sequence[int] = (20,),
    *,
    dropout: float = 0,
) -> nn.Module:
    """Return a tanh network with N(0, 0.1^2) weights; by default Masegosa's (2020) 784-20-10."""
    widths = [math.prod(shape), *hidden, outputs]
    layers: list[nn.Module] = [nn.Flatten()]
    for before, after in itertools.pairwise(widths):
        layers += [nn.Linear(before, after), nn.Tanh()]
    network = nn.Sequential(*layers[:-1])
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.1)
    return _with_dropout(network, dropout)


def lenet5(
    shape: Sequence[int] = (3, 32, 32), outputs: int = 10, *, dropout: float = 0
) -> nn.Module:
    """Return the LeNet5 of Ortega et al. (2022): ReLU, and convolutions that keep the size."""
    channels, height, width = _image(shape, "lenet5")
    network = nn.Sequential(
        *(nn.Conv2d(channels, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 120, 5, padding=2), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(120 * (height // 4) * (width // 4), 84), nn.ReLU()),
        nn.Linear(84, outputs),
    )
    return _with_dropout(network, dropout)


def resnet20(
    shape: Sequence[int] = (3, 32, 32), outputs: int = 10, *, dropout: float = 0
) -> nn.Module:
    """Return the ResNet20 of Ortega et al. (2022), without their code's ReLU before each sum."""
    stem = nn.Conv2d(_image(shape, "resnet20")[0], 16, 3, padding=1, bias=False)
    stages = (
        nn.Sequential(_Block(before, after), _Block(after, after), _Block(after, after))
        for before, after in ((16, 16), (16, 32), (32, 64))
    )
    network = nn.Sequential(
        nn.Sequential(stem, nn.BatchNorm2d(16), nn.ReLU()),
        *stages,
        nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, outputs)),
    )
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return _with_dropout(network, dropout)


def _with_dropout(network: nn.Module, rate: float) -> nn.Module:
    if not rate:
        return network
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Conv2d | nn.Linear):
            network.set_submodule(name, nn.Sequential(nn.Dropout(rate), layer))
    return network


class _Block(nn.Module):
    """Two convolutions and a shortcut. A block that widens also halves the image."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.residual = nn.Sequential(
            nn.Conv2d(before, after, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(after),
            nn.ReLU(inplace=True),
            nn.Conv2d(after, after, 3, padding=1, bias=False),
            nn.BatchNorm2d(after),
        )
        self.shortcut = nn.Identity() if stride == 1 else nn.Conv2d(before, after, 1, stride)

    def forward(self, images: Tensor) -> Tensor:
        return torch.relu(self.residual(images) + self.shortcut(images))


def _image(shape: Sequence[int], name: str) -> Sequence[int]:
    if len(shape) != 3 or min(shape[1:]) < 4:
        raise InputError(
            f"{name} takes images of [channels, height, width], 4 by 4 or more; got {shape}.",
            code="not_images",
            shape=tuple(shape),
        )
    return shape
