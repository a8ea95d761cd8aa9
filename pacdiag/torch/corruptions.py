"""Sixteen image corruptions at five severities, and an ensemble's predictions under them.

The corruptions and their constants are Hendrycks and Dietterich's, for CIFAR-10-C. "frost" and
"spatter" are approximate: they are drawn procedurally, and only resemble the originals.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pacdiag._errors import InputError, check_choice, check_count
from pacdiag.predictions.predictions import Predictions
from pacdiag.torch.datasets import Data
from pacdiag.torch.distortions import TABLE
from pacdiag.torch.engine.randomness import derived
from pacdiag.torch.prediction import predict
from pacdiag.torch.runs import Run

__all__ = ["NAMES", "conditions", "corrupt"]

#: The corruptions. "frost" and "spatter" are approximate.
NAMES: tuple[str, ...] = tuple(TABLE)

_BATCH_PIXELS = 2**19  # corrupted at a time, to bound the temporaries
_ROUNDING = 1e-5  # how far outside [0, 1] undoing a standardisation may land


def corrupt(images: Tensor, name: str, severity: int, *, seed: int = 0) -> Tensor:
    """Return a corrupted copy of the images, clipped to [0, 1], with their type and device.

    Parameters
    ----------
    images : Tensor [n, channels, height, width]
        Floats in [0, 1], with 1 or 3 (RGB) channels and at least 8 pixels a side. The severities
        are meant for 32 pixels.
    name : str
        One of `NAMES`. "frost" and "spatter" are approximate. "saturate" leaves images with one
        channel as they are.
    severity : int
        From 1 to 5.
    seed : int
        Each image, name and severity gets its own draws. The global random state is not used.

    Examples
    --------
    >>> import torch
    >>> corrupt(torch.full((1, 1, 8, 8), 0.5), "brightness", 5).unique()
    tensor([0.8000])
    """
    check_choice("The corruption", name, NAMES)
    severity, seed = _severity(severity), check_count("seed", seed, 0)
    return _corrupted(_checked(images), name, severity, seed)


def conditions(
    members: Run | Iterable[nn.Module] | Mapping[str, nn.Module],
    data: Data | tuple[Any, Any],
    *,
    names: Iterable[str] = NAMES,
    severities: Iterable[int] = (1, 2, 3, 4, 5),
    seed: int = 0,
) -> dict[str | tuple[str, int], Predictions]:
    """Run the members on the clean images and on each corrupted set, for `pacdiag.shift`.

    One corrupted set is in memory at a time, and all members see the same one.

    Parameters
    ----------
    members : Run, Ensemble, or list or dict of modules
        As in `predict`.
    data : Data or (images, labels)
        A `Data` gives its test set, whose standardisation is undone before each corruption and
        redone after it. The images of a pair are as in `corrupt`.
    names, severities, seed
        As in `corrupt`.

    Returns
    -------
    dict of Predictions
        Under the keys ``"clean"`` and ``(name, severity)``.

    Examples
    --------
    >>> import torch
    >>> members = [nn.Sequential(nn.Flatten(), nn.Linear(64, 2)) for _ in range(2)]
    >>> data = torch.rand(10, 1, 8, 8), torch.arange(10) % 2
    >>> list(conditions(members, data, names=["fog"], severities=[1, 5]))
    ['clean', ('fog', 1), ('fog', 5)]
    """
    names, levels = _listed(names), [_severity(level) for level in _listed(severities)]
    for name in names:
        check_choice("The corruption", name, NAMES)
    seed = check_count("seed", seed, 0)
    if isinstance(data, Data):
        (inputs, labels), classes = data.test, data.classes or None
        inputs = _shaped(inputs)
        mean, sd = (inputs.new_tensor(v).view(-1, 1, 1) for v in (data.mean, data.sd))
        if not {len(mean), len(sd)} <= {1, inputs.shape[1]} or not (sd > 0).all():
            raise InputError(
                "mean and sd need one value or one for each channel, with sd above 0.",
                code="bad_option",
                option="data",
            )
    elif isinstance(data, tuple | list) and len(data) == 2:
        inputs, labels, classes = _shaped(data[0]), data[1], None
        mean, sd = inputs.new_zeros(1), inputs.new_ones(1)
    else:
        raise InputError(
            "data must be a datasets.Data, or a pair (images in [0, 1], labels).",
            code="not_a_pair",
            option="data",
        )
    images = _checked(inputs * sd + mean)

    predictions: dict[str | tuple[str, int], Predictions] = {
        "clean": predict(members, (inputs, labels), classes=classes)
    }
    for key in dict.fromkeys((name, level) for name in names for level in levels):
        inputs = _corrupted(images, *key, seed).sub_(mean).div_(sd)
        predictions[key] = predict(members, (inputs, labels), classes=classes)
        del inputs  # before the next set is made
    return predictions


def _corrupted(images: Tensor, name: str, severity: int, seed: int) -> Tensor:
    function, parameters = TABLE[name]
    values = [row[severity - 1] for row in parameters]
    rng = torch.Generator().manual_seed(derived(seed, NAMES.index(name), severity))
    precision = torch.promote_types(images.dtype, torch.float32)
    result = images.new_empty(images.shape)
    size = max(_BATCH_PIXELS // max(images.shape[2:]) ** 2, 1)
    with torch.autocast(images.device.type, enabled=False):
        for start in range(0, len(images), size):
            batch = images[start : start + size].to(precision).clamp(0, 1).contiguous()
            result[start : start + size] = function(batch, rng, *values).clamp(0, 1)
    return result


def _listed(values: Any) -> list[Any]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(values)
    return [values]


def _severity(value: object) -> int:
    severity = check_count("severity", value)
    if severity > 5:
        raise InputError(
            f"severity must be from 1 to 5; got {value!r}.", code="bad_option", option="severity"
        )
    return severity


def _shaped(images: Any) -> Tensor:
    if isinstance(images, np.ndarray) and images.dtype.kind in "fiu":
        images = torch.from_numpy(images.copy())
    if not isinstance(images, Tensor):
        raise InputError(
            f"The images must be a tensor, not a {type(images).__name__}.", code="not_a_tensor"
        )
    if images.ndim != 4 or images.shape[1] not in (1, 3) or min(images.shape[2:]) < 8:
        raise InputError(
            "The images must be [n, channels, height, width], with 1 or 3 channels and at least 8 "
            f"pixels a side; got {list(images.shape)}.",
            code="not_images",
            shape=tuple(images.shape),
        )
    if not images.is_floating_point():
        raise InputError(
            f"The images must be floats in [0, 1]; got {images.dtype}. Divide bytes by 255.",
            code="bad_pixels",
        )
    return images.detach()


def _checked(given: Any) -> Tensor:
    images = _shaped(given)
    if len(images):
        low, high = (float(end) for end in images.aminmax())
        if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
            raise InputError(
                f"The images must lie in [0, 1]; they run from {low:g} to {high:g}. Divide bytes "
                "by 255. Undo any standardisation, or give conditions a Data with its mean and sd.",
                code="bad_pixels",
                low=low,
                high=high,
            )
    return images
