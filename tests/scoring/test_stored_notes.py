"""Notes keep their codes and facts in saved scores, and those of pacdiag 0.1 regain them."""

import dataclasses
import json
from pathlib import Path

import pytest

import pacdiag
from pacdiag._notes import Note
from tests.helpers import codes, noisy_logits

SAMPLES = Path(__file__).parent.parent / "samples" / "notes-1"
concatenate = pacdiag.Scores.concatenate


@pytest.fixture
def first_release():
    return [pacdiag.Scores.load(SAMPLES / f"part-{part}.npz") for part in range(3)]


def saved_and_loaded(scores, folder):
    scores.save(folder / "scores.npz")
    return pacdiag.Scores.load(folder / "scores.npz")


def test_codes_and_facts_survive_a_round_trip(tmp_path):
    note = Note("a_code", "Reworded.", names=("a", "b"), share=0.5, size=3, column=None)
    warning = Note("renormalised", "Nothing like its first wording.", drift=0.00123456)
    scores = dataclasses.replace(pacdiag.score(*noisy_logits()), notes=(note,), warnings=(warning,))
    loaded = saved_and_loaded(scores, tmp_path)
    for after, before in zip([*loaded.notes, *loaded.warnings], [note, warning], strict=True):
        assert (after, after.code, after.facts) == (before, before.code, before.facts)


@pytest.mark.parametrize("saved_again", [False, True])
def test_the_first_releases_scores_join_as_they_did(first_release, saved_again, tmp_path):
    parts = first_release
    if saved_again:
        parts = [saved_and_loaded(part, tmp_path) for part in parts]
    joins = {
        "at_once": concatenate(parts),
        "in_steps": concatenate([concatenate(parts[:2]), parts[2]]),
        "alone": concatenate(parts[:1]),
    }
    texts = {
        name: {"notes": list(scores.notes), "warnings": list(scores.warnings)}
        for name, scores in joins.items()
    }
    assert texts == json.loads((SAMPLES / "joined.json").read_text("utf-8"))


def test_the_first_releases_scores_join_with_new_ones(first_release):
    probs, labels = [[[[0.25, 0.759]] * 3]] * 2, [[-1, 1, -100]]
    with pytest.warns(UserWarning, match="groups="):
        new = pacdiag.score(probs=probs, labels=labels, ignore_label=-100)
    joined = concatenate([first_release[2], new])
    by_code = {note.code: note for note in joined.notes}
    assert by_code["ignored_rows"].facts["ignored"] == 1191
    assert by_code["renormalised"].facts["drift"] == pytest.approx(0.009)
    assert codes(joined.notes).count("tokens_as_examples") == 1
    assert (len(joined.notes), len(joined.warnings)) == (len(first_release[2].notes), 1)
