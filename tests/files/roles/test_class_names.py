"""Classes are found inside the names of columns, and the values must agree with any guess."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import pacdiag
from tests.files.helpers import advised, load_as_advised
from tests.helpers import noisy_logits, refused

LOGITS, LABELS = noisy_logits(members=2, examples=400, classes=12)
PROBS = special.softmax(LOGITS, -1)
AS_TEXT = sorted(range(12), key=str)
TWO_LOGITS, FLAGS = noisy_logits(members=2, examples=200, classes=2)
TWO = special.softmax(TWO_LOGITS, -1)
MODELS = "random_forest", "xgb"
WORDS = np.array([f"{a}{b}x" for a in "qwer" for b in "oia"])


def columns(m, form, names=range(12), values=PROBS, order=AS_TEXT):
    return {form.format(c=names[k], m=MODELS[m]): values[m, :, k] for k in order}


def frames(labels, *args, **options):
    return [pd.DataFrame({"y_true": labels, **columns(m, *args, **options)}) for m in range(2)]


def wide(labels, *args, **options):
    first, second = frames(labels, *args, **options)
    return first.join(second.drop(columns="y_true"))


def assert_right(predictions, logits=LOGITS, labels=LABELS):
    expected = pacdiag.score(logits, labels).log_likelihoods
    assert_allclose(pacdiag.score(predictions).log_likelihoods, expected)


def assert_binary(predictions):
    assert_right(predictions, TWO_LOGITS, FLAGS)


@pytest.mark.parametrize(
    "form", ["LABEL_{c}", "prediction_score_{c}", "target_{c}_probability", "X{c}", "c{c}_{m}"]
)
@pytest.mark.parametrize(("first_name", "first_label"), [(0, 0), (1, 1), (1, 0)])
def test_numbers_in_any_template(form, first_name, first_label):
    names = range(first_name, 13)
    assert_right(pacdiag.load(frames(LABELS + first_label, form, names)))
    apart = [frame.drop(columns="y_true") for frame in frames(LABELS, form, names)]
    assert_right(pacdiag.load(apart, labels=LABELS + first_label))


def test_numbered_columns_are_ordered_without_labels():
    unlabelled = [pd.DataFrame(columns(m, "c{c}_{m}")) for m in range(2)]
    assert_allclose(pacdiag.combine(pacdiag.load(unlabelled)), PROBS.mean(0))


@pytest.mark.parametrize("form", ["prob_{c}", "{m} {c} prob", "P[{c}]", "p{c}"])
def test_names_in_any_template(form):
    names = np.array([f"class{k}" for k in range(12)])
    assert_right(pacdiag.load(frames(names[LABELS], form, names)))


def test_names_as_r_respells_them():
    names = np.array([f"very {word}" for word in WORDS])
    assert_right(pacdiag.load(frames(names[LABELS], "{c}", np.char.replace(names, " ", "."))))


def test_a_model_in_the_names_of_classes_that_the_labels_count():
    assert_right(pacdiag.load(frames(LABELS, "{c}_{m}", WORDS, order=range(12))))


@pytest.mark.parametrize("form", ["{m}_prob_{c}", "c{c}_{m}", "score.{m}.{c}"])
@pytest.mark.parametrize("values", [PROBS, LOGITS], ids=["probabilities", "logits"])
def test_members_by_classes_in_any_template(form, values):
    assert_right(pacdiag.load(wide(LABELS, form, values=values)))


def test_seeds_by_classes_or_classes_by_seeds():
    logits, labels = noisy_logits(members=3, examples=200, classes=3)
    for form in "logit_{m}_{k}", "logit_{k}_{m}":
        table = {form.format(m=m, k=k): logits[m, :, k] for m in range(3) for k in range(3)}
        assert_right(pacdiag.load(pd.DataFrame({"y": labels, **table})), logits, labels)


def test_a_summary_is_no_class():
    def with_largest(form, values, names):
        tables = frames(names[LABELS], form, names, values)
        return [t.assign(**{form.format(c="max"): values[m].max(1)}) for m, t in enumerate(tables)]

    assert_right(pacdiag.load(with_largest("prob_{c}", PROBS, WORDS)))
    assert_right(pacdiag.load(with_largest("logit_{c}", LOGITS, np.arange(12))))
    predictions, refusals = load_as_advised(with_largest("logit_{c}", LOGITS, WORDS))
    assert refusals == ["ambiguous_classes"]
    assert_right(predictions)


@pytest.mark.parametrize(
    ("labels", "names", "code"),
    [(LABELS, WORDS, "class_order"), (WORDS[LABELS], range(12), "needs_class_names")],
)
def test_an_order_that_only_the_values_show(labels, names, code):
    predictions, refusals = load_as_advised(frames(labels, "prob_{c}", names))
    assert refusals == [code]
    assert_right(predictions)


@pytest.mark.parametrize(
    ("first_name", "first_label", "code"),
    [(1, 0, "ambiguous_numbering"), (1, 1, "ambiguous_numbering"), (0, 1, "class_order")],
)
def test_labels_that_do_not_show_where_they_count_from(first_name, first_label, code):
    kept = (11 if first_label else 0) != LABELS
    tables = frames(LABELS + first_label, "p{c}", range(first_name, 13))
    predictions, refusals = load_as_advised([table[kept] for table in tables])
    assert refusals == [code]
    assert_right(predictions, LOGITS[:, kept], LABELS[kept])


def test_listed_classes_that_a_column_contradicts():
    tables = frames(FLAGS, "prob_{c}", ["spam", "other"], TWO, [0, 1])
    with refused("classes_differ", saying="--classes"):
        pacdiag.load(tables, classes=["ham", "spam"])
    assert_binary(pacdiag.load(tables, classes=["spam", "ham"]))


@pytest.mark.parametrize("form", ["prob_{c}", ".pred_{c}", "{m}_prob_{c}", "{c}_prob_{m}"])
@pytest.mark.parametrize("names", [["ham", "spam"], ["spam", "not spam"], [0, 1], [1, 2]])
@pytest.mark.parametrize("are_listed", [False, True])
def test_a_single_column_is_of_the_class_that_it_names(form, names, are_listed):
    options = {"classes": names} if are_listed else {}
    arguments = np.array(names)[FLAGS], form, names, TWO, [0]
    assert_binary(pacdiag.load(frames(*arguments), **options))
    if "{m}" in form:
        assert_binary(pacdiag.load(wide(*arguments), **options))


def test_members_that_name_different_classes():
    labels = np.array(["ham", "spam"])[FLAGS]
    first = pd.DataFrame({"truth": labels, "prob_ham": TWO[0, :, 0]})
    assert_binary(pacdiag.load(first, pd.DataFrame({"prob_spam": TWO[1, :, 1]})))
    first = pd.DataFrame({"truth": FLAGS, "prob_0": TWO[0, :, 0]})
    assert_binary(pacdiag.load(first, pd.DataFrame({"prob": TWO[1, :, 1]})))


def test_a_tiny_probability_of_the_first_class_keeps_its_digits():
    table = pd.DataFrame({"truth": ["ham", "spam"], "prob_ham": [1e-30, 0.5]})
    scores = pacdiag.score(pacdiag.load(table, classes=["ham", "spam"]))
    assert_allclose(scores.log_likelihoods, np.log([[1e-30, 0.5]]))


@pytest.mark.parametrize(("form", "codes"), [("pred_{}", 1), ("xgb_prob_{}", 0), ("seed{}", 0)])
def test_the_number_of_a_seed_is_no_class(form, codes):
    tables = [pd.DataFrame({"y": FLAGS, form.format(m): TWO[m, :, 1]}) for m in range(2)]
    predictions, refusals = load_as_advised(tables)
    assert refusals == ["classes_differ"] * codes
    assert_binary(predictions)


def test_two_seeds_are_no_two_classes():
    table = pd.DataFrame({"y": FLAGS, "prob_0": TWO[0, :, 1], "prob_1": TWO[1, :, 1]})
    predictions, refusals = load_as_advised(table)
    assert refusals == ["classes_or_members"]
    assert_binary(predictions)


@pytest.mark.parametrize(
    ("labels", "key", "code"),
    [(FLAGS, "survival", "class_order"), (np.array([*"ab"])[FLAGS], "prob", "needs_class_names")],
)
def test_a_single_column_of_a_class_that_it_does_not_name(labels, key, code):
    tables = [pd.DataFrame({"y": labels, key: TWO[m, :, 0]}) for m in range(2)]
    predictions, refusals = load_as_advised(tables)
    assert refusals == [code]
    assert_binary(predictions)


@pytest.mark.parametrize(
    ("vote", "score"), [("Label", "Score"), ("guess", "certainty"), ("rf_pred", "rf_prob")]
)
def test_a_confidence_under_any_name(vote, score):
    table = pd.DataFrame({"passed": FLAGS, vote: TWO[0].argmax(1), score: TWO[0].max(1)})
    with refused("confidence_column", column=score) as caught:
        pacdiag.load(table, labels_key="passed")
    votes = pacdiag.load(table, labels_key="passed", **advised(caught.value)[0])
    assert_allclose(votes.members, [TWO[0].argmax(1)])
    with refused("confidence_column", votes=None):
        pacdiag.load(table.drop(columns=vote), labels_key="passed")


def test_probabilities_that_are_all_high_are_no_confidence():
    rng = np.random.default_rng(0)
    probs = rng.uniform(0.7, 1, 500)
    table = pd.DataFrame({"y": rng.random(500) < probs, "sex": np.arange(500) % 2, "prob": probs})
    assert_allclose(pacdiag.load(table).members, [probs])


def test_labels_of_an_unusual_name_are_pointed_out():
    table = pd.DataFrame({"sex": np.arange(200) % 2, "Churned": FLAGS})
    predictions, refusals = load_as_advised(table.assign(rf=TWO[0, :, 1], knn=TWO[1, :, 1]))
    assert refusals == ["ambiguous_kind"]
    assert_binary(predictions)


def test_scores_that_are_not_by_class():
    ranked = {f"top{k + 1}_prob": -np.sort(-PROBS[0])[:, k] for k in range(12)}
    with refused("ranked_scores"):
        pacdiag.load(pd.DataFrame({"y": LABELS, **ranked}))
    largest = {"a_prob": PROBS[0].max(1), "b_prob": PROBS[1].max(1), "a_pred": PROBS[0].argmax(1)}
    with refused("confidence_column", votes="a_pred"):
        pacdiag.load(pd.DataFrame({"y": LABELS, **largest}))
