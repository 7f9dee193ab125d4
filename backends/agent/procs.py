"""Looking at processes. Any of them may vanish at any instant, so nothing here raises for that."""

import os

from .light import Dict, Iterable, List, Optional

HAS_PROC = os.path.exists("/proc/self/stat")
TICKS = os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")


class Process:
    """The pid, `started` and the boot id identify a process."""

    def __init__(self, pid: int, parent: int, state: str, started: float, cpu_s: float, rss: int) -> None:
        self.pid, self.parent, self.state = pid, parent, state
        self.started, self.cpu_s, self.rss = started, cpu_s, rss


def read_proc(pid: int, name: str) -> bytes:
    try:
        descriptor = os.open("/proc/%d/%s" % (pid, name), os.O_RDONLY)
    except OSError:
        return b""
    try:
        content = more = os.read(descriptor, 16384)
        while len(more) >= 4000:  # Some of these files come a page at a time.
            more = os.read(descriptor, 16384)
            content += more
        return content
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def look(pid: int) -> Optional[Process]:
    """The process, or None when it has ended. A zombie has ended, unless other threads of it still run."""
    if not HAS_PROC:
        from . import portable

        return next((Process(*row) for row in portable.rows(pid)), None)
    fields = read_proc(pid, "stat").rpartition(b")")[2].split()
    if len(fields) < 22 or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    cpu_s = (int(fields[11]) + int(fields[12])) / TICKS
    return Process(pid, int(fields[1]), fields[0].decode(), int(fields[19]) / TICKS, cpu_s, int(fields[21]) * _PAGE)


def find(pid: int, started: Optional[float]) -> Optional[Process]:
    """The process, unless it has ended or its pid has gone to another."""
    process = look(pid)
    return process if process and process.started == started else None


def table() -> Dict[int, Process]:
    if not HAS_PROC:
        from . import portable

        return {row[0]: Process(*row) for row in portable.rows()}
    found = (look(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return {process.pid: process for process in found if process}


def environment(pid: int) -> Dict[str, str]:
    entries = (os.fsdecode(entry).partition("=") for entry in environment_block(pid).split(b"\0"))
    return {name: value for name, _, value in entries if name}


def variable(pid: int, name: str) -> Optional[str]:
    return variable_in(environment_block(pid), name)


def variable_in(block: bytes, name: str) -> Optional[str]:
    """One variable, without the cost of parsing them all."""
    _, found, rest = (b"\0" + block).partition(b"\0" + name.encode() + b"=")
    return os.fsdecode(rest.partition(b"\0")[0]) if found else None


def environment_block(pid: int) -> bytes:
    if HAS_PROC:
        return read_proc(pid, "environ")
    from . import portable

    return portable.environment_block(pid)


def arguments(pid: int) -> List[str]:
    if HAS_PROC:
        return os.fsdecode(read_proc(pid, "cmdline")).rstrip("\0").split("\0")
    from . import portable

    return portable.arguments(pid)


def children_of(processes: Iterable[Process]) -> Dict[int, List[Process]]:
    children: Dict[int, List[Process]] = {}
    for process in processes:
        children.setdefault(process.parent, []).append(process)
    return children


def open_files(pid: int) -> Dict[str, str]:
    """The path behind each descriptor that has one."""
    paths = {}
    for descriptor in _list(pid, "fd"):
        try:
            path = os.readlink("/proc/%d/fd/%s" % (pid, descriptor))
        except OSError:
            continue
        if path.startswith("/"):
            paths[descriptor] = path
    return paths


def _list(pid: int, name: str) -> List[str]:
    try:
        return os.listdir("/proc/%d/%s" % (pid, name))
    except OSError:
        return []


def io_bytes(pid: int) -> Optional[int]:
    """All that the process has read and written, apart from sockets."""
    fields = read_proc(pid, "io").split()
    return int(fields[1]) + int(fields[3]) if len(fields) > 3 else None


def wait_channel(pid: int) -> Optional[str]:
    name = read_proc(pid, "wchan").decode("ascii", "replace")
    return name if name not in ("", "0") else None


def uptime() -> float:
    """The clock of `started`; 0 where that is not known."""
    if not HAS_PROC:
        return 0
    with open("/proc/uptime") as file:
        return float(file.read().split()[0])


def boot_id() -> str:
    if HAS_PROC:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    first = look(1)
    return str(first.started if first else "")


def send_signal(process: Process, number: int) -> bool:
    """Signal the process, unless its pid has been reused. Returns whether the signal was sent."""
    try:
        if find(process.pid, process.started):
            os.kill(process.pid, number)
            return True
    except (ProcessLookupError, PermissionError):
        pass  # Whoever wants it gone looks again, and reports what is left.
    return False
