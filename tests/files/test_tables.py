"""Tables of each layout, as people save them."""

import csv
import gzip
import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import pacdiag
from tests.helpers import noisy_logits, refused

LOGITS, LABELS = noisy_logits(classes=3)
PROBS = special.softmax(LOGITS, -1)
CLASSES = np.array(["train", "dog", "émeu"])
IDS = np.array([f"img{i}" for i in range(60)])
SHUFFLE = np.random.default_rng(0).permutation(60)
MEANS, TARGETS = LOGITS[..., 0], LOGITS[0, :, 1]
BINARY, FLAGS = PROBS[..., 0], (LABELS == 0).astype(int)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, columns, rows=slice(None)):
    with open(name, "w", newline="", encoding="utf-8") as file:
        values = (np.asarray(column)[rows].tolist() for column in columns.values())
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*values, strict=True)])
    return Path(name)


def scored(m, form="prob_{}", names=CLASSES, values=PROBS, order=(0, 1, 2)):
    return {form.format(names[k]): values[m, :, k] for k in order}


def member(m, **options):
    return {"id": IDS, "label": CLASSES[LABELS], **scored(m, **options)}


def assert_read(predictions, members=slice(None)):
    expected = pacdiag.score(LOGITS[members], LABELS).log_likelihoods
    assert_allclose(pacdiag.score(predictions).log_likelihoods, expected)


@pytest.mark.parametrize("form", ["{}", "prob_{}", "P({})", "{}_score", ".pred_{}"])
def test_rows_are_joined_by_id_and_classes_by_name(form):
    write("a.csv", member(0, form=form))
    write("b.csv", member(1, form=form, order=(2, 0, 1)), SHUFFLE)
    predictions = pacdiag.load("*.csv")
    assert_read(predictions, slice(2))
    assert {"Joined the rows by 'id'.", "Matched the class columns by name."} <= {
        *predictions.notes
    }


@pytest.mark.parametrize(
    "columns",
    [
        {"": range(60), "y": LABELS, **scored(0, "{}", "012")},
        {"target": LABELS + 1, **scored(0, "p{}", "123", order=(2, 1, 0))},
        {"target": LABELS, **scored(0, "p{}", "123")},
        {"y_true": LABELS * 1.0, "y_pred": LABELS[::-1], "age": TARGETS, **scored(0)},
        {"text": IDS, "TrueLabel": LABELS, **scored(0, "logit_{}", "012", LOGITS + 20)},
        {"label": CLASSES[LABELS], "age": TARGETS, "confidence": BINARY[0], **scored(0, "{}")},
        {**{f"true_{CLASSES[k]}": k == LABELS for k in (2, 0, 1)}, **scored(0)},
        {**{f"label_{k + 1}": k == LABELS for k in (2, 0, 1)}, **scored(0, "p{}", "123")},
        {"label": np.array([*"aAx"])[LABELS], **scored(0, "{}", "aAx")},
    ],
    ids=" ".join,
)
def test_a_column_a_class(columns):
    assert_read(pacdiag.load(write("a.csv", columns)), slice(1))


REWRITES = {
    "semicolons and decimal commas": lambda t: t.replace(",", ";").replace(".", ",").encode(),
    "tabs": lambda t: t.replace(",", "\t").encode(),
    "spaces": lambda t: t.replace(",", "  ").encode(),
    "padding": lambda t: t.replace(",", " , ").encode(),
    "byte-order mark": lambda t: t.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda t: t.encode("utf-16"),
    "cp1252": lambda t: t.encode("cp1252"),
    "titles": lambda t: f"Results\nSaved on Monday, by me\n\n{t}".encode(),
    "blank rows": lambda t: t.replace("\n", "\n\n,,,,\n").encode(),
    "capitals": lambda t: t.replace("label", " Label").replace("prob_dog", "PROB DOG").encode(),
    "decomposed accents": lambda t: unicodedata.normalize("NFD", t).encode(),
    "gzip": lambda t: gzip.compress(t.encode()),
}


