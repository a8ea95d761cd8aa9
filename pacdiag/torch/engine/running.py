"""How a step calls the networks: compiled or not, and one after another or side by side."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError
from pacdiag.torch.engine.ensemble import Ensemble
from pacdiag.torch.engine.inputs import Inputs
from pacdiag.torch.engine.modules import output_of

#: The whole step is captured where that is safe, so torch's graphs of its parts are left out.
_WITHOUT_GRAPHS = {"reduce-overhead": "default", "max-autotune": "max-autotune-no-cudagraphs"}
_MOST_STREAMS = 8


class Runner:
    """Runs an ensemble's networks. Every result has the shape [members, batch, ...]."""

    def __init__(self, ensemble: Ensemble, device: torch.device) -> None:
        self._ensemble, self._device = ensemble, device
        self._compiled: Callable[..., Tensor] | None = None
        self._streams: list[torch.cuda.Stream] = []
        self._batch_sizes: list[int] = []  # the usual one, and that of an epoch's last batch
        self._ragged = False

    def compile(self, option: bool | str, *, fixed_shapes: bool) -> None:
        """Use `torch.compile` from now on. Members that loop share one compiled network."""
        mode = _WITHOUT_GRAPHS.get(option, option) if isinstance(option, str) else None
        function: Callable[..., Tensor] = self._ensemble if self._ensemble.vectorize else output_of
        try:
            self._compiled = torch.compile(
                function, mode=mode, dynamic=False if fixed_shapes else None
            )
        except RuntimeError as error:
            raise InputError(
                f"compile={option!r} cannot be used: {error}", code="bad_option", option="compile"
            ) from None

    def expect(self, batch_size: int) -> None:
        """Note the next batch's size. The second size to occur is not worth compiling again for."""
        if batch_size not in self._batch_sizes and len(self._batch_sizes) < 2:
            self._batch_sizes.append(batch_size)
        self._ragged = batch_size in self._batch_sizes[1:]

    def __call__(self, inputs: Inputs, *, per_member: bool = False) -> Tensor:
        """Run all networks on one batch or, if they are vectorised, each on its row of batches."""
        ensemble = self._ensemble
        if ensemble.vectorize and self._compiled and not self._ragged:
            return self._compiled(inputs, per_member=per_member)
        if not ensemble.vectorize and (self._compiled or self._streams):
            return torch.cat(self.map(lambda network: self.one(network, inputs), ensemble))
        outputs: Tensor = ensemble(inputs, per_member=per_member)
        return outputs

    def one(self, network: nn.Module, inputs: Inputs) -> Tensor:
        """Run one network, as if it were the only member."""
        if self._compiled and not self._ragged and not self._ensemble.vectorize:
            return self._compiled(network, inputs)[None]
        return output_of(network, inputs)[None]

    def map(self, work: Callable[..., Tensor], *arguments: Iterable[Any]) -> list[Tensor]:
        """Call ``work`` once for each member, as the built-in ``map`` would."""
        calls = list(zip(*arguments, strict=True))
        if not self._streams:
            return [work(*call) for call in calls]
        main, results = torch.cuda.current_stream(self._device), []
        for stream in self._streams:
            stream.wait_stream(main)
        try:
            for call, stream in zip(calls, cycle(self._streams)):
                with torch.cuda.stream(stream):
                    results.append(work(*call))
        finally:
            for stream in self._streams:
                main.wait_stream(stream)
        return results

    @contextmanager
    def side_by_side(self) -> Iterator[None]:
        """Give the members that loop CUDA streams of their own.

        One small network's kernels leave most of a card idle. In a graph, the streams become
        branches that run at the same time. Each needs its own memory for activations.
        """
        if self._device.type == "cuda" and len(self._ensemble) > 1:
            count = min(len(self._ensemble), _MOST_STREAMS)
            self._streams = [torch.cuda.Stream(self._device) for _ in range(count)]
        try:
            yield
        finally:
            self._streams = []
