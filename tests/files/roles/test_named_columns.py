"""Any table can be read by naming its roles, from Python and from the command."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pacdiag
from tests.files.helpers import load_as_advised
from tests.files.tables import CLASSES, IDS, LABELS, LOGITS, MEANS, TARGETS, assert_read, write
from tests.helpers import refused

OPAQUE = {"abcdef"[3 * m + k]: LOGITS[m, :, k] for k in (2, 0, 1) for m in range(2)}


@pytest.mark.parametrize(
    "key",
    [{"rf": [*"abc"], "knn": [*"def"]}, ["rf=a,b,c", "knn=d,e,f"], ["rf=a,b,c", "knn=d,[ef]"]],
)
def test_the_columns_of_each_member(key):
    table = pd.DataFrame({"y": LABELS, **dict(sorted(OPAQUE.items())), "age": TARGETS})
    predictions = pacdiag.load(table, key=key)
    assert predictions.names == ("rf", "knn")
    assert_read(predictions, slice(2))


@pytest.mark.parametrize("key", ["{class}|{member}|z", ["{class}|a_1|z", "{class}|b|*"]])
def test_templates(key):
    names = np.array(["x|y", "dog", "big_cat"])
    columns = {
        f"{names[k]}|{member}|z": LOGITS[m, :, k]
        for m, member in enumerate(["a_1", "b"])
        for k in np.roll(range(3), m)
    }
    assert_read(pacdiag.load(pd.DataFrame({"y": names[LABELS], **columns}), key=key), slice(2))


def test_every_role_on_the_command_line(command):
    path = write("a.csv", {"k": IDS, "ward": np.arange(60) // 3, "out": CLASSES[LABELS], **OPAQUE})
    roles = [
        "--id-key",
        "k",
        "--groups",
        "ward",
        "--labels-key",
        "out",
        "--key",
        "rf=a,b,c",
        "--key",
        "knn=d,e,f",
    ]
    done = command("diagnose", path, *roles, "--classes", ",".join(CLASSES), "--json")
    expected = pacdiag.diagnose(LOGITS[:2], LABELS).decomposition.log_loss.ensemble_loss
    found = json.loads(done.out)["decomposition"]["log_loss"]["ensemble_loss"]
    assert found == pytest.approx(expected)


def test_faulty_assignments():
    table = pd.DataFrame({"y": LABELS, **OPAQUE})
    with refused("uneven_members", saying="--key"):
        pacdiag.load(table, key=["rf=a,b,c", "knn=d,e"])
    with refused("no_such_key", key="g"):
        pacdiag.load(table, key="rf=a,b,g")
    with refused("bad_option", option="key"):
        pacdiag.load(table, key="{class}{class}")


def test_a_pattern_passes_over_the_labels_and_ids():
    table = pd.DataFrame({"id": IDS, "y": TARGETS, "a": MEANS[0], "b": MEANS[1]})
    assert_array_equal(pacdiag.load(table, key="*").members, MEANS[:2])


def test_an_array_can_be_left_out():
    np.savez("a.npz", y=TARGETS, a=MEANS[0], age=MEANS[2], b=MEANS[1])
    assert_array_equal(pacdiag.load("a.npz", ignore_key="age").members, MEANS[:2])


DRAWS = -np.random.default_rng(0).gamma(2, size=(30, 12))


@pytest.mark.parametrize(
    ("form", "more"),
    [("logp.{}", {}), ("ll[{}]", {}), ("log_lik_{}", {".draw": np.arange(30)})],
)
def test_a_row_for_each_draw(form, more):
    columns = {form.format(i + 1): DRAWS[:, i] for i in sorted(range(12), key=str)}
    table = pd.DataFrame({**more, **columns})
    predictions, refusals = load_as_advised(table)
    assert refusals == ["swapped_axes"]
    assert_array_equal(predictions.members, DRAWS)
    assert len(pacdiag.load(table, member_axis=1).names) == 12


def test_one_variable_among_those_of_a_sampler():
    columns = {f"theta[{i + 1}]": DRAWS[:, i] for i in range(12)}
    table = pd.DataFrame({"tau": DRAWS.sum(1), **columns})
    predictions, refusals = load_as_advised(table, labels=TARGETS[:12], member_axis=0)
    assert refusals == ["ambiguous_predictions"]
    assert_array_equal(predictions.members, DRAWS)


def test_the_columns_of_a_turned_table_are_joined_with_the_labels():
    table = pd.DataFrame(MEANS, ["rf", "knn", "mlp"], IDS)
    labels = pd.DataFrame({"id": IDS, "y": TARGETS})[::-1]
    predictions, refusals = load_as_advised(table, labels=labels)
    assert (refusals, predictions.names) == (["swapped_axes"], ("rf", "knn", "mlp"))
    assert_array_equal(predictions.members - predictions.labels, (MEANS - TARGETS)[:, ::-1])


@pytest.mark.parametrize("beside", [{"member_names": np.arange(30)}, {"ids": np.arange(12)}])
def test_an_array_whose_companions_show_it_to_be_turned(beside):
    np.savez("a.npz", log_lik=DRAWS.T, **beside)
    predictions, refusals = load_as_advised("a.npz")
    assert refusals == ["swapped_axes"]
    assert_array_equal(predictions.members, DRAWS)
