"""Scores on disk."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pacdiag
from tests.helpers import assert_same, noisy_logits, refused, words
from tests.same_scores import assert_same_scores
from tests.scoring.test_accumulator import every_kind


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "scores.npz"
    pacdiag.score(*noisy_logits(), groups=np.arange(60) // 2).save(path)
    return path


@pytest.mark.parametrize("kind", every_kind())
def test_round_trip(kind, tmp_path):
    scores = pacdiag.score(**every_kind()[kind], weights=[0.1, 0.2, 0.7])
    scores.save(tmp_path / "table")
    assert [path.name for path in tmp_path.iterdir()] == ["table"]
    assert_same_scores(pacdiag.Scores.load(tmp_path / "table"), scores, tolerance=0)


def test_the_sample_of_version_1():
    scores = pacdiag.Scores.load(Path(__file__).parent.parent / "samples" / "scores-1.npz")
    assert (scores.names, scores.class_names) == (("a", "b"), ("cat", "dog"))
    assert scores.groups.tolist() == ["x", "x", "y"]
    assert_allclose(np.exp(scores.log_likelihoods), [[0.9, 0.6, 0], [0.6, 0.8, 0.5]])
    assert_allclose(scores.mixture_confidence, [0.825, 0.65, 0.875])


def test_a_failed_write_keeps_the_old_file(saved, monkeypatch):
    def full(*args, **options):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with refused("No space left"):
        pacdiag.score(*noisy_logits(seed=1)).save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"format_version": 2}, "version 2.*Upgrade"),
        ({"format_version": None}, "no valid format_version"),
        ({"kind": ["votes"]}, "the kind is"),
        ({"kind": "votes"}, "columns do not fit"),
        ({"names": ["a", "a", "b"]}, "repeated"),
        ({"notes": "text"}, "notes is not a list"),
        ({"n_examples": 61}, r"has shape \(60,\), not \(61,\)"),
        ({"n_classes": 3}, "labels runs from 0 to 3"),
        ({"n_classes": None}, "n_classes is None"),
        ({"columns": []}, "not those it lists"),
        ({"entropy": np.full((3, 60), np.nan)}, "entropy runs from nan"),
        ({"log_likelihoods": np.ones((3, 60))}, "log_likelihoods runs from 1"),
        ({"predicted": np.zeros((3, 60))}, "predicted holds float64"),
        ({"weights": np.ones(3)}, "must sum to 1"),
        ({"groups": np.array([None] * 60)}, "pickled"),
    ],
)
def test_contents_are_validated(saved, change, problem):
    with np.load(saved) as file:
        arrays = dict(file)
    header = json.loads(arrays["pacdiag_scores"].tobytes())
    for name, value in change.items():
        if isinstance(value, np.ndarray):
            arrays[f"pacdiag_{name}_column"] = value
        else:
            header[name] = value
    arrays["pacdiag_scores"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(saved, **arrays)
    with refused(f"scores.npz.*{problem}"):
        pacdiag.Scores.load(saved)


def test_damage_is_refused_or_harmless(tmp_path):
    path, rng = tmp_path / "scores.npz", np.random.default_rng(0)
    scores = pacdiag.score(votes=[[0, 1, 1], [1, 1, 0]], labels=[0, 1, 1], groups=[4, 4, 5])
    scores.save(path)
    whole = path.read_bytes()
    for place in rng.choice(len(whole), 150, replace=False):
        path.write_bytes(whole[:place])
        with refused("scores.npz"):
            pacdiag.Scores.load(path)
        damaged = io.BytesIO(whole)
        damaged.getbuffer()[place] ^= 1 << int(rng.integers(8))
        path.write_bytes(damaged.getvalue())
        try:
            loaded = pacdiag.Scores.load(path)
        except pacdiag.InputError:
            continue
        assert_same_scores(loaded, scores, tolerance=0)


def test_predictions_and_scores_are_not_confused(saved, tmp_path):
    with refused("scores.npz"):
        pacdiag.load(saved)
    np.savez(tmp_path / "test.npz", logits=noisy_logits()[0])
    with refused("not written by Scores.save"):
        pacdiag.Scores.load(tmp_path / "test.npz")


def test_the_command(command, tmp_path):
    logits, labels = noisy_logits()
    files = [tmp_path / name for name in ("first.npz", "second.scores", "whole.npz")]
    for path, rows in zip(files, (slice(25), slice(25, 60), slice(60)), strict=True):
        pacdiag.score(logits[:, rows], labels[rows], weights=[0.5, 0.3, 0.2]).save(path)
    expected = pacdiag.diagnose(logits, labels, weights=[0.5, 0.3, 0.2]).to_dict()
    for arguments in [files[2]], [*files[:2], "--shards"]:
        found = json.loads(command("diagnose", *arguments, "--json").out)
        assert_same(found["decomposition"], expected["decomposition"])
        assert "no longer has" in found["unavailable"]["calibrated_regime"]
    for arguments, problem in [
        (files[:2], "pass --shards"),
        ([files[0], files[0], "--shards"], "given twice"),
        ([files[2], "--member-axis", 0], "--member-axis does not apply"),
        ([files[2], "--weights", "1,0,0"], "no longer has"),
    ]:
        finished = command("diagnose", *arguments)
        assert finished.status == 2
        assert problem in words(finished.err)


def test_damage_in_a_large_column(tmp_path):
    path = tmp_path / "scores.npz"
    pacdiag.score(log_likelihoods=np.full((2, 1_100_000), -1.0)).save(path)
    with path.open("r+b") as stream:
        stream.seek(10_000_000)
        stream.write(bytes(8))
    with refused("damaged"):
        pacdiag.Scores.load(path)
