"""Thousands separators never change a value in silence."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pacdiag
from pacdiag.cli import main
from tests.files.helpers import load_warning
from tests.files.tables import save_as
from tests.helpers import refused

RENTS = np.arange(850, 1350, 25)
OTHER = {".": ",", ",": "."}


def grouped(amounts, sign, decimals=0):
    mark = OTHER.get(sign, ",")
    return [f"{x:,.{decimals}f}".translate({44: sign, 46: mark}) for x in amounts.tolist()]


def save(separator, **columns):
    pd.DataFrame(columns).to_csv("a.csv", sep=separator, index=False)
    return "a.csv"


def assert_amounts(predictions, amounts):
    assert_array_equal(predictions.labels, amounts)
    assert_array_equal(predictions.members, [amounts + 13])


@pytest.mark.parametrize("separator", ",;\t| ")
@pytest.mark.parametrize("sign", ".,")
@pytest.mark.parametrize("amounts", [RENTS, -RENTS, np.array([0, 500, 1000, 2000])], ids=len)
def test_amounts_around_a_thousand_need_the_decimal_mark(separator, sign, amounts):
    path = save(separator, y=grouped(amounts, sign), mean=grouped(amounts + 13, sign))
    with refused("ambiguous_number", option="decimal", saying=("decimal=", "--decimal")):
        pacdiag.load(path)
    assert_amounts(pacdiag.load(path, decimal=OTHER[sign]), amounts)


@pytest.mark.parametrize("suffix", ["frame", ".jsonl", ".parquet", ".xlsx"])
def test_amounts_as_text_in_other_formats(suffix):
    source = save_as(suffix, {"y": grouped(RENTS, "."), "mean": grouped(RENTS + 13, ".")})
    with refused("ambiguous_number", column="y"):
        pacdiag.load(source)
    assert_amounts(pacdiag.load(source, decimal=","), RENTS)


@pytest.mark.parametrize(("separator", "sign"), [(";", ","), (";", "."), ("\t", ".")])
def test_a_guess_gets_a_warning_until_the_mark_is_named(separator, sign):
    amounts = RENTS + 1000
    path = save(separator, y=grouped(amounts, sign), mean=grouped(amounts + 13, sign))
    assert_array_equal(load_warning("guessed_decimal_mark", path).labels, amounts / 1000)
    assert_array_equal(pacdiag.load(path, decimal=sign).labels, amounts / 1000)
    assert_amounts(pacdiag.load(path, decimal=OTHER[sign]), amounts)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("sign", [*".,' ", "\xa0", "\u202f"])
def test_other_cells_prove_the_mark(separator, sign):
    path = save(separator, y=grouped(RENTS, sign), mean=grouped(RENTS + 13, sign, 2))
    assert_amounts(pacdiag.load(path), RENTS)
    millions = RENTS * 1000
    path = save(separator, y=grouped(millions, sign), mean=grouped(millions + 13, sign))
    assert_amounts(pacdiag.load(path), millions)


def test_indian_groups():
    path = save(",", y=["950", "1,050", "12,34,567"], mean=["963", "1,063", "12,34,580"])
    assert_amounts(pacdiag.load(path), np.array([950, 1050, 1234567]))


@pytest.mark.parametrize("separator", ", ")
def test_three_decimals_from_a_program_are_no_thousands(separator):
    targets = np.array([1.234, 950, 23.5, 100])
    path = save(separator, y=[f"{y:.3f}" for y in targets], mean=[f"{y + 13:.3f}" for y in targets])
    assert_array_equal(pacdiag.load(path).labels, targets)


def test_a_column_that_is_no_number_does_not_overrule_the_others():
    targets = ["1.234", "2.5", "3.125"]
    path = save(",", y=targets, mean=targets[::-1], tags=["1,2", "3,4", "5,6"], more=["1,2"] * 3)
    assert_array_equal(pacdiag.load(path, key="mean").labels, [1.234, 2.5, 3.125])
    path = save(";", y=grouped(RENTS, "."), mean=grouped(RENTS + 13, "."), version=["1.10"] * 20)
    load_warning("guessed_decimal_mark", path, key="mean")
    assert_amounts(pacdiag.load(path, key="mean", decimal=","), RENTS)


def test_stored_numbers_are_never_thousands():
    Path("a.json").write_text(json.dumps({"y": [950, 1.234], "mean": [3, 4.5]}))
    assert_array_equal(pacdiag.load("a.json").labels, [950, 1.234])
    path = save_as(".xlsx", {"y": [950, 1.234, 2], "mean": ["3,5", "4,5", "0,5"]})
    assert_array_equal(pacdiag.load(path).labels, [950, 1.234, 2])


def test_an_unquoted_comma_makes_no_row_name():
    Path("a.csv").write_text("y,mean\n" + "".join(f"1,{k}50,963.5\n" for k in range(9)))
    with refused("too_many_cells", line=2):
        pacdiag.load("a.csv")


def test_one_column_with_commas():
    np.save("means.npy", RENTS + 13.0)
    Path("y.csv").write_text("\n".join(["y", *grouped(RENTS, ",")]))
    with refused("ambiguous_number"):
        pacdiag.load("means.npy")
    assert_amounts(pacdiag.load("means.npy", decimal="."), RENTS)
    Path("y.csv").unlink()
    Path("a.csv").write_text("prob\n0,25\n0,5\n0,75\n0,5")
    assert_array_equal(pacdiag.load("a.csv").members, [[0.25, 0.5, 0.75, 0.5]])
    Path("a.csv").write_text("0,25\n0,5")  # as well two columns
    found = pacdiag.load("a.csv", separator=";", kind="probs")
    assert_array_equal(found.members, [[0.25, 0.5]])


def test_the_command_takes_the_options(capsys):
    path = save("\t", y=grouped(RENTS, ","), mean=grouped(RENTS + 13, ","))
    assert main(["inspect", path]) == 2
    assert main(["inspect", path, "--decimal", ".", "--separator", "tab", "--no-quotes"]) == 0
    assert "863" in capsys.readouterr().out
    assert main(["inspect", path, "--decimal", ".", "--lists", "batches"]) == 2


@pytest.mark.parametrize("option", ["separator", "decimal", "quotes", "lists"])
def test_bad_options(option):
    with refused("bad_option", option=option):
        pacdiag.load("a.csv", **{option: "x"})
