"""The compiled kernels, against the NumPy code and SciPy; and the progress bar of a pass."""

import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import pacdiag
from pacdiag.numerics import tiling
from pacdiag.passes import compiled, temperature
from pacdiag.passes.class_pass import class_pass
from pacdiag.passes.moments import evaluate
from pacdiag.passes.pool import Pool
from pacdiag.passes.temperature import fit_temperatures, tempered
from pacdiag.scoring.scores import source

numba = pytest.importorskip("numba")

WEIGHTS = np.array([0.5, 0.0, 0.2, 0.3])
narrow_and_wide = pytest.mark.parametrize("classes", [7, 101])


@pytest.fixture(autouse=True)
def _kernels(monkeypatch):
    monkeypatch.setenv("PACDIAG_COMPILED", "1")


def ensemble(classes, examples=700):
    rng = np.random.default_rng(classes)
    labels = rng.integers(classes, size=examples)
    logits = 2 * rng.standard_normal((4, examples, classes), dtype=np.float32)
    logits[:, np.arange(examples), labels] += 4
    return logits * np.float32([0.3, 1, 1.5, 6])[:, None, None], labels


def predictions_of(labels, **given):
    return source(pacdiag.score(labels=labels, **given), "A test")


def columns(logits, labels):
    scores = pacdiag.score(logits, labels, weights=WEIGHTS)
    names = ("log_likelihoods", "predicted", "confidence", "entropy", "mixture_")
    return {name: value for name, value in vars(scores).items() if name.startswith(names)}


def test_exp_is_good_to_an_ulp():
    from pacdiag.passes.kernels import exp

    @numba.njit
    def each(values):
        out = np.empty_like(values)
        for i in range(len(values)):
            out[i] = exp(values[i])
        return out

    x = -np.arange(0, np.float32(120).view(np.int32), 499, dtype=np.int32).view(np.float32)
    exact = np.exp(x.astype(np.float64))
    assert (np.abs(each(x) - exact) / np.spacing(exact.astype(np.float32))).max() < 1.1
    assert_array_equal(each(np.float32([0, -1e30, -np.inf, np.nan])), [1, 0, 0, np.nan])


@pytest.mark.parametrize("classes", [2, 10, 48, 49, 64, 333])
@pytest.mark.parametrize("dtype", ["float16", "float32", ">f4"])
def test_every_column_against_scipy(classes, dtype):
    logits, labels = ensemble(classes)
    logits = np.asfortranarray(logits.astype(dtype))
    logs = special.log_softmax(logits.astype(np.float64), -1)
    probs = np.exp(logs)
    mixture = np.tensordot(WEIGHTS, probs, 1)
    expected = {
        "log_likelihoods": logs[:, np.arange(len(labels)), labels],
        "predicted": logits.argmax(-1),
        "confidence": probs.max(-1),
        "entropy": stats.entropy(probs, axis=-1),
        "mixture_predicted": mixture.argmax(-1),
        "mixture_confidence": mixture.max(-1),
        "mixture_entropy": stats.entropy(mixture, axis=-1),
        "mixture_brier": ((mixture - np.eye(classes)[labels]) ** 2).sum(-1),
    }
    for name, found in columns(logits, labels).items():
        assert_allclose(found, expected[name], rtol=0, atol=3e-7, err_msg=name)


@narrow_and_wide
def test_ties_masks_and_extremes_as_in_numpy(classes, monkeypatch):
    logits, labels = ensemble(classes)
    logits[:, :200] = logits[:, :200].round().clip(max=0)  # ties, and zeros of both signs
    logits[:, 200:300, :3] = -np.inf
    logits[:, 300:400, 1] = -1e30
    logits[:, 400:500] -= 1e4
    logits[:, 500, :2] = 3e38, -3e38
    found = columns(logits, labels)
    monkeypatch.setenv("PACDIAG_COMPILED", "0")
    expected = columns(logits, labels)
    assert np.isneginf(found["log_likelihoods"]).any()
    assert not np.array_equal(found["entropy"], expected["entropy"])  # two paths were taken
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=0, atol=5e-7, err_msg=name)


@narrow_and_wide
@pytest.mark.parametrize(
    ("place", "value"),
    [(0, np.nan), (-1, np.nan), (3, -np.nan), (3, np.inf), (slice(None), -np.inf)],
)
def test_the_same_refusals(classes, place, value, monkeypatch):
    logits, labels = ensemble(classes)
    logits[1, 456, place] = value  # in the member of weight 0
    messages = set()
    for setting in "01":
        monkeypatch.setenv("PACDIAG_COMPILED", setting)
        with pytest.raises(pacdiag.InputError, match="456") as refusal:
            pacdiag.score(logits, labels, weights=WEIGHTS)
        messages.add(str(refusal.value))
    assert len(messages) == 1


