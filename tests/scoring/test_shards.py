"""Files of disjoint examples, without Dask."""

import json

import numpy as np
import pytest
from scipy import special

import pacdiag
from pacdiag.scoring.shards import Shards
from tests.helpers import assert_same, codes, noisy_logits, refused
from tests.same_scores import assert_same_report, assert_same_scores

LOGITS, LABELS = noisy_logits(examples=1200)


def write_shards(folder, **arrays):
    """Split the arrays into 11 files of unequal size, and return their pattern."""
    edges = [0, 1, 40, 47, 100, 130, 160, 390, 620, 850, 980, 1200]
    for index, rows in enumerate(map(slice, edges, edges[1:])):
        part = {key: v[rows] if v.ndim == 1 else v[:, rows] for key, v in arrays.items()}
        np.savez(folder / f"part-{index}.npz", **part)
    return folder / "part-*.npz"


@pytest.mark.parametrize("cache", [0, 1 << 20])
def test_the_same_as_in_memory(tmp_path, monkeypatch, cache):
    monkeypatch.setattr("pacdiag.passes.backends.blocks.CACHE_BYTES", cache)
    monkeypatch.setattr("pacdiag.numerics.tiling.TILE_SIZE", 400)
    scores = pacdiag.score(Shards(write_shards(tmp_path, logits=LOGITS, labels=LABELS)))
    assert_same_scores(scores, pacdiag.score(LOGITS, LABELS), skip=["notes"])
    weights = [0.2, 0.5, 0.3]
    found = pacdiag.diagnose(scores, weights=weights)
    assert_same_report(found, pacdiag.diagnose(LOGITS, LABELS, weights=weights))

    write_shards(tmp_path, logits=-LOGITS, labels=LABELS)
    with refused("predictions_changed"):
        scores.with_weights(weights)


def test_named_votes(tmp_path):
    names = np.array(["yak", "cat", "emu", "ant"])
    given = {"votes": names[LOGITS.argmax(-1)], "labels": names[LABELS]}
    found = pacdiag.score(Shards(write_shards(tmp_path, **given), member_axis=0))
    assert_same_scores(found, pacdiag.score(**given), skip=["notes"])


def test_labels_in_files_of_their_own(tmp_path):
    for index, rows in enumerate([slice(600), slice(600, 1200)]):
        np.save(tmp_path / f"logits-{index}.npy", LOGITS[0, rows])
        np.save(tmp_path / f"truth-{index}.npy", LABELS[rows])
    found = pacdiag.score(Shards(tmp_path, labels=tmp_path / "truth-*.npy"))
    assert_same_scores(found, pacdiag.score(LOGITS[:1], LABELS), skip=["notes"])
    with refused("label_file_count", n_files=1, n_shards=2):
        Shards(tmp_path / "logits-*", labels=tmp_path / "truth-0.npy")
    np.save(tmp_path / "labels.npy", LABELS[:600])
    with refused("shards_share_labels", saying="labels="):
        pacdiag.score(Shards(tmp_path / "logits-*"))


def test_members_taken_for_shards(tmp_path):
    for m, member in enumerate(LOGITS):
        np.savez(tmp_path / f"model-{m}.npz", logits=member, labels=LABELS)
    with pytest.warns(UserWarning, match="--shards"):
        scores = pacdiag.score(Shards(tmp_path))
    assert codes(scores.warnings) == ["shards_same_labels"]


def test_refusals(tmp_path):
    pattern, odd = write_shards(tmp_path, logits=LOGITS, labels=LABELS), tmp_path / "part-3.npz"
    broken = LOGITS.copy()
    broken[2, 7, 1] = np.nan
    for arrays, code, facts in [
        ({"logits": LOGITS[:2]}, "parts_differ", {"field": "names"}),
        ({"probs": special.softmax(LOGITS, -1)}, "mixed_kinds", {}),
        ({"logits": broken}, "bad_value", {"member": "2", "row": 7, "class_index": 1}),
    ]:
        np.savez(odd, **arrays, labels=LABELS)
        with refused(code, file=str(odd), saying="part-3.npz", **facts):
            pacdiag.score(Shards(pattern))
    with refused("repeated_file", file=str(odd)):
        Shards(pattern, odd)
    with refused("inapplicable_option", option="labels"):
        pacdiag.score(Shards(pattern), LABELS)


def test_the_command(command, tmp_path):
    pattern = write_shards(tmp_path, logits=LOGITS, labels=LABELS)
    found = json.loads(
        command("diagnose", pattern, "--shards", "--json", "--prior", ".2,.3,.5").out
    )
    note = pacdiag.score(Shards(pattern)).notes[0]
    assert (note.code, note.facts, note) == ("joined_shards", {"n_shards": 11}, found["notes"][0])
    expected = pacdiag.diagnose(LOGITS, LABELS, prior=[0.2, 0.3, 0.5]).to_dict()
    assert_same({**found, "notes": []}, expected, 1e-7)
    assert "--shards" in command("diagnose", pattern, "--scheduler", "anywhere").err


def test_groups_span_shards(tmp_path):
    given = {"logits": LOGITS, "labels": LABELS, "groups": np.arange(1200) // 9}
    pattern = write_shards(tmp_path, **given)
    found = pacdiag.score(Shards(pattern, groups="groups"))
    assert_same_scores(found, pacdiag.score(**given), skip=["notes"])
    with refused("bad_option", option="groups"):
        Shards(pattern, groups=given["groups"])


@pytest.mark.parametrize("named", [True, False])
def test_class_columns_in_different_orders(named, tmp_path):
    logits, labels = noisy_logits(members=2, examples=500, classes=3)
    classes = np.array(["cat", "dog", "emu"])
    for part, order in enumerate([[0, 1, 2], [2, 0, 1]]):
        lines = ["model,id,label," + ",".join(f"logit_{name}" for name in classes[order])]
        for m in range(2):
            for i in range(250 * part, 250 * part + 250):
                label = classes[labels[i]] if named else labels[i]
                lines.append(",".join(map(str, [m, i, label, *logits[m, i, order]])))
        (tmp_path / f"part-{part}.csv").write_text("\n".join(lines))
    if not named:
        with refused("class_order", saying="--classes"):
            pacdiag.score(pacdiag.Shards(tmp_path))
    found = pacdiag.diagnose(pacdiag.Shards(tmp_path, classes=None if named else classes))
    expected = pacdiag.diagnose(logits, labels)
    assert_same(found.calibrated_regime.to_dict(), expected.calibrated_regime.to_dict(), 1e-6)
