"""Delimited text, as people and spreadsheets write it."""

import gzip
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pacdiag
from pacdiag._notes import with_code
from tests.files.helpers import load_warning
from tests.files.tables import (
    BINARY,
    FLAGS,
    LABELS,
    LOGITS,
    MEANS,
    PROBS,
    SHUFFLE,
    TARGETS,
    assert_binary,
    assert_read,
    member,
    write,
)
from tests.helpers import codes, peak_bytes, refused

REWRITES = {
    "semicolons and decimal commas": lambda t: t.replace(",", ";").replace(".", ",").encode(),
    "tabs": lambda t: t.replace(",", "\t").encode(),
    "spaces": lambda t: t.replace(",", "  ").encode(),
    "padding": lambda t: t.replace(",", " , ").encode(),
    "byte-order mark": lambda t: t.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda t: t.encode("utf-16"),
    "cp1252": lambda t: t.encode("cp1252"),
    "titles": lambda t: f"Results\nSaved on Monday, by me\n\n{t}".encode(),
    "blank rows": lambda t: t.replace("\n", "\n\n,,,,\n").encode(),
    "capitals": lambda t: t.replace("label", " Label").replace("prob_dog", "PROB DOG").encode(),
    "decomposed accents": lambda t: unicodedata.normalize("NFD", t).encode(),
    "gzip": lambda t: gzip.compress(t.encode()),
}


@pytest.mark.parametrize("way", REWRITES)
def test_ordinary_rewritings_change_nothing(way):
    write("a.csv", member(0))
    other = write("b.csv", member(1), SHUFFLE)
    other.write_bytes(REWRITES[way](other.read_text("utf-8")))
    assert_read(pacdiag.load("."), slice(2))


def test_no_header():
    np.savetxt("a.txt", PROBS[0])
    np.savetxt("labels.csv", LABELS, fmt="%d")
    assert_read(pacdiag.load("a.txt"), slice(1))


def test_a_comma_that_may_mean_two_things():
    path = write("a.csv", {"y_true": [1, 2, 3], "y_pred": ["1,234", "2,500", "3,125"]})
    with refused("ambiguous_number", line=2, saying="1,234"):
        pacdiag.load(path, kind="means")


def test_too_many_columns():
    Path("a.csv").write_text(("1," * 100_001 + "\n") * 2)
    with refused("over_limit", what="columns", saying="100,000"):
        pacdiag.load("a.csv")


def test_lists_in_the_cells_of_a_csv():
    for m in range(2):
        write(f"m{m}.csv", {"label": LABELS, "probs": list(map(str, PROBS[m].tolist()))})
    assert_read(pacdiag.load("m?.csv"), slice(2))


@pytest.mark.parametrize("labels", [FLAGS > 0, FLAGS * 1.0, np.array(["no", "yes"])[FLAGS]])
def test_the_header_0_above_other_values(labels):
    for m in range(2):
        write(f"m{m}.csv", {"0": BINARY[m]})
    classes = ["no", "yes"] if labels.dtype.kind == "U" else None
    assert_binary(pacdiag.load("m?.csv", labels=write("y.csv", {"0": labels}), classes=classes))


def test_the_header_0_above_whole_numbers():
    np.save("m.npy", LOGITS)
    assert_read(load_warning("zero_as_header", "m.npy", labels=write("y.csv", {"0": LABELS})))
    write("votes.csv", {"0": LOGITS[0].argmax(1)})
    load_warning("zero_as_example", "votes.csv", labels="y.csv")

    order = LABELS.argsort()
    np.save("m.npy", LOGITS[:, order])
    np.savetxt("y.csv", LABELS[order], fmt="%d")
    assert_array_equal(pacdiag.load("m.npy", labels="y.csv").labels, LABELS[order])


def lines(n, row="{i},{y},0.{p:03d}"):
    return [row.format(i=i, y=i % 2, p=i % 999 + 1) for i in range(n)]


