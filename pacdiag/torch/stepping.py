"""One optimiser step of an ensemble. Nothing here waits for the device."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from pacdiag._errors import InputError
from pacdiag.torch import devices
from pacdiag.torch.batches import Batch, Source
from pacdiag.torch.distributed import World
from pacdiag.torch.ensemble import Ensemble
from pacdiag.torch.methods.base import Method
from pacdiag.torch.modules import evaluating, float_type, output_of
from pacdiag.torch.tasks import Task, checked_labels


class Stepper:
    """Runs batches through the members, and updates them."""

    def __init__(
        self,
        ensemble: Ensemble,
        method: Method,
        task: Task,
        source: Source,
        world: World,
        optimizer: Callable[[list[nn.Parameter]], Optimizer] | None,
        augment: Callable[[Tensor], Tensor] | None,
        precision: str,
        compile: bool | str,
    ) -> None:
        self.ensemble, self._method, self._task, self._world = ensemble, method, task, world
        self._augment, self._device = augment, world.device
        #: How many batches a step takes: one for all members, or one each.
        self.streams = 1 if method._coupled else len(ensemble)
        for member in ensemble.to(self._device):
            if not member.training:  # otherwise, parts in evaluation mode are meant to be
                member.train()
        world.copy_first(ensemble)
        self._dtype = float_type(ensemble)
        classifies = task.kind == "logits"
        self._half = devices.choose_precision(precision, self._device, ensemble[0], classifies)
        self._rehearse(source)

        self._parameters = [p for p in ensemble.parameters() if p.requires_grad]
        if not self._parameters:
            raise InputError("The networks have no parameters to train.")
        self.optimizer = (optimizer or partial(torch.optim.Adam, fused=True))(self._parameters)
        if not isinstance(self.optimizer, Optimizer):
            raise InputError("optimizer must be a function from the parameters to an Optimizer.")
        if isinstance(self.optimizer, torch.optim.LBFGS):
            raise InputError("LBFGS cannot be used: it needs a closure, and couples the members.")
        self.scaler = torch.amp.GradScaler(self._device.type, enabled=self._half == torch.float16)
        self._run: Callable[..., Tensor] = ensemble
        self._compiled = bool(compile)
        if compile:
            try:
                self._run = torch.compile(ensemble, mode=None if compile is True else compile)
            except RuntimeError as error:
                raise InputError(f"compile={compile!r} cannot be used: {error}") from None

    def _rehearse(self, source: Source) -> None:
        """Try a batch, to refuse what does not fit and to choose how the members run."""
        batch = next(source.epoch(0, 1))
        inputs = self._inputs([batch.inputs[0]])[0]
        try:
            with evaluating(self.ensemble):
                output = output_of(self.ensemble[0], inputs)
        except (RuntimeError, IndexError) as error:
            raise InputError(
                f"The network cannot take a batch of shape {tuple(inputs.shape)} and type "
                f"{inputs.dtype}: {error}"
            ) from error
        self._output = output.shape[1:]
        self._task.terms(output[None], self._labels([batch.labels[0]])[0][None])
        if source.tensors is not None:
            labels = checked_labels(source.tensors[1], self._task, self._output)
            source.keep_on(self._device, labels, self._dtype)

        with devices.autocast(self._device, self._half):
            self.ensemble._settle(inputs)
        if inputs.ndim == 4 and not self.ensemble.vectorize and self._device.type != "mps":
            self._try_channels_last(inputs)

    def _try_channels_last(self, inputs: Tensor) -> None:
        """Convolutions are faster in this layout, but a network that calls ``view`` fails in it."""
        weights = [p for p in self.ensemble.parameters() if p.ndim == 4]
        before = [weight.data for weight in weights]
        for weight in weights:
            weight.data = weight.data.to(memory_format=torch.channels_last)
        try:
            with evaluating(self.ensemble):
                for member in self.ensemble:
                    member(inputs)
        except RuntimeError:
            for weight, data in zip(weights, before, strict=True):
                weight.data = data

    def _inputs(self, given: Tensor | Sequence[Tensor]) -> Tensor | Sequence[Tensor]:
        """Move the streams' inputs to the device, and augment them there."""
        if not isinstance(given, Tensor):
            return [self._inputs(inputs[None])[0] for inputs in given]
        inputs = devices.moved(given, self._device, self._dtype)
        if self._augment is None:
            return inputs
        # Even an augmentation that draws once a call must differ between members.
        each = [self._augment(batch) for batch in inputs]
        return each[0][None] if len(each) == 1 else each

    def _labels(self, given: Tensor | Sequence[Tensor]) -> Tensor | Sequence[Tensor]:
        if isinstance(given, Tensor):  # held in memory, and checked at the start
            return devices.moved(given, self._device, self._dtype)
        return [self._labels(checked_labels(y, self._task, self._output)[None])[0] for y in given]

    def step(self, batch: Batch) -> Tensor:
        """Update the members, and return their losses times this process's share of the batch."""
        inputs, labels = self._inputs(batch.inputs), self._labels(batch.labels)
        for parameter in self._parameters:
            parameter.grad = None
        if self._compiled:  # CUDA graphs reuse the last step's memory from here on
            torch.compiler.cudagraph_mark_step_begin()
        if self._method._coupled:
            losses = self._backward(self._run, inputs[0], labels[0][None], batch.share)
        elif (self.ensemble.vectorize or self._compiled) and _stackable(inputs):
            run = partial(self._run, per_member=True)
            losses = self._backward(run, _stacked(inputs), _stacked(labels), batch.share)
        else:  # one member's activations at a time
            losses = torch.cat(
                [
                    self._backward(lambda x, run=run: run(x)[None], x, y[None], batch.share)  # type: ignore[misc]
                    for run, x, y in zip(self.ensemble, inputs, labels, strict=True)
                ]
            )
        self._world.add_gradients(self._parameters)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return losses if batch.share == 1 else losses * batch.share

    def _backward(
        self, run: Callable[[Tensor], Tensor], inputs: Tensor, labels: Tensor, share: float
    ) -> Tensor:
        with devices.autocast(self._device, self._half):
            outputs = run(inputs)
        terms = self._task.terms(outputs, labels)
        losses = self._task.member_losses(terms)
        objective = self._method._objective(terms, losses, self._task)
        self.scaler.scale(objective if share == 1 else objective * share).backward()
        return losses.detach()


def _stackable(batches: Tensor | Sequence[Tensor]) -> bool:
    return isinstance(batches, Tensor) or len({batch.shape for batch in batches}) == 1


def _stacked(batches: Tensor | Sequence[Tensor]) -> Tensor:
    return batches if isinstance(batches, Tensor) else torch.stack(list(batches))
