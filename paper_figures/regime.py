"""The two regime plots for the CIFARs, after Masegosa's talk and Ortega et al. (2022)."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from matplotlib.figure import Figure

import pacdiag
from pacdiag import plots
from paper_figures import results
from paper_figures.results import Job, Run
from paper_figures.style import GREY

if TYPE_CHECKING:
    from pacdiag.torch import TimeLimit

TITLES = {
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "lenet5": "LeNet5",
    "resnet20": "ResNet20",
}
#: The best member's test loss and the ensemble's, read off Masegosa's plots.
PUBLISHED = {
    ("cifar10", "lenet5"): (0.89, 0.82),
    ("cifar10", "resnet20"): (0.43, 0.25),
    ("cifar100", "lenet5"): (2.70, 2.54),
    ("cifar100", "resnet20"): (1.67, 1.12),
}


class Budget(NamedTuple):
    repetitions: int
    epochs: int
    batch_size: int
    lr: float
    train_size: int | None = None
    #: "steps" is the paper's schedule, scaled. "one-cycle" suits a short run better.
    schedule: str = "steps"


# Their code sums the members' weight decays and averages their losses, so each of four members in
# effect has a quarter of the stated rate and four times the decay.
_WEIGHT_DECAY = 4 * 2e-4
# The rate for LeNet5 is from an example in their README; their script's default is 0.1.
BUDGETS = {
    "paper": {"lenet5": Budget(5, 250, 512, 0.001), "resnet20": Budget(5, 250, 512, 0.1)},
    "cpu": {
        "lenet5": Budget(5, 10, 128, 0.02),
        "resnet20": Budget(2, 25, 128, 0.1, schedule="one-cycle"),
    },
    "quick": {"lenet5": Budget(1, 1, 64, 0.02, 2000), "resnet20": Budget(1, 1, 64, 0.1, 500)},
}


def jobs(budget: str, data: Path | None) -> Iterator[Job]:
    """List the runs repetition by repetition, so that a partial result covers every case."""
    cases = [
        (dataset, model, "ensemble")
        for model in ("lenet5", "resnet20")
        for dataset in ("cifar10", "cifar100")
    ]
    for seed in range(5):
        for dataset, model, method in [*cases, ("cifar10", "lenet5", "second-order")]:
            settings = BUDGETS[budget][model]._asdict()
            if seed < settings.pop("repetitions"):
                key = f"{dataset}-{model}-{method}-{seed}"
                work = partial(_train, dataset, model, method, seed, budget, data)
                yield Job(key, seed, TITLES[dataset], work, settings, can_stop=True)


def _train(
    dataset: str,
    model: str,
    method: str,
    seed: int,
    budget: str,
    folder: Path | None,
    out: Path,
    time_limit: "TimeLimit | None",
) -> Run:
    import torch
    from torch.optim.lr_scheduler import OneCycleLR

    from pacdiag.torch import datasets, fit, models, predict

    data, plan = datasets.load(dataset, folder), BUDGETS[budget][model]

    def one_cycle(optimizer: torch.optim.Optimizer, steps: int) -> OneCycleLR:
        """Rise to the full rate over 15% of the steps, then fall linearly to nearly zero."""
        return OneCycleLR(
            optimizer,
            plan.lr,
            steps,
            pct_start=0.15,
            anneal_strategy="linear",
            cycle_momentum=False,
        )

    run = fit(
        partial(getattr(models, model), outputs=len(data.classes)),
        tuple(part[: plan.train_size] for part in data.train),
        members=4,
        method=method,
        epochs=plan.epochs,
        batch_size=plan.batch_size,
        optimizer=partial(
            torch.optim.SGD,
            lr=plan.lr,
            momentum=0.9,
            nesterov=True,
            weight_decay=_WEIGHT_DECAY,
            fused=True,
        ),
        schedule=one_cycle if plan.schedule == "one-cycle" else plan.schedule,
        augment=data.augment,
        seed=seed,
        compile=budget == "paper" and torch.cuda.is_available(),  # it pays over 24,500 steps
        out=out,
        time_limit=time_limit,
    )
    report = pacdiag.diagnose(predict(run, data.test))
    return {
        "dataset": dataset,
        "model": model,
        "method": method,
        "reduced": budget != "paper",
        "seconds": round(sum(epoch.seconds for epoch in run.history), 1),  # over any resumptions
        **report.to_dict(),
    }


def choose(runs: list[Run]) -> list[Run]:
    """Keep the runs of each case's largest budget, since few may fit at the paper's."""
    ranked = sorted(runs, key=lambda run: results.BUDGETS.index(run["budget"]))
    largest = {_case(run): run["budget"] for run in ranked}
    return [run for run in runs if run["budget"] == largest[_case(run)]]


def _case(run: Run) -> tuple[str, str, str]:
    return run["method"], run["dataset"], run["model"]


def draw(runs: list[Run]) -> Figure:
    cases: dict[str, list[pacdiag.Report]] = {}
    epochs: dict[int, set[str]] = {}
    for run in sorted(runs, key=_case):
        name = f"{TITLES[run['dataset']]} {TITLES[run['model']]}"
        name += " 2nd order" * (run["method"] == "second-order")
        name += "*" * run["reduced"]
        cases.setdefault(name, []).append(pacdiag.Report.from_dict(run))
        if run["reduced"]:
            epochs.setdefault(run["epochs"], set()).add(TITLES[run["model"]])

    figure = Figure((11, 5.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    plots.ensemble_vs_best(cases, ax=left)
    plots.corollary_5(cases, ax=right)
    for (dataset, model), point in PUBLISHED.items():
        left.plot(*point, "x", color="black")
        label = f"{TITLES[dataset]} {TITLES[model]}"
        left.annotate(label, point, (7, -7), textcoords="offset points", fontsize="x-small")
    ends = 0, max(3.6, left.get_xlim()[1])
    left.plot(ends, ends, color=GREY, linewidth=1, zorder=1)
    left.set(xlim=ends, ylim=ends)
    reduced = ", ".join(f"{n} for {' and '.join(sorted(own))}" for n, own in epochs.items())
    notes = sorted({note for run in runs for note in re.findall(r"\((.*)\)", run["data"])})
    lines = (
        "In the terms of Masegosa's talk, beating the best member is model combination, and the "
        "other side Bayesian model averaging. A marker is a run, and its shape the test's verdict.",
        "Crosses are read off the talk's plots."
        + f" *Reduced: in place of 250 epochs, {reduced}." * bool(epochs)
        + "".join(f" Data: {note}." for note in notes),
    )
    figure.supxlabel("\n".join(lines), fontsize="small")
    return figure
