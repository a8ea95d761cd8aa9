"""Training steps that are replayed from a CUDA graph, for as long as they match ordinary ones.

A graph repeats a step's kernels without its Python code. That saves most of the time of a small
network, and is wrong if the Python code would have done something else this time. So a step is
captured only if it leaves the host's state alone, and is compared with an ordinary step at its
first replay and at ever longer intervals afterwards.
"""

import logging
import random
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, treespec_pprint

from pacdiag._errors import InputError, warn
from pacdiag.torch.engine import optimizers
from pacdiag.torch.engine.batches import Batch
from pacdiag.torch.engine.capturing import Recorder
from pacdiag.torch.engine.ensemble import Ensemble
from pacdiag.torch.engine.running import Runner

#: Ordinary steps come first, to make the optimiser's state, choose kernels and compile.
_STEPS_BEFORE_CAPTURE = 3
#: Each shape of batch needs a graph of its own. Batches of further shapes take ordinary steps.
_MOST_GRAPHS = 8
#: The replays that are checked are number 1, 4, 16 and so on.
_CHECK_SPACING = 4


class Steps(Protocol):
    """What is needed of a `Stepper`."""

    ensemble: Ensemble
    runner: Runner
    parameters: list[nn.Parameter]
    optimizer: Optimizer
    scaler: torch.amp.GradScaler

    def update(self, batch: Batch) -> Tensor: ...
    def differentiate(self, batch: Batch) -> Tensor: ...
    def apply_gradients(self) -> None: ...


@dataclass
class _Graph:
    """One captured step, and the memory that it reads and writes."""

    launch: Callable[[], None]
    inputs: list[Tensor]
    losses: Tensor
    gradients: list[Tensor | None]
    replays: int = 0
    next_check: int = 1


class _Outcome(NamedTuple):
    """What a step did, as one vector for each part."""

    losses: Tensor
    gradients: Tensor
    movement: Tensor  # of the weights


#: Relative to the length of each vector. Some of cuDNN's gradients vary from call to call, and Adam
#: turns a gradient that is only such noise into a movement of full size.
_TOLERANCES = (1e-3, 0.05, 0.5)


