"""``Ensemble``: ordinary modules that can run as one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError, check_count, warn
from pacdiag.torch.engine import randomness, trials
from pacdiag.torch.engine.inputs import Inputs, rows_of, tensors_of
from pacdiag.torch.engine.modules import BATCH_NORM, DROPOUT, is_heavy, trainable
from pacdiag.torch.engine.sharing import hold_still
from pacdiag.torch.engine.stacking import run_looped, run_stacked


class Ensemble(nn.Module):
    """Several networks from one factory, each with a seed of its own.

    Calling it with a tensor, or a tuple or dict of them, returns the members' outputs or their
    ``logits``, stacked as [members, batch, ...]. Each member owns its parameters and buffers
    however the ensemble runs, so ``ensemble[m]`` is an ordinary module that is always up to date,
    and any optimiser works.

    Parameters
    ----------
    factory : callable
        Returns a new, randomly initialised module at each call, as a class does. The modules may
        share frozen parts, such as one backbone. What several members share is held once, and
        stays in evaluation mode.
    members : int
    seed : int
        Member m's start depends on the seed and m alone.
    vectorize : bool, optional
        Run all members in one call, through `torch.vmap`, or one after another. The results are the
        same up to rounding and dropout's masks. By default the first call chooses: a loop if vmap
        cannot run the members; otherwise the faster way. On a CPU and in a CUDA graph that follows
        from the model, so that runs repeat. Elsewhere it is timed.

    Examples
    --------
    >>> import torch
    >>> from pacdiag.torch import Ensemble
    >>> ensemble = Ensemble(lambda: torch.nn.Linear(5, 3), members=4)
    >>> ensemble(torch.ones(2, 5)).shape
    torch.Size([4, 2, 3])
    >>> ensemble[0]
    Linear(in_features=5, out_features=3, bias=True)
    """

    def __init__(
        self,
        factory: Callable[[], nn.Module],
        members: int,
        *,
        seed: int = 0,
        vectorize: bool | None = None,
    ) -> None:
        super().__init__()
        if isinstance(factory, nn.Module) or not callable(factory):
            raise InputError(
                "Pass a function that makes a new network, such as `lambda: Net()`, and not a "
                "network: copies of one would all start from the same weights.",
                code="not_a_factory",
            )
        seed, networks = check_count("seed", seed, 0), []
        for m in range(check_count("members", members)):
            with randomness.seeded(randomness.derived(seed, randomness.START, m)):
                networks.append(factory())
        _check_distinct(networks)
        self.members = nn.ModuleList(networks)
        self.vectorize = vectorize
        self._settled = self._vectorizes_by_choice = False
        #: True once a shared BatchNorm or dropout layer has been taken out of training mode.
        self._has_stilled_layers = False
        self._hold_still()

    @classmethod
    def _of(cls, members: Sequence[nn.Module]) -> "Ensemble":
        ensemble = cls(lambda: members[0], 1)
        ensemble.members.extend(members[1:])
        return ensemble

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, m: int) -> nn.Module:
        return self.members[m]

    def __iter__(self) -> Iterator[nn.Module]:
        return iter(self.members)

    def train(self, mode: bool = True) -> "Ensemble":
        """Set every part's mode, except that the shared parts stay in evaluation mode."""
        super().train(mode)
        self._hold_still()
        return self

    def _hold_still(self) -> None:
        layers = [part for part in self.modules() if isinstance(part, BATCH_NORM | DROPOUT)]
        were_training = [layer for layer in layers if layer.training]
        hold_still(list(self.members))
        if not all(layer.training for layer in were_training):
            self._has_stilled_layers = True

    def forward(self, inputs: Inputs | Mapping[str, Any], *, per_member: bool = False) -> Tensor:
        """Run every member on one batch or, if ``per_member``, member m on each tensor's row m."""
        if not isinstance(inputs, Tensor) and isinstance(inputs, Mapping):
            inputs = dict(inputs)  # vmap knows no other mapping
        if not self._settled:
            self._settle(rows_of(inputs, 0) if per_member else inputs)
        run = run_stacked if self.vectorize else run_looped
        return run(list(self.members), inputs, per_member)

    def _settle(self, batch: Inputs, *, in_graph: bool = False) -> None:
        """Choose how to run, leaving the members and the random state as they were.

        An earlier choice to vectorise is made again, since it may not hold in another precision.
        """
        wanted = None if self._vectorizes_by_choice and self.vectorize else self.vectorize
        if wanted is not False:
            self.vectorize = self._should_vectorize(batch, wanted, in_graph)
        self._vectorizes_by_choice = wanted is None and bool(self.vectorize)
        self._settled = True

    def _should_vectorize(self, batch: Inputs, wanted: bool | None, in_graph: bool) -> bool:
        members, device = list(self.members), tensors_of(batch)[0].device
        # A timing would keep runs on a CPU from repeating exactly, and would mostly measure the
        # cost of launching kernels, which a graph does not have.
        by_rule = device.type == "cpu" or in_graph
        if wanted is None and by_rule and (len(members) == 1 or is_heavy(members[0])):
            return False
        with randomness.seeded(0, device), torch.inference_mode(False):
            obstacle = trials.obstacle(members, batch)
            if obstacle and wanted:
                raise InputError(
                    f"These members cannot be vectorised: {obstacle}. Leave vectorize out.",
                    code="not_vectorizable",
                    option="vectorize",
                )
            if obstacle:
                return False
            if wanted or by_rule:
                return True
            return trials.is_faster(members, batch)


def _check_distinct(networks: Sequence[object]) -> None:
    """Refuse a factory whose networks cannot train apart, and warn if they start alike."""
    starts: list[list[nn.Parameter]] = []
    for network in networks:
        if not isinstance(network, nn.Module):
            raise InputError(
                f"The factory must return a module; got {type(network).__name__}.",
                code="not_a_module",
            )
        if any(map(nn.parameter.is_lazy, network.parameters())):
            raise InputError(
                "The network has lazy layers. Run it once inside the factory.", code="lazy_layers"
            )
        starts.append(trainable(network))
    identities = [id(parameter) for start in starts for parameter in start]
    if len(set(identities)) < len(identities):
        raise InputError(
            "The factory's networks share parameters that train. Make new ones each time, or "
            "freeze the shared ones with requires_grad_(False).",
            code="shared_parameters",
        )
    first, last = starts[0], starts[-1]
    comparable = len(starts) > 1 and 0 < len(first) == len(last)
    if comparable and all(map(torch.equal, first, last)):
        warn(
            "The members start from the same weights; does the factory set a seed? On shared "
            "batches, as with the second-order loss, they may never come to differ."
        )