@pytest.mark.parametrize("way", REWRITES)
def test_ordinary_rewritings_change_nothing(way):
    if way == "cp1252":
        pytest.importorskip("charset_normalizer")
    write("a.csv", member(0))
    other = write("b.csv", member(1), SHUFFLE)
    other.write_bytes(REWRITES[way](other.read_text("utf-8")))
    assert_read(pacdiag.load("."), slice(2))


def test_long_form():
    parts = [{**member(m), "model": [f"m{m}"] * 60} for m in range(3)]
    rows = np.concatenate([np.arange(60), 60 + np.random.default_rng(0).permutation(120)])
    long = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    predictions = pacdiag.load(write("long.csv", long, rows))
    assert_read(predictions, [int(name[1]) for name in predictions.names])
    long["net"] = long.pop("model")
    assert_read(pacdiag.load(write("long.csv", long), member_key="net"))


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx", ".jsonl", ".tsv.gz", None])
def test_other_formats_and_dataframes(suffix):
    pd = pytest.importorskip("pandas")
    pytest.importorskip({".parquet": "pyarrow", ".xlsx": "openpyxl"}.get(suffix, "pandas"))
    frames = {"a": pd.DataFrame(member(0)), "b": pd.DataFrame(member(1)).iloc[SHUFFLE]}
    frames["b"]["label"] = frames["b"]["label"].str.normalize("NFD")
    for name, frame in frames.items():
        if suffix == ".parquet":
            frame.set_index("id").to_parquet(name + suffix)
        elif suffix == ".xlsx":
            frame.to_excel(name + suffix, startrow=2, startcol=1)
        elif suffix == ".jsonl":
            frame.to_json(name + suffix, orient="records", lines=True, double_precision=15)
        elif suffix:
            frame.to_csv(name + suffix, sep="\t")
    predictions = pacdiag.load("." if suffix else frames)
    assert predictions.names == ("a", "b")
    assert_read(predictions, slice(2))


@pytest.mark.parametrize("ids", ["column", "index", "none"])
def test_the_default_json_of_pandas(ids):
    pd = pytest.importorskip("pandas")
    for m, rows in enumerate((slice(None), SHUFFLE)):
        frame = pd.DataFrame(member(m)).iloc[rows]
        if ids != "column":
            frame = frame.set_index("id") if ids == "index" else frame.drop(columns="id")
        frame.to_json(f"m{m}.json", double_precision=15)
    assert_read(pacdiag.load("m*.json"), slice(2))


@pytest.mark.parametrize(
    "saved",
    [
        {"0": {"label": 1, "prob": 0.8}, "1": {"label": 0, "prob": 0.3}},
        {"y": {"label": 1, "prob": 0.8}, "z": {"label": 0, "prob": 0.3}},
        {"labels": {"a": [0, 1], "b": [0, 1]}, "probs": {"a": [0.2, 0.8], "b": [0.4, 0.6]}},
        {"label": {"0": 1, "1": 0}, "prob": {"0": 0.8, "2": 0.3}},
        {"columns": ["label", "prob"], "index": [0, 1], "data": [[1, 0.8], [0, 0.3]]},
        {},
    ],
    ids=["by row", "a row named y", "by member", "other rows", "split", "empty"],
)
def test_other_json_objects_are_not_taken_for_columns(saved):
    Path("a.json").write_text(json.dumps(saved))
    with refused('orient="records"'):
        pacdiag.load("a.json")


def test_json_lines_with_lists():
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records(0))))
    assert_read(pacdiag.load("a.jsonl"), slice(1))


def test_no_header():
    np.savetxt("a.txt", PROBS[0])
    np.savetxt("labels.csv", LABELS, fmt="%d")
    assert_read(pacdiag.load("a.txt"), slice(1))


