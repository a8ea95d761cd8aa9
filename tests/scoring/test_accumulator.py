"""Batches give the table that one call gives."""

import gc
import weakref

import numpy as np
import pytest
from scipy import special

import pacdiag
from pacdiag.predictions.rows import tokens_note
from pacdiag.scoring.accumulator import Accumulator
from tests.helpers import codes, noisy_logits, refused
from tests.same_scores import assert_same_scores, padded_tokens

BATCHES = slice(0, 3), slice(3, 4), slice(4, 41), slice(41, 60)


def every_kind():
    logits, labels = noisy_logits()
    rng = np.random.default_rng(1)
    names = np.array(["yak", "cat", "emu", "ant"])
    return {
        "logits": {"logits": logits, "labels": labels, "groups": np.arange(60) // 7},
        "unlabelled": {"logits": logits},
        "binary": {"probs": special.expit(logits[..., 0]), "labels": labels % 2},
        "likelihoods": {"log_likelihoods": -rng.random((3, 60)), "groups": names[labels]},
        "means": {"means": logits[..., 0], "labels": rng.random(60)},
        "gaussian": {"means": logits[..., 0], "scales": 1 + rng.random((3, 60)), "labels": labels},
        "votes": {"votes": logits.argmax(-1), "labels": labels, "out_of_bag": logits[..., 0] > 0},
        "names": {"votes": names[logits.argmax(-1)], "labels": names[labels]},
    }


def accumulated(given, batches=BATCHES, **options):
    accumulator = Accumulator(**options)
    for rows in batches:
        accumulator.update(**{k: v[rows] if v.ndim == 1 else v[:, rows] for k, v in given.items()})
    return accumulator.scores()


@pytest.mark.parametrize("kind", every_kind())
def test_batches_equal_the_whole(kind):
    given, options = every_kind()[kind], {"weights": [0.5, 0.2, 0.3], "prior": [0.2, 0.4, 0.4]}
    assert_same_scores(accumulated(given, **options), pacdiag.score(**given, **options))


def test_names_keep_one_numbering():
    accumulator = Accumulator(classes=3)
    accumulator.update(votes=[["dog"], ["dog"]], labels=["dog"])
    accumulator.update(votes=[["cat"], ["emu"]], labels=["emu"])
    scores = accumulator.scores()
    assert scores.class_names == ("cat", "dog", "emu")
    assert (scores.predicted.tolist(), scores.labels.tolist()) == ([[1, 0], [1, 2]], [1, 2])
    accumulator.update(votes=[["yak"], ["yak"]], labels=["yak"])
    with refused("class_count", found=4, given=3):
        accumulator.scores()


def test_buffers_are_not_kept_and_may_be_reused():
    logits, labels = noisy_logits()
    groups = np.arange(60) // 4
    accumulator, buffers = (
        Accumulator(),
        [logits[:, :20].copy(), labels[:20].copy(), groups[:20].copy()],
    )
    for rows in slice(0, 20), slice(20, 40), slice(40, 60):
        buffers[0][:], buffers[1][:], buffers[2][:] = logits[:, rows], labels[rows], groups[rows]
        accumulator.update(buffers[0], buffers[1], groups=buffers[2])
    watched = weakref.ref(buffers.pop(0))
    gc.collect()
    assert watched() is None
    assert_same_scores(accumulator.scores(), pacdiag.score(logits, labels, groups=groups))
    with refused("class_scores_gone"):
        accumulator.scores().with_weights([1, 0, 0])


def test_errors_give_the_overall_position():
    logits, labels = noisy_logits()
    wrong = labels.copy()
    wrong[45] = 9
    with refused("bad_label", batch=3, row=45, value=9, saying=["Batch 3", "example 45"]):
        accumulated({"logits": logits, "labels": wrong})
    logits[1, 17, 2] = np.nan
    with refused("bad_value", batch=2, member="1", row=17, class_index=2):
        accumulated({"logits": logits, "labels": labels})


def test_batches_that_disagree_are_refused_and_change_nothing():
    logits, labels = noisy_logits(examples=5)
    accumulator = Accumulator()
    with refused("empty_input"):
        accumulator.scores()
    accumulator.update(logits, labels, groups=np.arange(5))
    good = {"logits": logits, "labels": labels, "groups": np.arange(5)}
    for change, field in [
        ({"logits": logits[:2]}, "names"),
        ({"logits": dict(zip("021", logits, strict=True))}, "names"),
        ({"logits": np.tile(logits, 2)}, "n_classes"),
        ({"labels": None}, "labels"),
        ({"groups": None}, "groups"),
        ({"groups": list("abcde")}, "groups"),
        ({"logits": None, "votes": logits.argmax(-1)}, "kind"),
    ]:
        with refused("parts_differ", field=field, batch=1):
            accumulator.update(**{**good, **change})
    assert_same_scores(accumulator.scores(), pacdiag.score(**good))


def test_one_note_gives_the_largest_drift():
    logits, labels = noisy_logits()
    probs = special.softmax(logits, -1) * (1 + np.linspace(0.001, 0.008, 60))[:, None]
    notes = accumulated({"probs": probs, "labels": labels}).notes
    assert codes(notes) == ["renormalised"]
    assert notes[0].facts["drift"] == pytest.approx(0.008)


def test_padded_tokens():
    logits, given = padded_tokens()
    accumulator = Accumulator(ignore_label=-100)
    for rows in slice(1), slice(1, 4), slice(4, 8), slice(8, 12):
        accumulator.update(logits[:, rows], given["labels"][rows], groups=given["groups"][rows])
    found, expected = accumulator.scores(), pacdiag.score(logits, **given)
    assert_same_scores(found, expected, skip=["notes"])
    assert codes(found.notes) == ["tokens_as_examples", "ignored_rows"]
    assert found.notes == (tokens_note(None), *expected.notes[1:])
    assert found.notes[1].facts["ignored"] == 28
