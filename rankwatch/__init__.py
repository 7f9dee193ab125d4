"""Launch, watch, diagnose and kill distributed training. docs/python.md describes this interface."""

import importlib

__version__ = "0.2.0"
__all__ = ["Client", "Error", "InputError", "NotConfirmed", "Run", "RunError", "RunState", "RunStatus", "WaitTimeout"]

TYPE_CHECKING = False  # Importing `typing` would slow every command's start.
if TYPE_CHECKING:
    from rankwatch.api.blocking import Client, Error, InputError, Run
    from rankwatch.api.results import NotConfirmed, RunError, RunState, RunStatus, WaitTimeout


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'rankwatch' has no attribute {name!r}")
    module = "blocking" if name in ("Client", "Error", "InputError", "Run") else "results"
    return getattr(importlib.import_module(f"rankwatch.api.{module}"), name)
