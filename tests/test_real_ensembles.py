"""Other people's predictions, through the command, against float64 reference values."""

import json

import numpy as np
import pytest

import pacdiag
from tests.helpers import words


def tolerance(section, key):
    if key == "log_e_value":
        return 0.01 if section == "regime" else 0.1
    if section == "calibrated_regime":
        return 1e-3
    return 1e-4 if key in ("optimal_weights", "optimal_gain_upper") else 1e-6


@pytest.mark.parametrize("name", ["cifar100", "cifar10", "cifar10_pool"])
def test_reference_values(name, shared, command):
    expected = json.loads((shared / "reference/expected.json").read_text())[name]
    done = command("diagnose", *(shared / "data/public" / f for f in expected["files"]), "--json")
    assert (done.status, done.err) == (0, "")
    found = json.loads(done.out)

    for section in ("regime", "calibrated_regime", "calibration"):
        for key, value in expected[section].items():
            assert found[section][key] == pytest.approx(value, abs=tolerance(section, key)), key
    for key, value in expected["decomposition"]["log_loss"].items():
        assert found["decomposition"]["log_loss"][key] == pytest.approx(value, abs=1e-6), key
    assert found["accuracy"] == pytest.approx(expected["accuracy"], abs=1e-6)
    certificates = {
        (c["bound"], c["inequality"]): c for c in found["certificates"] if c["loss"] == "log"
    }
    for bound, values in expected["log_loss_certificates"].items():
        for inequality in ("bernstein", "kl"):
            certificate = certificates[bound, inequality]
            assert certificate["value"] == pytest.approx(values[inequality], abs=1e-6)
            assert certificate["empirical"] == pytest.approx(values["empirical"], abs=1e-6)


def test_a_verdict_that_calibration_overturns_says_so(shared, command):
    text = words(command("diagnose", shared / "data/public/netcal_cifar_npz/cifar10").out)
    assert "Regime: model combination" in text
    assert "does not survive calibration" in text
    assert "loses to its best member" in text


def test_rows_in_a_different_order_per_member(shared, command):
    folder = shared / "data/public/cifar10_misaligned_npy"
    done = command("diagnose", folder / "*/scores.npy")
    assert (done.status, done.out) == (2, "")
    assert "different order" in done.err

    labels = folder / "cifar10_resnet-20/targets.npy"
    done = command("diagnose", folder / "*/scores.npy", "--labels", labels, "--json")
    (warning,) = json.loads(done.out)["warnings"]
    assert "No better than chance: 'cifar10_repvgg_a2', 'cifar10_vgg19_bn'." in warning


def test_multi_label_rows_are_neither_renormalised_nor_read_as_logits(shared, command):
    folder = shared / "data/public/ecg_10seeds_npy"
    done = command("diagnose", folder / "dnn_predicts/other_seeds")
    assert done.status == 2
    assert "multi-label" in done.err

    gold = folder / "data/annotations/gold_standard.csv"
    done = command("diagnose", folder / "dnn_predicts", "--labels", gold, "--json")
    report = pacdiag.MultiLabelReport.from_json(done.out)
    assert report.names == tuple(f"model_{m}" for m in range(1, 11))
    assert list(report) == ["1dAVb", "RBBB", "LBBB", "SB", "AF", "ST"]
    mixture = np.mean([np.load(path)[:, 4] for path in folder.rglob("*.npy")], 0, np.float64)
    labels = np.loadtxt(gold, delimiter=",", skiprows=1)[:, 4]
    loss = -np.log(np.where(labels, mixture, 1 - mixture)).mean()
    assert report["AF"].decomposition.log_loss.ensemble_loss == pytest.approx(loss, rel=1e-5)


@pytest.mark.filterwarnings("ignore:There is a fold column")
def test_out_of_fold_regression_in_a_folder_a_member(shared, command):
    folder = shared / "data/public/cooling_regression_csv"
    report = pacdiag.Report.from_json(command("diagnose", folder, "--json").out)
    assert (report.names, report.n_examples) == (("CatBoost", "KNN", "MLP", "Ridge"), 61_300)
    assert "fold column" in report.warnings[0]
    table = np.loadtxt(folder / "KNN/summary/oof_predictions.csv", delimiter=",", skiprows=1)
    loss = np.mean((table[:, 1] - table[:, 2]) ** 2)
    assert report.decomposition.squared_loss.member_losses[1] == pytest.approx(loss)


@pytest.mark.filterwarnings("ignore:ArviZ")
def test_posterior_draws_from_arviz(shared, command):
    h5py = pytest.importorskip("h5py")
    path = shared / "data/public/eight_schools_nc/centered_eight.nc"
    report = pacdiag.Report.from_json(command("diagnose", path, "--json").out)
    assert (len(report.names), report.n_examples) == (2000, 8)
    assert "in-sample" in report.warnings[0]
    with h5py.File(path) as file:
        loss = -np.log(np.exp(file["log_likelihood/obs"][()]).mean((0, 1))).mean()
    assert report.decomposition.log_loss.ensemble_loss == pytest.approx(loss)


@pytest.mark.parametrize(
    ("task", "loss", "out_of_fold", "test"),
    [
        ("binary_class", "log_loss", 0.046969, 0.044881),
        ("multi_class", "log_loss", 0.260938, 0.235228),
        ("regression", "squared_loss", 28.743658, 23.428392),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_columns_that_carry_the_name_of_their_model(shared, task, loss, out_of_fold, test):
    folder = shared / "data/public/stacking_oof_test" / task / "data"
    for rows, labels, expected in ("all_fold", "target", out_of_fold), ("test", "label_test", test):
        files = folder / f"output/temp/v?_stage1_{rows}.csv"
        scores = pacdiag.score(pacdiag.load(files, labels=folder / f"input/{labels}.csv"))
        found = pacdiag.decompose(scores, loss=loss.removesuffix("_loss"))
        assert len(found.member_losses) == 6
        assert found.ensemble_loss == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("task", "uniform", "best"),
    [("marketing", 0.955967, 0.947410), ("high_school_biology", 1.229201, 1.218085)],
)
def test_prompts_as_members(shared, task, uniform, best):
    found = pacdiag.decompose(
        pacdiag.score(pacdiag.load(shared / f"data/public/mmlu_10_prompts/{task}_*"))
    )
    assert (found.ensemble_loss, min(found.member_losses)) == pytest.approx(
        (uniform, best), abs=1e-6
    )
