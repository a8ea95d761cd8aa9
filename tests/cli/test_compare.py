"""``pacdiag compare``."""

import json

import numpy as np
import pytest

import pacdiag
from tests.report.test_compare import LABELS, LOGITS, A, B


@pytest.mark.parametrize("form", ["text", "json", "csv", "markdown", "latex"])
def test_command(form, tmp_path, command):
    for name, members in ("lr=1", slice(4)), ("b0", slice(4, 6)), ("b1", slice(6, 8)):
        np.savez(tmp_path / name, logits=LOGITS[members], labels=LABELS)
    done = command(
        "compare",
        tmp_path / "lr=1.npz",
        *(f"b={tmp_path}/b{i}.npz" for i in (0, 1)),
        "--format",
        form,
    )
    table = pacdiag.compare({"lr=1": A, "b": [B, pacdiag.score(LOGITS[6:], LABELS)]})
    expected = str(table) if form == "text" else getattr(table, f"to_{form}")()
    assert (done.status, done.out.strip()) == (0, expected.strip())


def test_saved_scores_are_read_alone_and_beside_predictions(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    A.save("a.npz")
    B.save("b.npz")
    expected = (0, f"{pacdiag.compare({'a': A, 'b': B})}\n", "")
    assert command("compare", "a.npz", "b.npz") == expected

    np.savez("b.npz", logits=LOGITS[4:6])
    np.save("y.npy", LABELS)
    assert command("compare", "a.npz", "b.npz", "--labels", "y.npy") == expected


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["a.npz", "b.npz", "--kind", "probs"], "--kind does not apply to saved scores"),
        (["a.npz", "both=*.npz"], "Give each file as an argument of its own"),
        (["a.npz", "b.npz", "--loss", "hinge"], "'log', 'zero_one', 'squared'"),
    ],
)
def test_refusals(arguments, told, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    A.save("a.npz")
    B.save("b.npz")
    done = command("compare", *arguments)
    assert (done.status, done.out) == (2, "")
    assert told in done.err


def test_shards_of_predictions_and_of_scores(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for i, rows in enumerate([slice(30), slice(30, None)]):
        np.savez(f"a{i}.npz", logits=LOGITS[:4, rows], labels=LABELS[rows])
        pacdiag.score(LOGITS[4:6, rows], LABELS[rows]).save(f"b{i}.npz")
    done = command("compare", "a=a*.npz", "b=b*.npz", "--shards")
    assert done == (0, f"{pacdiag.compare({'a': A, 'b': B})}\n", "")


def test_multi_label_data_is_compared_on_the_mean_over_its_labels(tmp_path, command):
    flags = LOGITS[7] > 0
    np.savez(tmp_path / "a.npz", logits=LOGITS[:4], labels=flags)
    table = json.loads(command("compare", tmp_path / "a.npz", "--json").out)
    report = pacdiag.diagnose(LOGITS[:4], flags)
    losses = [report[label].decomposition.log_loss.ensemble_loss for label in report]
    assert table["rows"][0]["loss"] == pytest.approx(np.mean(losses))
    assert (table["n_examples"], table["multi_label"]) == (len(flags), True)


@pytest.mark.filterwarnings("default::UserWarning")
def test_one_file_as_two_repetitions(tmp_path, command):
    A.save(tmp_path / "a.npz")
    assert "same files" in command("compare", *[f"a={tmp_path}/a.npz"] * 2).err


@pytest.mark.filterwarnings("default::UserWarning")
def test_saved_scores_keep_their_warnings(tmp_path, command):
    with pytest.warns(UserWarning, match="tokens"):
        scores = pacdiag.score(LOGITS[:2, :60].reshape(2, 6, 10, -1), LABELS[:60].reshape(6, 10))
    scores.save(tmp_path / "a.npz")
    assert "These are tokens" in command("compare", tmp_path / "a.npz").err


def test_a_missing_path_with_an_equals_sign_is_shown_whole(command):
    assert "runs/lr=0.1/test.npz: no such file" in command("compare", "runs/lr=0.1/test.npz").err
