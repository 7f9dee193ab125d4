"""A free port for a job. Nothing here listens."""

import os
import socket

from . import procs
from .light import List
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
