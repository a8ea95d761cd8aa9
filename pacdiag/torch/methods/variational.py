"""Mean-field variational inference, on the ELBO, a second-order objective or a PAC-Bayes bound."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from pacdiag._errors import (
    InputError,
    check_choice,
    check_count,
    check_fraction,
    check_not_negative,
)
from pacdiag.bounds.certify import certify
from pacdiag.scoring.score import score
from pacdiag.torch.engine import randomness
from pacdiag.torch.engine.batches import LabelStreams, Streams
from pacdiag.torch.engine.inputs import Inputs, rows_of, split
from pacdiag.torch.engine.masking import Labels, for_all, rescaled
from pacdiag.torch.engine.method import Method, Stepper
from pacdiag.torch.engine.modules import called_with, evaluating, flat, with_weights
from pacdiag.torch.engine.tasks import CLASSIFICATION, Task
from pacdiag.torch.losses import second_order_loss

#: The surrogate of the error rate is the log loss at likelihoods of at least this, scaled to 1.
_LEAST_LIKELIHOOD = 1e-4
_FIRST_SD = math.log1p(math.exp(-3))
_CERTIFIED_BATCH = 50


class _Stepper(Stepper):
    """The network's weights are the posterior's means, and softplus(rho) its deviations."""

    method: "VI"
    prior_sd: float
    _draws_per_step = 1

    def _set_up(self) -> None:
        method, network = self.method, self.ensemble[0]
        self._means = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self._decay = 0.0  # the prior acts through the KL
        if (method.prior_share or method._certifies) and self.source.tensors is None:
            raise InputError(
                "A learned prior or a bound needs the training data as tensors.",
                code="unsuitable_data",
                method=method.name,
            )
        if method._certifies and self.feeder.many_labels:
            raise InputError(
                "The certificate needs one label per example, since the tokens or pixels of an "
                "example are not independent. Use objective='elbo', and certify the members on "
                "held-out data.",
                code="unsuitable_data",
                method=method.name,
            )
        self._split_the_data()
        first_sd = self.prior_sd if method.prior_share else min(self.prior_sd, _FIRST_SD)
        first_rho = first_sd + math.log(-math.expm1(-first_sd))  # the inverse of softplus
        self.extra["rho"] = nn.Parameter(torch.full_like(flat(network), first_rho))
        self._learning_prior = False

    def _split_the_data(self) -> None:
        """Set the rows and epochs that learn the prior, if any, apart from the posterior's."""
        share, n = self.method.prior_share, self.source.n_examples
        rng = np.random.default_rng(randomness.derived(self.plan.seed, randomness.DRAWS, 0))
        rows = torch.from_numpy(rng.permutation(n))
        self._prior_rows, self._rows = rows.tensor_split([round(share * n)])
        self._prior_epochs = self.plan.epochs // 2 if share else 0
        if share and 0 in (self._prior_epochs, len(self._prior_rows), len(self._rows)):
            raise InputError(
                "A learned prior needs two epochs, and examples on both sides.",
                code="run_too_short",
                method=self.method.name,
                option="prior_share",
            )
        if self.method._certifies and not len(self._labelled_rows()):
            raise InputError(
                "Every example that the prior leaves for the certificate has the ignore_label.",
                code="all_ignored",
                option="prior_share",
            )

    def _labelled_rows(self) -> Tensor:
        """Return the posterior's rows whose label counts, where each example has one label."""
        assert self.source.tensors is not None
        return self._rows[self.task.counts(self.source.tensors[1]).cpu()[self._rows]]

    def epoch(self, index: int) -> Iterator[Tensor]:
        self._learning_prior = index < self._prior_epochs
        if self.method.prior_share:
            self.source.only_rows = self._prior_rows if self._learning_prior else self._rows
        before = {name: buffer.clone() for name, buffer in self.ensemble[0].named_buffers()}
        yield from super().epoch(index)
        if self.method._certifies and not self._learning_prior:
            self._check_unchanged(before)

    def _check_unchanged(self, buffers: dict[str, Tensor]) -> None:
        for name, buffer in self.ensemble[0].named_buffers():
            if name not in buffers or not torch.equal(buffer, buffers[name]):
                raise InputError(
                    f"The buffer {name!r} is learned from the data, as BatchNorm's are, and is "
                    "not in the KL. So this network has no certificate.",
                    code="unsuitable_network",
                    method=self.method.name,
                    buffer=name,
                )

    def after_epoch(self, epoch: int) -> None:
        if epoch == self._prior_epochs:
            self.state["centre"] = flat(self.ensemble[0])

    def _sd(self) -> Tensor:
        sd: Tensor = nn.functional.softplus(self.extra["rho"])
        return sd

    def _kl(self, dtype: torch.dtype | None = None) -> Tensor:
        means = torch.cat([mean.flatten() for mean in self._means.values()])
        offsets, sd = means - self.state.get("centre", 0), self._sd()
        if dtype is not None:
            offsets, sd = offsets.cpu().to(dtype), sd.cpu().to(dtype)
        ratios = sd / self.prior_sd
        squares: Tensor = (offsets / self.prior_sd).square() + ratios.square()
        return ((squares - 1) / 2 - ratios.log()).sum()

    def _sampled(self, inputs: Inputs, sd: Tensor) -> Tensor:
        """Return the outputs of one fresh draw of the weights."""
        sizes = [mean.numel() for mean in self._means.values()]
        pairs = zip(self._means.items(), (sd * torch.randn_like(sd)).split(sizes), strict=True)
        weights = {name: mean + noise.view(mean.shape) for (name, mean), noise in pairs}
        return called_with(self.ensemble[0], weights, inputs)

    def _gradients(self, inputs: Streams, labels: LabelStreams, share: float) -> Tensor:
        sd = self._sd().detach() if self._learning_prior else self._sd()

        def run_draws(batch: Inputs) -> Tensor:
            return torch.stack([self._sampled(batch, sd) for _ in range(self._draws_per_step)])

        losses = self._backward(run_draws, inputs[0], for_all(labels[0]), share)
        return losses.mean(0, keepdim=True)

    def _data_loss(self, terms: Tensor, losses: Tensor, labels: Labels) -> Tensor:
        return losses.mean()

    def _objective(self, terms: Tensor, losses: Tensor, labels: Labels) -> Tensor:
        method, n = self.method, len(self._rows) * self.feeder.labels_per_example
        if self._learning_prior:
            return self._data_loss(terms, losses, labels)
        if not method._certifies:
            return self._data_loss(terms, losses, labels) + self._kl() / n
        least = math.log(_LEAST_LIKELIHOOD)
        risk = rescaled(terms.clamp(min=least).mean(), labels) / least
        cost = (self._kl() + math.log(2 * math.sqrt(n) / method.delta)) / (2 * n)
        return ((risk + cost).sqrt() + cost.sqrt()).square()

    def finish(self) -> list[nn.Module]:
        network = self.ensemble[0]
        with evaluating(network):
            self.diagnostics["kl"] = max(float(self._kl(torch.float64)), 0.0)
            if self.method._certifies:
                self._certify()
            means, sd = flat(network), self._sd()
        return [
            self._refreshed(with_weights(network, means + sd * torch.randn_like(sd)))
            for _ in range(self.plan.members)
        ]

    def _certify(self) -> None:
        """Score the examples that the prior never saw, in equal batches with a new draw each."""
        assert self.source.tensors is not None
        rows, sd = self._labelled_rows(), self._sd()
        size = min(_CERTIFIED_BATCH, len(rows))
        rows = rows[: len(rows) // size * size]
        inputs, labels = rows_of(self.source.tensors, rows.to(self.source.tensors[1].device))
        batches = split(inputs, size)
        passes, votes = math.ceil(self.method.draws / len(batches)), []
        for _ in range(passes):
            outputs = torch.cat([self._sampled(self.feeder.moved(batch), sd) for batch in batches])
            outputs = outputs.view(len(rows), -1)
            is_log_odds = outputs.shape[1] == 1
            predicted = outputs[:, 0] > 0 if is_log_odds else outputs.argmax(1)
            votes.append(predicted.cpu())
        self.certificate = certify(
            score(votes=votes, labels=labels),
            kl=self.diagnostics["kl"],
            draws=passes * len(batches),
            delta=self.method.delta,
        )


class _PairStepper(_Stepper):
    """Takes the second-order loss of two draws in place of one draw's loss."""

    method: "SecondOrderVI"
    _draws_per_step = 2

    def _data_loss(self, terms: Tensor, losses: Tensor, labels: Labels) -> Tensor:
        weight = 2 * self.method.diversity_weight  # a pair's variance is half the posterior's
        loss = second_order_loss(
            log_likelihoods=terms, tight=self.method.tight, diversity_weight=weight
        )
        return rescaled(loss, labels)


@dataclass(frozen=True, kw_only=True)
class VI(Method):
    """``"vi"``: draws from independent Gaussians over the weights. ``diagnostics`` has the KL.

    With a ``prior_share``, that share of the data and the first half of the epochs learn the
    prior's mean, and the posterior sees only the rest; ``prior_sd`` is then 0.03 by default.

    ``objective="bound"`` minimises a PAC-Bayes bound in place of the ELBO, and gives the run a
    ``certificate`` for the error rate of a fresh draw, from about ``draws`` of them. It holds with
    probability 1 - ``delta`` if the factory, with any pretrained weights, and all settings were
    chosen without this data. It needs one label per example.
    """

    name = "vi"
    _stepper: ClassVar[type[Stepper]] = _Stepper
    _bayesian = True
    _distributable = False

    objective: str = "elbo"
    prior_share: float = 0.0
    delta: float = 0.05
    draws: int = 20_000

    def __post_init__(self) -> None:
        check_choice("objective", self.objective, ("elbo", "bound"))
        if self.prior_share:
            check_fraction("prior_share", self.prior_share)
        check_fraction("delta", self.delta)
        check_count("draws", self.draws)

    def _networks(self, members: int) -> int:
        return 1

    @property
    def _certifies(self) -> bool:
        return self.objective == "bound"

    def _check_task(self, task: Task) -> None:
        if self._certifies:
            check_choice("task", task.name, [CLASSIFICATION.name], when="With objective='bound', ")

    def _needs_factory(self) -> bool:
        return self._certifies

    def _prior_sd(self) -> float:
        return 0.03 if self.prior_share else 1.0


@dataclass(frozen=True, kw_only=True)
class SecondOrderVI(VI):
    """``"second-order-vi"``: the same, with the second-order loss of two draws a step (PAC2)."""

    name = "second-order-vi"
    _stepper = _PairStepper

    tight: bool = True
    diversity_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("objective", self.objective, ("elbo",))
        check_not_negative("diversity_weight", self.diversity_weight)
