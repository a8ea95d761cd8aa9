"""Files as common tools write them give the right members, at once or by the refusals' advice."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import pacdiag
from tests.files.helpers import load_as_advised
from tests.helpers import noisy_logits, refused

N = 200
IDS = [f"img{i}" for i in range(N)]
NAMES = ["ant", "bee", "cat"]
RNG = np.random.default_rng(0)
TARGETS = RNG.normal(size=N)
MEANS = TARGETS + 0.5 * RNG.normal(size=(2, N))


def ensemble(classes):
    """Return two members' probabilities, and the labels as indices and as these classes."""
    logits, y = noisy_logits(2, N, len(classes))
    return softmax(logits, axis=-1), y, np.array(classes)[y]


def columns(template, classes, probs):
    return {template.format(name): probs[:, k] for k, name in enumerate(classes)}


def assert_read(predictions, probs, y):
    """Compare each member's probability of the label, which no order of the classes changes."""
    found = [member[np.arange(N), predictions.labels] for member in predictions.members]
    assert_allclose(found, np.reshape(probs, (len(found), N, -1))[:, np.arange(N), y])


def records(classes, row, order):
    return [{"label": classes[k], "prob": row[k]} for k in order]


NAMED_SCORES = {
    "sorted records": lambda c, row: {"out": records(c, row, np.argsort(-row))},
    "reversed records": lambda c, row: {"predicted_probs": records(c, row, range(len(c))[::-1])},
    "sorted lists": lambda c, row: {
        "indices": [c[k] for k in np.argsort(-row)],
        "probs": sorted(row, reverse=True),
    },
    "a ranking beside the scores": lambda c, row: {
        "ranking": np.argsort(-row).tolist(),
        "probs": dict(zip(map(str, c), row, strict=True)),
    },
}


@pytest.mark.parametrize("classes", [[0, 1], [0, 1, 2], NAMES], ids=str)
@pytest.mark.parametrize("layout", NAMED_SCORES)
def test_scores_that_name_their_classes(layout, classes):
    probs, y, labels = ensemble(classes)
    frame = pd.DataFrame([NAMED_SCORES[layout](classes, row) for row in probs[0]])
    assert_read(pacdiag.load(frame.assign(y=labels)), probs[0], y)


def test_a_fixed_list_of_numbered_classes():
    probs, y, _ = ensemble([0, 1, 2])
    cells = [{"classes": ["2", "1", "0"], "scores": list(row[::-1])} for row in probs[0]]
    assert_read(pacdiag.load(pd.DataFrame({"y": y, "prediction": cells})), probs[0], y)


def test_rankings_and_one_hot_labels_name_no_classes():
    probs, y, _ = ensemble([0, 1, 2])
    frame = pd.DataFrame({"y": y, "probs": list(probs[0]), "order": list(np.argsort(-probs[0]))})
    assert_read(pacdiag.load(frame), probs[0], y)

    probs, y, _ = ensemble([0, 1])
    falling = -np.sort(-probs[0])
    frame = pd.DataFrame({"labels": list(np.eye(2, dtype=int)[y]), "probs": list(falling)})
    assert_read(pacdiag.load(frame), falling, y)


def test_a_pipeline_with_all_scores_and_with_the_top_one():
    probs, y, labels = ensemble(NAMES)
    rows = [records(NAMES, row, np.argsort(-row)) for row in probs[0]]
    Path("all.json").write_text(json.dumps(rows))
    assert_read(pacdiag.load("all.json", labels=labels), probs[0], y)

    Path("top.json").write_text(json.dumps([row[0] for row in rows]))
    predictions, refusals = load_as_advised("top.json", labels=labels)
    assert refusals == ["labels_differ"]
    assert_array_equal(predictions.members[0] == predictions.labels, probs[0].argmax(1) == y)


