"""Telling whether this is the machine on which a part was started.

No one name proves it. A machine id may be cloned or missing, a host name may repeat or change, and containers share
their host's boot id. Where the signs disagree, the machine counts as another one.
"""

import os
import time

from . import procs
from .light import Dict, Optional, shapes
from .wire import Refusal

RECORD_EVERY_S = 5  # how often a keeper rewrites its record
_RECENT_S = 60
_is_kept: Dict[str, bool] = {}  # by the path of a record


class OtherMachine(Refusal):
    """The part was started somewhere else."""


def identity() -> shapes.Machine:
    namespace = "/proc/self/ns/pid"
    return {
        "hostname": os.uname()[1],
        "machine_id": _machine_id(),
        "boot_id": procs.boot_id(),
        "pid_namespace": os.readlink(namespace) if os.path.exists(namespace) else "",
        "uid": os.getuid(),
        "at": time.time(),
    }


def _machine_id() -> str:
    try:
        with open("/etc/machine-id", "rb") as file:
            return file.read(64).decode("ascii", "replace").strip()
    except OSError:
        return ""


def verify(then: shapes.Machine, state: Optional[shapes.State], state_path: str) -> None:
    """Refuse unless this is the machine `then`, rebooted or not. `state` is the keeper's record, if it is here."""
    now = identity()
    difference = _difference(then, now, state, state_path)
    if difference:
        raise OtherMachine(
            "another machine: the attempt was started on {0}, and this is {1} ({2}). Run rankwatch where this name "
            "leads to {0}. If that machine is gone for good, use `rankwatch kill RUN --assume-gone HOST`.".format(
                then["hostname"], now["hostname"], difference
            )
        )


def _difference(
    then: shapes.Machine, now: shapes.Machine, state: Optional[shapes.State], state_path: str
) -> Optional[str]:
    def differs(name: str) -> bool:
        return name in then and then.get(name) != now.get(name)

    if differs("uid"):
        return "as another user"
    # The first release stored only the host name, and its keeper the boot id.
    boot_id = then.get("boot_id") or (state and state["boot_id"])
    if boot_id == now["boot_id"]:
        if "pid_namespace" in then:
            return "in another container" if differs("pid_namespace") else None
        if state and procs.find(**state["keeper"]):
            return None
    if differs("hostname"):
        return "the host names differ"
    if differs("machine_id"):
        return "the machine ids differ"
    if not boot_id or boot_id == now["boot_id"]:
        return None
    # The same names and another boot id: a reboot, or a clone.
    if state:
        return "the job's keeper still runs elsewhere" if _is_still_written(state_path) else None
    return "it was already up at the launch" if time.time() - procs.uptime() < then["at"] else None


def _is_still_written(path: str) -> bool:
    """Whether a keeper on a machine that shares this folder goes on writing its record."""
    if _is_kept.get(path) is not False:
        first = _modified(path)
        deadline = time.monotonic() + (RECORD_EVERY_S + 1.5 if time.time() - first < _RECENT_S else 0)
        while not _is_kept.get(path) and time.monotonic() < deadline and _modified(path) == first:
            time.sleep(0.1)
        _is_kept[path] = _is_kept.get(path) or _modified(path) != first
    return _is_kept[path]


def _modified(path: str) -> float:
    with open(path, "rb") as file:  # Opening it makes a network disk ask its server.
        return os.fstat(file.fileno()).st_mtime
