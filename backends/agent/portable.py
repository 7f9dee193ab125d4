"""Processes through `ps`, where there is no /proc: `localhost` on macOS."""

import os
import subprocess
import sys
import time
from typing import List, Optional, Tuple


def _ps(*options: str) -> str:
    environment = {"LC_ALL": "C", "TZ": "UTC", "PATH": "/bin:/usr/bin"}
    done = subprocess.run(("ps", *options), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment)
    return os.fsdecode(done.stdout)


def rows(pid: Optional[int] = None) -> List[Tuple[int, int, str, float, float, int]]:
    """The fields of `procs.Process`, for one process or for all."""
    chosen = ["-A"] if pid is None else ["-p", str(pid)]
    columns = [word for name in ("pid", "ppid", "state", "rss", "time", "lstart") for word in ("-o", name + "=")]
    found = []
    for line in _ps(*chosen, *columns).splitlines():
        number, parent, state, rss, cpu, began = line.split(None, 5)
        if not state.startswith("Z"):
            started = time.mktime(time.strptime(began.strip(), "%a %b %d %H:%M:%S %Y"))
            found.append((int(number), int(parent), state[0], started, _seconds(cpu), int(rss) * 1024))
    return found


def _seconds(clock: str) -> float:
    days, _, rest = clock.rpartition("-")
    seconds = 0.0
    for field in rest.split(":"):
        seconds = seconds * 60 + float(field)
    return int(days or 0) * 86400 + seconds


def arguments(pid: int) -> List[str]:
    return _ps("-ww", "-o", "command=", "-p", str(pid)).split()


def environment_block(pid: int) -> bytes:
    """`ps` joins variables with spaces, so only values without one come out whole. Our token has none."""
    with_variables = "-E" if sys.platform == "darwin" else "e"
    return os.fsencode("\0".join(_ps(with_variables, "-ww", "-o", "command=", "-p", str(pid)).split()))
