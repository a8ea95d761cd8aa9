"""The first half of a step: getting a batch from the source to the device, with checked labels.

All that a step asks of the host happens here, so that `Stepper.update` needs only the device.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import cast

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError
from pacdiag.torch.engine import devices
from pacdiag.torch.engine.batches import Batch, Source
from pacdiag.torch.engine.distributed import World
from pacdiag.torch.engine.inputs import Inputs, Nested, each
from pacdiag.torch.engine.label_watch import LabelWatch
from pacdiag.torch.engine.masking import Labels, Masked
from pacdiag.torch.engine.modules import evaluating, float_type, tried_output
from pacdiag.torch.engine.tasks import Task, checked_labels, warn_if_unshifted


class Feeder:
    """Puts a source's batches on the device, with their floats in the networks' type.

    A batch's loss is a mean over its labels that count. If ``unbiased``, their sum is divided by
    the number that such a batch has on average instead. A posterior needs that, since otherwise a
    label would weigh more in a batch that has few.
    """

    #: The shape of a network's output for one example, classes last, once `rehearse` has seen it.
    _output_shape: torch.Size
    #: True if an example has several labels, as of its tokens or pixels.
    many_labels: bool
    _watch: LabelWatch

    def __init__(
        self, source: Source, task: Task, network: nn.Module, world: World, *, unbiased: bool
    ) -> None:
        self._source, self._task, self._network = source, task, network
        self._world, self._unbiased = world, unbiased
        self._device, self._dtype = world.device, float_type(network)

    def moved(self, values: Nested) -> Nested:
        return each(lambda tensor: devices.moved(tensor, self._device, self._dtype), values)

    def rehearse(self, inputs: Inputs, labels: Tensor) -> None:
        """Run one batch, whose inputs are on the device, and refuse data that does not fit.

        Data that is held in memory has all its labels checked now, and moves to the device if it
        fits there.
        """
        with evaluating(self._network):
            outputs = self._task.classes_last(tried_output(self._network, inputs)[None])
        self._output_shape = outputs.shape[2:]
        self._watch = LabelWatch(self._task, self._output_shape)
        if outputs.ndim > 3:  # a wrong class axis must not be reported as a label out of range
            blank = torch.zeros_like(self._laid_out(labels), dtype=torch.long)
            self._task.compare(outputs, self.moved(blank)[None])
        warn_if_unshifted(inputs, labels, self._task)
        labels = self.moved(self._checked(labels))
        self._task.compare(outputs, labels.where(self._task.counts(labels), 0)[None])
        self.many_labels = labels.ndim > 1
        if self._source.tensors is not None:
            all_labels = self._checked(self._source.tensors[1])
            if not self._task.counts(all_labels).any():
                raise self._all_ignored()
            self._source.keep_on(self._device, all_labels, self._dtype)

    @cached_property
    def labels_per_example(self) -> float:
        """How many labels count in an example, on average. It may take a pass over the data."""
        if self._task.ignore_label is None and not self.many_labels:
            return 1
        n_labels = n_examples = 0
        for labels in self._source.label_batches():
            marked = labels if self._source.tensors is not None else self._checked(labels)
            n_labels += int(self._task.counts(marked).sum())
            n_examples += len(labels)
        totals = self._world.add_up(torch.tensor([n_labels, n_examples], device=self._device))
        n_labels, n_examples = map(int, totals.tolist())
        if n_labels == 0:
            raise self._all_ignored()
        return n_labels / n_examples

    @property
    def n_labels(self) -> int:
        """How many labels count in the training data. A likelihood is a product over them."""
        return round(self._source.n_examples * self.labels_per_example)

    def feed(self, batch: Batch) -> Batch:
        """Return the batch on the device. A bad label on the host raises `InputError`.

        One that is on a GPU already is left to `check_labels`, so that no step waits for the GPU.
        """
        inputs, labels, share = batch
        if self._source.tensors is None:  # otherwise `rehearse` has checked them all
            labels = [self._admitted(cast(Tensor, stream)) for stream in labels]
        inputs, labels = self.moved(inputs), self.moved(labels)
        if self._task.ignore_label is not None or (self._unbiased and self.many_labels):
            labels = [self._masked(cast(Tensor, stream), share) for stream in labels]
        return Batch(inputs, labels, share)

    def one_pass(self) -> Iterator[tuple[Inputs, Labels]]:
        """Yield the training data once, in batches on the device and without augmentation."""
        for batch in map(self.feed, self._source.epoch(0, 1)):
            yield batch.inputs[0], batch.labels[0]
        self.check_labels()

    def check_labels(self) -> None:
        """Raise `InputError` if `feed` has let a bad label through. Call it before saving."""
        self._watch.check()

    def _masked(self, marked: Tensor, share: float) -> Masked:
        counts = self._task.counts(marked)
        dtype = torch.promote_types(self._dtype, torch.float32)
        if self._unbiased:
            expected = len(marked) * self.labels_per_example
            scale = marked.new_full((), marked.numel() / expected, dtype=dtype)
        else:
            # The step weighs this process by its share of the examples, and it has another share
            # of the labels.
            total = self._world.add_up(counts.sum()).clamp(min=1)
            scale = marked.numel() / share / total.to(dtype)
        return Masked(marked.where(counts, 0), counts, scale)

    def _admitted(self, labels: Tensor) -> Tensor:
        if labels.is_cpu:
            return self._checked(labels)
        return self._watch.admitted(self._laid_out(labels))

    def _checked(self, labels: Tensor) -> Tensor:
        return checked_labels(self._laid_out(labels), self._task, self._output_shape)

    def _laid_out(self, labels: Tensor) -> Tensor:
        return self._task.labels_like(labels, 1 + len(self._output_shape))

    def _all_ignored(self) -> InputError:
        return InputError(
            f"Every label of train is {self._task.ignore_label}, the ignore_label.",
            code="all_ignored",
            option="train",
        )
