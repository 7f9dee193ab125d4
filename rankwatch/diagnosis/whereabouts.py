"""Where one rank is and what it is doing, in words. The trail goes on into the child that it waits for."""

from enum import StrEnum

from rankwatch.backends.protocol.facts import Child
from rankwatch.diagnosis.evidence import Process
from rankwatch.diagnosis.stacks import Stack, parse_dump
from rankwatch.text import duration, printable, size

_WAITS_FOR_A_TASK = ("_worker_loop", "_process_worker", "worker", "main")  # where idle helper processes stand


class Load(StrEnum):
    IN_KERNEL = "stuck in the kernel (state D)"
    ASLEEP = "asleep"
    BUSY = "busy"
    IDLE = "idle"


def load_of(process: Process) -> Load | None:
    if process.seen.os_state == "D":
        return Load.IN_KERNEL
    if process.is_busy:
        return Load.BUSY
    if "nanosleep" in (process.seen.wchan or ""):
        return Load.ASLEEP
    return None if process.seen.cpu_pct is None else Load.IDLE


def awaited_child(process: Process) -> tuple[Child, Stack] | None:
    """The loader worker that is inside a batch, or else the program that the rank has started."""
    children = process.seen.children
    for child in children:
        stack = parse_dump(child.stack).since_fork()
        if stack.frames and (stack.own_line or stack.where not in _WAITS_FOR_A_TASK):
            return child, stack
    programs = [child for child in children if not child.stack]
    # os.system and Process.join show only in what the kernel says of the rank.
    waits_for_one = process.stack.runs_a_program or process.seen.wchan == "do_wait"
    return (programs[-1], Stack()) if waits_for_one and programs else None


def place(process: Process) -> str:
    own = _place_of(process.stack)
    if not (awaited := awaited_child(process)):
        return own
    child, stack = awaited
    if not stack.frames:
        return f"{own}, waiting for its child {printable(child.name)} (pid {child.pid})"
    noun = "worker" if process.stack.where == "DataLoader" else "child"
    return f"{own}, whose {noun} {child.pid} is in {_place_of(stack)}"


def _place_of(stack: Stack) -> str:
    """A library's function is placed by the job's line that called it."""
    line = stack.own_line or next((frame.place for frame in stack.frames if frame.function == stack.where), "")
    return f"{stack.where} ({line})" if line and line != stack.where else stack.where


def signs(process: Process) -> str:
    """To follow its place."""
    seen, load = process.seen, load_of(process)
    found = [f"using {seen.cpu_pct:.0f}% CPU" if load == Load.BUSY else load]
    if seen.gpu_pct is not None:
        found.append(f"its GPU at {seen.gpu_pct:.0f}%")
    if process.stack.holds_gil:
        found.append("holding the GIL")
    if seen.io_rate:
        found.append(f"reading or writing {size(seen.io_rate)}/s")
    if seen.has_printed and seen.silent_s and seen.silent_s >= 1:
        found.append(f"silent for {duration(seen.silent_s)}")
    return "".join(f", {sign}" for sign in found if sign)
