"""A free port, and the addresses by which nodes reach each other. Nothing here listens."""

import contextlib
import errno
import os
import select
import socket
import time
from typing import Any, Dict, List

from . import procs
from .wire import Refusal

# Below the kernel's range for outgoing connections, one of which could take the port before the job binds it.
_PORTS = range(20000, 32000)
_reservations: List[socket.socket] = []


def reserve_port(wanted: int) -> int:
    """Keep a port from other runs for as long as this process lives. 0 asks for any free one."""
    if wanted:
        if not _reserve(wanted):
            raise Refusal("port {} is in use. End what holds it, or let rankwatch choose one.".format(wanted))
        return wanted
    for _ in range(500):
        port = _PORTS[int.from_bytes(os.urandom(4), "big") % len(_PORTS)]
        if _reserve(port):
            return port
    raise Refusal("no free port between {} and {}. Choose one with --port.".format(_PORTS.start, _PORTS.stop))


def _reserve(port: int) -> bool:
    try:
        with socket.socket() as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind(("", port))
        if procs.HAS_PROC:
            # A name in the abstract namespace goes when its holder does, and all users see it.
            _reservations.append(socket.socket(socket.AF_UNIX))
            _reservations[-1].bind("\0rankwatch-port-%d" % port)
    except OSError:
        return False
    return True


def identity() -> Dict[str, Any]:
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
        with contextlib.suppress(OSError):
            return socket.gethostbyname_ex(socket.gethostname())[2]
        return []
    return [before.split()[-1] for before, line in zip(lines, lines[1:]) if "/32 host LOCAL" in line]


def routes(addresses: List[str], port: int, timeout: float = 2) -> Dict[str, Any]:
    """For each address that has a route: our own address on it, and whether the other end answers.

    A refused connection is an answer. The first address is the preferred one, so its answer ends the wait.
    """
    found: Dict[str, Any] = {}
    pending = {}
    with contextlib.ExitStack() as stack:
        for address in addresses:
            with contextlib.suppress(OSError):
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
