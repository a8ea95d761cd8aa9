"""NetCDF 4 files, such as ArviZ's. xarray names their dimensions and unpacks their values."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pacdiag._errors import InputError, needing_extra
from pacdiag._types import Array
from pacdiag.files.formats import hdf5, pointwise, raw
from pacdiag.files.formats.array_file import ArrayFile, Entry
from pacdiag.files.formats.hdf5_links import links_of, resolve
from pacdiag.files.formats.options import FileOptions
from pacdiag.files.formats.pointwise import Draws
from pacdiag.predictions.arrays import as_strings

_LIKELIHOODS = "log_likelihood"
#: The datasets that tell ArviZ's files from other HDF5 files, under any suffix.
_ARVIZ_MARKS = (f"{_LIKELIHOODS}/chain", "posterior/chain")


def is_netcdf(path: Path, start: bytes) -> bool:
    if start.startswith(b"CDF") or path.suffix.lower() == ".nc":
        return True
    if not hdf5.is_hdf5(path, start):
        return False
    with hdf5.open_hdf5(path) as file:
        return "_NCProperties" in file.attrs or any(
            not resolve(file, mark).fault for mark in _ARVIZ_MARKS
        )


def read(path: Path, options: FileOptions) -> list[ArrayFile]:
    """Return ArviZ's log-likelihoods as [draws, observations], or else all the variables."""
    with path.open("rb") as stream:
        if stream.read(3) == b"CDF":
            raise InputError(
                f"{path}: this is NetCDF 3. Save it as NetCDF 4, as ArviZ does.",
                code="unsupported_storage",
                file=str(path),
            )
    with hdf5.open_hdf5(path) as file:
        for key, link in links_of(file):
            if link.fault:  # xarray would follow it
                hdf5.refuse_link(path, key, link)
    datasets = hdf5.dataset_shapes(path)
    if f"{_LIKELIHOODS}/chain" in datasets and (draws := _draws(path)):
        return [draws]
    if "posterior/chain" in datasets:
        raise InputError(
            f"{path}: this posterior has no log_likelihood group. Compute it before saving, as "
            "with pymc.compute_log_likelihood.",
            code="no_log_likelihood",
            file=str(path),
        )

    entries = {}
    for group in dict.fromkeys(key.rpartition("/")[0] for key in datasets):
        with _open_group(path, group) as variables:
            for name in variables.variables:
                if (key := f"{group}/{name}".lstrip("/")) in datasets:
                    read_variable = partial(_read_variable, path, key, variables)
                    entries[key] = Entry(variables[name].shape, read_variable)
    return [ArrayFile(path, entries)]


def _open_group(path: Path, group: str) -> Any:
    """Return a group's variables. Once closed, they open the file again to be read."""
    with needing_extra("hdf5"):
        import h5netcdf  # noqa: F401, whose absence xarray would not report as a missing module
        import xarray

    return xarray.open_dataset(
        path,
        group=group or None,
        engine="h5netcdf",
        phony_dims="sort",  # plain HDF5 datasets have no named dimensions
        decode_times=False,
        decode_timedelta=False,
        cache=False,
    )


def _draws(path: Path) -> Draws:
    entries, axes = {}, {}
    with _open_group(path, _LIKELIHOODS) as variables:
        for name, variable in variables.data_vars.items():
            if variable.ndim >= 2:
                of_draws = pointwise.draw_dimensions(variable)
                if of_draws in ([], ["chain"]):  # the unnamed are taken to lie in ArviZ's order
                    of_draws = list(dict.fromkeys([*of_draws, *variable.dims]))[:2]
                key, shape = pointwise.draws_key(name), pointwise.draws_shape(variable, of_draws)
                entries[key] = Entry(shape, partial(_read_draws, path, name, variables, of_draws))
                axes[key] = pointwise.observation_axes(variable, of_draws)
    warnings = (pointwise.in_sample_warning("ArviZ"),)
    return Draws(path, entries, warnings=warnings, axes=axes, likelihoods=tuple(entries))


def _read_draws(path: Path, name: str, variables: Any, of_draws: list[str]) -> Array:
    _check_stored(path, f"{_LIKELIHOODS}/{name}")
    with variables:
        return pointwise.read_draws(variables[name], of_draws)


def _read_variable(path: Path, key: str, variables: Any) -> Array:
    _check_stored(path, key)
    variable = variables[key.rpartition("/")[2]].variable
    if variable.dtype.kind in "biuf" and raw.is_large(variable.nbytes):
        return hdf5.sliced(variable, path, f"{path}, array {key!r}")
    with variables:
        values = np.asarray(variable)
    return as_strings(values) if values.dtype.kind in "OS" else values


def _check_stored(path: Path, key: str) -> None:
    with hdf5.open_hdf5(path) as file:
        hdf5.check_stored(file[key], path)
