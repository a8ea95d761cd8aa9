"""The sample logs of lm-evaluation-harness, written here as its releases write them."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import pacdiag
from tests.files.helpers import load_warning
from tests.helpers import assert_same, codes, noisy_logits, refused

LOGITS, LABELS = noisy_logits(members=2, examples=30)
SCORES = LOGITS - 12
WORDS = ["red", "green", "blue", "white"]
TIME = "2025-03-01T10-00-00.123456"


def records(scores, labels=LABELS, target=int, choices=WORDS, topic="quiz"):
    """Return the samples as the evaluator holds them."""
    samples = []
    for i, (row, label) in enumerate(zip(scores, labels, strict=True)):
        pairs = [[float(score), False] for score in row if score > -np.inf]
        doc = {"question": f"{topic} {i}?", "answer": "ABCD"[label], "passage": i // 3}
        samples.append(
            {
                "doc_id": i,
                "doc": doc,
                "target": target(label),
                "arguments": [[doc["question"], f" {choice}"] for choice in choices[: len(pairs)]],
                "resps": [[pair] for pair in pairs],
                "filtered_resps": pairs,
                "acc": float(np.argmax(row) == label),
            }
        )
    return samples


def as_text(value):
    return [as_text(item) for item in value] if isinstance(value, list) else str(value)


def as_current(sample):
    arguments = {
        f"gen_args_{i}": {f"arg_{j}": part for j, part in enumerate(request)}
        for i, request in enumerate(sample["arguments"])
    }
    return {
        "filter": "none",
        **sample,
        **{name: as_text(sample[name]) for name in ("resps", "filtered_resps")},
        "target": str(sample["target"]),
        "arguments": arguments,
        "doc_hash": hashlib.sha256(json.dumps(sample["doc"]).encode()).hexdigest(),
    }


def save(samples, model="org__a", task="quiz", suffix=".jsonl"):
    path = Path("out", model, f"samples_{task}_{TIME}{suffix}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(as_current(sample)) + "\n" for sample in samples))
    return path


def save_both(scores=SCORES, task="quiz", suffix=".jsonl", **options):
    for model, member in zip(["org__a", "org__b"], scores, strict=True):
        save(records(member, **options), model, task, suffix)


def assert_read(predictions, scores=SCORES, labels=LABELS):
    assert_allclose(predictions.members, scores)
    assert_array_equal(predictions.labels, labels)


@pytest.mark.parametrize(
    "target",
    [int, WORDS.__getitem__, "ABCD".__getitem__, lambda k: f"({'abcd'[k]})", lambda k: [int(k)]],
    ids=["index", "text", "letter", "bracketed", "list of one"],
)
@pytest.mark.parametrize("suffix", [".jsonl", ".json"])
def test_a_folder_with_one_folder_per_model(target, suffix):
    save_both(target=target, suffix=suffix)
    Path("out/org__a", f"results_{TIME}.json").write_text('{"results": {}}')
    predictions = pacdiag.load("out")
    assert_read(predictions)
    assert predictions.names == ("org/a", "org/b")


@pytest.mark.parametrize("name", ["pretrained__b_quiz.jsonl", "pretrained__b_quiz.json"])
def test_an_early_log_joins_a_current_one_by_doc_id(name):
    Path(name).write_text(json.dumps(records(SCORES[1])[::-1], indent=2))
    predictions = pacdiag.load({"new": save(records(SCORES[0])), "old": name})
    assert_read(predictions)
    assert predictions.names == ("new", "old")


def test_early_logs_of_several_tasks():
    for model, scores in zip("ab", SCORES, strict=True):
        for task in "art", "law":
            samples = records(scores - (task == "art"), topic=task)
            Path(f"pretrained__{model}_{task}.jsonl").write_text(json.dumps(samples, indent=2))
    with refused("documents_differ", saying="--key"):
        pacdiag.load(".")
    assert_read(pacdiag.load(".", key="law"))


def test_logs_that_were_read_into_frames():
    frames = [pd.read_json(save(records(member)), lines=True) for member in SCORES]
    assert_read(pacdiag.load(frames))


def test_numbers_as_choices_are_told_from_indices_by_the_logged_accuracy():
    numbers = ["3", "0", "1", "2"]
    for target in int, numbers.__getitem__:
        save_both(target=target, choices=numbers)
        assert_read(pacdiag.load("out"))
    samples = records(SCORES[0], choices=numbers)
    path = save([{key: one[key] for key in one if key != "acc"} for one in samples])
    with refused("unreadable_target", saying=["--labels-key", "--labels"]):
        pacdiag.load(path)
    assert_read(pacdiag.load(path, labels_key="answer"), SCORES[:1])
    assert_read(pacdiag.load(path, labels=LABELS), SCORES[:1])


def test_targets_that_the_logged_accuracy_contradicts():
    path = save(records(SCORES[0], target=lambda label: 0))
    load_warning("accuracy_differs", path)
    path = save([{**sample, "acc": 0.4} for sample in records(SCORES[0])])
    with refused("unreadable_target", saying="partial credit"):
        pacdiag.load(path)


def test_choices_that_differ_in_their_context():
    scores, labels = SCORES[:, :, :2], LABELS % 2
    save_both(scores, labels=labels, target=lambda label: "was tall.", choices=["was tall."] * 2)
    assert_read(pacdiag.load("out"), scores, labels)


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5, 6, 7], [0, 4, 1, 5, 2, 6, 3, 7]])
def test_the_scores_for_mutual_information_are_no_choices(order):
    samples = records(SCORES[0])
    for sample in samples:
        requests = sample["arguments"] + [["", word] for word in WORDS]
        pairs = sample["filtered_resps"] + [[-1.0, False]] * 4
        sample["arguments"] = [requests[j] for j in order]
        sample["filtered_resps"] = [pairs[j] for j in order]
        sample["acc_mutual_info"] = 0.0
    assert_read(pacdiag.load(save(samples)), SCORES[:1])
    with refused("mutual_information"):
        pacdiag.load(save([{**sample, "arguments": []} for sample in samples]))


def test_absent_choices_change_nothing():
    logits, labels = noisy_logits(members=2, examples=400)
    widths = np.maximum(labels + 1, np.arange(400) % 3 + 2)
    absent = np.arange(4) >= widths[:, None]
    save_both(np.where(absent, -np.inf, logits - 12), labels=labels)
    report = pacdiag.diagnose(pacdiag.load("out"))
    assert report.warnings == ()

    rows = [softmax(logits[:, i, :width], axis=1).mean(axis=0) for i, width in enumerate(widths)]
    loss = -np.mean([np.log(row[label]) for row, label in zip(rows, labels, strict=True)])
    assert report.decomposition.log_loss.ensemble_loss == pytest.approx(loss)
    assert_array_equal(pacdiag.combine(pacdiag.load("out"))[absent], 0)
    unlikely = pacdiag.diagnose(np.where(absent, -300, logits), labels).to_dict()
    for part in "calibration", "uncertainty", "certificates", "calibrated_regime":
        assert_same(report.to_dict()[part], unlikely[part], 1e-5)


def test_a_task_whose_first_choice_is_always_right_is_not_at_chance():
    logits, labels = noisy_logits(members=2, examples=120)[0], np.zeros(120, int)
    save_both(logits + np.array([1, 0, 0, 0]) - 12, labels=labels)
    assert pacdiag.diagnose(pacdiag.load("out")).warnings == ()


def test_several_tasks():
    save_both(task="mmlu_art")
    save_both(SCORES[:, :10] + 1, "mmlu_law", labels=LABELS[:10], topic="law")
    with refused("mixed_tasks", keys=("mmlu_art", "mmlu_law"), saying="--key mmlu_art"):
        pacdiag.load("out")
    assert_read(pacdiag.load("out", key="mmlu_art"))
    joined = pacdiag.load("out", key="mmlu_*")
    assert_read(joined, np.hstack([SCORES, SCORES[:, :10] + 1]), [*LABELS, *LABELS[:10]])
    assert (joined.names, joined.warnings) == (("org/a", "org/b"), ())
    with refused("no_such_key", saying="mmlu_law"):
        pacdiag.load("out", key="law")
    save(records(SCORES[0]), "org__c", "mmlu_art")
    with refused("runs_differ"):
        pacdiag.load("out", key="*")


def test_other_prompts_for_the_same_documents_are_members():
    save(records(SCORES[0]), task="quiz_plain")
    save(records(SCORES[1]), task="quiz_polite")
    predictions = pacdiag.load("out")
    assert_read(predictions)
    assert predictions.names == ("org/a quiz_plain", "org/a quiz_polite")


def test_runs_on_other_questions_are_refused():
    save(records(SCORES[0]))
    save(records(SCORES[1], topic="reworded"), "org__b")
    with refused("documents_differ", doc_id=0, saying="--id-key doc_id"):
        pacdiag.load("out")
    assert_read(pacdiag.load("out", id_key="doc_id"))
    save(records(SCORES[1])[:-1], "org__b")
    with refused("ids_differ", ids=("29",)):
        pacdiag.load("out")
    save(records(SCORES[1], choices=WORDS[::-1]), "org__b")
    with refused("choices_differ"):
        pacdiag.load("out")


def test_several_filters():
    first = records(SCORES[0])
    assert_read(
        pacdiag.load(save(first + [{**one, "filter": "same"} for one in first])), SCORES[:1]
    )
    path = save(first + [{**one, "filter": "other"} for one in records(SCORES[1])])
    with refused("several_filters", keys=("none", "other"), saying="--key"):
        pacdiag.load(path)
    assert_read(pacdiag.load(path, key="other"), SCORES[1:])


def test_tasks_without_choices():
    samples, scores = records(SCORES[0, :, :1]), SCORES[:1, :, 0]
    assert_allclose(pacdiag.score(pacdiag.load(save(samples))).log_likelihoods, scores)
    bare = [{**one, "filtered_resps": one["filtered_resps"][0][:1]} for one in samples]
    whole_texts = save([{**one, "bits_per_byte": [-1, 1]} for one in bare])
    assert_allclose(pacdiag.score(pacdiag.load(whole_texts)).log_likelihoods, scores)
    with refused("generative_task", saying="--kind votes"):  # its answers only look like scores
        pacdiag.load(save(bare))


def test_the_choices_may_be_given_names():
    save_both()
    assert pacdiag.load("out", classes=WORDS).class_names == tuple(WORDS)
    assert_read(pacdiag.load("out", classes=WORDS, labels=np.array(WORDS)[LABELS]))


def test_groups_come_from_a_field_of_the_documents():
    save_both()
    assert pacdiag.diagnose(pacdiag.load("out", groups="passage")).n_groups == 10
    with refused("inapplicable_option", option="member_axis"):
        pacdiag.load("out", member_axis=1)


@pytest.mark.parametrize(
    ("task", "losses"),
    [("desire", [2.646205, 2.682604, 2.618612]), ("belief", [3.273209, 3.308215, 3.242098])],
)
def test_real_logs(task, losses, shared):
    folder = shared / "data/public/lm_eval_negotiation_2runs"
    for predictions in pacdiag.load(folder / f"*/*{task}*"), pacdiag.load(folder, key=f"*{task}"):
        found = pacdiag.decompose(pacdiag.score(predictions))
        assert_allclose([found.ensemble_loss, *found.member_losses], losses, atol=1e-6)
        assert predictions.names[0] == "Qwen/Qwen3-8B 2026-07-08T16-04-34.219874"
        assert "unused_option" not in codes(predictions.notes)
