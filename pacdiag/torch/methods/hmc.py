"""Full-batch Hamiltonian Monte Carlo: the reference for the other methods."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError, check_count, check_fraction, check_positive
from pacdiag.torch.engine import checkpoints
from pacdiag.torch.engine.exactness import full_float32
from pacdiag.torch.engine.inputs import Inputs, combined, shapes_of, split
from pacdiag.torch.engine.masking import Labels, Masked, for_all, values_of
from pacdiag.torch.engine.method import Method
from pacdiag.torch.engine.modules import BATCH_NORM, DROPOUT, flat, trainable
from pacdiag.torch.methods.snapshots import Collector

#: A trajectory whose energy rises by more than this has diverged.
_DIVERGENT_RISE = 1000
#: R-hat is taken over the log-likelihoods of this many labels.
_WATCHED_LABELS = 200
_MOST_R_HAT = 1.1
_EXAMPLES_PER_CHUNK = 2048


class _Point(NamedTuple):
    weights: Tensor
    momentum: Tensor
    terms: Tensor  # the log-likelihoods, as [chains, labels]


class _Trajectory(NamedTuple):
    end: Tensor
    rise: Tensor  # in energy
    terms_at_start: Tensor
    terms_at_end: Tensor


class _Stepper(Collector):
    """An epoch is one trajectory of every chain. Arrays are [chains, weights]."""

    method: "HMC"
    prior_sd: float

    def _set_up(self) -> None:
        self._check_deterministic()
        for option in "augment", "optimizer", "schedule":
            if getattr(self.plan, option):
                message = "HMC takes no augmentation, optimizer or schedule."
                raise self.method._refusal(option, message)
        self._need_every_row()
        for part in self.ensemble.modules():  # cuDNN has no gradient of an RNN in evaluation
            part.training = isinstance(part, nn.RNNBase)
        self._make_optimizer, self.make_schedule = partial(torch.optim.SGD, lr=0.0), None
        self.steps_per_epoch = 1
        self._warm_up = math.floor(self.method.warm_up * self.plan.epochs)
        self._keep_evenly(self._warm_up, self.plan.epochs, "epochs after warm-up")
        # Held fixed, so that a Dataset's random transforms cannot change the target on the way.
        batches = list(self.feeder.one_pass())
        if self.task.ignore_label is None:
            batches = [(inputs, values_of(labels)) for inputs, labels in batches]
        self._chunks = _chunks(batches)
        #: The positions of the labels that count, among those of all the chunks.
        self._counted = torch.cat([_counts(labels) for _, labels in self._chunks]).nonzero()[:, 0]

    def _check_deterministic(self) -> None:
        for part in self.ensemble[0].modules():
            rate = part.p if isinstance(part, DROPOUT) else getattr(part, "dropout", 0)
            is_random = isinstance(part, BATCH_NORM) or (isinstance(rate, float) and rate > 0)
            if is_random and part.training:  # a part in evaluation mode is meant to stay there
                raise InputError(
                    f"HMC needs a likelihood that depends on the weights alone, so it cannot run a "
                    f"network with {type(part).__name__}'s batch statistics or dropout.",
                    code="unsuitable_network",
                    method=self.method.name,
                    layer=type(part).__name__,
                )

    def _place(self, weights: Tensor) -> None:
        for network, row in zip(self.ensemble, weights, strict=True):
            nn.utils.vector_to_parameters(row, trainable(network))

    def _evaluate(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradient of minus the log posterior, and the log-likelihoods."""
        self._place(weights)
        gradient, parts = weights / self.prior_sd**2, []
        for inputs, labels in self._chunks:
            terms = self.task.terms(self.runner(inputs), for_all(labels))
            grads = torch.autograd.grad(terms.sum(), self.parameters, materialize_grads=True)
            gradient -= torch.cat([grad.flatten() for grad in grads]).view_as(weights)
            parts.append(terms.detach().flatten(1))
        return gradient, torch.cat(parts, 1)

    def _leapfrog(
        self, weights: Tensor, momentum: Tensor, size: Tensor, steps: int
    ) -> tuple[_Point, _Point]:
        """Return the first point and the last. No value is read, so no step waits for a GPU."""
        gradient, terms = self._evaluate(weights)
        first = _Point(weights, momentum, terms)
        for _ in range(steps):
            momentum = momentum - size / 2 * gradient
            weights = weights + size * momentum
            gradient, terms = self._evaluate(weights)
            momentum = momentum - size / 2 * gradient
        return first, _Point(weights, momentum, terms)

    def _energy(self, point: _Point) -> Tensor:
        """Return each chain's energy, summed on the host in float64, which Apple's GPUs lack."""
        log_likelihood = point.terms.cpu().double().sum(1)
        potential = _half_squared_norms(point.weights) / self.prior_sd**2 - log_likelihood
        return potential + _half_squared_norms(point.momentum)

    def _trajectory(self, start: Tensor, sizes: Tensor, steps: int) -> _Trajectory:
        """Take leapfrog steps, of each chain's size, from a fresh momentum."""
        size, momentum = sizes.to(start)[:, None], torch.randn_like(start)
        with full_float32(start.device):
            first, last = self._leapfrog(start, momentum, size, steps)
        rise = self._energy(last) - self._energy(first)
        rise = rise.nan_to_num(nan=math.inf, posinf=math.inf, neginf=math.inf)
        return _Trajectory(last.weights, rise, first.terms, last.terms)

    def epoch(self, index: int) -> Iterator[Tensor]:
        state, start = self.state, torch.stack([flat(network) for network in self.ensemble])
        length = self.method.length or math.pi * self.prior_sd / 2
        if "sizes" not in state:
            state.update(sizes=self._first_sizes(start, length), accepted=[], divergent=0, seen=[])
        sizes = state["sizes"].cpu()
        steps = min(math.ceil(length / float(sizes.median())), self.method.most_steps)
        # A trajectory of fixed length can return to where it began.
        jitter = 0.5 + 0.5 * torch.rand(len(sizes))
        end, rise, before, after = self._trajectory(start, sizes * jitter, steps)
        chances = (-rise).exp().clamp(max=1)
        taken = (torch.rand(len(chances)) < chances).to(start.device)[:, None]
        self._place(torch.where(taken, end, start))
        terms = torch.where(taken, after, before)[:, self._counted]
        if index < self._warm_up:
            state["sizes"] = self._adapted(sizes, chances, index)
        else:
            self._record("accepted", float(taken.float().mean()))
            state["divergent"] += int((rise > _DIVERGENT_RISE).sum())
            self._record("seen", terms[:, :_WATCHED_LABELS].tolist())
        yield -terms.mean(1)

    def _adapted(self, sizes: Tensor, chances: Tensor, index: int) -> Tensor:
        """Move each chain's step towards the wanted acceptance, by less in each epoch."""
        wanted = self.method.acceptance
        gain: float = 0.4 / (1 - wanted) / (index + 1) ** 0.6
        return (sizes * (gain * (chances - wanted)).clamp(min=-1.6).exp()).float()

    def _record(self, name: str, value: object) -> None:
        if not isinstance(self.state[name], checkpoints.Log):  # as after resuming
            self.state[name] = checkpoints.Log(self.state[name])
        self.state[name].append(value)

    def _first_sizes(self, start: Tensor, length: float) -> Tensor:
        """Halve each chain's step until a short trajectory keeps its energy."""
        sizes = torch.full((len(start),), length / 2)
        for _ in range(40):
            rough = self._trajectory(start, sizes, 4).rise.abs() > 1
            if not rough.any():
                break
            sizes[rough] /= 2
        return sizes

    def finish(self) -> list[nn.Module]:
        r_hat = split_r_hat(torch.tensor(self.state["seen"], dtype=torch.float64))
        self.diagnostics.update(
            acceptance_rate=sum(self.state["accepted"]) / len(self.state["accepted"]),
            divergences=self.state["divergent"],
            step_size=float(self.state["sizes"].median()),
            r_hat=r_hat,
            converged=r_hat <= _MOST_R_HAT and not self.state["divergent"],
        )
        return super().finish()


