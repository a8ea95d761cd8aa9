"""``pacdiag train``. torch is imported only once the command runs."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pacdiag
from pacdiag._errors import InputError, check_count
from pacdiag._storage import written_atomically
from pacdiag._words import some

if TYPE_CHECKING:
    from pacdiag.torch.datasets import Data
    from pacdiag.torch.engine.method import Method

_HISTORY_VERSION = 1
_DROPOUT = 0.05
_METHODS = (
    "ensemble", "second-order", "swa", "swag", "multiswag", "dropout", "vi", "second-order-vi",
    "laplace", "sgld", "sghmc", "hmc", "dca", "dcwa", "trajectory",
)  # fmt: skip
_DESCRIPTION = """\
Train an ensemble, save its test predictions as RUN/test.npz, and diagnose them.
If the run is interrupted, the same command continues it.
"""
_EXAMPLES = """\
examples:
  pacdiag train --dataset fashion-mnist --model mlp --out runs/mlp
  pacdiag train --dataset cifar10 --model lenet5 --method second-order --out runs/lenet
  pacdiag train --dataset mine.npz --model mynets:make --out runs/mine
  torchrun --nproc-per-node 2 -m pacdiag train ...

Your own .npz file holds x_train, y_train, x_test and y_test, or just x and y.

defaults:   mlp                   resnet20                    any other
            adam, constant,       sgd, cosine, batches of     adam, cosine,
            batches of 100        128, weight decay 0.0005    batches of 128

swa, swag, multiswag, dca, dcwa, sgld, sghmc and hmc have optimisers of their own.

