"""Stan's draws, in CmdStan's CSV files or in tables made from them. A row is a draw.

The format is described at https://mc-stan.org/docs/cmdstan-guide/stan_csv_apdx.html.
"""

import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag._words import count, some
from pacdiag.files.formats import usual_names
from pacdiag.files.formats.array_file import Entry
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.pointwise import Draws, draws_key, in_sample_warning
from pacdiag.files.formats.table import Table
from pacdiag.files.formats.text import read_text

#: Comments, of which one is Stan's version; or any comments, and a header that starts with lp__.
_START = re.compile(rb"(#.*\n)*?(# *stan_version|\"?lp__\"?,)")
_SETTING = re.compile(r"#\s*(\w+)\s*=\s*(\S+)")
_HEADER_CELL = re.compile(r"(?:\[[^]]*]|[^,])+|(?<![^,])(?=,)")
#: CmdStan writes log_lik.1.2, its interfaces log_lik[1,2], and R turns that into log_lik.1.2.
_ELEMENT = re.compile(r"([A-Za-z]\w*)(\[[0-9]+(?:, ?[0-9]+)*]|(?:\.[0-9]+)+\.?)")
#: The columns that Stan and cmdstanpy add end in two underscores. R's posterior adds the others.
_OF_SAMPLER = re.compile(r"[a-z][a-z_]*__|\.chain|\.iteration|\.draw")
#: After warm-up a chain keeps its step size, so this many sizes that occur once are a sign of it.
_LONE_STEP_SIZES = 10


@dataclass
class _Chain:
    """The rows under one header, and the settings in the comments above it."""

    settings: dict[str, str]
    rows: list[str] = field(default_factory=list)
    #: How many rows came before the comment that ends the warm-up, if there is one.
    n_adapting: int | None = None


def is_cmdstan(path: Path, start: bytes) -> bool:
    if start.startswith(b"\x1f\x8b"):
        start = zlib.decompressobj(wbits=31).decompress(start, len(start))
    return _START.match(start) is not None


def read(path: Path, options: FileOptions) -> list[Draws]:
    """Return each variable that has indices. Rows that are no draws are left out, with a note."""
    text, notes = read_text(path, options)
    names, chains = _parse(text, path)
    row_notes: list[Note] = []
    rows = [row for chain in chains for row in _draws_of(chain, names, row_notes)]
    if not rows:
        raise InputError(
            f"{path}: there are no draws after the warm-up. Run the sampler again.",
            code="no_draws",
            file=str(path),
        )

    def read_columns(positions: Sequence[int]) -> Array:
        return np.loadtxt(rows, delimiter=",", usecols=positions, ndmin=2, quotechar='"')

    has_settings = bool(chains[0].settings)
    doubts = [] if has_settings else _table_warnings(names, read_columns, path)
    return [_as_draws(path, names, len(rows), read_columns, [*notes, *row_notes], doubts)]


def holds_draws(table: Table, member_axis: int | None) -> bool:
    """Say whether a table's rows are draws, or refuse if they may as well be examples."""
    variables = _variables(list(table))
    if not variables or member_axis not in (None, 0):
        return False
    if any(map(_OF_SAMPLER.fullmatch, table)):
        return True
    likelihoods = [name for name in variables if _is_likelihood(name)]
    has_examples = any(usual_names.is_label(key) or usual_names.is_id(key) for key in table)
    if not likelihoods or (has_examples and member_axis is None):
        return False
    if member_axis == 0 or any(key.startswith(f"{likelihoods[0]}[") for key in table):
        return True
    raise InputError(
        f"{table}: the columns of {likelihoods[0]!r} may be observations or members. If each row "
        "is a draw, as Stan has it, pass member_axis=0 (--member-axis 0). If each row is an "
        "example, pass member_axis=1 (--member-axis 1).",
        code="draws_or_examples",
        file=str(table.path),
    )


def from_table(table: Table) -> Draws:
    """Return the draws in a table such as cmdstanpy's ``draws_pd`` or posterior's ``draws_df``."""
    names, notes = list(table), list(table.notes)
    if _is_approximations_mean({key: table.columns[key].values[0] for key in names}):
        table = table.take(np.arange(1, table.n_rows))
        notes.append(_mean_row_note())

    def read_columns(positions: Sequence[int]) -> Array:
        return np.column_stack([table.numbers(names[j]) for j in positions]).astype(np.float64)

    doubts = _table_warnings(names, read_columns, table.path)
    return _as_draws(table.path, names, table.n_rows, read_columns, notes, doubts)


def _parse(text: str, path: Path) -> tuple[list[str], list[_Chain]]:
    """Return the columns' names, and one chain for each time that the header appears."""
    header, names = None, []
    settings: dict[str, str] = {}
    chains: list[_Chain] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith("#"):
            if setting := _SETTING.match(line):
                settings[setting[1]] = setting[2]
            elif chains and "Adaptation terminated" in line:
                chains[-1].n_adapting = len(chains[-1].rows)
        elif line and header in (None, line):
            header, names = line, [cell.strip('" ') for cell in _HEADER_CELL.findall(line)]
            chains.append(_Chain(dict(settings)))
        elif line:
            if line.count(",") + 1 != len(names):
                raise InputError(
                    f"{path}, line {number}: there are {count(line.count(',') + 1, 'value')} for "
                    f"{count(len(names), 'column')}. If Stan was stopped, remove that line.",
                    code="damaged_file",
                    file=str(path),
                    line=number,
                )
            chains[-1].rows.append(line)
    return names, chains