def load_lines(rows, header="id,label,prob", **options):
    Path("a.csv").write_text("\n".join([header, *rows]), "utf-8")
    return pacdiag.load("a.csv", **options)


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_floats_are_those_that_python_reads(separator, mark):
    rng = np.random.default_rng(0)
    means = rng.normal(size=3000) * 10.0 ** rng.integers(-30, 30, 3000)
    rows = [f"0.5 {mean!r}".replace(".", mark).replace(" ", separator) for mean in means.tolist()]
    assert_array_equal(load_lines(rows, f"y{separator}mean").members[0], means)


@pytest.mark.parametrize(
    ("separator", "cell", "number"), [(";", "1.234", 1.234), (";", "1,5", 1.5), ("\t", "1,5", 1.5)]
)
def test_one_fraction_far_below_whole_numbers_decides_the_decimal_mark(separator, cell, number):
    rows = [f"{i % 50}{separator}{i % 40}" for i in range(60_000)]
    rows[50_001] = f"7{separator}{cell}"
    predictions = load_lines(rows, f"y{separator}mean")
    assert predictions.members[0][50_001] == number
    assert ("decimal_commas" in codes(predictions.notes)) == ("," in cell)


def test_the_line_of_a_fault_counts_titles_blank_rows_and_quoted_line_breaks():
    rows = ['0,"two\nlines",1,0.5', "", ",,,", "id,text,label,prob", "1,a,0,0.25", "2,b,1,oops"]
    with refused("not_a_number", column="prob", row=2, line=10):
        load_lines(rows, "My results\n\nid,text,label,prob")


# pandas reads three columns in chunks of 2**18 rows, and its older versions check no chunk's first.
@pytest.mark.parametrize("row", [0, 7, 500, 2**18])
def test_a_row_with_too_many_cells(row):
    rows = lines(max(row, 1000) + 5)
    rows[row] += ",5"
    with refused("too_many_cells", line=row + 2):
        load_lines(rows)


@pytest.mark.parametrize("row", [0, 500])
def test_blank_cells_may_follow_a_row(row):
    rows = lines(1000)
    expected = load_lines(rows).members
    rows[row] += ",, ,"
    assert_array_equal(load_lines(rows).members, expected)


def test_text_far_below_numbers_leaves_their_spelling():
    rows = lines(2**18 + 5, "{i:07d},{y},0.{p:03d}")
    rows[-1] = "last,0,0.5"
    assert load_lines(rows)._row_ids.values[[0, -1]].tolist() == ["0000000", "last"]


@pytest.mark.parametrize("spelling", ["007", "+7", '"007"', " 007"])
@pytest.mark.parametrize("header", ["id,label,prob", "label,id,prob"])
def test_one_padded_id_keeps_its_spelling_in_any_column(header, spelling):
    row = header.replace("id", "{i}").replace("label", "{y}").replace("prob", "0.{p:03d}")
    rows = [*lines(20_000, row)[10:], row.format(i=spelling, y=0, p=5)]
    assert load_lines(rows, header)._row_ids.values[-1] == spelling.strip('" ')


@pytest.mark.parametrize("last", ["a7", " a7 ", "b"])
def test_a_text_id_that_repeats_far_below(last):
    predictions = load_lines([*lines(9000, "a{i},{y},0.{p:03d}"), f"{last},0,0.5"], groups="id")
    assert len(np.unique(predictions.groups)) == (9001 if last == "b" else 9000)


def test_a_long_table_of_integers_beside_fractions():
    logits = np.c_[np.arange(9000), np.arange(9000) / 4]
    rows = [f"{i % 2},{int(low)},{high}" for i, (low, high) in enumerate(logits.tolist())]
    assert_array_equal(load_lines(rows, "label,logit_0,logit_1").members[0], logits)


def test_blank_rows_and_repeated_headers_leave_integers_as_they_are():
    for filler in ",,", "id,label,pred":
        predictions = load_lines(["7,0,1", filler, "8,2,2", "9,1,0"], "id,label,pred")
        assert predictions.kinds == ("votes",)
        assert_array_equal(predictions.members, [[1, 2, 0]])


