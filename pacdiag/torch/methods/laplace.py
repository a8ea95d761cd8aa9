"""The Laplace approximation of the last layer's posterior."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pacdiag._errors import InputError
from pacdiag.torch.engine.method import Method
from pacdiag.torch.engine.modules import copied, evaluating, output_of
from pacdiag.torch.engine.stepping import Stepper

#: A head with more weights gets Kronecker factors.
_MOST_WEIGHTS = 2048


class _Stepper(Stepper):
    method: "Laplace"

    def _set_up(self) -> None:
        self._need_every_row()
        network, inputs = self.ensemble[0], next(self.data())[0]
        linear = {
            part: name for name, part in network.named_modules() if isinstance(part, nn.Linear)
        }
        outputs, calls = _traced(network, list(linear), inputs)
        outputs = outputs.view(len(inputs), -1)
        uses = Counter(id(p) for _, p in network.named_parameters(remove_duplicate=False))
        for head, features, own in calls:
            plain = uses[id(head.weight)] == 1 and sum(call[0] is head for call in calls) == 1
            if plain and features.ndim == 2 and self._gives(own, outputs):
                self._head = linear[head]
                return
        raise InputError(
            "Last-layer Laplace needs a network whose outputs are those of a final nn.Linear "
            "layer, with weights that are neither tied nor parametrised. This one's are not."
        )

    def _gives(self, head: Tensor, outputs: Tensor) -> bool:
        if self.task.name == "gaussian":  # the scale may come from elsewhere, and is then fixed
            return torch.equal(head, outputs[:, : head.shape[1]])
        same = head.shape == outputs.shape
        return same and (torch.equal(head, outputs) or torch.allclose(head.log_softmax(1), outputs))

    def _curvatures(self, head: nn.Linear) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield the head's inputs, and the d and u of its outputs' Fisher matrix diag(d) - u u'."""
        for inputs, _ in self.data():
            outputs, ((_, features, _),) = _traced(self.ensemble[0], [head], inputs)
            features, outputs = (
                features.cpu().double(),
                outputs.cpu().double().view(len(inputs), -1),
            )
            if head.bias is not None:
                features = nn.functional.pad(features, (0, 1), value=1.0)
            if self.task.name == "gaussian":
                d = torch.stack([(-2 * outputs[:, 1]).exp(), torch.full_like(outputs[:, 1], 2)], 1)
                yield features, d[:, : head.out_features], 0 * d[:, : head.out_features]
            else:
                probs = outputs.softmax(1) if outputs.shape[1] > 1 else outputs.sigmoid()
                yield features, probs, probs

    def finish(self) -> list[nn.Module]:
        head = self.ensemble[0].get_submodule(self._head)
        assert isinstance(head, nn.Linear)
        parts = [head.weight] if head.bias is None else [head.weight, head.bias[:, None]]
        mode = torch.cat(parts, 1).detach().cpu().double()
        kronecker = self.method.kronecker
        if mode.numel() > _MOST_WEIGHTS if kronecker is None else kronecker:
            outer, inner = torch.zeros(()), torch.zeros(())
            for features, d, u in self._curvatures(head):
                outer, inner = outer + d.sum(0).diag() - u.T @ u, inner + features.T @ features
            (rows, left), (columns, right) = map(torch.linalg.eigh, (outer / self.n, inner))
            values = rows.outer(columns)
        else:
            whole = torch.zeros(())
            for features, d, u in self._curvatures(head):
                blocks = torch.einsum("nc,ni,nj->cij", d, features, features)
                mixed = (u[:, :, None] * features[:, None]).flatten(1)
                whole = whole + torch.block_diag(*blocks) - mixed.T @ mixed
            values, left = torch.linalg.eigh(whole)
            values, right = values[:, None], torch.ones(1, 1, dtype=torch.float64)
        values = values.clamp(min=0)

        given = self.plan.prior_sd
        precision = given**-2 if given else _tuned(values, mode)
        self.diagnostics["prior_sd"] = precision**-0.5
        made = [copied(self.ensemble[0]) for _ in range(self.plan.members)]
        for member in made:
            noise = left @ (torch.randn_like(values) / (values + precision).sqrt()) @ right.T
            draw, own = mode + noise.view_as(mode), member.get_submodule(self._head)
            weights = {"weight": draw[:, : head.in_features], "bias": draw[:, -1]}
            own.load_state_dict({name: weights[name] for name in own.state_dict()})
        return made


def _traced(
    network: nn.Module, layers: list[nn.Linear], inputs: Tensor
) -> tuple[Tensor, list[tuple[nn.Linear, Tensor, Tensor]]]:
    """Return the network's outputs, and each call of these layers with its inputs and outputs."""
    calls = []
    hooks = [
        layer.register_forward_hook(lambda own, x, y: calls.append((own, x[0], y.clone())))
        for layer in layers
    ]
    try:
        with evaluating(network):
            return output_of(network, inputs), calls
    finally:
        for hook in hooks:
            hook.remove()


def _tuned(curvatures: Tensor, mode: Tensor) -> float:
    """Return the prior precision of highest marginal likelihood, with the mode held fixed."""
    grid = torch.logspace(-4, 4, 161, dtype=torch.float64)
    costs = [t * mode.square().sum() + (curvatures / t).log1p().sum() for t in grid]
    return float(grid[torch.stack(costs).argmin()])


@dataclass(frozen=True, kw_only=True)
class Laplace(Method):
    """``"laplace"``: one trained network, with heads drawn from a Gaussian around its own.

    The precision is the prior's plus the Fisher matrix, summed over the training data. Without
    ``prior_sd``, the network trains under N(0, 1), and the head's prior is then tuned by marginal
    likelihood; the run's ``diagnostics`` have it. ``kronecker`` factors the Fisher matrix, as is
    done by default for heads of over 2,048 weights.
    """

    name = "laplace"
    _stepper = _Stepper
    _bayesian = True
    _distributable = False

    kronecker: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kronecker, bool | None):
            raise InputError(f"kronecker must be true or false; got {self.kronecker!r}.")

    def _networks(self, members: int) -> int:
        return 1

    def _prior_sd(self) -> float:
        return 1.0
