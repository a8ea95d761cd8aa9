"""Mean-field variational inference, on the ELBO, a second-order objective or a PAC-Bayes bound."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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
from pacdiag.torch.engine.method import Method
from pacdiag.torch.engine.modules import called_with, evaluating, flat, with_weights
from pacdiag.torch.engine.stepping import Stepper
from pacdiag.torch.losses import second_order_loss

#: The surrogate of the error rate is the log loss at likelihoods of at least this, scaled to 1.
_LEAST_LIKELIHOOD = 1e-4
_FIRST_SD = math.log1p(math.exp(-3))
_CERTIFIED_BATCH = 50


class _Stepper(Stepper):
    """The network's weights are the posterior's means, and softplus(rho) its deviations."""

    method: "VI"

    def _set_up(self) -> None:
        assert self.prior_sd is not None
        method, network = self.method, self.ensemble[0]
        self._named = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self._decay = 0.0  # the prior acts through the KL
        if (method.prior_share or method.objective == "bound") and self.source.tensors is None:
            raise InputError("A learned prior or a bound needs the training data as tensors.")
        if method.objective == "bound":
            check_choice("With objective='bound', task", self.task.name, ("classification",))
        order = np.random.default_rng(randomness.derived(self.plan.seed, randomness.DRAWS, 0))
        rows = torch.from_numpy(order.permutation(self.n))
        self._prior_rows, self._rows = rows.tensor_split([round(method.prior_share * self.n)])
        self._prior_epochs = self.plan.epochs // 2 if method.prior_share else 0
        if method.prior_share and not (
            self._prior_epochs and len(self._prior_rows) and len(self._rows)
        ):
            raise InputError("A learned prior needs two epochs, and examples on both sides.")
        first = self.prior_sd if method.prior_share else min(self.prior_sd, _FIRST_SD)
        self.extra["rho"] = nn.Parameter(
            torch.full_like(flat(network), first + math.log(-math.expm1(-first)))
        )
        self._learning_prior = False

    def epoch(self, index: int) -> Iterator[Tensor]:
        self._learning_prior = index < self._prior_epochs
        if self.method.prior_share:
            self.source.only = self._prior_rows if self._learning_prior else self._rows
        before = {name: buffer.clone() for name, buffer in self.ensemble[0].named_buffers()}
        yield from super().epoch(index)
        if self.method.objective == "bound" and not self._learning_prior:
            for name, buffer in self.ensemble[0].named_buffers():
                if name not in before or not torch.equal(buffer, before[name]):
                    raise InputError(
                        f"The buffer {name!r} is learned from the data, as BatchNorm's are, and is "
                        "not in the KL. So this network has no certificate."
                    )

    def after_epoch(self, epoch: int) -> None:
        if epoch == self._prior_epochs:
            self.state["centre"] = flat(self.ensemble[0])

    def _sd(self) -> Tensor:
        sd: Tensor = nn.functional.softplus(self.extra["rho"])
        return sd

    def _kl(self, dtype: torch.dtype | None = None) -> Tensor:
        assert self.prior_sd is not None
        means = torch.cat([mean.flatten() for mean in self._named.values()])
        offsets, sd = means - self.state.get("centre", 0), self._sd()
        if dtype is not None:
            offsets, sd = offsets.cpu().to(dtype), sd.cpu().to(dtype)
        ratios = sd / self.prior_sd
        squares: Tensor = (offsets / self.prior_sd).square() + ratios.square()
        return ((squares - 1) / 2 - ratios.log()).sum()

    def _sampled(self, inputs: Tensor, sd: Tensor) -> Tensor:
        noise = (sd * torch.randn_like(sd)).split([mean.numel() for mean in self._named.values()])
        pairs = zip(self._named.items(), noise, strict=True)
        weights = {name: mean + own.view(mean.shape) for (name, mean), own in pairs}
        return called_with(self.ensemble[0], weights, inputs)

    def _gradients(
        self, inputs: Sequence[Tensor], labels: Sequence[Tensor], share: float
    ) -> Tensor:
        sd = self._sd().detach() if self._learning_prior else self._sd()
        draws = 2 if isinstance(self.method, SecondOrderVI) else 1
        losses = self._backward(
            lambda x: torch.stack([self._sampled(x, sd) for _ in range(draws)]),
            inputs[0],
            labels[0][None],
            share,
        )
        return losses.mean(0, keepdim=True)

    def _objective(self, terms: Tensor, losses: Tensor) -> Tensor:
        method, n = self.method, len(self._rows)
        loss = losses.mean()
        if isinstance(method, SecondOrderVI):  # a pair's variance is half the posterior's
            options = {"tight": method.tight, "diversity_weight": 2 * method.diversity_weight}
            loss = second_order_loss(log_likelihoods=terms, **options)  # type: ignore[arg-type]
        if self._learning_prior:
            return loss
        if method.objective == "elbo":
            return loss + self._kl() / n
        risk = terms.clamp(min=math.log(_LEAST_LIKELIHOOD)).mean() / math.log(_LEAST_LIKELIHOOD)
        cost = (self._kl() + math.log(2 * math.sqrt(n) / method.delta)) / (2 * n)
        return ((risk + cost).sqrt() + cost.sqrt()).square()

    def finish(self) -> list[nn.Module]:
        network = self.ensemble[0]
        with evaluating(network):
            self.diagnostics["kl"] = max(float(self._kl(torch.float64)), 0.0)
            if self.method.objective == "bound":
                self._certify()
            means, sd = flat(network), self._sd()
        return [
            self._refreshed(with_weights(network, means + sd * torch.randn_like(sd)))
            for _ in range(self.plan.members)
        ]

    def _certify(self) -> None:
        """Score the examples that the prior never saw, in equal batches with a new draw each."""
        assert self.source.tensors is not None
        size, sd = min(_CERTIFIED_BATCH, len(self._rows)), self._sd()
        rows = self._rows[: len(self._rows) // size * size]
        inputs, labels = (part[rows.to(part.device)] for part in self.source.tensors)
        batches = inputs.split(size)
        passes, votes = math.ceil(self.method.draws / len(batches)), []
        for _ in range(passes):
            outputs = torch.cat([self._sampled(batch.to(sd.device), sd) for batch in batches])
            outputs = outputs.view(len(rows), -1)
            votes.append((outputs.argmax(1) if outputs.shape[1] > 1 else outputs[:, 0] > 0).cpu())
        self.certificate = certify(
            score(votes=votes, labels=labels),
            kl=self.diagnostics["kl"],
            draws=passes * len(batches),
            delta=self.method.delta,
        )


@dataclass(frozen=True, kw_only=True)
class VI(Method):
    """``"vi"``: draws from independent Gaussians over the weights. ``diagnostics`` has the KL.

    With a ``prior_share``, that share of the data and the first half of the epochs learn the
    prior's mean, and the posterior sees only the rest; ``prior_sd`` is then 0.03 by default.

    ``objective="bound"`` minimises a PAC-Bayes bound in place of the ELBO, and gives the run a
    ``certificate`` for the error rate of a fresh draw, from about ``draws`` of them. It holds with
    probability 1 - ``delta`` if the factory, with any pretrained weights, and all settings were
    chosen without this data.
    """

    name = "vi"
    _stepper = _Stepper
    _bayesian = True
    _distributable = False

    objective: str = "elbo"
    prior_share: float = 0.0
    delta: float = 0.05
    draws: int = 20_000

    def __post_init__(self) -> None:
        check_choice("objective", self.objective, ("elbo", "bound"))
        check_fraction("prior_share", self.prior_share or 0.5)
        check_fraction("delta", self.delta)
        check_count("draws", self.draws)

    def _networks(self, members: int) -> int:
        return 1

    def _needs_factory(self) -> bool:
        return self.objective == "bound"

    def _prior_sd(self) -> float:
        return 0.03 if self.prior_share else 1.0


@dataclass(frozen=True, kw_only=True)
class SecondOrderVI(VI):
    """``"second-order-vi"``: the same, with the second-order loss of two draws a step (PAC2)."""

    name = "second-order-vi"

    tight: bool = True
    diversity_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("objective", self.objective, ("elbo",))
        check_not_negative("diversity_weight", self.diversity_weight)