def test_a_file_of_labels_is_joined_and_may_list_more_examples():
    write("a.csv", {"id": IDS, **scored(0)})
    labels = {"id": [*IDS[SHUFFLE], "other"], "animal": [*CLASSES[LABELS][SHUFFLE], "dog"]}
    assert_read(pacdiag.load("a.csv", labels=write("answers.csv", labels)), slice(1))


@pytest.mark.parametrize(
    "columns",
    [
        {"y": FLAGS, "prob": BINARY[0]},
        {"y": FLAGS == 1, "score": BINARY[0], "pred": FLAGS[::-1]},
        {"y": 2 * FLAGS - 1, "y_pred": BINARY[0]},
        {"y": np.array(["spam", "ham"])[FLAGS], "prob_ham": BINARY[0]},
        {"y": FLAGS, "prob_0": 1 - BINARY[0]},
        {"y": FLAGS == 1, "True": BINARY[0], "False": 1 - BINARY[0]},
        {"y": FLAGS, "rf": BINARY[0], "xgb": BINARY[1], "mlp": BINARY[2]},
        {"y": FLAGS, "prob_0": BINARY[0], "prob_1": BINARY[1], "prob_2": BINARY[2]},
    ],
    ids=" ".join,
)
def test_two_classes(columns):
    found = pacdiag.score(pacdiag.load(write("a.csv", columns))).log_likelihoods
    expected = np.log(np.where(FLAGS, BINARY, 1 - BINARY))
    assert_allclose(found, expected[: 3 if len(columns) == 4 else 1])


def test_regression_with_scales():
    columns = {"a_mean": MEANS[0], "b_mean": MEANS[1], "b_std": BINARY[1], "a_std": BINARY[0]}
    predictions = pacdiag.load(write("a.csv", {"y": TARGETS, **columns}))
    assert predictions.names == ("a", "b")
    assert_array_equal([predictions.members, predictions.scales], [MEANS[:2], BINARY[:2]])


def test_intervals_beside_a_prediction_are_no_members():
    columns = {"y_pred_lower": MEANS[1], "y_pred": MEANS[0], "y_pred_upper": MEANS[2]}
    predictions = pacdiag.load(write("a.csv", {"y": TARGETS, **columns, "y_pred_std": BINARY[0]}))
    assert_array_equal([predictions.members, predictions.scales], [MEANS[:1], BINARY[:1]])


def test_a_column_for_each_member_and_class():
    columns = {**scored(0, "rf_prob_{}", "012"), **scored(1, "knn_prob_{}", "012", order=(2, 1, 0))}
    assert_read(pacdiag.load(write("a.csv", {"y": LABELS, **columns})), slice(2))


def test_a_usual_name_is_not_passed_over_for_a_feature():
    path = write("a.csv", {"y": TARGETS, "y_pred": LABELS, "age": MEANS[0]})
    with refused("any of 'y_pred', 'age'.*--key"):
        pacdiag.load(path)
    assert_array_equal(pacdiag.load(path, key="Y_PRED").members, [LABELS])


def test_votes_as_text():
    votes = CLASSES[LOGITS.argmax(-1)]
    path = write("a.csv", {"note": IDS, "label": CLASSES[LABELS], "a": votes[0], "b": votes[1]})
    losses = pacdiag.diagnose(pacdiag.load(path)).decomposition.zero_one_loss.member_losses
    assert_allclose(losses, (votes[:2] != CLASSES[LABELS]).mean(1))


def spoilt(column, value):
    return [value if row == 5 else cell for row, cell in enumerate(column.tolist())]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prob_dog": spoilt(BINARY[0], "oops")}, "'prob_dog', line 7: 'oops' is not a number"),
        ({"prob_dog": spoilt(BINARY[0], "")}, "'prob_dog', line 7: the cell is empty"),
        ({"id": spoilt(IDS, "other")}, "only one has 'img5', 'other'"),
        ({"label": CLASSES[LABELS][::-1]}, "labels in b.csv.* differ"),
        ({"prob_ant": np.zeros(60)}, "classes of b.csv.* differ"),
        ({"target": LABELS}, "any of 'label', 'target'.*--labels-key"),
    ],
)
def test_faults_are_named(changes, message):
    write("a.csv", member(0))
    write("b.csv", {**member(1), **changes})
    with refused(message):
        pacdiag.load(".")


