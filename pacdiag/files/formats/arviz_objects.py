"""ArviZ's objects in memory: posterior draws, and the results of its ``loo``.

They are recognised by their classes' names and read by their attributes, so ArviZ is not imported.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._words import count, some
from pacdiag.files.formats import pointwise, usual_names
from pacdiag.files.formats.array_file import Entry
from pacdiag.files.formats.pointwise import Draws, Pointwise

_CLASSES = {"InferenceData", "DataTree", "Dataset", "DataArray", "ELPDData"}
_PACKAGES = {"arviz", "arviz_stats", "xarray", "datatree"}
#: What ArviZ multiplied the log-densities by.
_SCALES = {"log": 1.0, "negative_log": -1.0, "deviance": -2.0}
#: The name of the pointwise terms in ArviZ 1, and those in ArviZ 0.
_TERMS = ("elpd_i", "loo_i", "waic_i")
#: Releases that do not store their limit for Pareto's k use this one.
_GOOD_K = 0.7
_KEY = "log_likelihoods"


def is_arviz(value: object) -> bool:
    return bool(_class_names(value) & _CLASSES)


def check_not_arviz(value: object) -> None:
    """Refuse ArviZ's results where arrays are expected, and say where they go."""
    if isinstance(value, dict):
        value = list(value.values())
    first = value[0] if isinstance(value, list | tuple) and value else value
    if _class_names(first) & {"InferenceData", "DataTree", "ELPDData"}:
        raise InputError(
            f"{type(first).__name__} is no array. Pass it to pacdiag.load, and pass on the result.",
            code="needs_load",
        )


def from_arviz(value: Any, path: Path, kind: str | None) -> Pointwise:
    """Return a posterior's draws, or a whole model's leave-one-out terms. ``path`` names it.

    ``kind`` is the user's option, which a variable needs if no name says what it holds.
    """
    if "ELPDData" in _class_names(value):
        return _from_loo(value, path)
    if hasattr(value, "groups") and getattr(value, "name", None) != "log_likelihood":
        if "log_likelihood" in value:
            return _from_variables(dict(value["log_likelihood"].data_vars), path)
        if not getattr(value, "data_vars", None):
            raise InputError(
                f"{path}: this posterior has no log_likelihood group. Compute it, as with "
                "pymc.compute_log_likelihood.",
                code="no_log_likelihood",
                file=str(path),
            )

    # One group or variable may as well hold parameters or predictions.
    variables = dict(value.data_vars) if hasattr(value, "data_vars") else {value.name: value}
    names = [str(getattr(value, "name", ""))], list(map(str, variables))
    are_named = any(set(map(usual_names.kind_of, some_names)) == {_KEY} for some_names in names)
    if kind is None and not are_named:
        raise InputError(
            f"{path}: cannot tell what is in {some(names[1])}. Pass the whole posterior or, if "
            "these are log-likelihoods, kind='log_likelihoods'.",
            code="ambiguous_kind",
            file=str(path),
        )
    return _from_variables(variables, path)


def _class_names(value: object) -> set[str]:
    classes = type(value).__mro__
    return {cls.__name__ for cls in classes if cls.__module__.partition(".")[0] in _PACKAGES}


def _from_variables(variables: dict[Any, Any], path: Path) -> Draws:
    entries, axes = {}, {}
    for name, variable in variables.items():
        if of_draws := pointwise.draw_dimensions(variable):
            key = pointwise.draws_key(str(name))
            shape = pointwise.draws_shape(variable, of_draws)
            entries[key] = Entry(shape, partial(pointwise.read_draws, variable, of_draws))
            axes[key] = pointwise.observation_axes(variable, of_draws)
    if not entries:
        raise InputError(
            f"{path}: no variable has a dimension named chain, draw or sample. Rename the "
            "dimensions of the draws, or pass the values to pacdiag.diagnose.",
            code="no_draws",
            file=str(path),
        )
    warnings = (pointwise.in_sample_warning("ArviZ"),)
    return Draws(path, entries, warnings=warnings, axes=axes, likelihoods=tuple(entries))


def _from_loo(result: Any, path: Path) -> Pointwise:
    present = [name for name in _TERMS if getattr(result, name, None) is not None]
    if not present or getattr(result, "subsample_size", None) is not None:
        raise InputError(
            f"{path}: this result does not have a term for every observation. Compute it with "
            "arviz.loo(..., pointwise=True).",
            code="not_pointwise",
            file=str(path),
        )
    terms = getattr(result, present[0])
    values = np.asarray(terms, np.float64).ravel() / _SCALES[result.scale]
    method = getattr(result, "kind", present[0].removesuffix("_i"))
    sentence = f"Took ArviZ's pointwise {method} results as log-likelihoods, in nats."
    return Pointwise(
        path,
        {_KEY: Entry(values.shape, lambda: values)},
        notes=(Note("arviz_pointwise", sentence, method=method),),
        warnings=(_dependence_warning(), *_reliability_warnings(result, path)),
        axes={_KEY: pointwise.observation_axes(terms)},
    )


def _dependence_warning() -> Note:
    return Note(
        "leave_one_out",
        "Leave-one-out terms are not independent held-out examples: each rests on a fit to the "
        "other observations. The losses and weights are estimates, the p-value and the intervals "
        "are rough guides that may be too confident, and nothing here is a guarantee.",
    )


def _reliability_warnings(result: Any, path: Path) -> list[Note]:
    """Repeat ArviZ's own doubts, which it voiced only when it made the result."""
    advice = "Its loss may be too low, and its weight too high. Refit, as with arviz.reloo."
    shapes = getattr(result, "pareto_k", None)
    limit = getattr(result, "good_k", None) or _GOOD_K
    n_high = 0 if shapes is None else int((np.asarray(shapes) > limit).sum())
    if n_high:
        sentence = f"{path}: Pareto k is above {limit:.2g} for {count(n_high, 'observation')}."
        return [Note("high_pareto_k", f"{sentence} {advice}", rows=n_high, file=str(path))]
    if shapes is None and result.warning:
        sentence = f"{path}: ArviZ marks this result as unreliable. Use arviz.loo instead."
        return [Note("unreliable_estimate", sentence, file=str(path))]
    return []
