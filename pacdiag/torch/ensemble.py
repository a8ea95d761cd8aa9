"""``Ensemble``: ordinary modules that can run as one."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError, check_count, warn
from pacdiag.torch import devices, randomness
from pacdiag.torch.modules import evaluating, float_type, is_heavy, output_of
from pacdiag.torch.stacking import outline, run_stacked


class Ensemble(nn.Module):
    """Several networks from one factory, each with a seed of its own.

    Calling it returns the members' outputs, stacked as [members, batch, ...]. Each member owns its
    parameters and buffers however the ensemble runs, so ``ensemble[m]`` is an ordinary module that
    is always up to date, and any optimiser works.

    Parameters
    ----------
    factory : callable
        Returns a new, randomly initialised module at each call, as a class does.
    members : int
    seed : int
        Member m's start depends on the seed and m alone.
    vectorize : bool, optional
        Run all members in one call, through `torch.vmap`, or one after another. The results are the same up
        to rounding and dropout's masks. By default the first call chooses: a loop if vmap cannot
        run the members; otherwise the faster way, which is timed on a GPU, and on a CPU follows
        from the model so that runs repeat exactly.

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
                "network: copies of one would all start from the same weights."
            )
        seed, made = check_count("seed", seed, 0), []
        for m in range(check_count("members", members)):
            with randomness.seeded(randomness.derived(seed, randomness.START, m)):
                made.append(factory())
        _check_distinct(made)
        self.members = nn.ModuleList(made)
        self.vectorize = vectorize
        self._settled = False

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, m: int) -> nn.Module:
        return self.members[m]

    def __iter__(self) -> Iterator[nn.Module]:
        return iter(self.members)

    def forward(self, inputs: Tensor, *, per_member: bool = False) -> Tensor:
        """Run every member on one batch or, if ``per_member``, member m on ``inputs[m]``."""
        if not self._settled:
            self._settle(inputs[0] if per_member else inputs)
        return (self._vectorized if self.vectorize else self._looped)(inputs, per_member)

    def _looped(self, inputs: Tensor, per_member: bool) -> Tensor:
        batches = inputs.unbind() if per_member else [inputs] * len(self)
        return torch.stack([output_of(m, x) for m, x in zip(self.members, batches, strict=True)])

    def _vectorized(self, inputs: Tensor, per_member: bool) -> Tensor:
        return run_stacked(list(self.members), inputs, per_member)

    def _settle(self, batch: Tensor) -> None:
        """Choose how to run, leaving the buffers and the random state as they were."""
        wanted = self.vectorize
        if wanted is None and batch.device.type == "cpu":
            wanted = len(self) > 1 and not is_heavy(self.members[0])
        if wanted is not False:
            saved = [buffer.clone() for buffer in self.buffers()]
            try:
                with randomness.seeded(0, batch.device):
                    obstacle = self._obstacle(batch)
                    if obstacle and self.vectorize:
                        raise InputError(
                            f"These members cannot be vectorised: {obstacle}. Leave vectorize out."
                        )
                    wanted = not obstacle and (wanted or self._vmap_is_faster(batch))
            finally:
                with torch.no_grad():
                    for buffer, value in zip(self.buffers(), saved, strict=True):
                        buffer.copy_(value)
        self.vectorize, self._settled = wanted, True

    def _obstacle(self, batch: Tensor) -> str | None:
        """Say why vmap would fail, or give something other than the members' own outputs."""
        if len({outline(member) for member in self.members}) > 1:
            return "they differ in architecture"
        with evaluating(self.members), torch.autocast(batch.device.type, enabled=False):
            batch = devices.moved(batch, batch.device, float_type(self))
            expected = self._looped(batch, False)
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("error", "There is a performance drop")
                    found = self._vectorized(batch, False)
                    self.members.train()
                    self._vectorized(batch if len(batch) > 1 else batch[[0, 0]], False)
            except Exception as error:  # the loop ran, so whatever this is comes from vmap
                return f"under vmap, {str(error).partition(chr(10))[0].rstrip('.')}"
        tolerance = 1e-4 if batch.device.type == "cpu" else 1e-2  # GPUs may round to TF32
        if (found - expected).abs().max() > tolerance * expected.abs().max():
            return "their outputs depend on more than their parameters and buffers"
        return None

    def _vmap_is_faster(self, batch: Tensor) -> bool:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]

        def seconds(run: Callable[[Tensor, bool], Tensor]) -> float:
            start = time.perf_counter()
            total = run(batch, False).sum()
            if total.requires_grad:
                torch.autograd.grad(total, trained, allow_unused=True)
            devices.wait_for(batch.device)
            return time.perf_counter() - start

        ways = self._vectorized, self._looped
        vectorized, looped = (min(seconds(way) for _ in range(4)) for way in ways)
        return vectorized < looped


def _check_distinct(members: Sequence[object]) -> None:
    starts: list[list[nn.Parameter]] = []
    for member in members:
        if not isinstance(member, nn.Module):
            raise InputError(f"The factory must return a module; got {type(member).__name__}.")
        if any(map(nn.parameter.is_lazy, member.parameters())):
            raise InputError("The network has lazy layers. Run it once inside the factory.")
        starts.append([parameter for parameter in member.parameters() if parameter.requires_grad])
    if len({id(parameter) for start in starts for parameter in start}) < sum(map(len, starts)):
        raise InputError(
            "The factory's networks share parameters. It must make new ones each time."
        )
    first, second = starts[0], starts[-1]
    if len(starts) > 1 and 0 < len(first) == len(second) and all(map(torch.equal, first, second)):
        warn(
            "The members start from the same weights; does the factory set a seed? On shared "
            "batches, as with the second-order loss, they may never come to differ."
        )
