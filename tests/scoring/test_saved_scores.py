"""Scores on disk."""

import dataclasses
import io
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pacdiag
from pacdiag.scoring import saving
from tests.helpers import assert_same, noisy_logits, refused, words
from tests.same_scores import assert_same_scores
from tests.scoring.test_accumulator import every_kind

SAMPLE = Path(__file__).parent.parent / "samples" / "scores-1.npz"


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
    scores = pacdiag.Scores.load(SAMPLE)
    assert (scores.names, scores.class_names) == (("a", "b"), ("cat", "dog"))
    assert scores.groups.tolist() == ["x", "x", "y"]
    assert_allclose(np.exp(scores.log_likelihoods), [[0.9, 0.6, 0], [0.6, 0.8, 0.5]])
    assert_allclose(scores.mixture_confidence, [0.825, 0.65, 0.875])


def test_the_sample_opens_after_the_format_has_grown(monkeypatch, tmp_path):
    @dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
    class Grown(pacdiag.Scores):
        rule: str = "linear"
        costs: np.ndarray | None = None

    before = pacdiag.Scores.load(SAMPLE)
    monkeypatch.setattr("pacdiag.scoring.scores.Scores", Grown)
    monkeypatch.setattr(saving, "_HEADER_FIELDS", (*saving._HEADER_FIELDS, "rule"))
    costs = saving._Column("n", "f", optional=True)
    monkeypatch.setattr(saving, "_COLUMNS", {"costs": costs, **saving._COLUMNS})
    old = Grown.load(SAMPLE)
    assert (old.rule, old.costs) == ("linear", None)
    assert_same_scores(old, before, tolerance=0)

    new = dataclasses.replace(old, rule="log", costs=np.array([1.0, 2.0, 4.0]))
    new.save(tmp_path / "new.npz")
    assert_same_scores(Grown.load(tmp_path / "new.npz"), new, tolerance=0)
    assert saving.FORMAT.version == 1


def test_a_failed_write_keeps_the_old_file(saved, monkeypatch):
    def full(*args, **options):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with refused("unwritable_file", file=str(saved), saying="No space left"):
        pacdiag.score(*noisy_logits(seed=1)).save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


@pytest.mark.parametrize(
    ("change", "code", "field"),
    [
        ({"format_version": 2}, "newer_format", None),
        ({"format_version": None}, "no_format_version", None),
        ({"kind": ["votes"]}, "damaged_scores", "kind"),
        ({"kind": "votes"}, "damaged_scores", "columns"),
        ({"names": ["a", "a", "b"]}, "damaged_scores", "names"),
        ({"notes": "text"}, "damaged_scores", "notes"),
        ({"notes": ["a"], "note_facts": {"a": 1}}, "damaged_scores", "note_facts"),
        ({"n_examples": 61}, "damaged_scores", "labels"),
        ({"n_classes": 3}, "damaged_scores", "labels"),
        ({"n_classes": None}, "damaged_scores", "n_classes"),
        ({"columns": []}, "damaged_scores", "columns"),
        ({"entropy": np.full((3, 60), np.nan)}, "damaged_scores", "entropy"),
        ({"log_likelihoods": np.ones((3, 60))}, "damaged_scores", "log_likelihoods"),
        ({"predicted": np.zeros((3, 60))}, "damaged_scores", "predicted"),
        ({"weights": np.ones(3)}, "bad_weight_sum", None),
        ({"groups": np.array([None] * 60)}, "pickled", None),
    ],
)
def test_contents_are_validated(saved, change, code, field):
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
    with refused(code, field=field, file=str(saved), saying="scores.npz"):
        pacdiag.Scores.load(saved)


def test_damage_is_refused_or_harmless(tmp_path):
    path, rng = tmp_path / "scores.npz", np.random.default_rng(0)
    scores = pacdiag.score(votes=[[0, 1, 1], [1, 1, 0]], labels=[0, 1, 1], groups=[4, 4, 5])
    scores.save(path)
    whole = path.read_bytes()
    for place in rng.choice(len(whole), 150, replace=False):
        path.write_bytes(whole[:place])
        with pytest.raises(pacdiag.InputError, match=r"scores\.npz"):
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
    with pytest.raises(pacdiag.InputError, match=r"scores\.npz"):
        pacdiag.load(saved)
    np.savez(tmp_path / "test.npz", logits=noisy_logits()[0])
    with refused("not_saved_scores", saying="pacdiag.load"):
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
        assert "class scores" in found["unavailable"]["calibrated_regime"]
    for arguments, problem in [
        (files[:2], "--shards"),
        ([files[0], files[0], "--shards"], "first.npz"),
        ([files[2], "--member-axis", 0], "--member-axis"),
        ([files[2], "--weights", "1,0,0"], "class scores"),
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
    with refused("damaged_file", saying="CRC"):
        pacdiag.Scores.load(path)
