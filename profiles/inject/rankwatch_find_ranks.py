"""Hooks that see a process become a rank, and see its parent reap it."""

import functools
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import rankwatch_rank
    from . import rankwatch_records as records
else:
    import rankwatch_rank
    import rankwatch_records as records


@records.hook
def _note_group(c10d: Any, group: Any) -> None:
    if group is not None and c10d.get_backend(group) != "fake":  # A fake group only pretends to have peers.
        rankwatch_rank.note_process_group(group.rank(), group.size())
        if os.environ.get("RANKWATCH_SHARDS"):
            __import__("rankwatch_shards").take_own(str(group.rank()))


def _watch_groups(c10d: Any) -> None:
    """Unlike a wrapper of init_process_group, this is not on the stack while a rank waits there, or fails."""
    update = c10d._update_default_pg

    @functools.wraps(update)
    def _update_default_pg(pg: Any) -> None:
        update(pg)
        _note_group(c10d, pg)

    c10d._update_default_pg = _update_default_pg


@records.hook
def _note_joined(context: Any) -> None:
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


def _watch_spawned(spawn: Any) -> None:
    join = spawn.ProcessContext.join

    @functools.wraps(join)
    def joining(context: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return join(context, *args, **kwargs)
        finally:
            _note_joined(context)

    spawn.ProcessContext.join = joining


def _watch_children() -> None:
    import subprocess

    popen: Any = subprocess.Popen
    handle, note_exit, is_finalizing = (
        popen._handle_exitstatus,
        records.hook(rankwatch_rank.note_exit),
        sys.is_finalizing,
    )

    @functools.wraps(handle)
    def _handle_exitstatus(child: Any, *args: Any, **kwargs: Any) -> None:
        handle(child, *args, **kwargs)
        if not is_finalizing():
            note_exit(child.pid, child.returncode)

    popen._handle_exitstatus = _handle_exitstatus


def install(module: Any) -> None:
    if module.__name__ == "torch.multiprocessing.spawn":
        _watch_spawned(module)
    else:
        _watch_children()
        _watch_groups(module)