def test_labels_without_ids_cannot_follow_rows_in_two_orders():
    write("a.csv", {"id": IDS, **scored(0)})
    write("b.csv", {"id": IDS, **scored(1)}, SHUFFLE)
    with refused("labels= has no ids"):
        pacdiag.load(".", labels=LABELS)


def test_numbered_labels_cannot_follow_classes_in_two_orders():
    write("a.csv", {"y": LABELS, **scored(0, order=(1, 2, 0))})
    write("b.csv", {"y": LABELS, **scored(1)})
    with refused("--classes"):
        pacdiag.load(".")
    assert_read(pacdiag.load(".", classes=CLASSES), slice(2))


def test_columns_that_may_be_classes_or_members():
    path = write("a.csv", {"y": FLAGS, "a": MEANS[0], "b": MEANS[1]})
    with refused("--member-axis 1.*--classes 2"):
        pacdiag.load(path, kind="logits")
    assert pacdiag.load(path, kind="logits", member_axis=1).names == ("a", "b")
    assert pacdiag.load(path, kind="logits", classes=2).names == ("a",)


def test_labels_that_may_count_from_0_or_1():
    path = write("a.csv", {"y": LABELS.clip(1), **scored(0, "p{}", "123")})
    with refused("may count from either.*--classes"):
        pacdiag.load(path)
    assert_array_equal(pacdiag.load(path, classes=[0, 1, 2]).labels, LABELS.clip(1))
    assert_array_equal(pacdiag.load(path, classes=[1, 2, 3]).labels, LABELS.clip(1) - 1)


def test_regression_on_ratings_is_not_taken_for_logits():
    path = write("a.csv", {"y": LABELS, "rf": MEANS[0], "knn": MEANS[1], "mlp": MEANS[2]})
    with refused("may be a class or a member"):
        pacdiag.load(path)
    assert_array_equal(pacdiag.load(path, kind="means").members, MEANS)


def test_a_confidence_is_not_the_probability_of_class_1():
    columns = {"y": FLAGS, "pred": (BINARY[0] > 0.5) * 1, "score": 0.5 + abs(BINARY[0] - 0.5)}
    with refused("confidence in 'pred'.*--key pred"):
        pacdiag.load(write("a.csv", columns))


def test_a_series_of_labels_in_another_order():
    pd = pytest.importorskip("pandas")
    with refused("index of the labels"):
        pacdiag.load(pd.DataFrame(PROBS[0]), labels=pd.Series(LABELS).iloc[SHUFFLE])


def test_a_comma_that_may_mean_two_things():
    path = write("a.csv", {"y_true": [1, 2, 3], "y_pred": ["1,234", "2,500", "3,125"]})
    with refused("line 2: '1,234' may be read in two ways"):
        pacdiag.load(path, kind="means")