class Replayer:
    """Takes a stepper's steps, from a graph where it can.

    The graph includes the optimiser if that is a fused one of which only the rate changes. Any
    other optimiser is stepped as usual after each replay. If graphs are ``required``, a step that
    cannot be captured raises `InputError`. Otherwise the reason is logged, and training goes on.
    """

    def __init__(self, steps: Steps, device: torch.device, *, required: bool) -> None:
        # The stepper holds this object, and a cycle would keep the graphs' memory after the run.
        self._steps: Steps = weakref.proxy(steps)
        self._device, self._required = device, required
        self._rates = optimizers.DeviceRates(steps.optimizer, device)
        self._whole = optimizers.can_be_captured(steps.optimizer)
        self._seen: Counter[Hashable] = Counter()
        self._captured_addresses: list[int] = []
        self._given_up = False
        self._forget_graphs()

    def start_epoch(self) -> None:
        """Capture again if the weights have moved in memory, as validation makes an RNN's do."""
        if self._graphs and self._addresses() != self._captured_addresses:
            self._forget_graphs()

    def step(self, batch: Batch) -> Tensor:
        """Do what `Stepper.update` does."""
        if self._given_up:
            return self._steps.update(batch)
        if self._whole and self._graphs and not self._rates.refresh():
            self._whole = False  # a schedule changes more than the rate
            self._forget_graphs()
        shapes = _shapes(batch)
        graph = self._graphs.get(shapes) or self._new_graph(batch, shapes)
        if graph is None:
            return self._ordinary_step(batch, shapes)
        graph.replays += 1
        if graph.replays == graph.next_check:
            graph.next_check *= _CHECK_SPACING
            losses = self._checked_step(graph, batch)
        else:
            losses = self._replay(graph, batch)
        if not self._whole:
            self._steps.apply_gradients()
        return losses

    def _work(self, batch: Batch) -> Tensor:
        """Run the part of a step that a graph holds."""
        return self._steps.update(batch) if self._whole else self._steps.differentiate(batch)

    def _ordinary_step(self, batch: Batch, shapes: Hashable) -> Tensor:
        """Update the networks. The step before a capture is watched for effects on the host."""
        self._seen[shapes] += 1
        if self._given_up or self._seen[shapes] != _STEPS_BEFORE_CAPTURE:
            return self._steps.update(batch)
        ensemble = self._steps.ensemble
        generators, attributes = _host_generators(), _attributes(ensemble)
        losses = self._steps.update(batch)
        if _host_generators() != generators:
            self._give_up("the network or the augmentation draws random numbers on the host")
        elif list(map(id, _attributes(ensemble))) != list(map(id, attributes)):
            self._give_up("the network changes its attributes as it runs")
        elif _has_hooks(ensemble):
            self._give_up("the network has hooks, which a graph would not call")
        return losses

    def _new_graph(self, batch: Batch, shapes: Hashable) -> _Graph | None:
        """Capture a step on batches like this one, if it is time to. No weight changes."""
        if self._seen[shapes] < _STEPS_BEFORE_CAPTURE or len(self._graphs) == _MOST_GRAPHS:
            return None
        steps, tensors = self._steps, self._changing_tensors()
        # A check holds a copy of these tensors, and both steps' gradients and movements.
        if self._recorder.spare_bytes() < 6 * sum(tensor.nbytes for tensor in tensors):
            self._give_up("the device has too little memory for a graph beside an ordinary step")
            return None
        static, losses = tree_map_only(Tensor, Tensor.clone, batch), []
        try:
            with ExitStack() as stack:
                stack.enter_context(self._undone())
                stack.enter_context(steps.runner.side_by_side())
                if self._whole:
                    stack.enter_context(self._rates.in_use())
                launch = self._recorder.record(lambda: losses.append(self._work(static)))
        except Exception as error:  # whatever is the fault of the step, an ordinary one will raise
            first_line = str(error).partition("\n")[0]
            self._give_up(f"capturing it failed ({first_line.rstrip('.')})")
            return None
        gradients = [parameter.grad for parameter in steps.parameters]
        self._graphs[shapes] = _Graph(launch, _tensors(static), losses[0], gradients)
        self._captured_addresses = self._addresses()
        return self._graphs[shapes]

    def _replay(self, graph: _Graph, batch: Batch) -> Tensor:
        for static, tensor in zip(graph.inputs, _tensors(batch), strict=True):
            static.copy_(tensor)
        graph.launch()
        if not self._whole:
            for parameter, gradient in zip(self._steps.parameters, graph.gradients, strict=True):
                parameter.grad = gradient
        return graph.losses.clone()

    def _checked_step(self, graph: _Graph, batch: Batch) -> Tensor:
        """Replay the graph, undo that, and take the ordinary step that it should equal."""
        parameters = self._steps.parameters
        start = _vector(parameters)
        with self._undone():
            losses = self._replay(graph, batch)
            replayed = _Outcome(losses, _vector(graph.gradients), _vector(parameters) - start)
        losses = self._work(batch)
        gradients = _vector([parameter.grad for parameter in parameters])
        ordinary = _Outcome(losses, gradients, _vector(parameters) - start)
        if not all(map(_agree, replayed, ordinary, _TOLERANCES)):
            self._give_up("a replayed step differs from an ordinary one")
            if graph.replays > 1:
                last_match = graph.replays // _CHECK_SPACING
                warn(
                    f"Replay {graph.replays:,} of a CUDA graph differs from an ordinary step, "
                    f"though replay {last_match:,} did not. The steps between them may have missed "
                    "a change in your Python code's state. Training goes on without graphs; pass "
                    "cuda_graphs=False (--no-cuda-graphs) to do without them from the start.",
                    RuntimeWarning,
                )
        return losses

    def _changing_tensors(self) -> list[Tensor]:
        """List what a graph updates in place, other than gradients."""
        steps = self._steps
        tensors = [*steps.parameters, *steps.ensemble.buffers()]
        if self._whole:
            tensors += _tensors(list(steps.optimizer.state.values()))
        return tensors

    def _addresses(self) -> list[int]:
        tensors = [*self._steps.ensemble.parameters(), *self._changing_tensors()]
        return [tensor.data_ptr() for tensor in tensors if tensor.layout == torch.strided]

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """Afterwards put back, in place, all that a step changes, the random state included."""
        tensors, scaler = self._changing_tensors(), self._steps.scaler
        copies, scale = [tensor.detach().clone() for tensor in tensors], scaler.state_dict()
        try:
            with _forked_generator(self._device):
                yield
        finally:
            with torch.no_grad():
                for tensor, saved in zip(tensors, copies, strict=True):
                    tensor.copy_(saved)
            if scale:
                scaler.load_state_dict(scale)
                scaler._per_optimizer_states.clear()  # a failed capture may stop between its stages

    def _forget_graphs(self) -> None:
        self._graphs: dict[Hashable, _Graph] = {}
        self._recorder = Recorder(self._device)

    def _give_up(self, reason: str) -> None:
        if self._required:
            raise no_graphs(reason)
        logging.getLogger("pacdiag").info("Training without CUDA graphs, as %s.", reason)
        self._given_up = True
        self._forget_graphs()


def no_graphs(reason: str) -> InputError:
    """Return the error for ``cuda_graphs=True`` where it cannot be honoured."""
    return InputError(
        f"The step cannot be replayed from a CUDA graph, as {reason}. Leave cuda_graphs out.",
        code="not_capturable",
        option="cuda_graphs",
    )


def _forked_generator(device: torch.device) -> AbstractContextManager[None]:
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _shapes(batch: Batch) -> Hashable:
    """Return all of a batch that a graph holds fixed."""
    leaves, layout = tree_flatten(batch)
    parts = ((leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves)
    return treespec_pprint(layout), *parts


def _vector(tensors: Sequence[Tensor | None]) -> Tensor:
    return torch.cat([t.detach().to_dense().flatten().float() for t in tensors if t is not None])


def _agree(replayed: Tensor, ordinary: Tensor, tolerance: float) -> bool:
    if not ordinary.isfinite().all():  # an overflow, which the scaler or the loop will deal with
        return True
    if replayed.shape != ordinary.shape:
        return False
    return bool((replayed - ordinary).norm() <= tolerance * ordinary.norm())


def _host_generators() -> object:
    """Return the state of the global generators of Python, NumPy and torch on the CPU."""
    of_numpy = tree_leaves(np.random.get_state(legacy=False))  # noqa: NPY002
    listed = [np.asarray(part).tolist() for part in of_numpy]
    return random.getstate(), listed, torch.get_rng_state().tolist()


def _attributes(ensemble: Ensemble) -> list[object]:
    """List every object that the modules hold, down to the items of their lists and dicts."""
    return tree_leaves([vars(module) for module in ensemble.modules()])


def _has_hooks(ensemble: Ensemble) -> bool:
    tables: list[object] = [nn.modules.module._has_any_global_hook()]
    for module in ensemble.modules():
        tables += [module._forward_hooks, module._forward_pre_hooks]
        tables += [module._backward_hooks, module._backward_pre_hooks]
    for parameter in ensemble.parameters():
        tables += [parameter._backward_hooks, parameter._post_accumulate_grad_hooks]
    return any(tables)