The exit status is 0, 1 if training diverged, or 2 if the input cannot be used.
"""


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "train",
        help="train an ensemble with PyTorch, and diagnose it",
        usage="%(prog)s --dataset NAME --model NAME --out RUN [options]",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    add("--overwrite", action="store_true", help="start again, replacing the run in that folder")
    add("--json", action="store_true", help="print the diagnosis as JSON")
    add("--quiet", action="store_true", help="show no progress")

    add = parser.add_argument_group("the data").add_argument
    add(
        "--dataset",
        required=True,
        metavar="NAME",
        help="fashion-mnist, cifar10, cifar100, or a .npz file",
    )
    add("--data", metavar="DIR", help="the folder with the data set (default: find or download it)")
    add("--train-size", type=int, metavar="N", help="train on N examples, the same for every seed")
    add(
        "--validation-size",
        type=int,
        default=0,
        metavar="N",
        help="hold out N training examples, to score after each epoch",
    )
    add(
        "--task",
        choices=("classification", "regression", "gaussian"),
        metavar="TASK",
        help="for a .npz file: classification, regression or gaussian (default: from the labels)",
    )
    add("--no-augment", action="store_true", help="do not crop and flip the CIFARs")

    add = parser.add_argument_group("the ensemble").add_argument
    add(
        "--model",
        required=True,
        metavar="NAME",
        help="mlp, lenet5, resnet20, or your own module:factory or file.py:factory",
    )
    add(
        "--method",
        choices=_METHODS,
        default="ensemble",
        metavar="METHOD",
        help=f"{', '.join(_METHODS)} (default: ensemble, of independent members)",
    )
    add("--members", type=int, default=4, metavar="M", help="draws included (default: 4)")
    add("--prior-sd", type=float, metavar="S", help="of a Gaussian prior on every weight")
    add(
        "--option",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option of the method, as in diversity_weight=0.5; may be repeated",
    )

    add = parser.add_argument_group("training").add_argument
    add("--epochs", type=int, default=10, metavar="N", help="(default: 10)")
    add("--batch-size", type=int, metavar="N")
    add("--optimizer", choices=("adam", "sgd"), help="sgd has Nesterov momentum 0.9")
    add("--lr", type=float, metavar="X", help="learning rate (default: adam 0.001, sgd 0.1)")
    add("--weight-decay", type=float, metavar="X", help="on each member's mean loss")
    add("--schedule", choices=("constant", "cosine", "ramp", "steps"))
    add("--seed", type=int, default=0, metavar="N", help="(default: 0)")
    add("--device", help="such as cpu or cuda:1 (default: the fastest there is)")
    add("--precision", choices=("auto", "float32", "bfloat16", "float16"), default="auto")
    add(
        "--compile",
        nargs="?",
        const=True,
        default=False,
        metavar="MODE",
        help="use torch.compile; the mode reduce-overhead uses CUDA graphs",
    )


def run(args: argparse.Namespace) -> None:
    from pacdiag.torch import Ensemble, fit, predict, recipes, user_data
    from pacdiag.torch.engine import devices, distributed
    from pacdiag.torch.engine.tasks import task_named

    method, result = _method(args), args.out / "test.npz"
    world = distributed.join(devices.choose_device(args.device))
    if world.from_first(b"finished" * (result.exists() and not args.overwrite)):
        raise InputError(
            f"{args.out} holds a finished run. Read it with `pacdiag diagnose {result}`, choose "
            "another --out, or pass --overwrite to replace it."
        )
    data, task = _data(args, speak=world.rank == 0)
    if task == "regression" and not args.task and (method._bayesian or args.prior_sd):
        task = "gaussian"  # a posterior needs a likelihood
    units = None
    if task != "classification" and args.model in recipes.RECIPES:  # they start near unit scale
        units = user_data.Units(data.train[1])
        data = dataclasses.replace(data, train=(data.train[0], units.standardised(data.train[1])))
    train, validation = _subsets(data, args.train_size, args.validation_size)
    outputs = {"regression": 1, "gaussian": 2}.get(task, len(data.classes))
    rate = _DROPOUT * (method.name == "dropout")
    factory = recipes.factory_named(args.model, tuple(train[0].shape[1:]), outputs, rate)
    usual = recipes.RECIPES.get(args.model, recipes.Recipe())
    recipe = (method._recipe(task_named(task)) or usual)._replace(batch_size=usual.batch_size)
    if args.prior_sd is not None or method._prior_sd():
        recipe = recipe._replace(weight_decay=0.0)
    flags = {name: v for name in recipes.Recipe._fields if (v := getattr(args, name)) is not None}
    if flags.get("optimizer", recipe.optimizer) != recipe.optimizer:
        recipe = recipe._replace(lr=None)
    recipe, samples = recipe._replace(**flags), method.name in ("sgld", "sghmc", "hmc")
    if samples and (unused := set(flags) - {"batch_size", *["lr"] * hasattr(method, "lr")}):
        raise InputError(f"--{min(unused).replace('_', '-')} does not apply to {method.name}.")

    if "weight_decay" in flags and method._prior_sd():
        raise InputError(f"{method.name} has a prior in place of a weight decay: use --prior-sd.")
    Ensemble(factory, 1)  # refuses a faulty factory before anything is replaced
    if args.overwrite and world.rank == 0 and result.exists():
        # Left here, they would pass for this run's. The old checkpoint, from which they can be
        # made again, stays until there is a new one.
        result.unlink()
        (args.out / "history.json").unlink(missing_ok=True)
    trained = fit(
        factory,
        train,
        members=args.members,
        method=method,
        task=task,
        prior_sd=args.prior_sd,
        epochs=args.epochs,
        batch_size=recipe.batch_size,
        validation=validation,
        optimizer=None if samples else recipe.make_optimizer,
        schedule=None if samples else recipe.schedule,
        augment=None if args.no_augment or method.name == "hmc" else data.augment,
        seed=args.seed,
        device=world.device,
        precision=args.precision,
        compile=args.compile,
        out=args.out,
        overwrite=args.overwrite,
        progress=not args.quiet,
    )
    if world.rank == 0:
        history = [epoch.to_dict() for epoch in trained.history]
        with written_atomically(args.out / "history.json") as stream:
            stored = {"format_version": _HISTORY_VERSION, "epochs": history}
            stored["diagnostics"] = {
                k: v if math.isfinite(v) else str(v) for k, v in trained.diagnostics.items()
            }
            stored["certificate"] = trained.certificate and trained.certificate.to_dict()
            stream.write(json.dumps(stored, indent=2).encode())
        for name, value in trained.diagnostics.items():
            shown = value if isinstance(value, bool) else f"{value:.4g}"
            print(f"{name}: {shown}", file=sys.stderr)
        if trained.certificate:
            print(f"From the training data alone:\n{trained.certificate}", file=sys.stderr)
        classes = data.classes or None
        members = [m if units is None else units.after(m) for m in trained.members]
        options: dict[str, Any] = {"task": task, "classes": classes, "device": world.device}
        report = pacdiag.diagnose(predict(members, data.test, out=result, **options))
        print(report.to_json() if args.json else report)


def _method(args: argparse.Namespace) -> Method:
    from pacdiag.torch.training import method_named

    method = method_named(args.method)
    known = [field.name for field in dataclasses.fields(method)]
    options: dict[str, Any] = {}
    if args.lr is not None and "lr" in known:
        options["lr"] = args.lr
    for text in args.option:
        key, _, value = text.partition("=")
        if (key := key.replace("-", "_")) not in known or not value:
            raise InputError(
                f"--option {text}: {method.name} takes NAME=VALUE for {some(known, 9) or 'none'}."
            )
        try:
            options[key] = json.loads(value.lower())
        except ValueError:
            options[key] = value
        if isinstance(getattr(method, key), bool) and not isinstance(options[key], bool):
            raise InputError(f"--option {key} must be true or false; got {value!r}.")
    return dataclasses.replace(method, **options)


def _data(args: argparse.Namespace, speak: bool) -> tuple[Data, str]:
    from pacdiag.torch import datasets, recipes, user_data

    if not args.dataset.lower().endswith(".npz"):
        if args.task not in (None, "classification"):
            raise InputError(f"--task {args.task} needs a .npz file of your own.")
        return datasets.load(args.dataset, args.data), "classification"
    data, task, notes = user_data.read(Path(args.data or "", args.dataset), args.task)
    for note in notes if speak else ():
        print(note, file=sys.stderr)
    if args.model in recipes.RECIPES:
        train, test = (
            (recipes.built_in_inputs(args.model, x), y) for x, y in (data.train, data.test)
        )
        data = dataclasses.replace(data, train=train, test=test)
        data = user_data.standardised_columns(data) if train[0].ndim == 2 else data
    return data, task


def _subsets(data: Data, size: int | None, held: int) -> tuple[Any, Any]:
    """Draw the training and validation examples. A larger training set contains a smaller one."""
    import numpy as np

    inputs, labels = data.train
    left = len(labels) - check_count("--validation-size", held, 0)
    if size is None and not held:
        return data.train, None
    if not 1 <= check_count("--train-size", max(left, 1) if size is None else size) <= left:
        raise InputError(
            f"--train-size and --validation-size ask for more than the {len(labels):,} examples."
        )
    order = np.random.default_rng(0).permutation(len(labels))
    train, validation = np.sort(order[: size or left]), np.sort(order[left:])
    held_out = (inputs[validation], labels[validation]) if held else None
    return (inputs[train], labels[train]), held_out