@narrow_and_wide
def test_tiles_threads_and_chosen_rows_change_no_bit(classes, monkeypatch):
    logits, labels = ensemble(classes)
    logits[2, 5, 1] = -np.inf
    predictions, everything = predictions_of(labels, logits=logits), np.arange(len(labels))
    temperatures = np.array([0.5, 1, 2, 3])
    expected = vars(class_pass(predictions, Pool(WEIGHTS))[0])
    table, highest = tempered(predictions, everything, temperatures)
    monkeypatch.setattr(tiling, "TILE_SIZE", 37 * classes)
    monkeypatch.setenv("PACDIAG_THREADS", "3")
    for rows in everything[::-3], everything[::50], everything:
        for name, found in vars(class_pass(predictions, Pool(WEIGHTS), rows)[0]).items():
            assert_array_equal(found, expected[name][..., rows], err_msg=name)
        again = tempered(predictions, rows, temperatures)
        assert_array_equal(again[0], table[:, rows])
    assert again[1] == pytest.approx(highest, rel=1e-12)


@narrow_and_wide
@pytest.mark.parametrize("setting", "01")
@pytest.mark.parametrize("start", [1.0, 1.02, 5.0])
def test_temperatures_against_scipy(classes, setting, start, monkeypatch):
    monkeypatch.setenv("PACDIAG_COMPILED", setting)
    logits, labels = ensemble(classes)
    rows = np.arange(len(labels))

    def logs(member, t):
        return special.log_softmax(member.astype(np.float64) / t, -1)[rows, labels]

    def fit(member):
        return optimize.minimize_scalar(
            lambda t: -logs(member, t).sum(), bounds=(0.01, 100), options={"xatol": 1e-9}
        )

    fits = list(map(fit, logits))
    predictions = predictions_of(labels, logits=logits)
    temperatures = fit_temperatures(predictions, rows)
    assert_allclose(temperatures, [best.x for best in fits], rtol=2e-6)
    table, highest = tempered(predictions, rows, start * temperatures)
    assert_allclose(table, list(map(logs, logits, start * temperatures)), rtol=3e-7, atol=3e-7)
    assert highest == pytest.approx(-min(best.fun for best in fits), abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_the_ceiling_is_above_the_maximum(seed):
    rng = np.random.default_rng(seed)
    logits, labels = rng.normal(size=(1, 30, 3)), rng.integers(3, size=30)
    logits[0, np.arange(30), labels] += 1
    predictions, rows = predictions_of(labels, logits=logits), np.arange(30)
    best = 1 / fit_temperatures(predictions, rows)[0]
    inverses = best * np.r_[1, np.geomspace(0.5, 2, 40)]
    top, *points = evaluate(predictions, rows, [0] * 41, inverses)
    assert any(temperature._Search(point).reach < 0.9 for point in points)
    assert all(temperature._Search(point).ceiling() >= top.value for point in points)


@narrow_and_wide
@pytest.mark.parametrize("kind", ["logits", "probs"])
def test_temperatures_with_classes_ruled_out_as_in_numpy(classes, kind, monkeypatch):
    logits, labels = ensemble(classes)
    logits[:, ::9, 2], logits[:, 1::9, 3] = -np.inf, -1e30
    given = {kind: logits if kind == "logits" else special.softmax(logits, -1)}
    results = []
    for setting in "01":
        monkeypatch.setenv("PACDIAG_COMPILED", setting)
        predictions, rows = predictions_of(labels, **given), np.arange(len(labels))
        temperatures = fit_temperatures(predictions, rows)
        results.append((temperatures, *tempered(predictions, rows, temperatures)))
    for expected, found in zip(*results, strict=True):
        assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_the_choice_of_path(monkeypatch):
    logits, labels = ensemble(7)
    forced = predictions_of(labels, logits=logits)
    monkeypatch.delenv("PACDIAG_COMPILED")
    assert compiled.kernels_for(forced) is not None
    assert compiled.kernels_for(dataclasses.replace(forced)) is None
    monkeypatch.setattr(compiled, "LEAST_VALUES", logits.size)
    assert compiled.kernels_for(dataclasses.replace(forced)) is not None
    assert compiled.kernels_for(predictions_of(labels, logits=logits.astype(float))) is None

    monkeypatch.setitem(sys.modules, "numba", None)
    assert compiled.kernels_for(dataclasses.replace(forced)) is None
    for setting, message in ("1", "the extra 'fast'"), ("yes", "must be 0 or 1"):
        monkeypatch.setenv("PACDIAG_COMPILED", setting)
        with pytest.raises(pacdiag.InputError, match=message):
            pacdiag.score(logits, labels)


def test_small_inputs_do_not_import_numba():
    code = (
        "import sys, numpy, pacdiag; pacdiag.score(numpy.zeros((2, 500, 3), 'f'));"
        "assert 'numba' not in sys.modules"
    )
    environment = {**os.environ, "PACDIAG_COMPILED": ""}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)
