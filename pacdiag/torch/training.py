"""``fit``: the one training loop, with its history, progress and checkpoints."""

import dataclasses
import os
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from tqdm import tqdm

from pacdiag._errors import InputError, check_choice, check_count
from pacdiag._storage import make_folder
from pacdiag._words import number
from pacdiag.measures.decomposition import Decomposition, decompose
from pacdiag.scoring.score import score
from pacdiag.torch import checkpoints, devices, distributed, methods, randomness
from pacdiag.torch.batches import Source, in_order
from pacdiag.torch.ensemble import Ensemble
from pacdiag.torch.methods.base import Method
from pacdiag.torch.prediction import predict
from pacdiag.torch.runs import Epoch, Run, restore
from pacdiag.torch.stepping import Stepper
from pacdiag.torch.tasks import task_named

#: Reading the losses waits for the device, so it is done only this often.
_STEPS_BETWEEN_LOOKS = 100
_Validate = Callable[[], Decomposition] | None


class TrainingDiverged(FloatingPointError):
    """A member's loss or weights stopped being finite. The last good checkpoint is untouched."""


def fit(
    model: Callable[[], nn.Module] | Ensemble,
    train: Any,
    *,
    members: int | None = None,
    method: str | Method = "ensemble",
    task: str = "classification",
    epochs: int = 10,
    batch_size: int = 128,
    validation: Any = None,
    optimizer: Callable[[list[nn.Parameter]], Optimizer] | None = None,
    schedule: Callable[[Optimizer, int], LRScheduler] | None = None,
    augment: Callable[[Tensor], Tensor] | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    precision: str = "auto",
    compile: bool | str = False,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Run:
    """Train an ensemble.

    Under ``torchrun``, the processes share each batch and all return the same run.

    Parameters
    ----------
    model : callable or Ensemble
        A function or class that makes a new network, or an ensemble to train in place.
    train, validation : (inputs, labels), Dataset or DataLoader
        Tensors or arrays are fastest: they stay on the device if they fit. The validation data,
        if any, is scored after each epoch.
    members : int
        4 by default.
    method : {"ensemble", "second-order"}, or an instance from `pacdiag.torch.methods`
    task : {"classification", "regression", "gaussian"}
        The networks return logits; or a mean, for the squared loss; or two columns, a mean and
        the log of a standard deviation.
    epochs, batch_size : int
        A DataLoader keeps its own batch size.
    optimizer : callable, optional
        From all members' parameters to an optimiser; fused Adam by default. Each member gets the
        gradient of its own mean loss, so rates mean the same for any number of members.
    schedule : callable, optional
        From the optimiser and the total number of steps to a scheduler, which is stepped after
        every batch. A ``ReduceLROnPlateau`` gets the validation loss after every epoch instead.
    augment : callable, optional
        Transforms a batch of training inputs, on the device.
    seed : int
        For the starts, the shuffling, augmentation and dropout. Your random state is left alone.
    device : optional
        CUDA, MPS or the CPU by default, whichever is there.
    precision : {"auto", "float32", "bfloat16", "float16"}
        "auto" is mixed precision for convolutional or large classifiers, on hardware that has it.
    compile : bool or str
        Use `torch.compile`, in this mode if one is named. "reduce-overhead" uses CUDA graphs.
    out : folder, optional
        Keep a checkpoint here after each epoch. The same call then resumes from it, or returns
        the finished run. A checkpoint made with other settings is refused.
    overwrite : bool
        Start again, whatever ``out`` holds.
    progress : bool
        Show a bar on a terminal, and a line an epoch elsewhere.

    Returns
    -------
    Run

    Raises
    ------
    TrainingDiverged
        Naming the member and the step.

    Examples
    --------
    >>> import torch, pacdiag.torch
    >>> inputs = torch.linspace(-1, 1, 200)[:, None]
    >>> data = inputs, inputs[:, 0] > 0
    >>> run = pacdiag.torch.fit(lambda: torch.nn.Linear(1, 2), data, epochs=3, progress=False)
    >>> run
    <Run of 'ensemble': 4 members after 3 epochs>
    >>> pacdiag.diagnose(pacdiag.torch.predict(run, data)).n_examples
    200
    """
    method, chosen = _method(method), task_named(task)
    epochs, seed = check_count("epochs", epochs), check_count("seed", seed, 0)
    world = distributed.join(devices.choose_device(device))
    if not isinstance(model, Ensemble):
        model = Ensemble(model, 4 if members is None else members, seed=seed)
    elif members not in (None, len(model)):
        raise InputError(f"members is {members}, but the ensemble has {len(model)}.")
    with randomness.seeded(seed, world.device):
        source = Source(train, check_count("batch_size", batch_size), seed, world)
        if validation is not None:
            next(in_order(validation, batch_size, "validation", need_labels=True), None)
        stepper = Stepper(
            model, method, chosen, source, world, optimizer, augment, precision, compile
        )
    settings = {
        "method": method.name,
        **dataclasses.asdict(method),
        "task": task,
        "members": len(model),
        "epochs": epochs,
        "seed": seed,
        "precision": precision,
        "augmentation": augment is not None,
        "validation": validation is not None,
        "layers": " ".join(type(part).__name__ for part in model[0].modules()),
        **source.description,
        **_optimizer_settings(stepper.optimizer),
    }
    scheduler = schedule(stepper.optimizer, epochs * source.steps) if schedule else None
    settings["schedule"] = type(scheduler).__name__
    if isinstance(scheduler, ReduceLROnPlateau) and validation is None:
        raise InputError("ReduceLROnPlateau needs validation data.")

    loop = _Loop(stepper, source, scheduler, world, settings, None if out is None else Path(out))

    def validate() -> Decomposition:
        options: dict[str, Any] = {"task": task, "batch_size": batch_size, "device": world.device}
        return decompose(score(predict(model, validation, **options)))

    loop.start(overwrite)
    if validation is not None and not loop.history:
        with randomness.seeded(seed, world.device):
            validate()  # a fault in the data should not cost an epoch
    loop.train(None if validation is None else validate, progress and world.rank == 0)
    model.zero_grad()
    return Run(model.eval(), tuple(loop.history), method.name, task)


def _method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    by_name = {kind.name: kind for kind in (getattr(methods, n) for n in methods.__all__)}
    check_choice("method", method, by_name)
    made: Method = by_name[method]()
    return made


def _optimizer_settings(optimizer: Optimizer) -> dict[str, Any]:
    ignored = ("params", "param_names", "fused", "foreach", "capturable")  # they vary by device
    settings: dict[str, Any] = {"optimizer": type(optimizer).__name__}
    for index, group in enumerate(optimizer.param_groups):
        for key, value in group.items():
            if key not in ignored:
                shown = float(value) if isinstance(value, Tensor) else value
                settings[f"{key} of group {index}" if index else key] = shown
    return settings


@dataclasses.dataclass
class _Loop:
    """The epochs of one run. Each reseeds, so a checkpoint needs no random state."""

    stepper: Stepper
    source: Source
    scheduler: LRScheduler | None
    world: distributed.World
    settings: dict[str, Any]
    folder: Path | None
    history: list[Epoch] = dataclasses.field(default_factory=list)

    def start(self, overwrite: bool) -> None:
        """Take up the folder's checkpoint, if there is one."""
        if self.folder is None:
            return
        data = b""
        if self.world.rank == 0:
            make_folder(self.folder)
            data = b"" if overwrite else checkpoints.contents(self.folder)
        if not (data := self.world.from_first(data)):
            return
        state = checkpoints.parse(data, self.folder)
        for key, value in self.settings.items():
            if state["settings"].get(key, value) != value:
                raise self._other_run(key, state["settings"][key], value)
        self.history = restore(self.stepper.ensemble, state, self.folder)

        # Replaying the schedule works for any scheduler, even one whose state holds functions.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*lr_scheduler.step")
            for epoch in self.history:
                for _ in range(epoch.steps):
                    self._after_step()
                self._after_epoch(epoch)
        groups = self.stepper.optimizer.param_groups
        stored = state["optimizer"]["param_groups"]
        if float(stored[0]["lr"]) != self._rate():
            raise self._other_run("the learning rate reached", stored[0]["lr"], self._rate())
        # The groups are as they were; only the choice of kernels may differ on this device.
        kept = [{**own, "params": old["params"]} for own, old in zip(groups, stored, strict=True)]
        self.stepper.optimizer.load_state_dict({**state["optimizer"], "param_groups": kept})
        for parameter, values in self.stepper.optimizer.state.items():
            for key, value in values.items():  # fused kernels need the parameter's own layout
                if isinstance(value, Tensor) and value.ndim and value.shape == parameter.shape:
                    values[key] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)
        if state["scaler"]:
            self.stepper.scaler.load_state_dict(state["scaler"])

    def _other_run(self, key: str, stored: object, given: object) -> InputError:
        return InputError(
            f"{self.folder} holds another run: {key} is {stored!r:.80} there and {given!r:.80} "
            "here. Use another folder, or pass overwrite=True (--overwrite) to replace it."
        )

    def _rate(self) -> float:
        return float(self.stepper.optimizer.param_groups[0]["lr"])

    def _after_step(self) -> None:
        if self.scheduler is not None and not isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step()

    def _after_epoch(self, epoch: Epoch) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(epoch.validation_loss or 0.0)

    def train(self, validate: _Validate, progress: bool) -> None:
        epochs, steps = self.settings["epochs"], self.source.steps
        if len(self.history) == epochs:
            return
        done = sum(epoch.steps for epoch in self.history)
        hidden = None if progress else True  # None: unless on a terminal
        with tqdm(total=epochs * steps, initial=done, unit="step", disable=hidden) as bar:
            for index in range(len(self.history), epochs):
                seed = randomness.derived(
                    self.settings["seed"], randomness.NOISE, index, self.world.rank
                )
                with randomness.seeded(seed, self.world.device):
                    epoch = self._epoch(index, validate, bar)
                self._after_epoch(epoch)
                self.history.append(epoch)
                self._save()
                summary = f"epoch {epoch.epoch}/{epochs}, loss {number(epoch.train_loss)}"
                if validate:
                    summary += f", validation {number(epoch.validation_loss)}"
                bar.set_description(summary, refresh=False)
                if progress and bar.disable:
                    print(summary, file=sys.stderr, flush=True)

    def _epoch(self, index: int, validate: _Validate, bar: "tqdm[Any]") -> Epoch:
        start, rate, ensemble = time.perf_counter(), self._rate(), self.stepper.ensemble
        first = step = sum(epoch.steps for epoch in self.history)
        total, unread = 0.0, []
        for batch in self.source.epoch(index, self.stepper.streams):
            unread.append(self.stepper.step(batch))
            self._after_step()
            bar.update()
            step += 1
            if len(unread) == _STEPS_BETWEEN_LOOKS:
                total, unread = total + self._look_at(unread, step), []
        total += self._look_at(unread, step) if unread else 0.0
        self.world.average_buffers(ensemble)
        for m, member in enumerate(ensemble):
            finite = [parameter.isfinite().all() for parameter in member.parameters()]
            if not torch.stack(finite).all():
                raise self._diverged(f"Member {m}'s weights are not finite after step {step:,}")

        parts = validate() if validate else None
        return Epoch(
            epoch=index + 1,
            steps=step - first,
            train_loss=total / (step - first),
            learning_rate=rate,
            validation_loss=parts.ensemble_loss if parts else None,
            jensen_gap=parts.jensen_gap if parts else None,
            diversity=parts.diversity if parts else None,
            tight_diversity=parts.tight_diversity if parts else None,
            seconds=time.perf_counter() - start,
        )

    def _look_at(self, unread: Sequence[Tensor], last_step: int) -> float:
        """Return the sum of some steps' mean losses, if all are finite."""
        losses = self.world.add_up(torch.stack(list(unread))).cpu().double()
        for row, m in (~losses.isfinite()).nonzero()[:1].tolist():
            step = last_step - len(unread) + row + 1
            raise self._diverged(f"Member {m}'s loss is {losses[row, m]:g} at step {step:,}")
        return float(losses.mean(1).sum())

    def _diverged(self, what: str) -> TrainingDiverged:
        done = len(self.history)
        kept = f" {self.folder} keeps epoch {done}." if self.folder and done else ""
        return TrainingDiverged(
            f"{what}, in epoch {done + 1}.{kept} Look for NaN in the data, or try a lower rate."
        )

    def _save(self) -> None:
        if self.folder is not None and self.world.rank == 0:
            state = {
                "settings": self.settings,
                "history": [epoch.to_dict() for epoch in self.history],
                "weights": self.stepper.ensemble.state_dict(),
                "optimizer": self.stepper.optimizer.state_dict(),
                "scaler": self.stepper.scaler.state_dict(),
            }
            checkpoints.write(self.folder, state)
