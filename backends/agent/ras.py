"""Asking NCCL's RAS thread how far each rank of a job has come. NCCL has one since 2.24, with JSON since 2.28.7."""

import os
import socket
from typing import List, Optional, Tuple

from . import procs

_DEFAULT_PORT = 28028
_SETTINGS = (b"SET FORMAT json\n", b"TIMEOUT 1\n")
_WAIT_S = 3
_MAX_BYTES = 32 << 20
_LISTENING = "0A"
# As /proc/net writes them on a little-endian machine. A listener on every address also answers on loopback.
_LOOPBACKS = {
    "0100007F": "127.0.0.1",
    "00000000": "127.0.0.1",
    "00000000000000000000000001000000": "::1",
    "00000000000000000000000000000000": "::1",
}


def report(pids: List[int]) -> str:
    """Empty unless one of these processes listens itself: the usual port may be another job's, or no NCCL's at all."""
    address = next(filter(None, map(_address_of, pids)), None)
    if not address:
        return ""
    answer = b""
    try:
        with socket.create_connection(address, _WAIT_S) as connection:
            for command in _SETTINGS:
                connection.sendall(command)
                if not connection.recv(4096).startswith(b"OK"):
                    return ""
            connection.sendall(b"VERBOSE STATUS\n")
            for piece in iter(lambda: connection.recv(1 << 16), b""):
                answer += piece
                if len(answer) > _MAX_BYTES:
                    return ""
    except OSError:
        return ""
    return os.fsdecode(answer)


def _address_of(pid: int) -> Optional[Tuple[str, int]]:
    wanted = (procs.variable(pid, "NCCL_RAS_ADDR") or "").rpartition(":")[2]
    port = int(wanted) if wanted.isdecimal() else _DEFAULT_PORT
    sockets = _sockets_of(pid)
    if not sockets or _link("/proc/%d/ns/net" % pid) != _link("/proc/self/ns/net"):
        return None
    for row in os.fsdecode(procs.read_proc(pid, "net/tcp") + procs.read_proc(pid, "net/tcp6")).splitlines():
        fields = row.split()
        if len(fields) > 9 and fields[3] == _LISTENING and "socket:[%s]" % fields[9] in sockets:
            address, _, listens_on = fields[1].partition(":")
            if int(listens_on, 16) == port and address in _LOOPBACKS:
                return _LOOPBACKS[address], port
    return None


def _sockets_of(pid: int) -> List[str]:
    try:
        links = [_link("/proc/%d/fd/%s" % (pid, name)) for name in os.listdir("/proc/%d/fd" % pid)]
    except OSError:
        return []
    return [link for link in links if link.startswith("socket:")]


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""