def test_repeated_ids_warn_until_they_are_groups(command):
    path = write("a.csv", {**member(0), "patient_id": np.arange(60) // 3})
    with pytest.warns(UserWarning, match="'patient_id' repeat: 60 rows have 20.*--groups"):
        pacdiag.load(path)
    write("patients.csv", {"id": IDS, "patient": np.arange(60) // 3}, SHUFFLE)
    for groups in "Patient ID", "patients.csv", np.arange(60) // 3:
        assert_array_equal(pacdiag.load(path, groups=groups).groups, np.arange(60) // 3)
    assert "'ward', which is no file" in command("diagnose", path, "--groups", "ward").err


def test_too_many_columns():
    Path("a.csv").write_text(("1," * 100_001 + "\n") * 2)
    with refused("the limit is 100,000"):
        pacdiag.load("a.csv")


def assert_binary(predictions):
    expected = pacdiag.score(probs=BINARY[:2], labels=FLAGS).log_likelihoods
    assert_allclose(pacdiag.score(predictions).log_likelihoods, expected)


@pytest.mark.parametrize(
    ("name", "ids"), [("image", IDS), ("text", IDS), ("SK_ID_CURR", np.arange(60) + 7)]
)
def test_ids_of_any_name_join_the_rows(name, ids):
    write("m0.csv", {name: ids, **scored(0)})
    write("m1.csv", {name: ids, **scored(1)}, SHUFFLE)
    write("labels.csv", {name: ids, "label": CLASSES[LABELS]}, SHUFFLE[::-1])
    assert_read(pacdiag.load("m?.csv"), slice(2))


def test_an_index_or_another_name_joins_with_an_id_column():
    write("m0.csv", {"": IDS, **scored(0)})
    write("m1.csv", {"image": IDS, **scored(1)}, SHUFFLE)
    write("labels.csv", {"id": IDS, "label": CLASSES[LABELS]}, SHUFFLE[::-1])
    assert_read(pacdiag.load("m?.csv"), slice(2))


def test_submissions_name_their_predictions_as_the_labels():
    for m in range(2):
        write(f"m{m}.csv", {"id": IDS, "target": BINARY[m]})
    with pytest.raises(pacdiag.InputError, match="--labels"):
        pacdiag.load("m?.csv")
    write("solution.csv", {"id": IDS, "Sold": FLAGS, "Usage": ["Public"] * 60}, SHUFFLE)
    assert_binary(pacdiag.load("m?.csv", labels="solution.csv"))


@pytest.mark.parametrize("labels", [FLAGS, FLAGS > 0, 2 * FLAGS - 1])
@pytest.mark.parametrize("names", [("yes", "no"), ("prob_negative",), ("p_neg", "p_pos")])
def test_the_positive_class_is_label_one_in_any_column(names, labels):
    for m in range(2):
        own = {name: BINARY[m] if name.endswith("s") else 1 - BINARY[m] for name in names}
        write(f"m{m}.csv", {"label": labels, **own})
    assert_binary(pacdiag.load("m?.csv"))


def test_labels_may_spell_the_whole_column_name():
    names = np.array(["Class_1", "Class_2", "Class_3"])
    for m in range(2):
        write(f"m{m}.csv", {"target": names[LABELS], **scored(m, "{}", names)})
    assert_read(pacdiag.load("m?.csv"), slice(2))


def test_lists_in_the_cells_of_a_csv():
    for m in range(2):
        write(f"m{m}.csv", {"label": LABELS, "probs": list(map(str, PROBS[m].tolist()))})
    assert_read(pacdiag.load("m?.csv"), slice(2))


def test_scores_of_the_predicted_classes_are_refused():
    top = {"prediction_label": BINARY[0] > 0.5, "prediction_score": abs(BINARY[0] - 0.5) + 0.5}
    with pytest.raises(pacdiag.InputError, match="confidence"):
        pacdiag.load(write("top.csv", {"target": FLAGS, **top}))
    ranked = {
        **scored(0, "labels_{}", range(3), CLASSES[np.argsort(-PROBS)]),
        **scored(0, "scores_{}", range(3), -np.sort(-PROBS)),
    }
    with pytest.raises(pacdiag.InputError, match="highest down"):
        pacdiag.load(write("ranked.csv", {"label": LABELS, **ranked}))


def test_an_index_that_moves_comes_before_other_text():
    for m in range(2):
        write(f"m{m}.csv", {"": np.arange(60), "text": IDS, **scored(m)})
    write("labels.csv", {"": np.arange(60), "label": CLASSES[LABELS]}, SHUFFLE)
    assert_read(pacdiag.load("m?.csv"), slice(2))


def test_the_columns_of_caret():
    for m in range(2):
        votes = CLASSES[PROBS[m].argmax(1)]
        write(f"m{m}.csv", {"pred": votes, "obs": CLASSES[LABELS], **scored(m, "{}")})
    assert_read(pacdiag.load("m?.csv"), slice(2))


def test_a_first_column_of_unique_integers_is_an_id(tmp_path):
    rng = np.random.default_rng(0)
    probs, labels = rng.uniform(0.1, 0.9, (2, 30)).round(3), rng.integers(2, size=30)
    for name, head, values in [
        ("a", "prob", probs[0]),
        ("b", "prob", probs[1]),
        ("labels", "label", labels),
    ]:
        lines = [f"{row + 1},{values[row]}" for row in rng.permutation(30)]
        (tmp_path / f"{name}.csv").write_text("\n".join([f"num,{head}", *lines]))
    found, expected = (
        pacdiag.score(pacdiag.load(tmp_path)),
        pacdiag.score(probs=probs, labels=labels),
    )
    assert found.log_likelihoods.sum(axis=1) == pytest.approx(expected.log_likelihoods.sum(axis=1))


NUMBERS = np.arange(60) + 1


@pytest.mark.parametrize("ids", [NUMBERS, 7 * NUMBERS + 0.5], ids=["integers", "fractions"])
@pytest.mark.parametrize("odd", ["m1", "labels"])
def test_an_unused_column_in_two_orders_is_refused(odd, ids):
    tables = {"m0": scored(0), "m1": scored(1), "labels": {"label": CLASSES[LABELS]}}
    for name, columns in tables.items():
        write(f"{name}.csv", {**columns, "visit": ids}, SHUFFLE if name == odd else slice(None))
    with refused(f"{odd}.csv, column 'visit' hold the same values in different orders.*--id-key"):
        pacdiag.load("m?.csv")
    assert_read(pacdiag.load("m?.csv", id_key="visit"), slice(2))


def test_an_unused_column_that_holds_the_ids_of_another_name():
    write("m.csv", {"id": NUMBERS, **scored(0)})
    write("labels.csv", {"label": CLASSES[LABELS], "visit": NUMBERS}, SHUFFLE)
    with refused("'id' and labels.csv, column 'visit' hold the same.*one name in all"):
        pacdiag.load("m.csv")


def test_ids_that_come_first_in_any_table():
    write("m.csv", {"visit": NUMBERS, **scored(0)})
    write("labels.csv", {"label": CLASSES[LABELS], "visit": NUMBERS}, SHUFFLE)
    assert_read(pacdiag.load("m.csv"), slice(1))


def test_ranks_are_never_joined_by():
    for m in range(2):
        write(f"m{m}.csv", {"y": FLAGS, "prob": BINARY[m], "rank": BINARY[m].argsort().argsort()})
    with pytest.warns(UserWarning, match="'rank' hold the same values.*matched by position"):
        assert_binary(pacdiag.load("m?.csv"))
    assert_binary(pacdiag.load("m?.csv", id_key=""))


def test_a_counter_says_nothing_once_ids_have_moved_the_rows():
    write("a.csv", {**member(0), "n": NUMBERS})
    write("b.csv", {**member(1), "n": NUMBERS[SHUFFLE.argsort()]}, SHUFFLE)
    assert_read(pacdiag.load("."), slice(2))


def records(m):
    return [
        {"logits": z, "label": y} for z, y in zip(LOGITS[m].tolist(), LABELS.tolist(), strict=True)
    ]


def test_json_by_its_shorter_suffix():
    Path("a.json").write_text("\n".join(map(json.dumps, records(0))))
    Path("b.json").write_text(json.dumps(records(1), indent=2))
    assert_read(pacdiag.load("*.json"), slice(2))
    for indent in None, 2:
        whole = {"logits": LOGITS.tolist(), "labels": LABELS.tolist()}
        Path("a.json").write_text(json.dumps(whole, indent=indent))
        with refused("a.json.*Save an object a line"):
            pacdiag.load("a.json")


@pytest.mark.parametrize("filler", ["", "NaN", "-"])
@pytest.mark.parametrize("layout", ["classes", "lists", "binary", "votes"])
def test_ignored_rows_need_no_scores(layout, filler):
    if layout == "lists" and filler:
        filler = "[]"
    kept = np.arange(60) % 3 == 1
    labels, columns, given = {
        "classes": (LABELS, scored(0, "{}"), {"probs": PROBS[:1]}),
        "lists": (LABELS, {"probs": list(map(str, PROBS[0].tolist()))}, {"probs": PROBS[:1]}),
        "binary": (FLAGS, {"prob": BINARY[0]}, {"probs": BINARY[:1]}),
        "votes": (LABELS, {"pred": PROBS[0].argmax(1)}, {"votes": PROBS[:1].argmax(2)}),
    }[layout]
    gaps = {key: np.where(kept, np.array(own, str), filler) for key, own in columns.items()}
    path = write("a.csv", {"label": np.where(kept, labels, -100), **gaps})
    found = pacdiag.load(path, ignore_label=-100)
    ((kind, values),) = given.items()
    assert found.kinds == (kind,)
    assert_array_equal([member[:] for member in found.members], values[:, kept])
    assert_array_equal(found.labels, labels[kept])


def test_a_row_that_counts_needs_its_scores():
    columns = {"label": np.where(np.arange(60) < 5, -100, FLAGS), "prob": spoilt(BINARY[0], "")}
    with refused("'prob', line 7: the cell is empty"):
        pacdiag.load(write("a.csv", columns), ignore_label=-100)


def test_an_ignored_record_needs_no_list():
    rows = [{"label": -100, "logits": None}, {"label": -100}, *records(0)]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert_read(pacdiag.load("a.jsonl", ignore_label=-100), slice(1))


@pytest.mark.parametrize("labels", [FLAGS > 0, FLAGS * 1.0, np.array(["no", "yes"])[FLAGS]])
def test_the_header_0_above_other_values(labels):
    for m in range(2):
        write(f"m{m}.csv", {"0": BINARY[m]})
    classes = ["no", "yes"] if labels.dtype.kind == "U" else None
    assert_binary(pacdiag.load("m?.csv", labels=write("y.csv", {"0": labels}), classes=classes))


def test_the_header_0_above_whole_numbers():
    np.save("m.npy", LOGITS)
    with pytest.warns(UserWarning, match="one row more.*header that pandas writes"):
        assert_read(pacdiag.load("m.npy", labels=write("y.csv", {"0": LABELS})))
    write("votes.csv", {"0": LOGITS[0].argmax(1)})
    with pytest.warns(UserWarning, match="Every file starts with 0"):
        pacdiag.load("votes.csv", labels="y.csv")

    order = LABELS.argsort()
    np.save("m.npy", LOGITS[:, order])
    np.savetxt("y.csv", LABELS[order], fmt="%d")
    assert_array_equal(pacdiag.load("m.npy", labels="y.csv").labels, LABELS[order])


def save_sequences(name, **columns):
    if name.endswith(".parquet"):
        pytest.importorskip("pyarrow")
        pytest.importorskip("pandas").DataFrame(columns).to_parquet(name)
    else:
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    return name


def sequences(array, edges):
    return [part.tolist() for part in np.split(array, edges)]


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])
@pytest.mark.parametrize("edges", [[20, 40], [0, 7, 8, 31]])
def test_a_sequence_of_tokens_a_row(suffix, edges):
    labels = np.where(np.arange(60) % 7, LABELS, -100)
    for m in range(2):
        save_sequences(
            f"m{m}{suffix}",
            text=IDS[: len(edges) + 1].tolist(),
            input_ids=sequences(NUMBERS, edges),
            labels=sequences(labels, edges),
            logits=sequences(LOGITS[m], edges),
        )
    with pytest.warns(UserWarning, match="'sequence_id' repeat.*--groups"):
        pacdiag.load(".", ignore_label=-100)
    found, kept = pacdiag.load(".", ignore_label=-100, groups="sequence_id"), labels >= 0
    assert_array_equal([member[:] for member in found.members], LOGITS[:2, kept])
    assert_array_equal(found.labels, LABELS[kept])
    assert_array_equal(found.groups, np.searchsorted(edges, np.arange(60), "right")[kept])


def test_lists_of_lists_that_may_not_be_tokens():
    labels, logits = sequences(LABELS, [7]), sequences(LOGITS[0], [8])
    with refused("row 0: 'labels' lists 7 tokens, and 'logits' 8"):
        pacdiag.load(save_sequences("a.jsonl", labels=labels, logits=logits))
    with refused("each cell holds a list"):
        pacdiag.load(save_sequences("a.jsonl", labels=labels, preds=labels))
    by_member = LOGITS.swapaxes(0, 1).tolist()
    with refused("of tokens or of members"):
        pacdiag.load(save_sequences("a.jsonl", labels=np.eye(3)[LABELS].tolist(), logits=by_member))
    assert_read(pacdiag.load(save_sequences("a.jsonl", labels=LABELS.tolist(), logits=by_member)))


def test_shards_with_classes_in_two_orders_follow_the_listed_classes():
    write("part0.csv", member(0), slice(30))
    write("part1.csv", member(0, order=(2, 0, 1)), slice(30, 60))
    assert_read(pacdiag.Shards("part*.csv", classes=CLASSES), slice(1))


@pytest.mark.parametrize("name", ["rank", "place"])
def test_ranks_in_the_first_column_never_move_rows(name):
    ranks = PROBS.max(-1).argsort().argsort()
    for m in range(3):
        write(f"m{m}.csv", {name: ranks[m], **scored(m)})
    with refused("same values in different orders"):
        pacdiag.load("m*.csv")
    assert_allclose(pacdiag.combine(pacdiag.load("m*.csv", id_key="")), PROBS.mean(0))


@pytest.mark.parametrize("counter", ["No", "row", "rank", "idx", "id"])
def test_a_counter_does_not_hide_the_ids(counter):
    for m in range(3):
        rows = np.roll(np.arange(60), m)
        columns = {key: own[rows] for key, own in {"picture": IDS, **scored(m)}.items()}
        write(f"m{m}.csv", {counter: np.arange(60) + 1, **columns})
    write("labels.csv", {"picture": IDS, "label": CLASSES[LABELS]})
    assert_read(pacdiag.load("m*.csv"))


def test_a_counter_does_not_vouch_for_the_order():
    for m in range(3):
        write(f"m{m}.csv", {"idx": np.arange(60), **scored(m), "nr": np.roll(SHUFFLE, m)})
    with refused("same values in different orders"):
        pacdiag.load("m*.csv", labels=LABELS)


@pytest.mark.parametrize("indent", [None, 1])
def test_json_with_a_list_a_column(indent):
    for m in range(3):
        columns = {"labels": LABELS.tolist(), "probs": PROBS[m].tolist()}
        Path(f"m{m}.json").write_text(json.dumps(columns, indent=indent))
    assert_read(pacdiag.load("m*.json"))


def test_the_sequences_of_different_shards_are_different_groups():
    for part, rows in enumerate(np.arange(60).reshape(3, 4, 5)):
        lines = ({"labels": LABELS[r].tolist(), "logits": LOGITS[0, r].tolist()} for r in rows)
        Path(f"part{part}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    scores = pacdiag.score(pacdiag.Shards("part*.jsonl", groups="sequence_id"))
    assert_array_equal(scores.groups, np.arange(60) // 5)
