"""Other people's predictions, through the command, against float64 reference values."""

import json

import pytest

from .helpers import words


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
    done = command("diagnose", shared / "data/public/ecg_10seeds_npy/dnn_predicts/other_seeds")
    assert done.status == 2
    assert "multi-label" in done.err
