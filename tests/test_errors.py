"""Errors, notes and stored formats carry data, and not only sentences."""

import copy
import pickle

import pytest

import pacdiag
from pacdiag._errors import at_row, within
from pacdiag._notes import Note, with_code
from pacdiag._versions import StoredFormat
from tests.helpers import refused


def test_an_error_can_still_be_made_from_a_message_alone():
    error = pacdiag.InputError("No good.")
    assert (str(error), error.args, error.member, error.row) == (
        "No good.",
        ("No good.",),
        None,
        None,
    )


def test_an_error_is_renumbered_by_its_row_and_not_by_its_words():
    error = at_row("Member 'a, example 3: b'", 3, "found NaN.", code="bad_value", member="a")
    sent = pickle.loads(pickle.dumps(error))  # as from a Dask worker
    whole = within("Shard 1", within("Batch 2", sent, first_row=20, batch=2), first_row=100)
    assert str(whole) == "Shard 1: Batch 2: Member 'a, example 3: b', example 123: found NaN."
    assert (whole.code, whole.member, whole.row, whole.facts) == (
        "bad_value",
        "a",
        123,
        {"batch": 2},
    )


def test_a_note_is_a_frozen_string_that_keeps_its_facts():
    note = Note("ignored_rows", "Left out 3 rows.", ignored=3)
    for same in note, copy.deepcopy(note), pickle.loads(pickle.dumps(note)):
        assert (same, same.code, same.facts) == ("Left out 3 rows.", "ignored_rows", {"ignored": 3})
    with pytest.raises(AttributeError):
        note.code = "other"
    with pytest.raises(TypeError):
        note.facts["ignored"] = 4
    assert with_code(["plain text", note, Note("other", "Other.")], "ignored_rows") == [note]


def test_a_report_holds_plain_strings():
    """Serialisers such as YAML's refuse a subclass."""
    report = pacdiag.diagnose(probs=[[0.9, 0.2, 0.5]], labels=[1, 0, -100], ignore_label=-100)
    assert [type(note) for note in (*report.notes, *report.to_dict()["notes"])] == [str, str]


GROWN = StoredFormat(
    "table",
    (
        lambda data: {"grams": 1000 * data["kilos"]},
        lambda data: {"mass": {"grams": data["grams"]}},
    ),
)


@pytest.mark.parametrize(
    "stored",
    [
        {"format_version": 1, "kilos": 2},
        {"format_version": 2, "grams": 2000},
        {"format_version": 3, "mass": {"grams": 2000}},
    ],
)
def test_every_version_is_upgraded_to_the_newest(stored):
    assert GROWN.upgraded(stored) == {"format_version": 3, "mass": {"grams": 2000}}


def test_a_newer_version_or_none_is_refused():
    with refused("newer_format", version=4):
        GROWN.upgraded({"format_version": 4})
    for stored in [], {}, {"format_version": 0}, {"format_version": True}:
        with refused("no_format_version"):
            GROWN.upgraded(stored)
