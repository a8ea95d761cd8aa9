"""Rows that no fold predicted, and files that are given twice."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest

import pacdiag
from tests.helpers import codes, noisy_logits, refused

LOGITS, LABELS = noisy_logits(classes=3)
PROBS = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=2, keepdims=True)
TARGETS = LOGITS[..., 0].mean(axis=0)
GAPS = np.arange(60) % 3 != 1  # most of the rows


def loss(*data, **options):
    return pacdiag.decompose(pacdiag.score(*data, **options)).ensemble_loss


def with_gaps(values, filler):
    values = values.astype(float)
    values[:, GAPS] = filler
    return values


@pytest.mark.parametrize("form", ["npy", "csv"])
@pytest.mark.parametrize(
    ("kind", "values", "labels", "filler"),
    [
        ("means", LOGITS[..., 0], TARGETS, "nan"),
        ("logits", LOGITS, LABELS, "nan"),
        ("probs", PROBS, LABELS, "nan"),
        ("probs", PROBS, LABELS, "0"),
        ("probs", PROBS[..., 1], LABELS == 1, "nan"),
        ("votes", LOGITS.argmax(axis=2), LABELS, "nan"),
        ("votes", LOGITS.argmax(axis=2), LABELS, "-1"),
    ],
)
def test_the_refusal_counts_them_and_its_advice_gives_the_right_loss(
    kind, values, labels, filler, form, tmp_path
):
    for m, member in enumerate(with_gaps(values, float(filler))):
        if form == "npy":
            np.save(tmp_path / f"{m}.npy", member)
        else:
            names = [kind] if member.ndim == 1 else [f"{kind}_{k}" for k in range(3)]
            pd.DataFrame(member, columns=names).to_csv(tmp_path / f"{m}.csv")
    options = {"labels": labels, "kind": "votes" if kind == "votes" else None}
    with pytest.raises(pacdiag.InputError, match=f"40 of 60 .* .--ignore-prediction={filler}"):
        loss(pacdiag.load(tmp_path, **options))

    predictions = pacdiag.load(tmp_path, ignore_prediction=float(filler), **options)
    assert "Left out 40 rows" in " ".join(predictions.notes)
    assert loss(predictions) == pytest.approx(
        loss(**{kind: values[:, ~GAPS]}, labels=labels[~GAPS])
    )


def test_a_gap_in_only_some_members_is_still_refused(tmp_path):
    means = with_gaps(LOGITS[..., 0], np.nan)
    means[1, 4] = np.nan
    with refused("bad_value", member="1"):
        pacdiag.score(means=means, labels=TARGETS, ignore_prediction=np.nan)
    frame = pd.DataFrame({"y": TARGETS, "a": means[0], "b": means[1]})
    with refused("empty_cell", unpredicted=None):
        pacdiag.load(frame, ignore_prediction=np.nan)


def test_ids_groups_and_scales_follow_the_rows(tmp_path, command):
    columns = {"id": np.arange(100, 160), "site": np.arange(60) // 6, "y": TARGETS}
    pred, std = with_gaps(np.stack([LOGITS[0, :, 0], PROBS[0, :, 0]]), np.nan)
    pd.DataFrame({**columns, "y_pred": pred, "std": std}).to_csv(tmp_path / "a.csv", index=False)
    loaded = pacdiag.load(tmp_path, groups="site", ignore_prediction=np.nan)
    assert loaded.groups.tolist() == columns["site"][~GAPS].tolist()
    assert loaded.scales[0] == pytest.approx(std[~GAPS])
    shown = command("inspect", tmp_path, "--ignore-prediction=nan").out
    assert "0 101" in " ".join(shown.split())


def test_batches_add_up_their_counts():
    accumulator = pacdiag.Accumulator(ignore_prediction=0)
    logits = with_gaps(LOGITS, 0)
    for rows in slice(1), slice(1, 30), slice(30, 60):
        accumulator.update(logits[:, rows], LABELS[rows])
    scores = accumulator.scores()
    assert (scores.n_examples, scores.notes[0].facts["rows"]) == (20, 40)


def test_multi_label_rows_are_left_out_of_every_label():
    flags = PROBS[0] > 0.2
    report = pacdiag.diagnose(with_gaps(LOGITS[1:], np.nan), flags, ignore_prediction=np.nan)
    assert [report[label].n_examples for label in report] == [20, 20, 20]


@pytest.mark.parametrize("repeat", [os.symlink, os.link, shutil.copy, None])
def test_a_file_given_twice(repeat, tmp_path):
    paths = [tmp_path / f"{name}.npy" for name in "abc"]
    for path, votes in zip(paths[:2], LOGITS.argmax(axis=2), strict=False):
        np.save(path, votes)
    assert not pacdiag.load(paths[:2], labels=LABELS).warnings
    if repeat:
        repeat(paths[0], paths[2])
    else:
        paths[2] = paths[0]
    loaded = pacdiag.load(paths, labels=LABELS)
    assert codes(loaded.warnings) == ["repeated_file"]
    with pytest.warns(UserWarning, match="twice"):
        pacdiag.compare({"a": loaded})
    if repeat is not shutil.copy:
        with refused("repeated_file"):
            pacdiag.Shards(paths)