def _chunks(batches: list[tuple[Inputs, Labels]]) -> list[tuple[Inputs, Labels]]:
    """Join the batches into a few large ones, unless each has a length or a mask of its own."""
    row_shapes = {tuple(shape[1:] for shape in shapes_of(batch)) for batch in batches}
    if len(row_shapes) > 1 or isinstance(batches[0][1], Masked):
        return batches
    return split(combined(lambda tensors: torch.cat(list(tensors)), batches), _EXAMPLES_PER_CHUNK)


def _counts(labels: Labels) -> Tensor:
    if isinstance(labels, Masked):
        return labels.counts.flatten()
    return torch.ones_like(labels, dtype=torch.bool).flatten()


def _half_squared_norms(values: Tensor) -> Tensor:
    return values.cpu().double().square().sum(1) / 2


def split_r_hat(draws: Tensor) -> float:
    """Return the largest split R-hat of [draws, chains, quantities]; infinite if it is unknown."""
    half = len(draws) // 2
    if half < 2:
        return math.inf
    halves = torch.cat([draws[:half], draws[-half:]], 1)
    within, between = halves.var(0).mean(0), halves.mean(0).var(0)
    ratios = ((half - 1) / half + between / within)[within + between > 0]
    return float(ratios.max().sqrt()) if len(ratios) else math.inf


@dataclass(frozen=True, kw_only=True)
class HMC(Method):
    """``"hmc"``: evenly spaced states of several ``chains``. An epoch is one trajectory of each.

    The first ``warm_up`` share of the epochs adapts each chain's step towards ``acceptance``. A
    trajectory runs for up to ``length``, by default pi / 2 prior standard deviations, in at most
    ``most_steps`` steps. The members are listed chain by chain.

    The run's ``diagnostics`` hold ``acceptance_rate``, ``divergences``, ``step_size`` and
    ``r_hat``, the largest split R-hat of 200 training examples' log-likelihoods. With an R-hat over
    1.1 or a divergence, ``converged`` is False and there is a warning. True is no proof: chains
    can agree and all miss a mode.
    """

    name = "hmc"
    _stepper = _Stepper
    _bayesian = True
    _distributable = False
    _takes_optimizer = False
    _takes_augmentation = False

    chains: int = 3
    warm_up: float = 0.5
    acceptance: float = 0.8
    length: float | None = None
    most_steps: int = 200

    def __post_init__(self) -> None:
        check_fraction("warm_up", self.warm_up)
        if self.length is not None:
            check_positive("length", self.length)
        check_fraction("acceptance", self.acceptance)
        check_count("most_steps", self.most_steps)

    def _networks(self, members: int) -> int:
        return check_count("chains", self.chains)

    def _prior_sd(self) -> float:
        return 1.0

    def _warning(self, diagnostics: dict[str, float]) -> str | None:
        if diagnostics["converged"]:
            return None
        cure = "Raise its option acceptance" if diagnostics["divergences"] else "Run more epochs"
        return (
            f"HMC has not converged (R-hat {diagnostics['r_hat']:.2f}, "
            f"{diagnostics['divergences']:g} divergences, {diagnostics['acceptance_rate']:.0%} "
            f"accepted), so its members are no reference for the posterior. {cure}."
        )
