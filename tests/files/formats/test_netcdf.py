"""NetCDF files, and ArviZ's among them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pacdiag
from pacdiag.files.formats import raw
from tests.files.helpers import load_warning
from tests.helpers import noisy_logits, refused

pytest.importorskip("h5netcdf")
xarray = pytest.importorskip("xarray")


@pytest.mark.filterwarnings("ignore:ArviZ")
@pytest.mark.parametrize("variable", ["y", "obs", "target"])
def test_a_posterior_may_name_its_variable_as_labels_are_named(variable, tmp_path):
    h5py = pytest.importorskip("h5py")
    draws = -np.random.default_rng(0).random((2, 3, 20))
    with h5py.File(tmp_path / "fit.nc", "w") as file:
        file[f"log_likelihood/{variable}"], file["log_likelihood/chain"] = draws, [0, 1]
    scores = pacdiag.score(pacdiag.load(tmp_path / "fit.nc"))
    np.testing.assert_allclose(scores.log_likelihoods, draws.reshape(6, 20))


DRAWS = -np.random.default_rng(0).random((2, 3, 4, 5))


def save_draws(order=("chain", "draw", "site", "day"), values=DRAWS, name="fit.nc", **packing):
    variable = (("chain", "draw", "site", "day"), values)
    xarray.Dataset({"y": variable}).transpose(*order).to_netcdf(
        name, group="log_likelihood", engine="h5netcdf", encoding={"y": packing}
    )
    return name


@pytest.mark.parametrize("name", ["fit.nc", "fit.h5"])
@pytest.mark.parametrize(
    "order", ["chain draw site day", "site day chain draw", "draw site chain day"]
)
def test_chains_and_draws_are_found_by_name(order, name):
    predictions = load_warning("arviz_in_sample", save_draws(order.split(), name=name))
    assert_array_equal(predictions.members, DRAWS.reshape(6, 20))


@pytest.mark.filterwarnings("ignore:ArviZ")
def test_packed_values_are_unpacked_and_a_fill_value_is_missing():
    packing = {"dtype": "int16", "scale_factor": 1e-4, "add_offset": -0.5, "_FillValue": -32000}
    assert_allclose(pacdiag.load(save_draws(**packing)).members, DRAWS.reshape(6, 20), atol=1e-4)
    with_gap = DRAWS.copy()
    with_gap[1, 0, 0, 2] = np.nan
    with refused("bad_value", member="3", row=2):
        pacdiag.load(save_draws(values=with_gap, **packing))


@pytest.mark.parametrize("map_from", [1, 1 << 24], ids=["in slices", "whole"])
@pytest.mark.parametrize("name", ["a.nc", "a.h5"])
def test_other_netcdf_files_are_unpacked_too(name, map_from, monkeypatch):
    monkeypatch.setattr(raw, "MAP_FROM_BYTES", map_from)
    logits, labels = noisy_logits()
    variables = {
        "logits": (("m", "n", "k"), logits),
        "labels": ("n", labels),
        "classes": ("k", ["a", "b", "c", "é"]),
    }
    packing = {"dtype": "int16", "scale_factor": 1e-3, "_FillValue": -32000}
    xarray.Dataset(variables).to_netcdf(name, engine="h5netcdf", encoding={"logits": packing})
    predictions = pacdiag.load(name)
    assert_allclose([member[:] for member in predictions.members], logits, atol=1e-3)
    assert_array_equal(predictions.labels, labels)
    assert predictions.class_names == ("a", "b", "c", "é")


def test_a_posterior_without_likelihoods():
    posterior = xarray.Dataset({"mu": (("chain", "draw"), DRAWS[..., 0, 0])})
    posterior.to_netcdf("fit.nc", group="posterior", engine="h5netcdf")
    with refused("no_log_likelihood", saying="compute_log_likelihood"):
        pacdiag.load("fit.nc")


def test_a_posterior_that_is_cut_off():
    path = Path(save_draws())
    path.write_bytes(path.read_bytes()[:-200])
    with refused("damaged_file", file="fit.nc"):
        pacdiag.load(path)
