"""The addresses by which nodes reach each other. Most launches need no socket here, and importing it is slow."""

import errno
import os
import time

from . import procs
from .light import Dict, List, suppress


def identity() -> Dict[str, object]:
    """Which network stack this is, and its addresses, the likeliest to be reachable first."""
    addresses = os.environ.get("SSH_CONNECTION", "").split()[2:3] + _local_addresses()
    usable = [a for a in addresses if not a.startswith(("127.", "::1", "fe80:", "169.254."))]
    namespace = os.readlink("/proc/self/ns/net") if procs.HAS_PROC else ""
    return {"stack": procs.boot_id() + namespace, "addresses": sorted(set(usable), key=usable.index)}


def _local_addresses() -> List[str]:
    try:
        with open("/proc/net/fib_trie") as file:
            lines = file.read().splitlines()
    except OSError:
        import socket

        with suppress(OSError):
            return socket.gethostbyname_ex(socket.gethostname())[2]
        return []
    return [before.split()[-1] for before, line in zip(lines, lines[1:]) if "/32 host LOCAL" in line]


def routes(addresses: List[str], port: int, timeout: float = 2) -> Dict[str, Dict[str, object]]:
    """For each address that has a route: our own address on it, and whether the other end answers.

    A refused connection is an answer. The first address is the preferred one, so its answer ends the wait.
    """
    import select
    import socket
    from contextlib import ExitStack

    found: Dict[str, Dict[str, object]] = {}
    pending = {}
    with ExitStack() as stack:
        for address in addresses:
            with suppress(OSError):
                family, _, _, _, target = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0]
                route = stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))
                route.connect(target)
                found[address] = {"own": route.getsockname()[0], "answers": False}
                trial = stack.enter_context(socket.socket(family))
                trial.setblocking(False)
                if trial.connect_ex(target) == errno.EINPROGRESS:
                    pending[trial] = address
                else:
                    found[address]["answers"] = found[address]["own"] == target[0]
        deadline = time.monotonic() + timeout
        while pending and time.monotonic() < deadline and not found.get(addresses[0], {}).get("answers"):
            for trial in select.select([], list(pending), [], max(0, deadline - time.monotonic()))[1]:
                error = trial.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                found[pending.pop(trial)]["answers"] = error in (0, errno.ECONNREFUSED)
    return found
