"""One small ensemble, and ways to save it as tables."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import pacdiag
from tests.helpers import noisy_logits

LOGITS, LABELS = noisy_logits(classes=3)
PROBS = special.softmax(LOGITS, -1)
CLASSES = np.array(["train", "dog", "émeu"])
IDS = np.array([f"img{i}" for i in range(60)])
SHUFFLE = np.random.default_rng(0).permutation(60)
MEANS, TARGETS = LOGITS[..., 0], LOGITS[0, :, 1]
BINARY, FLAGS = PROBS[..., 0], (LABELS == 0).astype(int)
NUMBERS = np.arange(60) + 1


def write(name, columns, rows=slice(None)):
    with open(name, "w", newline="", encoding="utf-8") as file:
        values = (np.asarray(column)[rows].tolist() for column in columns.values())
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*values, strict=True)])
    return Path(name)


def scored(m, form="prob_{}", names=CLASSES, values=PROBS, order=(0, 1, 2)):
    return {form.format(names[k]): values[m, :, k] for k in order}


def member(m, **options):
    return {"id": IDS, "label": CLASSES[LABELS], **scored(m, **options)}


def records(m):
    return [
        {"logits": z, "label": y} for z, y in zip(LOGITS[m].tolist(), LABELS.tolist(), strict=True)
    ]


def spoilt(column, value):
    return [value if row == 5 else cell for row, cell in enumerate(column.tolist())]


def assert_read(predictions, members=slice(None)):
    expected = pacdiag.score(LOGITS[members], LABELS).log_likelihoods
    assert_allclose(pacdiag.score(predictions).log_likelihoods, expected)


def assert_binary(predictions):
    expected = pacdiag.score(probs=BINARY[:2], labels=FLAGS).log_likelihoods
    assert_allclose(pacdiag.score(predictions).log_likelihoods, expected)


def save_as(suffix, columns):
    """Return the columns as a DataFrame for "frame", or else as a file with this suffix."""
    frame, path = pd.DataFrame(columns), f"a{suffix}"
    if suffix == "frame":
        return frame
    if suffix == ".csv":
        frame.to_csv(path, index=False)
    elif suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True, double_precision=15)
    elif suffix == ".parquet":
        pytest.importorskip("pyarrow")
        frame.to_parquet(path)
    else:
        pytest.importorskip("openpyxl")
        frame.to_excel(path, index=False)
    return path
