"""The flags that every command which reads predictions shares."""

import inspect
import json

import pytest

import pacdiag
from tests.helpers import noisy_logits


@pytest.mark.parametrize("name", ["diagnose", "compare"])
def test_every_option_of_load_is_a_flag_that_reaches_it(name, tmp_path, monkeypatch, command):
    parameters = inspect.signature(pacdiag.load).parameters.values()
    options = [option.name for option in parameters if option.kind is option.KEYWORD_ONLY]
    flags = [f"--{o.replace('_', '-')}={'logits' if o == 'kind' else 1}" for o in options]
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
