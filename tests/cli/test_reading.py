"""The flags that every command which reads predictions shares."""

import inspect
import json

import numpy as np
import pytest

import pacdiag
from tests.helpers import noisy_logits


@pytest.mark.parametrize("name", ["diagnose", "compare"])
def test_every_option_of_load_is_a_flag_that_reaches_it(name, tmp_path, monkeypatch, command):
    parameters = inspect.signature(pacdiag.load).parameters.values()
    options = [option.name for option in parameters if option.kind is option.KEYWORD_ONLY]
    values = {"kind": "=logits", "quotes": "", "decimal": "=,", "lists": "=batches"}
    flags = [f"--{o.replace('_', '-')}{values.get(o, '=1')}" for o in options]
    received = {}

    def load(*files, **given):
        received.update(given)
        return pacdiag.score(*noisy_logits())

    monkeypatch.setattr("pacdiag.files.load.load", load)
    (tmp_path / "a.csv").write_text("1")
    assert command(name, tmp_path / "a.csv", *flags).status == 0
    assert {option for option, value in received.items() if value is not None} == set(options)


def test_encoding(tmp_path, command):
    path = tmp_path / "votes.csv"
    path.write_text("label,лес,сеть\n" + "0,0,1\n1,1,1\n" * 5, encoding="cp1251")
    done = command(
        "diagnose", path, "--kind=votes", "--member-axis=1", "--encoding=cp1251", "--json"
    )
    assert json.loads(done.out)["names"] == ["лес", "сеть"]


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logits, labels = noisy_logits()
    np.savez("a.npz", logits=logits, labels=labels)
    np.savez("votes.npz", votes=logits.argmax(axis=2), labels=labels)
    np.savez("means.npz", means=logits[..., 0], labels=logits[0, :, 1])
    np.save("a.npy", logits)
    np.save("truth.npy", labels)
    table = np.column_stack([labels, logits[0]])
    np.savetxt("a.csv", table, delimiter=",", header="y,logit0,logit1,logit2,logit3", comments="")
    pacdiag.score(logits, labels).save("scores.npz")


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        ("diagnose a.npz", "--encoding=cp1251"),
        ("diagnose a.npz", "--member-key=model"),
        ("diagnose a.npz --shards", "--member-key=model"),
        ("diagnose a.npy --labels=truth.npy", "--key=logits"),
        ("diagnose a.npy --labels=truth.npy", "--labels-key=y"),
        ("diagnose a.npz --labels-key=labels", "--labels-key=logits"),
        ("diagnose a.npz --labels=a.npy", "--labels=truth.npy"),
        ("diagnose a.npz", "--weights-fixed"),
        ("diagnose votes.npz", "--tolerance=0.1"),
        ("diagnose means.npz", "--delta=0.1"),
        ("diagnose scores.npz", "--prior=.2,.3,.5"),
        ("inspect a.npz", "--encoding=cp1251"),
        ("inspect scores.npz", "--kind=probs"),
        ("compare a.npz scores.npz", "--encoding=cp1251"),
        ("compare a.npz --format=csv", "--json"),
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(arguments, flag, inputs, command):
    done = command(*arguments.split(), flag)
    assert done.status == 2
    assert flag.partition("=")[0] in done.err


def test_a_flag_that_one_ensemble_uses_is_taken(inputs, command):
    assert command("compare", "a.npz", "a.csv", "--encoding=cp1251").status == 0


def test_load_notes_an_option_that_it_did_not_use(inputs):
    notes = pacdiag.load("a.npz", member_key="model").notes
    assert [note.facts["option"] for note in notes if note.code == "unused_option"] == [
        "member_key"
    ]
