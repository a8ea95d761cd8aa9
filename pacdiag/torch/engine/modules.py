"""Small questions about, and uses of, a user's module."""

from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError
from pacdiag.torch.engine.inputs import Inputs, described, n_rows
from pacdiag.torch.engine.sharing import frozen, light_copy

#: With fewer weights and no convolutions, a step's time goes to the overhead of each call.
_LARGE = 2_000_000
BATCH_NORM = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d | nn.SyncBatchNorm
DROPOUT = nn.Dropout | nn.Dropout1d | nn.Dropout2d | nn.Dropout3d


def output_of(module: nn.Module, inputs: Inputs) -> Tensor:
    """Return the output, or its ``logits``, with the batch axis. Others raise `InputError`."""
    if isinstance(inputs, Tensor):
        output = module(inputs)
    elif isinstance(inputs, Mapping):
        output = module(**inputs)
    else:
        output = module(*inputs)
    if not isinstance(output, Tensor):
        output = _logits_of(output)
    if output.shape[:1] != (1,) and n_rows(inputs) == 1:  # a squeeze() took the batch axis too
        return output[None]
    return output


def _logits_of(output: object) -> Tensor:
    if isinstance(output, Mapping):
        logits = output.get("logits")
    else:
        logits = getattr(output, "logits", None)
    if not isinstance(logits, Tensor):
        raise InputError(
            "A network must return a tensor, or a mapping or object with one as its `logits`; got "
            f"a {type(output).__name__}. Wrap it in a module that returns the logits.",
            code="output_not_a_tensor",
        )
    return logits


def tried_output(module: nn.Module, inputs: Inputs) -> Tensor:
    """Return `output_of` a first batch, or raise `InputError` if the network cannot take it."""
    try:
        return output_of(module, inputs)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, IndexError, TypeError, AttributeError) as error:
        advice = ""
        if isinstance(error, TypeError):
            advice = (
                ". A dict's entries are passed as keywords, except for the labels and any text. A "
                "tuple's items are passed in order, except for the last, which is the labels."
            )
        raise InputError(
            f"The network cannot take a batch of {described(inputs)}: {error}{advice}",
            code="network_rejects_batch",
            shape=tuple(inputs.shape) if isinstance(inputs, Tensor) else None,
        ) from error


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Switch to evaluation without gradients, and give each part its own mode back."""
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        with torch.no_grad():
            yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def is_heavy(module: nn.Module) -> bool:
    """Say whether arithmetic takes most of a step's time: convolutions, or many weights."""
    parameters = list(module.parameters())
    return any(p.ndim > 2 for p in parameters) or sum(p.numel() for p in parameters) > _LARGE


def float_type(module: nn.Module) -> torch.dtype:
    floats = (p.dtype for p in module.parameters() if p.is_floating_point())
    return next(floats, torch.get_default_dtype())


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def flat(module: nn.Module) -> Tensor:
    """Return a copy of the trainable weights, as one vector."""
    return torch.cat([parameter.detach().flatten() for parameter in trainable(module)])


def snapshot(module: nn.Module) -> dict[str, Tensor]:
    """Return a copy of all that training can change, which leaves out the frozen parameters."""
    fixed = frozen(module)
    return {name: value.clone() for name, value in module.state_dict().items() if name not in fixed}


def copied(module: nn.Module, state: Mapping[str, Tensor] | None = None) -> nn.Module:
    """Return a copy for prediction, with some of its tensors replaced.

    It shares the frozen parameters, except for any to which ``state`` gives other values.
    """
    state, replaced = dict(state or {}), []
    for name, parameter in frozen(module).items():
        value = state.pop(name, parameter)
        if value is not parameter and not torch.equal(value.to(parameter), parameter):
            state[name] = value
            replaced.append(parameter)
    clone = light_copy(module, unshared=replaced).eval()
    clone.load_state_dict(state, strict=False)
    return clone


def with_weights(module: nn.Module, weights: Tensor) -> nn.Module:
    """Return a copy for prediction, whose trainable weights are this vector's, as in `flat`."""
    clone = copied(module)
    nn.utils.vector_to_parameters(weights.detach().clone(), trainable(clone))
    return clone


def named_tensors(module: nn.Module, prefix: str = "", recurse: bool = True) -> dict[str, Tensor]:
    """Return the parameters and buffers by name. Tied weights are listed once."""
    return dict(
        chain(module.named_parameters(prefix, recurse), module.named_buffers(prefix, recurse))
    )


def called_with(module: nn.Module, tensors: Mapping[str, Tensor], inputs: Inputs) -> Tensor:
    """Run a module with other tensors. torch's functional_call corrupts a layer listed twice."""
    originals = named_tensors(module)
    lent = {id(originals[name]): tensor for name, tensor in tensors.items()}
    places: list[tuple[Any, str, Any]] = [
        (holder, name, tensor)
        for part in module.modules()
        for holder in (part._parameters, part._buffers)
        for name, tensor in holder.items()
        if id(tensor) in lent
    ]
    try:
        for holder, name, tensor in places:
            holder[name] = lent[id(tensor)]
        return output_of(module, inputs)
    finally:
        for holder, name, tensor in places:
            holder[name] = tensor


def refresh_batch_norm(
    module: nn.Module, batches: Iterable[Inputs], fixed: Container[str] = ()
) -> None:
    """Compute the statistics afresh, weighting batches by size. ``fixed`` layers keep theirs."""
    momenta = {
        layer: layer.momentum
        for name, layer in module.named_modules()
        if isinstance(layer, BATCH_NORM) and name not in fixed
    }
    if not momenta:
        return
    seen = 0
    with evaluating(module):
        for inputs in batches:
            seen += n_rows(inputs)
            for layer in momenta:
                layer.train().momentum = n_rows(inputs) / seen
            output_of(module, inputs)
    for layer, momentum in momenta.items():
        layer.momentum = momentum
