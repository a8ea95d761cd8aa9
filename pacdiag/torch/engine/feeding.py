"""The first half of a step: getting a batch from the source to the device, with checked labels.

All that a step asks of the host happens here, so that `Stepper.update` needs only the device.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError
from pacdiag.torch.engine import devices
from pacdiag.torch.engine.batches import Batch, Source
from pacdiag.torch.engine.label_watch import LabelWatch
from pacdiag.torch.engine.modules import evaluating, float_type, output_of
from pacdiag.torch.engine.tasks import Task, checked_labels


class Feeder:
    """Puts a source's batches on the device, with their floats in the networks' type."""

    #: The shape of a network's output for one example, once `rehearse` has seen it.
    _output_shape: torch.Size
    _watch: LabelWatch

    def __init__(self, source: Source, task: Task, network: nn.Module, device: torch.device):
        self._source, self._task, self._network = source, task, network
        self._device, self._dtype = device, float_type(network)

    def moved(self, values: Tensor) -> Tensor:
        return devices.moved(values, self._device, self._dtype)

    def rehearse(self, inputs: Tensor, labels: Tensor) -> None:
        """Run one batch, whose inputs are on the device, and refuse data that does not fit.

        Data that is held in memory has all its labels checked now, and moves to the device if it
        fits there.
        """
        try:
            with evaluating(self._network):
                output = output_of(self._network, inputs)
        except (RuntimeError, IndexError) as error:
            raise InputError(
                f"The network cannot take a batch of shape {tuple(inputs.shape)} and type "
                f"{inputs.dtype}: {error}",
                code="network_rejects_batch",
                shape=tuple(inputs.shape),
            ) from error
        self._output_shape = output.shape[1:]
        self._watch = LabelWatch(self._task, self._output_shape)
        self._task.terms(output[None], self.moved(self._checked(labels))[None])
        if self._source.tensors is not None:
            all_labels = self._checked(self._source.tensors[1])
            self._source.keep_on(self._device, all_labels, self._dtype)

    def feed(self, batch: Batch) -> Batch:
        """Return the batch on the device. A bad label on the host raises `InputError`.

        One that is on a GPU already is left to `check_labels`, so that no step waits for the GPU.
        """
        inputs, labels, share = batch
        if isinstance(inputs, Tensor) and isinstance(labels, Tensor):
            return Batch(self.moved(inputs), self.moved(labels), share)  # checked by `rehearse`
        return Batch(
            [self.moved(stream) for stream in inputs],
            [self.moved(self._admitted(stream)) for stream in labels],
            share,
        )

    def one_pass(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the training data once, in batches on the device and without augmentation."""
        for batch in map(self.feed, self._source.epoch(0, 1)):
            yield batch.inputs[0], batch.labels[0]
        self.check_labels()

    def check_labels(self) -> None:
        """Raise `InputError` if `feed` has let a bad label through. Call it before saving."""
        self._watch.check()

    def _admitted(self, labels: Tensor) -> Tensor:
        return self._checked(labels) if labels.is_cpu else self._watch.admitted(labels)

    def _checked(self, labels: Tensor) -> Tensor:
        return checked_labels(labels, self._task, self._output_shape)
