"""Hooks that see a process become a rank, and see its parent reap it."""

import functools
import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Optional

import rankwatch_patching as patching
import rankwatch_rank
import rankwatch_records as records

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup
    from torch.multiprocessing import ProcessContext


@records.hook
def _note_group(c10d: ModuleType, group: "Optional[ProcessGroup]") -> None:
    if group is not None and c10d.get_backend(group) != "fake":  # A fake group only pretends to have peers.
        rankwatch_rank.note_process_group(group.rank(), group.size())
        if os.environ.get("RANKWATCH_SHARDS"):
            __import__("rankwatch_shards").take_own(str(group.rank()))


@records.hook
def _note_joined(context: "ProcessContext") -> None:
    """A spawned rank's traceback goes only to its parent, which prints one at most. Each belongs in its rank's log."""
    import pickle

    for index, process in enumerate(context.processes):
        if process.exitcode is None or process.pid in _noted:
            continue
        _noted.add(process.pid)
        log, files = rankwatch_rank.log_of(process.pid), getattr(context, "error_files", None)
        if log and files and os.path.exists(files[index]):
            with open(files[index], "rb") as error, open(log, "ab") as output:
                output.write(pickle.load(error).encode("utf-8", "replace"))
        rankwatch_rank.note_exit(process.pid, process.exitcode)


_noted: "set[int]" = set()


def _watch_spawned(spawn: ModuleType) -> None:
    join = spawn.ProcessContext.join

    @functools.wraps(join)
    def joining(context: "ProcessContext", *args: object, **kwargs: object) -> object:
        try:
            return join(context, *args, **kwargs)
        finally:
            _note_joined(context)

    spawn.ProcessContext.join = joining


def _watch_children() -> None:
    import subprocess

    note_exit, is_finalizing = records.hook(rankwatch_rank.note_exit), sys.is_finalizing

    def after_exit(child: "subprocess.Popen[bytes]", *args: object, **kwargs: object) -> None:
        if not is_finalizing():
            note_exit(child.pid, child.returncode)

    patching.call_after(subprocess.Popen, "_handle_exitstatus", after_exit)


def install(module: ModuleType) -> None:
    if module.__name__ == "torch.multiprocessing.spawn":
        _watch_spawned(module)
    else:
        _watch_children()
        # Unlike a wrapper of init_process_group, this is not on the stack while a rank waits there, or fails.
        patching.call_after(module, "_update_default_pg", lambda pg: _note_group(module, pg))