def _draws_of(chain: _Chain, names: Sequence[str], notes: list[Note]) -> list[str]:
    """Return the rows that are draws, or an optimiser's one result."""
    rows, method = chain.rows, chain.settings.get("method")
    if not rows:
        return []
    if method == "optimize":  # with save_iterations, the earlier rows are its path
        sentence = "Took the last row of Stan's optimiser as one member: it is no posterior."
        notes.append(Note("stan_optimum", sentence))
        return rows[-1:]
    if method in ("variational", "pathfinder", "laplace"):
        sentence = f"These draws are from Stan's {method} approximation to the posterior."
        notes.append(Note("stan_approximation", sentence, method=method))
    first_row = dict(zip(names, rows[0].split(","), strict=True))
    if method == "variational" or _is_approximations_mean(first_row):
        notes.append(_mean_row_note())
        return rows[1:]
    if n_warmup := _count_warmup(chain, names):
        sentence = f"Left out {count(n_warmup, 'warm-up draw')} per chain."
        notes.append(Note("stan_warmup", sentence, rows=n_warmup))
    return rows[n_warmup:]


def _count_warmup(chain: _Chain, names: Sequence[str]) -> int:
    settings = chain.settings
    if chain.n_adapting is not None:
        return chain.n_adapting
    # With fixed parameters there is no step size, and no warm-up whatever the settings say.
    is_fixed = settings.get("algorithm", "").lower() == "fixed_param" or (
        "accept_stat__" in names and "stepsize__" not in names
    )
    if is_fixed or settings.get("save_warmup") not in ("1", "true"):
        return 0
    n_iterations = settings.get("num_warmup") or settings["warmup"]  # RStan's name
    return math.ceil(int(n_iterations) / int(settings.get("thin", 1)))


def _is_approximations_mean(row: dict[str, str]) -> bool:
    """Variational output starts with its mean, for which Stan writes densities of 0."""
    return all(name in row and float(row[name]) == 0 for name in ("lp__", "log_p__", "log_g__"))


def _mean_row_note() -> Note:
    return Note("stan_mean_row", "Left out the first row, which is the approximation's mean.")


def _table_warnings(
    names: Sequence[str], read_columns: Callable[[Sequence[int]], Array], path: Path
) -> Iterator[Note]:
    """Warn of rows that may not be plain draws, where no comments say what they are."""
    if "stepsize__" in names:
        sizes = read_columns([names.index("stepsize__")])
        if (np.unique(sizes, return_counts=True)[1] == 1).sum() >= _LONE_STEP_SIZES:
            sentence = (
                f"The step size varies in {path}. Unless it was jittered, there are warm-up draws "
                "among the members: leave those rows out."
            )
            yield Note("stan_warmup_kept", sentence, file=str(path))
    if ".log_weight" in names:
        sentence = f"The draws in {path} have weights, which were not used. Resample them first."
        yield Note("stan_weighted_draws", sentence, file=str(path))


def _variables(names: Sequence[str]) -> dict[str, dict[tuple[int, ...], int]]:
    """Return the column of each element, by variable and index."""
    variables: dict[str, dict[tuple[int, ...], int]] = {}
    for position, name in enumerate(names):
        if element := _ELEMENT.fullmatch(name):
            index = tuple(map(int, re.findall(r"[0-9]+", element[2])))
            variables.setdefault(element[1], {})[index] = position
    return variables


def _is_likelihood(variable: str) -> bool:
    return usual_names.kind_of(variable) == "log_likelihoods"


def _as_draws(
    path: Path,
    names: Sequence[str],
    n_draws: int,
    read_columns: Callable[[Sequence[int]], Array],
    notes: Sequence[Note],
    doubts: Iterable[Note],
) -> Draws:
    variables, entries, axes = _variables(names), {}, {}
    if not variables:
        raise InputError(
            f"{path}: no variable of {some(names, 10)} has a value for each observation. Compute "
            "a vector log_lik in Stan's generated quantities.",
            code="no_log_likelihood",
            file=str(path),
        )
    for variable, columns in variables.items():
        indices = sorted(columns)  # Stan moves the first index fastest, and NumPy the last
        positions = [columns[index] for index in indices]
        key = draws_key(variable)
        entries[key] = Entry((n_draws, len(indices)), partial(read_columns, positions))
        axes[key] = {"index": np.array([",".join(map(str, index)) for index in indices])}
    return Draws(
        path,
        entries,
        notes=(Note("stan_draws", "Took each row of Stan's output as a member."), *notes),
        warnings=(in_sample_warning("Stan"), *doubts),
        axes=axes,
        likelihoods=tuple(draws_key(name) for name in variables if _is_likelihood(name)),
    )
