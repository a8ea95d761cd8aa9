"""Notes are merged by their codes and facts when tables are joined, whatever their wording."""

import dataclasses

import pacdiag
from pacdiag._notes import Note
from pacdiag.scoring.notes import joined_notes
from tests.helpers import codes, noisy_logits


def test_the_largest_drift_is_kept_whatever_the_sentences_say():
    notes = [
        Note("renormalised", "Sums were off by 0.9.", drift=0.002),
        Note("renormalised", "Rescaled the rows.", drift=0.007),
        Note("renormalised", "Les sommes ont été corrigées.", drift=0.003),
    ]
    (joined,) = joined_notes(notes, 10)
    assert joined is notes[1]


def test_ignored_rows_add_up_for_each_label():
    notes = [
        Note("ignored_rows", "Dropped some.", ignored=1200, label="-100"),
        Note("ignored_rows", "Dropped a few.", ignored=2, label="nan"),
        Note("ignored_rows", "Skipped 99 rows.", ignored=34, label="-100"),
    ]
    padding, missing = joined_notes(notes, 50)
    assert padding.facts == {"ignored": 1234, "label": "-100"}
    assert missing.facts == {"ignored": 2, "label": "nan"}
    assert "1,234 of 1,284" in padding


def test_notes_that_differ_in_numbers_or_files_become_the_first_and_a_count():
    notes = [
        Note("skipped_lines", "Skipped 3 lines of a.csv.", column="y", lines=3, file="a.csv"),
        Note("skipped_lines", "In b.csv, one line was left.", column="y", lines=1, file="b.csv"),
    ]
    (joined,) = joined_notes(notes, 10)
    assert (joined.code, joined.facts) == (notes[0].code, {**notes[0].facts, "times_merged": 1})
    assert joined.endswith(notes[0])
    assert "2 parts" in joined


def test_notes_about_other_names_stay_apart_and_in_order():
    notes = [
        Note("labels_column", "Took 'y1'.", column="y1"),
        Note("ids_column", "Took ids from 'y1'.", column="y1"),
        Note("labels_column", "Took 'y2'.", column="y2"),
    ]
    assert joined_notes(notes * 2, 10) == tuple(notes)


def test_a_callers_plain_text_survives_joining():
    scores = dataclasses.replace(pacdiag.score(*noisy_logits()), notes=("Fold 1.", "Fold 2."))
    joined = pacdiag.Scores.concatenate([scores, scores])
    assert (joined.notes, codes(joined.notes)) == (scores.notes, ["text", "text"])
