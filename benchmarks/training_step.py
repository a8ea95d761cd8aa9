"""Time a training step beside a plain loop that trains the members one after another.

    python benchmarks/training_step.py [--device cuda] [--compile reduce-overhead]

All contenders train the same networks with Adam, on random data held on the device. If
torchensemble can be imported, its VotingClassifier is timed too. The exit status is 1 if a target
is missed.
"""

import argparse
import contextlib
import logging
import platform
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pacdiag.torch import Ensemble, fit, models
from pacdiag.torch.methods import SecondOrder

MOST_LOSS_OVERHEAD = 0.1


class Case(NamedTuple):
    factory: Callable[[], nn.Module]
    shape: tuple[int, ...]
    members: int
    batch_size: int
    steps: int
    rounds: int
    cpu_target: float
    gpu_target: float = 0


CASES = {
    "4 MLPs": Case(models.mlp, (1, 28, 28), 4, 100, 100, 25, 2),
    "16 MLPs": Case(models.mlp, (1, 28, 28), 16, 100, 30, 25, 2),
    "4 LeNet5s": Case(models.lenet5, (3, 32, 32), 4, 128, 4, 5, 1),
    "4 ResNet20s": Case(models.resnet20, (3, 32, 32), 4, 128, 1, 5, 1, 3),
}


def timed(work: Callable[[], object], device: torch.device) -> float:
    """Return the seconds of a second call; the first warms up."""
    for _ in range(2):
        start = time.perf_counter()
        work()
        if device.type != "cpu":
            torch.accelerator.synchronize()
    return time.perf_counter() - start


def plain_loop(case: Case, inputs: Tensor, labels: Tensor) -> float:
    networks = [case.factory().to(inputs.device) for _ in range(case.members)]
    optimizers = [torch.optim.Adam(network.parameters()) for network in networks]

    def epoch() -> None:
        for network, optimizer in zip(networks, optimizers, strict=True):
            for rows in torch.randperm(len(labels), device=labels.device).split(case.batch_size):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network(inputs[rows]), labels[rows]).backward()
                optimizer.step()

    return timed(epoch, inputs.device)


def torchensemble_loop(case: Case, inputs: Tensor, labels: Tensor) -> float:
    import torchensemble

    model = torchensemble.VotingClassifier(
        estimator=case.factory(), n_estimators=case.members, cuda=inputs.is_cuda
    )
    model.set_optimizer("Adam")
    model.logger.setLevel(logging.ERROR)
    model._decide_n_outputs = lambda _: 10  # spares it a pass over the data
    # Whole batches, so that it is not charged for collating single examples.
    batches: Any = list(
        zip(inputs.split(case.batch_size), labels.split(case.batch_size), strict=True)
    )
    loader = torch.utils.data.DataLoader(batches, batch_size=None, shuffle=True)
    with contextlib.redirect_stdout(None):
        return timed(partial(model.fit, loader, epochs=1, save_model=False), inputs.device)


def with_fit(
    case: Case, inputs: Tensor, labels: Tensor, vectorize: bool | None = None, **options: Any
) -> float:
    ensemble = Ensemble(case.factory, case.members, vectorize=vectorize)
    options.update(epochs=2, batch_size=case.batch_size, device=inputs.device, progress=False)
    return fit(ensemble, (inputs, labels), **options).history[-1].seconds


def main() -> int:
    parser = argparse.ArgumentParser(description="Time a training step beside a plain loop.")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--compile", nargs="?", const=True, default=False, metavar="MODE")
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    args = parser.parse_args()
    on_cpu = args.device.type == "cpu"

    fitted = partial(with_fit, compile=args.compile)
    contenders: dict[str, Callable[[Case, Tensor, Tensor], float]] = {
        "plain loop": plain_loop,
        "`fit`": fitted,
        "float32, looped": partial(fitted, precision="float32", vectorize=False),
        "float32, vectorised": partial(fitted, precision="float32", vectorize=True),
        "shared batches": partial(fitted, method=SecondOrder(diversity_weight=0)),
        "second order": partial(fitted, method="second-order"),
    }
    with contextlib.suppress(ImportError):
        import torchensemble  # noqa: F401

        contenders["torchensemble"] = torchensemble_loop

    cuda = args.device.type == "cuda"
    hardware = torch.cuda.get_device_name(args.device) if cuda else platform.machine()
    print(f"{hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    print("Median milliseconds for a step of all members.\n")
    print(f"| | {' | '.join(contenders)} | speed-up | cost of the loss |")
    print("|---" * (len(contenders) + 3) + "|")
    missed = False
    for name, case in CASES.items():
        if args.only not in name:
            continue
        steps = case.steps if on_cpu else max(case.steps, 40)
        inputs = torch.randn(steps * case.batch_size, *case.shape, device=args.device)
        labels = torch.randint(10, inputs.shape[:1], device=args.device)
        # Taking turns spreads any drift in the machine's speed over all contenders.
        rounds = [
            [contender(case, inputs, labels) for contender in contenders.values()]
            for _ in range(case.rounds)
        ]
        medians = [1000 * statistics.median(times) / steps for times in zip(*rounds, strict=True)]
        ms = dict(zip(contenders, medians, strict=True))
        speed_up = ms["plain loop"] / ms["`fit`"]
        overhead = ms["second order"] / ms["shared batches"] - 1
        target = case.cpu_target if on_cpu else case.gpu_target
        if speed_up < target or overhead > MOST_LOSS_OVERHEAD:
            missed = True
        cells = " | ".join(f"{value:.2f}" if value < 100 else f"{value:.0f}" for value in medians)
        print(f"| {name} | {cells} | {speed_up:.1f} | {overhead:+.0%} |", flush=True)
    print(f"\nTargets: {'missed' if missed else 'met'}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
