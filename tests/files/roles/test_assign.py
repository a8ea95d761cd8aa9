"""Every key of a file gets its role from one pure function."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from pacdiag.files.align import align_rows
from pacdiag.files.labels import read_labels
from pacdiag.files.opening import open_inputs
from pacdiag.files.roles.assign import Roles, assign_roles
from pacdiag.files.roles.given import Options
from tests.files.tables import BINARY, IDS, LABELS, LOGITS, MEANS, NUMBERS, TARGETS, write

NO_ROLES = Roles((), (), (), (), (), (), (), (), ())


def opened(path, **options):
    """Return the arguments of `assign_roles` for the first member."""
    options = Options(**options)
    inputs = align_rows(open_inputs([path], options, []), options, [])
    return inputs[0], options, read_labels(inputs, options, [])[1]


@pytest.fixture
def table():
    columns = {"model": ["net"] * 60, "id": IDS, "ward": NUMBERS // 6, "fold": NUMBERS % 5}
    columns |= {"y": TARGETS, "y_pred": MEANS[0], "std": BINARY[0], "age": MEANS[1]}
    return opened(write("a.csv", columns), groups="ward")


def test_the_roles_of_columns(table):
    assert replace(assign_roles(*table), layouts=()) == replace(
        NO_ROLES,
        members=("model",),
        ids=("id",),
        groups=("ward",),
        checked=("fold",),
        labels=("y",),
        predictions=("y_pred",),
        companions=("std",),
        unused=("age",),
    )


def test_the_roles_of_arrays():
    np.savez("a.npz", ids=IDS, y=LABELS, logits=LOGITS, names=[*"abc"], std=MEANS, probs=LOGITS)
    assert replace(assign_roles(*opened("a.npz")), layouts=()) == replace(
        NO_ROLES,
        ids=("ids",),
        labels=("y",),
        predictions=("logits",),
        companions=("names",),
        unused=("std", "probs"),
    )


def test_reading_a_column_changes_no_role(table):
    before = assign_roles(*table)
    assert len(dict(table[0].file)) == 8
    assert assign_roles(*table) == before


def test_tables_and_roles_cannot_be_changed(table):
    file = table[0].file
    with pytest.raises(FrozenInstanceError):
        assign_roles(*table).unused = ()
    with pytest.raises(FrozenInstanceError):
        file.notes = ()
    with pytest.raises(TypeError):
        file.columns["other"] = file.columns["age"]
    with pytest.raises(ValueError, match="read-only"):
        file["age"][0] = 0
