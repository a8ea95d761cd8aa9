import argparse
import ast
import re
import shlex

import pytest

import pacdiag
from pacdiag._notes import with_code
from pacdiag.cli.flags import add_load_flags
from tests.helpers import codes

ADVICE = re.compile(
    r"(\w+)=(\[(?!\.\.\.)(?!1, \.\.\.).*?\]|'[^']*'|\d+) \((--(?:'[^']*'|[^')])*)\)"
)


def facts_of(predictions, code):
    """Return the facts of the one note that has this code."""
    (note,) = with_code(predictions.notes, code)
    return dict(note.facts)


def load_warning(code, *files, **options):
    """Load files that must give this one warning, both issued and recorded."""
    with pytest.warns(UserWarning) as issued:  # noqa: PT030, since the code is checked below
        predictions = pacdiag.load(*files, **options)
    assert codes(predictions.warnings) == [code]
    assert [str(warning.message) for warning in issued] == list(predictions.warnings)
    return predictions


def advised(error):
    """Return the options that a refusal spells out, in its order, each as keywords of `load`.

    The command's spelling beside each must say the same.
    """
    parser, found = argparse.ArgumentParser(), []
    add_load_flags(parser)
    for name, value, flags in ADVICE.findall(str(error)):
        value = ast.literal_eval(value)
        from_flags = getattr(parser.parse_args(shlex.split(flags)), name)
        assert str(from_flags) in (str(value), str([value])) or name == "classes"
        found.append({name: value})
    return found


def load_as_advised(*files, **options):
    """Load files, following the first option that each refusal spells out.

    Return the predictions, and the codes of the refusals on the way.
    """
    refusals = []
    while True:
        try:
            return pacdiag.load(*files, **options), refusals
        except pacdiag.InputError as error:
            refusals.append(error.code)
            if len(refusals) > 8 or not (advice := advised(error)):
                raise
        ((name, value),) = advice[0].items()
        if name == "ignore_key":
            value = [*options.get(name, ()), *([value] if isinstance(value, str) else value)]
        options = {**options, name: value}
