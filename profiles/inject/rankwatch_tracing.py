"""Starts and stops the tracing hooks in a running job. backends/agent/time_use.py writes `on` or `off` to a file.

The ticker reads the file. The hooks are put in and taken out by the thread that trains, between two steps.
"""

import os
import sys
from typing import TYPE_CHECKING, Optional

import rankwatch_records as records
import rankwatch_ticker as ticker

if TYPE_CHECKING:
    from rankwatch_hooks import Hooks

_folder = os.environ.get("RANKWATCH_PROBE", "")


class _Switch:
    def __init__(self) -> None:
        self.is_on = self.is_wanted = os.environ.get("RANKWATCH_TRACE_HOOKS") == "1"
        self.updates = 0  # Ranks begin to trace at different steps, so this count numbers the rows.
        self.hooks: "Optional[Hooks]" = None  # those that were started here, and not at the launch

    def turn(self, framework: str) -> None:
        self.is_on = self.is_wanted
        if not self.is_on:
            self.hooks = None
            __import__("rankwatch_hooks").uninstall_all()
            return
        hooks_class = __import__("rankwatch_hook_" + framework).HOOKS
        self.hooks = hooks_class(sys.modules[framework], os.path.join(_folder, "trace"), lambda: self.updates)
        assert self.hooks
        self.hooks.guarded(self.hooks.install_between_steps)


_switch = _Switch()


@records.hook
def after_update(framework: str, updater: object) -> None:
    _switch.updates += 1
    if _switch.hooks:
        _switch.hooks.after_update(updater)
    if _switch.is_wanted != _switch.is_on:
        _switch.turn(framework)


@records.hook
def _read_switch(is_last: bool) -> None:
    try:
        with open(os.path.join(_folder, "tracing"), "rb", 0) as file:
            _switch.is_wanted = file.read() == b"on"
    except OSError:
        return


ticker.subscribe(_read_switch)
