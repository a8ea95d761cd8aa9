"""A new format is one reader and one entry in the registry."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import pacdiag
from pacdiag.files.formats import registry
from pacdiag.files.formats.column import Column, Text
from pacdiag.files.formats.registry import Format, Tier
from pacdiag.files.formats.table import Table
from pacdiag.files.formats.text import read_text
from tests.files.tables import BINARY, FLAGS, IDS, SHUFFLE, assert_binary, write
from tests.helpers import refused


def read_sideways(path, encoding):
    """Read a format that has one line per column."""
    text, notes = read_text(path, encoding)
    lines = [line.split() for line in text.removeprefix("SIDEWAYS\n").splitlines()]
    columns = [(name, Column.of_text(Text.of(cells), ".")) for name, *cells in lines]
    return [Table.of(path, columns, notes=notes)]


def save_sideways(name, m, rows=slice(None)):
    columns = {"id": IDS, "label": FLAGS, "prob": BINARY[m]}
    lines = (" ".join([key, *map(str, cells[rows].tolist())]) for key, cells in columns.items())
    Path(name).write_text("\n".join(["SIDEWAYS", *lines]))


def test_a_registered_suffix_is_found_in_folders_and_joined(monkeypatch):
    save_sideways("a.side", 0)
    save_sideways("b.side", 1, SHUFFLE)
    with refused("unknown_format", file="a.side"):
        pacdiag.load("a.side")
    sideways = Format(read_sideways, Tier.TABLES, (".side",))
    monkeypatch.setattr(registry, "FORMATS", (*registry.FORMATS, sideways))
    assert_binary(pacdiag.load("."))
    Path("b.side").write_text("\n\n")  # which the reader does not expect
    with refused("damaged_file", file="b.side"):
        pacdiag.load(".")


def test_a_format_may_claim_some_files_of_another_by_their_start(monkeypatch):
    save_sideways("a.csv", 0)
    write("b.csv", {"id": IDS, "label": FLAGS, "prob": BINARY[1]})
    sideways = Format(read_sideways, Tier.TABLES, recognises=lambda _, start: start[:4] == b"SIDE")
    monkeypatch.setattr(registry, "FORMATS", (sideways, *registry.FORMATS))
    assert_binary(pacdiag.load("."))


def test_numpy_files_are_known_by_their_content():
    np.savez("a.npz", probs=BINARY, labels=FLAGS)
    assert_array_equal(pacdiag.load(Path("a.npz").rename("a.out")).members, BINARY)


def test_a_table_is_no_file_of_arrays():
    with refused("unknown_format", file="a.csv"):
        registry.open_arrays(write("a.csv", {"x": BINARY[0], "y": FLAGS}))
