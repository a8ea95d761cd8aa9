"""From a registered name to its method."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any

from pacdiag._errors import check_choice
from pacdiag._training_methods import TRAINING_METHODS
from pacdiag.torch.engine.method import Method


def method_named(name: str) -> Method:
    """Return the method with its default options. An unknown name raises `InputError`."""
    check_choice("method", name, TRAINING_METHODS)
    kind: type[Method] = pkgutil.resolve_name(f"{__package__}.{TRAINING_METHODS[name]}")
    return kind()


def stored_method(settings: Mapping[str, Any]) -> Method:
    """Return the method of a run's settings. An option that they lack takes its default."""
    method = method_named(settings["method"])
    names = [option.name for option in dataclasses.fields(method) if option.name in settings]
    return dataclasses.replace(method, **{name: settings[name] for name in names})
