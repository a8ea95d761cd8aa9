"""Stray quotes never drop a row in silence, and proper ones keep what they enclose."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pacdiag
from tests.helpers import codes, refused

LABELS = np.arange(40) % 2
PROBS = (np.arange(40) + 10) / 64
ORDERS = ["text label prob", "label text prob", "label prob text"]


def columns_with(texts, order):
    columns = {"text": [texts.get(i, f"w{i}") for i in range(40)], "label": LABELS, "prob": PROBS}
    return {name: columns[name] for name in order.split()}


def save_unquoted(columns, separator):
    rows = [columns, *zip(*columns.values(), strict=True)]
    Path("a.csv").write_text("\n".join(separator.join(map(str, row)) for row in rows))
    return "a.csv"


def assert_whole(predictions):
    assert_array_equal(predictions.labels, LABELS)
    assert_array_equal(predictions.members, [PROBS])


STRAYS = {
    "next row": {5: '"It was', 6: 'all," she said'},
    "far below": {0: '"It was', 30: 'all"'},
    "never closed": {5: '"It was'},
    "tokens": {5: '"', 9: '"'},
}


@pytest.mark.parametrize("strays", STRAYS)
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("separator", "\t;|")
def test_even_lines_prove_that_quotes_are_ordinary(strays, order, separator):
    predictions = pacdiag.load(save_unquoted(columns_with(STRAYS[strays], order), separator))
    assert_whole(predictions)
    assert "plain_quotes" in codes(predictions.notes)


@pytest.mark.parametrize("strays", STRAYS)
@pytest.mark.parametrize("order", ORDERS)
def test_between_commas_the_user_must_say_so(strays, order):
    texts = {row: text.replace(",", "") for row, text in STRAYS[strays].items()}
    path = save_unquoted(columns_with(texts, order), ",")
    with refused("unclosed_quote", line=min(texts) + 2, saying=("quotes=False", "--no-quotes")):
        pacdiag.load(path)
    assert_whole(pacdiag.load(path, quotes=False))


def test_quotes_that_merge_two_cells_of_a_row():
    columns = columns_with({5: '"a'}, "text label prob")
    hypotheses = ['b"' if row == 5 else "b" for row in range(40)]
    path = save_unquoted(
        {"text": columns.pop("text"), "more": hypotheses, **columns, "n": LABELS}, ","
    )
    with refused("unclosed_quote", line=7):
        pacdiag.load(path)
    assert_whole(pacdiag.load(path, quotes=False))


def test_a_table_of_words_alone():
    votes = np.array(["cat", "dog"])[LABELS]
    columns = {**columns_with({5: '"a', 7: 'b"'}, "text"), "label": votes, "pred": votes[::-1]}
    with refused("unclosed_quote", line=7):
        pacdiag.load(save_unquoted(columns, ","))
    assert pacdiag.load("a.csv", quotes=False).n_examples == 40


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("separator", ",\t;")
def test_proper_quotes_enclose_anything(order, separator):
    texts = {1: 'a, "b"; c\td\n\ne, f, g', 2: "It cost 1,000,000\nWow", 3: "a, line\n" * 20_000}
    pd.DataFrame(columns_with(texts, order)).to_csv("a.csv", sep=separator, index=False)
    assert_whole(pacdiag.load("a.csv"))


def test_a_cell_that_does_hold_rows():
    pd.DataFrame(columns_with({5: "a,1,0.5\nb"}, ORDERS[0])).to_csv("a.csv", index=False)
    with refused("unclosed_quote", saying=("quotes=True", "--quotes")):
        pacdiag.load("a.csv")
    assert_whole(pacdiag.load("a.csv", quotes=True))
