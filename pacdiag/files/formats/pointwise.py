"""``Pointwise``: the log-likelihoods that Bayesian tools give for each observation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag.files.formats.array_file import ArrayFile

#: The labels along each dimension of the observations, in the order in which they are flattened.
Axes: TypeAlias = Mapping[str, Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class Pointwise(ArrayFile):
    """Arrays whose last axis is the observations, which ``axes`` describes for each key."""

    axes: Mapping[str, Axes]


@dataclass(frozen=True, eq=False, kw_only=True)
class Draws(Pointwise):
    """Variables of a posterior, each as [draws, observations] under its `draws_key`.

    ``likelihoods`` are the keys of those that are known to be log-likelihoods.
    """

    likelihoods: tuple[str, ...]

    def matching(self, wanted: str) -> list[str]:
        return [key for key in (wanted, draws_key(wanted)) if key in self]

    def as_saved(self, key: str) -> str:
        return key.removeprefix(draws_key(""))


def draws_key(variable: str) -> str:
    """Return the key that `usual_names.is_posterior` recognises."""
    return f"/log_likelihood/{variable}"


def in_sample_warning(tool: str) -> Note:
    return Note(
        f"{tool.lower()}_in_sample",
        f"{tool}'s log-likelihoods are usually in-sample: the draws were fitted to these very "
        "observations. If so, neither the verdict nor the guarantees hold.",
    )


def draw_dimensions(variable: Any) -> list[str]:
    """Return the dimensions of an xarray variable whose names say that they count draws."""
    # ArviZ stacks the chains and the draws into one dimension under either of the last two names.
    names = ("chain", "draw") if "draw" in variable.dims else ("chain", "sample", "__sample__")
    return [name for name in names if name in variable.dims]


def observation_axes(variable: Any, of_draws: Sequence[str] = ()) -> Axes:
    """Return the labels of an xarray variable's other dimensions; 0, 1, ... if it has none."""
    return {str(name): np.asarray(variable[name]) for name in variable.dims if name not in of_draws}


def draws_shape(variable: Any, of_draws: Sequence[str]) -> tuple[int, int]:
    n_draws = math.prod(variable.sizes[name] for name in of_draws)
    return n_draws, variable.size // max(n_draws, 1)


def read_draws(variable: Any, of_draws: Sequence[str]) -> Array:
    """Return an xarray variable as [draws, observations], one chain after another."""
    ordered = variable.variable.compute().transpose(*of_draws, ...)
    return np.asarray(ordered).reshape(draws_shape(variable, of_draws))
