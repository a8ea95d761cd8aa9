"""The folder of ``pacdiag train``: which files the command writes, and how it knows its own."""

import hashlib
import json
import sys
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pacdiag._errors import InputError
from pacdiag.torch.engine.distributed import World
from pacdiag.torch.engine.folders import RunFolder

HISTORY, PREDICTIONS = "history.json", "test.npz"
#: A command that differs only in these makes the same run.
_INCIDENTAL = {
    "run",
    "out",
    "time_limit",
    "json",
    "quiet",
    "device",
    "compile",
    "no_cuda_graphs",
    "data",
}


@contextmanager
def held_for(args: Namespace, world: World) -> Iterator[RunFolder]:
    """Hold ``--out``, or raise `InputError` if the command may not or cannot write there."""
    results = {HISTORY: _is_history, PREDICTIONS: _is_predictions}
    with RunFolder(args.out, world, results=results).held() as folder:
        folder.check_writable()
        if not args.overwrite and folder.has(PREDICTIONS):
            raise InputError(
                f"{folder} holds a finished run. Read it with `pacdiag diagnose "
                f"{args.out / PREDICTIONS}`, choose another --out, or pass --overwrite to "
                "replace it.",
                code="finished_run",
                file=str(args.out / PREDICTIONS),
            )
        yield folder


def request_of(args: Namespace) -> str:
    """Return a digest of the flags, and of the file that ``--model`` has been loaded from.

    Someone who edits their network and repeats an ``--overwrite`` command wants a new start.
    """
    flags = {name: value for name, value in vars(args).items() if name not in _INCIDENTAL}
    digest = hashlib.sha256(json.dumps(flags, sort_keys=True, default=str).encode())
    source = args.model.rpartition(":")[0]
    file = source if source.endswith(".py") else getattr(sys.modules.get(source), "__file__", None)
    if file and Path(file).is_file():
        digest.update(Path(file).read_bytes())
    return digest.hexdigest()


def _is_history(path: Path) -> bool:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    keys = {"format_version", "epochs", "diagnostics", "certificate"}
    return isinstance(stored, dict) and keys <= stored.keys()


def _is_predictions(path: Path) -> bool:
    """Anyone may save predictions in this layout, so the history must lie beside them."""
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = {name.removesuffix(".npy") for name in archive.namelist()}
    except (OSError, zipfile.BadZipFile):
        return False
    always, sometimes = {"labels", "member_names"}, {"logits", "means", "scales", "classes"}
    if not always < arrays <= always | sometimes:
        return False
    return _is_history(path.with_name(HISTORY))
