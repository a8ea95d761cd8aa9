"""Tables with one row per token, per member or per class."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pacdiag
from tests.files.helpers import load_as_advised
from tests.files.tables import CLASSES, IDS, LABELS, LOGITS, PROBS, assert_read, member
from tests.helpers import refused

LIKELIHOODS = np.log(PROBS[:, np.arange(60), LABELS])
TOKENS = pd.DataFrame(
    {"doc_id": np.arange(60) // 12, "position": np.arange(60) % 12, "token": CLASSES[LABELS]}
)


def stacked(tables, key="model"):
    """Return one table, in which the rows of all members but the first are shuffled."""
    first, *others = (table.assign(**{key: f"m{m}"}) for m, table in enumerate(tables))
    shuffled = [table.sample(frac=1, random_state=m) for m, table in enumerate(others)]
    return pd.concat([first, *shuffled], ignore_index=True)


@pytest.mark.parametrize(
    ("key", "sign"),
    [("logprob", 1), ("token_log_prob", 1), ("log_lik", 1), ("nll", -1), ("surprisal", -1)],
)
def test_a_row_for_each_token_and_member(key, sign):
    table = stacked([TOKENS.assign(**{key: sign * values}) for values in LIKELIHOODS])
    predictions = pacdiag.load(table, groups="doc_id")
    assert predictions.kinds[0] == "log_likelihoods"
    assert_array_equal(predictions.members, LIKELIHOODS)
    assert_array_equal(predictions.groups, TOKENS.doc_id)


def test_a_row_for_each_token_and_a_column_for_each_member():
    table = TOKENS.assign(logprob_a=LIKELIHOODS[0], logprob_b=LIKELIHOODS[1])
    assert_array_equal(pacdiag.load(table, groups="doc_id").members, LIKELIHOODS[:2])


def test_the_class_scores_of_tokens_are_joined_by_several_columns():
    tokens = TOKENS.rename(columns={"doc_id": "story", "position": "at", "token": "label"})
    columns = [f"logit_{name}" for name in CLASSES]
    table = stacked([tokens.join(pd.DataFrame(logits, columns=columns)) for logits in LOGITS])
    for id_key in ["story", "at"], "story,at":
        assert_read(pacdiag.load(table, id_key=id_key, groups="story"))


def test_a_lone_log_probability_is_no_logit():
    table = pd.DataFrame({"y": LABELS % 2, "log_prob": LIKELIHOODS[0]})
    predictions, refusals = load_as_advised(table)
    assert (refusals, predictions.kinds) == (["ambiguous_kind"], ("log_likelihoods",))


def melted(values, key):
    tables = [
        pd.DataFrame(
            {"id": IDS, "truth": CLASSES[LABELS], **dict(zip(CLASSES, own.T, strict=True))}
        )
        for own in values
    ]
    return stacked([t.melt(["id", "truth"], var_name=key, value_name="score") for t in tables])


@pytest.mark.parametrize("key", ["class", "variable"])
@pytest.mark.parametrize("values", [PROBS, LOGITS], ids=["probabilities", "logits"])
def test_a_row_for_each_class(key, values):
    assert_read(pacdiag.load(melted(values, key)))


def test_a_row_for_each_class_without_ids():
    table = pd.DataFrame({"k": np.tile(range(3), 60), "logit": LOGITS[0].ravel()})
    assert_read(pacdiag.load(table, labels=LABELS, class_key="k"), slice(1))
    with refused("incomplete_classes", saying="--id-key"):
        pacdiag.load(table.sample(frac=1, random_state=0), labels=LABELS, class_key="k")


def test_a_member_column_of_an_unusual_name():
    table = stacked([pd.DataFrame(member(m)) for m in range(3)], "learner")
    predictions, refusals = load_as_advised(table)
    assert refusals == ["unnamed_member_column"]
    assert_read(predictions)
    assert_allclose(pacdiag.load(table, groups="id").members[0][:60], PROBS[0])
