"""The steps of a run. Nothing in a step waits for the device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from pacdiag._errors import InputError
from pacdiag.bounds.certificate import Certificate
from pacdiag.torch.engine import devices
from pacdiag.torch.engine.batches import Batch, Source
from pacdiag.torch.engine.distributed import World
from pacdiag.torch.engine.ensemble import Ensemble
from pacdiag.torch.engine.method import Method
from pacdiag.torch.engine.modules import (
    evaluating,
    float_type,
    output_of,
    refresh_batch_norm,
    trainable,
)
from pacdiag.torch.engine.schedules import Schedule, schedule_named
from pacdiag.torch.engine.tasks import Task, checked_labels
from pacdiag.torch.recipes import Recipe


class Plan(NamedTuple):
    """The validated arguments of `fit`."""

    members: int
    epochs: int
    seed: int
    prior_sd: float | None
    optimizer: Callable[[list[nn.Parameter]], Optimizer] | None
    schedule: str | Schedule | None
    augment: Callable[[Tensor], Tensor] | None
    precision: str
    compile: bool | str
    world: World


class Stepper:
    """Runs batches through the networks, and updates them.

    A method overrides `_set_up`, `finish`, and whichever of `epoch`, `_gradients`, `_objective`,
    `_update`, `after_step` and `after_epoch` it does differently.
    """

    def __init__(
        self, ensemble: Ensemble, method: Method, task: Task, source: Source, plan: Plan
    ) -> None:
        self.ensemble, self.method, self.task = ensemble, method, task
        self.source, self.plan, self._device = source, plan, plan.world.device
        self.steps = source.steps  # an epoch
        #: A method's own parameters and other tensors, which a checkpoint holds too.
        self.extra = nn.ParameterDict()
        self.state: dict[str, Any] = {}
        #: What `finish` found out.
        self.diagnostics: dict[str, float] = {}
        self.certificate: Certificate | None = None
        self.origins = [0] * plan.members  # which network each member comes from

        for member in ensemble.to(self._device):
            if not member.training:  # otherwise, parts in evaluation mode are meant to be
                member.train()
        plan.world.copy_first(ensemble)
        if not trainable(ensemble):
            raise InputError("The networks have no parameters to train.")
        self._dtype, classifies = float_type(ensemble), task.kind == "logits"
        self._half = devices.choose_precision(plan.precision, self._device, ensemble[0], classifies)
        self._rehearse(source)

        self.prior_sd = plan.prior_sd or method._prior_sd()
        self._decay = 1 / (self.n * self.prior_sd**2) if self.prior_sd else 0.0
        recipe = method._recipe(task) or Recipe(schedule="constant")
        self._make_optimizer = plan.optimizer or recipe.make_optimizer
        self.make_schedule = schedule_named(plan.schedule or recipe.schedule)
        self._set_up()
        self._parameters = [*trainable(ensemble), *self.extra.values()]
        self.optimizer = self._make_optimizer(self._parameters)
        self._check_optimizer()
        self.scaler = torch.amp.GradScaler(self._device.type, enabled=self._half == torch.float16)
        self._run: Callable[..., Tensor] = ensemble
        if plan.compile and type(self)._gradients is not Stepper._gradients:
            raise InputError(f"{method.name} swaps the weights at each pass, and is not compiled.")
        if plan.compile:
            try:
                mode = None if plan.compile is True else plan.compile
                self._run = torch.compile(ensemble, mode=mode)
            except RuntimeError as error:
                raise InputError(f"compile={plan.compile!r} cannot be used: {error}") from None

    @property
    def n(self) -> int:
        return self.source.n_examples

    def _set_up(self) -> None:
        """Refuse networks that the method cannot handle, and prepare what it needs."""

    def after_step(self, step: int) -> None:
        """Steps count from 1, over the whole run."""

    def after_epoch(self, epoch: int) -> None:
        """Epochs count from 1."""

    def finish(self) -> list[nn.Module] | None:
        """Return the members, unless they are the trained networks themselves."""
        return None

    def data(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the training data once, on the device and without augmentation."""
        for batch in self.source.epoch(0, 1):
            inputs = devices.moved(batch.inputs[0], self._device, self._dtype)
            yield inputs, self._labels(batch.labels)[0]

    def _refreshed(self, member: nn.Module) -> nn.Module:
        """Give new weights BatchNorm statistics of their own, in the layers that were training."""
        frozen = {name for name, part in self.ensemble[0].named_modules() if not part.training}
        refresh_batch_norm(member, (inputs for inputs, _ in self.data()), frozen)
        self.plan.world.average_buffers(member)
        return member

    def _need_every_row(self) -> None:
        if self.source.drops_rows:
            raise InputError(f"{self.method.name} sums over all examples: turn drop_last off.")

    def _check_optimizer(self) -> None:
        if not isinstance(self.optimizer, Optimizer):
            raise InputError("optimizer must be a function from the parameters to an Optimizer.")
        if isinstance(self.optimizer, torch.optim.LBFGS):
            raise InputError("LBFGS cannot be used: it needs a closure, and couples the members.")
        if self.plan.prior_sd or self.method._bayesian:
            for group in self.optimizer.param_groups:
                if group.get("weight_decay") and self.plan.optimizer:
                    raise InputError(
                        "The prior is already a weight decay, of 1 / (n prior_sd^2). Give the "
                        "optimizer none, and set prior_sd (--prior-sd)."
                    )
                group["weight_decay"] = 0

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
        self.task.terms(output[None], self._labels([batch.labels[0]])[0][None])
        if source.tensors is not None:
            labels = checked_labels(source.tensors[1], self.task, self._output)
            source.keep_on(self._device, labels, self._dtype)

        with self._autocast():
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
        if self.plan.augment is None:
            return inputs
        # Even an augmentation that draws once a call must differ between members.
        each = [self.plan.augment(batch) for batch in inputs]
        return each[0][None] if len(each) == 1 else each

    def _labels(self, given: Tensor | Sequence[Tensor]) -> Tensor | Sequence[Tensor]:
        if isinstance(given, Tensor):  # held in memory, and checked at the start
            return devices.moved(given, self._device, self._dtype)
        return [self._labels(checked_labels(y, self.task, self._output)[None])[0] for y in given]

    def epoch(self, index: int) -> Iterator[Tensor]:
        """Take an epoch's steps, and yield each one's losses."""
        streams = 1 if self.method._coupled else len(self.ensemble)
        return map(self.step, self.source.epoch(index, streams))

    def step(self, batch: Batch) -> Tensor:
        """Update the networks, and return their losses times this process's share of the batch."""
        inputs, labels = self._inputs(batch.inputs), self._labels(batch.labels)
        for parameter in self._parameters:
            parameter.grad = None
        if self.plan.compile:  # CUDA graphs reuse the last step's memory from here on
            torch.compiler.cudagraph_mark_step_begin()
        losses = self._gradients(inputs, labels, batch.share)
        self.plan.world.add_gradients(self._parameters)
        self._update()
        return losses if batch.share == 1 else losses * batch.share

    def _gradients(self, inputs: Any, labels: Any, share: float) -> Tensor:
        """``inputs`` and ``labels`` hold a batch for each stream."""
        if self.method._coupled:
            return self._backward(self._run, inputs[0], labels[0][None], share)
        if (self.ensemble.vectorize or self.plan.compile) and _stackable(inputs):
            run = partial(self._run, per_member=True)
            return self._backward(run, _stacked(inputs), _stacked(labels), share)
        return torch.cat(  # one member's activations at a time
            [
                self._backward(lambda x, run=run: run(x)[None], x, y[None], share)  # type: ignore[misc]
                for run, x, y in zip(self.ensemble, inputs, labels, strict=True)
            ]
        )

    def _backward(
        self, run: Callable[[Tensor], Tensor], inputs: Tensor, labels: Tensor, share: float
    ) -> Tensor:
        with self._autocast():
            outputs = run(inputs)
        terms = self.task.terms(outputs, labels)
        losses = self.task.member_losses(terms)
        objective = self._objective(terms, losses)
        self.scaler.scale(objective if share == 1 else objective * share).backward()
        return losses.detach()

    def _objective(self, terms: Tensor, losses: Tensor) -> Tensor:
        return self.method._objective(terms, losses, self.task)

    def _update(self) -> None:
        if self._decay:
            self.scaler.unscale_(self.optimizer)
            used = [(p.grad, p.detach()) for p in self._parameters if p.grad is not None]
            torch._foreach_add_(*map(list, zip(*used, strict=True)), alpha=self._decay)
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def _autocast(self) -> AbstractContextManager[Any]:
        return devices.autocast(self._device, self._half)


def _stackable(batches: Tensor | Sequence[Tensor]) -> bool:
    return isinstance(batches, Tensor) or len({batch.shape for batch in batches}) == 1


def _stacked(batches: Tensor | Sequence[Tensor]) -> Tensor:
    return batches if isinstance(batches, Tensor) else torch.stack(list(batches))
