"""Dicts and longer tuples train as the plain pair of the same numbers does."""

from collections import UserDict
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, StackDataset, TensorDataset

from pacdiag.torch import Ensemble, predict
from tests.helpers import refused
from tests.torch.sequences import sequences
from tests.torch.toys import SGD, assert_same_weights, normalised, problem, train

INPUTS, LABELS = problem(40)
LEFT, RIGHT = INPUTS[:, :2], INPUTS[:, 2:]
TEXTS = [f"example {row}" for row in range(40)]


class Joining(nn.Module):
    def __init__(self, wrap=lambda logits: logits):
        super().__init__()
        self.inner, self.wrap = normalised(), wrap

    def forward(self, left, right):
        return self.wrap(self.inner(torch.cat([left, right], 1)))


class Table:
    """Like Hugging Face's data sets, it is no subclass of torch's."""

    def __len__(self):
        return len(LABELS)

    def __getitems__(self, rows):
        return [{"left": LEFT[row], "right": RIGHT[row], "label": LABELS[row]} for row in rows]


FORMS = {
    "tuple": (LEFT, RIGHT, LABELS),
    "nested tuple": ((LEFT, RIGHT), LABELS),
    "dict": {"right": RIGHT, "labels": LABELS, "left": LEFT},
    "dict and labels": ({"right": RIGHT, "left": LEFT}, LABELS),
    "mapping of lists and arrays": UserDict(
        left=LEFT.tolist(), right=RIGHT.numpy(), label=LABELS.tolist(), text=TEXTS, unset=None
    ),
    "dataset of tuples": TensorDataset(LEFT, RIGHT, LABELS),
    "dataset of dicts": StackDataset(left=LEFT, right=RIGHT, label=LABELS, text=TEXTS),
    "table": Table(),
    "dataset of pairs": StackDataset(StackDataset(left=LEFT, right=RIGHT), LABELS),
}


@cache
def plain_run(method):
    return train(normalised, (INPUTS, LABELS), method=method, optimizer=SGD, epochs=1)


def assert_like_the_plain_run(run, method="ensemble"):
    for member, expected in zip(run.members, plain_run(method).members, strict=True):
        assert_same_weights(member.inner, expected, 1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_trained_on_validated_on_and_predicted(form):
    run = train(Joining, FORMS[form], validation=FORMS[form], optimizer=SGD, epochs=1)
    assert_like_the_plain_run(run)
    found, expected = predict(run, FORMS[form]), predict(plain_run("ensemble"), (INPUTS, LABELS))
    np.testing.assert_allclose(found.members, expected.members, atol=1e-5)
    assert found.labels.tolist() == LABELS.tolist()
    assert found.groups is None


@pytest.mark.parametrize("method", ["ensemble", "second-order"])
@pytest.mark.parametrize("vectorize", [False, True])
@pytest.mark.parametrize("kind", [dict, SimpleNamespace])
def test_logits_inside_an_output(method, vectorize, kind):
    def wrap(logits):
        return kind(loss=None, logits=logits)

    ensemble = Ensemble(lambda: Joining(wrap), 3, vectorize=vectorize)
    run = train(ensemble, FORMS["dict"], method=method, optimizer=SGD, epochs=1)
    assert_like_the_plain_run(run, method)


def test_augment_gets_the_keywords_without_the_labels_and_may_replace_them():
    def restore(inputs):
        assert inputs.keys() == {"left", "right"}
        inputs["left"] = -inputs["left"]
        return UserDict(inputs)

    data = {"left": -LEFT, "right": RIGHT, "labels": LABELS}
    assert_like_the_plain_run(train(Joining, data, augment=restore, optimizer=SGD, epochs=1))


def test_inputs_without_labels():
    networks, keywords = Ensemble(Joining, 2).eval(), UserDict(left=LEFT, right=RIGHT)
    for data in keywords, ((LEFT, RIGHT),), DataLoader(StackDataset(**keywords), 7):
        predictions = predict(networks, data)
        assert predictions.labels is None
        np.testing.assert_allclose(predictions.members, networks(keywords).detach(), atol=1e-6)
    with refused("network_rejects_batch", saying="the last, which is the labels"):
        predict(networks, (LEFT, RIGHT))


def test_a_checkpoint_notices_a_change_in_any_input(tmp_path):
    train(Joining, FORMS["dict"], epochs=1, out=tmp_path)
    with refused("another_run", setting="data checksum"):
        train(Joining, {**FORMS["dict"], "left": LEFT + 1}, epochs=1, out=tmp_path)


RAGGED = StackDataset(*zip(*(example.values() for example in sequences()), strict=True))


@pytest.mark.parametrize(
    ("data", "code", "saying"),
    [
        ({"left": LEFT, "right": RIGHT}, "not_a_pair", "'labels' or 'label'"),
        ({**FORMS["dict"], "label": LABELS}, "ambiguous_labels", "both"),
        ({**FORMS["dict"], "idx": LABELS}, "network_rejects_batch", "'idx'"),
        ({**FORMS["dict"], "left": LEFT[1:]}, "shapes_differ", "[39, 2]"),
        ({**FORMS["dict"], "causal": True}, "not_a_tensor", "'causal'"),
        ({"left": [[1, 2], [3]], "labels": [0, 1]}, "not_a_tensor", "collate_fn"),
        ({"text": TEXTS, "labels": LABELS}, "not_a_tensor", "tokenise"),
        ((LEFT, RIGHT, TEXTS), "not_a_tensor", "The labels"),
        (sequences(), "not_a_pair", "DataLoader"),
        (RAGGED, "unsuitable_data", "collate_fn"),
    ],
)
def test_refusals(data, code, saying):
    with refused(code, saying=saying):
        train(Joining, data)


def test_an_output_without_logits():
    with refused("output_not_a_tensor", saying="logits"):
        train(lambda: Joining(lambda logits: {"scores": logits}), FORMS["dict"])