def test_an_example_that_equals_the_header_in_value_is_kept():
    predictions = load_lines(["0.25,0.75", "0.0,1.0", "0,1", "0.5,0.5"], "0,1")
    assert_array_equal(predictions.members[0][:, 1], [0.75, 1, 0.5])


def test_a_row_of_totals():
    with refused("totals_row", line=12, saying="Total"):
        load_lines([*lines(10), "Total,5,0.4"])


@pytest.mark.parametrize("closed_at", [None, 400])
def test_a_stray_quote_never_swallows_hundreds_of_rows(closed_at):
    rows = lines(500, "{y},0.{p:03d},text {i}")
    rows[450 if closed_at is None else 5] = '1,0.5,"open'
    if closed_at:
        rows[closed_at] += '"'
    with refused("unclosed_quote"):
        load_lines(rows, "label,prob,text")


def test_zero_bytes_spoil_a_number_but_not_a_name():
    rows = lines(100)
    rows[50] = "a\0b" + rows[50]
    assert load_lines(rows).n_examples == 100
    rows[60] += "\0" * 40
    with refused("not_a_number", line=62):
        load_lines(rows)
    with refused("not_text", file="a.csv"):
        load_lines(["\0" * 400, *rows])


def test_one_long_cell_does_not_widen_the_others():
    rows = lines(2000, "review {i},{y},0.{p:03d}")
    rows[7] = "word " * 2000 + rows[7]
    load_lines(rows, "text,label,prob")
    files = {"a": "a.csv", "b": "a.csv"}
    assert pacdiag.load(files)._row_ids.name == "text"
    peak = peak_bytes(lambda: pacdiag.load(files))
    assert peak < 2000 * 10_000  # a quarter of one NumPy array of that text


def save_names(names, encoding, separator=","):
    rows = [["y_true", *names], *np.c_[TARGETS, MEANS[:2].T].round(3).astype(str)]
    Path("a.csv").write_bytes("\n".join(map(separator.join, rows)).encode(encoding))


@pytest.mark.parametrize("encoding", ["8", "8-sig", "16", "16-le", "16-be", "32", "32-le", "32-be"])
@pytest.mark.parametrize("names", [("naïve™", "±5°"), ("ñ", "ÀÉÎ"), ("犬", "лес"), ("a", "b")])
@pytest.mark.parametrize("separator", ",|")
def test_unicode_is_never_taken_for_a_code_page(encoding, names, separator):
    save_names(names, f"utf-{encoding}", separator)
    predictions = pacdiag.load("a.csv")
    assert predictions.names == names
    assert "assumed_encoding" not in codes(predictions.notes)


def test_other_text_is_read_as_cp1252_with_a_note_until_its_encoding_is_named():
    save_names(("modèle", "größer"), "cp1252")
    assert pacdiag.load("a.csv").names == ("modèle", "größer")
    save_names(("сеть", "дерево"), "cp1251")
    (note,) = with_code(pacdiag.load("a.csv").notes, "assumed_encoding")
    assert note.facts == {"encoding": "cp1252", "file": "a.csv"}
    assert "--encoding" in note
    named = pacdiag.load("a.csv", encoding="cp1251")
    assert named.names == ("сеть", "дерево")
    assert "assumed_encoding" not in codes(named.notes)


def test_an_encoding_that_does_not_fit():
    save_names(("木、", "網"), "shift_jis")
    with refused("not_text", saying="--encoding"):
        pacdiag.load("a.csv")
    with refused("not_text", option="encoding", saying="utf-8"):
        pacdiag.load("a.csv", encoding="utf-8")
    assert pacdiag.load("a.csv", encoding="shift_jis").names == ("木、", "網")
    for encoding in "klingon", "hex", 8:
        with refused("bad_option", option="encoding"):
            pacdiag.load("a.csv", encoding=encoding)
