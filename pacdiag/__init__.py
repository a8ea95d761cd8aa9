"""What is your ensemble worth? Regime, diversity and certificates from saved predictions.

Start with `diagnose`. The names in ``__all__`` are the public interface; the modules behind them
may move.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pacdiag._api import *  # noqa: F403
else:

    def __getattr__(name):
        if name in ("plots", "torch"):
            return importlib.import_module(f"pacdiag.{name}")
        api = importlib.import_module("pacdiag._api")
        if name != "__all__" and name not in api.__all__:
            raise AttributeError(f"module 'pacdiag' has no attribute {name!r}")
        return getattr(api, name)

    def __dir__():
        return __getattr__("__all__")