@pytest.mark.parametrize("orient", ["index", "columns", "lists"])
def test_json_of_probabilities_by_id(orient):
    probs, y, _ = ensemble([0, 1, 2])
    text = json.dumps(dict(zip(IDS, probs[0].tolist(), strict=True)))
    if orient != "lists":
        text = pd.DataFrame(probs[0], index=IDS).to_json(orient=orient, double_precision=15)
    Path("m.json").write_text(text)
    labels = dict(zip(IDS[::-1], y[::-1], strict=True))
    assert_read(pacdiag.load("m.json", labels=labels), probs[0], y)


def test_rows_that_are_classes_are_not_advised_as_members():
    logits, y = noisy_logits(1, N, 3)
    with refused("swapped_axes", saying="one row per example"):
        pacdiag.load(pd.DataFrame(logits[0].T, columns=IDS), labels=y)


@pytest.mark.parametrize("classes", [[0, 1], [False, True], [0, 1, 2], NAMES], ids=str)
@pytest.mark.parametrize(
    ("votes", "template"),
    [("prediction_label", "prediction_score_{}"), (".pred_class", ".pred_{}")],
)
def test_predicted_classes_beside_their_family(votes, template, classes):
    probs, y, labels = ensemble(classes)
    frame = pd.DataFrame({"truth": labels, votes: np.array(classes)[probs[0].argmax(1)]})
    assert_read(pacdiag.load(frame.assign(**columns(template, classes, probs[0]))), probs[0], y)


@pytest.mark.parametrize("classes", [["1.1", "1.10", "1.2"], ["lower", "middle", "upper"]], ids=str)
@pytest.mark.parametrize("template", ["{}", ".pred_{}", "P (class={})"])
def test_classes_that_look_like_numbers_or_bounds(template, classes):
    probs, y, labels = ensemble(classes)
    pd.DataFrame({"truth": labels, **columns(template, classes, probs[0])}).to_csv("m.csv")
    assert_read(pacdiag.load("m.csv"), probs[0], y)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("tool", ["pycaret", "weka", "arrays"])
def test_a_confidence_leads_to_the_votes(tool, n_classes):
    probs, y, _ = ensemble(range(n_classes))
    votes, top = probs[0].argmax(1), probs[0].max(1)
    if tool == "arrays":
        np.savez(saved := "m.npz", preds=votes, probs=top, labels=y)
    elif tool == "pycaret":
        saved = pd.DataFrame({"target": y, "prediction_label": votes, "prediction_score": top})
        saved["fare"] = 30 * abs(TARGETS)
    else:
        error = np.where((votes != y) & (y == 0), "+", "")
        names = np.array(NAMES)
        saved = pd.DataFrame(
            {"actual": names[y], "error": error, "predicted": names[votes], "prediction": top}
        )
    predictions, refusals = load_as_advised(saved)
    assert refusals == ["confidence_column"]
    assert_array_equal(predictions.members, [votes])


@pytest.mark.parametrize("classes", [[-1, 1], [1, 2], [2, 4], [3, 5, 7]], ids=str)
def test_labels_that_are_no_indices_are_listed_and_not_dropped(classes):
    probs, y, labels = ensemble(classes)
    np.save("m.npy", probs[0])
    assert_read(load_as_advised("m.npy", labels=labels)[0], probs[0], y)


@pytest.mark.parametrize(("classes", "index"), [([-1, 1], 0), ([3, 5, 7], 0), ([1, 0], 1)], ids=str)
def test_a_header_of_numbered_classes(classes, index):
    probs, y, labels = ensemble(classes)
    pd.DataFrame(probs[0], columns=classes).to_csv("m.csv", index=bool(index))
    assert_read(pacdiag.load("m.csv", labels=labels), probs[0], y)


@pytest.mark.parametrize("template", ["prob_{}", "{}"])
def test_percentages_are_not_advised_as_logits(template):
    probs, _, labels = ensemble(NAMES)
    with refused("bad_probability_sum", saying="percentages"):
        pacdiag.load(pd.DataFrame(columns(template, NAMES, 100 * probs[0])), labels=labels)


