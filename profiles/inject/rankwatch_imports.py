"""Installs a framework's tracing hooks just after the job imports that framework."""

import sys

TYPE_CHECKING = False  # `typing` is too slow to import in every Python
if TYPE_CHECKING:
    from typing import Any

_HOOKS = {"mxnet": "rankwatch_hook_mxnet", "torch": "rankwatch_hook_torch"}


class _Finder:
    """Finds nothing by itself: it lets the other finders work, and adds a step to their loader."""

    def __init__(self) -> None:
        self._asking = False

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _HOOKS or self._asking:
            return None
        from importlib.util import find_spec

        self._asking = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._asking = False
        # Only a loader made for this one module may be changed.
        if spec is not None and getattr(spec.loader, "name", None) == name:
            _hook_after_loading(spec.loader, name)
        return spec


def _hook_after_loading(loader: "Any", name: str) -> None:
    def exec_module(module: "Any") -> None:
        del loader.exec_module
        loader.exec_module(module)
        try:
            __import__(_HOOKS[name]).install(module)
        except Exception as error:
            __import__("rankwatch_hooks").stand_back(name, error)

    loader.exec_module = exec_module


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
