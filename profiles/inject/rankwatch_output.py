"""Giving a rank a log of its own, while whatever its script reads its output with still gets all of it."""

import io
import os
import stat
import sys

TYPE_CHECKING = False  # `typing` is too slow to import in every Python
if TYPE_CHECKING:
    from typing import Dict, Optional, Tuple

# A process, since a thread would lose the last words of a rank that crashes. It is left to the keeper, so that the
# rank has no child that it did not start. It outlasts a TERM, and ends when the rank's output does.
_TEE = 'trap "" HUP INT TERM; exec 3<&0; "$0" -a "$1" <&3 3<&- &'


def divert(shared_log: str, own_log: str) -> None:
    """Output that went to the launcher's log moves. Output that went to a pipe or another file is copied."""
    shared = os.stat(shared_log)
    replacements: Dict[Tuple[int, int], Optional[int]] = {}  # One for each target keeps the two streams in order.
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        target = os.fstat(descriptor)
        if stat.S_ISCHR(target.st_mode):
            continue  # A terminal must stay one, and what goes to /dev/null is not wanted.
        identity, is_shared = (target.st_dev, target.st_ino), os.path.samestat(target, shared)
        if identity not in replacements:
            replacements[identity] = (
                os.open(own_log, os.O_WRONLY | os.O_APPEND) if is_shared else _start_tee(descriptor, own_log)
            )
        replacement = replacements[identity]
        if replacement is not None:
            os.dup2(replacement, descriptor)
            if stat.S_ISREG(target.st_mode) and not is_shared:
                _reopen(name, descriptor)
    for replacement in replacements.values():
        if replacement is not None:
            os.close(replacement)


def _start_tee(descriptor: int, log: str) -> "Optional[int]":
    """Returns the pipe to write to; None on a host without tee."""
    import subprocess

    programs = (os.path.join(folder, "tee") for folder in ["/usr/bin", "/bin", *os.get_exec_path()])
    tee = next((program for program in programs if os.access(program, os.X_OK)), None)
    if tee is None:
        return None
    read_end, write_end = os.pipe()
    command = ["/bin/sh", "-c", _TEE, tee, log]
    subprocess.check_call(command, stdin=read_end, stdout=descriptor, stderr=subprocess.DEVNULL, start_new_session=True)
    os.close(read_end)
    return write_end


def _reopen(name: str, descriptor: int) -> None:
    """Python remembers that a file can seek. On the pipe in its place, `reconfigure` would then raise."""
    old = getattr(sys, name)
    if old is not getattr(sys, f"__{name}__"):
        return
    old.flush()
    buffer = open(descriptor, "wb", 0 if isinstance(old.buffer, io.FileIO) else -1, closefd=False)  # noqa: SIM115
    vars(getattr(buffer, "raw", buffer))["name"] = old.name
    is_unbuffered = getattr(old, "write_through", isinstance(old.buffer, io.FileIO))
    new = io.TextIOWrapper(buffer, old.encoding, old.errors, "\n", old.line_buffering, is_unbuffered)
    vars(new)["mode"] = "w"
    setattr(sys, name, new)
    setattr(sys, f"__{name}__", new)
