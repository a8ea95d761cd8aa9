"""What particular tools write becomes plain arrays, which `load` then reads like any others."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag.files.formats import cmdstan, lm_eval
from pacdiag.files.formats.array_file import ArrayFile
from pacdiag.files.formats.arviz_objects import from_arviz, is_arviz
from pacdiag.files.formats.frames import from_frame, plain_frame
from pacdiag.files.formats.pointwise import Draws, Pointwise
from pacdiag.files.formats.registry import open_file
from pacdiag.files.formats.table import Table
from pacdiag.files.posteriors import settle_posteriors
from pacdiag.files.roles.given import Input, Options
from pacdiag.files.sample_logs import settle_sample_logs
from pacdiag.predictions.named_axes import column_names


def open_predictions(source: Any, name: str, options: Options) -> Sequence[ArrayFile]:
    """Open a path, a DataFrame or one of ArviZ's objects. Messages call an object by ``name``."""
    if is_arviz(source):
        return [from_arviz(source, Path(f"{type(source).__name__} {name}"), options.kind)]
    if isinstance(source, Path):
        files = open_file(source, options.file_options)
    elif set(lm_eval.FIELDS) <= set(column_names(source) or source.columns):
        files = [lm_eval.from_frame(plain_frame(source), Path(f"DataFrame {name}"))]
    else:
        files = [from_frame(source, Path(f"DataFrame {name}"), options.file_options)]
    return [
        cmdstan.from_table(file)
        if isinstance(file, Table) and cmdstan.holds_draws(file, options.member_axis)
        else file
        for file in files
    ]


def settle_tool_outputs(
    inputs: Sequence[Input], options: Options, notes: list[Note]
) -> list[Input]:
    """Return the inputs, with the tools' outputs checked against each other and lined up."""
    for file in (source.file for source in inputs):
        is_of_tool = isinstance(file, lm_eval.SampleLog | Pointwise)
        if is_of_tool and not isinstance(file, Draws) and options.member_axis is not None:
            raise InputError(
                f"{file}: this is one member, so member_axis= (--member-axis) does not apply.",
                code="inapplicable_option",
                option="member_axis",
            )
    return settle_sample_logs(settle_posteriors(inputs, options, notes), options, notes)