@pytest.mark.parametrize("key", [".config", "learner_id"])
def test_a_member_column_of_any_name_is_found_by_the_labels(key):
    probs, y, labels = ensemble(NAMES)
    parts = [{key: f"m{m}", "y": labels, **columns("p_{}", NAMES, probs[m])} for m in (0, 1)]
    predictions, refusals = load_as_advised(pd.concat(map(pd.DataFrame, parts), ignore_index=True))
    assert refusals == ["unnamed_member_column"]
    assert not predictions.warnings
    assert_read(predictions, probs, y)


@pytest.mark.parametrize("y", [np.tile([0, 1], N // 2), np.tile(np.repeat([0, 1], N // 4), 2)])
def test_labels_that_repeat_by_design_show_no_members(y):
    frame = pd.DataFrame({"site": np.repeat(["a", "b"], N // 2), "y": y, "prob": 0.2 + 0.5 * y})
    assert pacdiag.load(frame).n_examples == N


def test_a_saved_ensemble_is_no_member():
    frame = pd.DataFrame({"y": TARGETS, "rf": MEANS[0], "xgb": MEANS[1]})
    for average in MEANS.mean(0).round(4), np.array([0.3, 0.7]) @ MEANS:
        assert pacdiag.load(frame.assign(blend=average)).names == ("rf", "xgb")
    assert len(pacdiag.load(frame.assign(blend=TARGETS + np.sin(range(N)))).names) == 3

    probs, y, labels = ensemble(NAMES)
    frame = pd.DataFrame({"y": labels})
    for name, member in ("rf", probs[0]), ("ensemble", probs.mean(0)), ("xgb", probs[1]):
        frame = frame.assign(**columns(name + "_{}", NAMES, member))
    assert_read(pacdiag.load(frame), probs, y)


@pytest.mark.parametrize(
    "saved",
    [
        {"label": TARGETS, "predicted_label": MEANS[0]},
        {"Sale_Price": TARGETS, ".pred": MEANS[0], ".pred_lower": MEANS[0] - 1},
        {"y": TARGETS, "forecast": MEANS[0], "confidence_level": 0.95},
        {"y": TARGETS, "a": MEANS[0], "a-median": MEANS[1], "a-lo-90": MEANS[0] - 1},
        {"y": TARGETS, "x1": MEANS[0, ::-1], ".fitted": MEANS[0], ".hat": RNG.random(N) / 50},
    ],
    ids=["bigquery", "tidymodels", "a level", "neuralforecast", "broom"],
)
def test_one_regression_among_what_its_tool_adds(saved):
    predictions, _ = load_as_advised(pd.DataFrame(saved))
    assert predictions.kinds == ("means",)
    assert_array_equal([*predictions.members, predictions.labels], [MEANS[0], TARGETS])


def test_the_advice_on_a_reordered_column_joins_by_it():
    probs, y, _ = ensemble([0, 1])
    frame = pd.DataFrame(columns("p{}", [0, 1], probs[0])).assign(patient=7 * np.arange(N))
    labels = pd.DataFrame({"label": y, "patient": frame["patient"]}).iloc[::-1]
    assert_read(load_as_advised(frame, labels=labels.reset_index(drop=True))[0], probs[0], y)


def test_a_list_of_triples_is_advised_as_batches():
    torch = pytest.importorskip("torch")
    probs, y, _ = ensemble([0, 1, 2])
    parts = (torch.tensor(array).split(50) for array in (probs[0], y, np.arange(N)))
    torch.save(list(zip(*parts, strict=True)), "m.pt")
    with refused("ambiguous_predictions", saying="lists='batches'"):
        pacdiag.load("m.pt")
    assert_read(pacdiag.load("m.pt", lists="batches", key="0", labels_key="1"), probs[0], y)
