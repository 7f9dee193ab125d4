"""The runs that hold this machine or its GPUs, or wait for them. All users' launches see the same folder.

A claim is a file. It counts while its holder lives: first the agent that made it, and then the keeper. It is advice
between launches, so a folder that cannot be used stops nothing.
"""

import fcntl
import os
import time

from . import procs
from .light import List, Optional, from_json, shapes, suppress, to_json

_WAITING_S, _LAUNCHING_S = 120, 3600  # An agent may outlive a supervisor that sleeps, so its claims run out.
_KEEPS_PLACE_S = 30  # for a supervisor that is killed, and comes back
_LOCK_S = 2
_LARGEST_FILE = 1 << 16


def _folder() -> str:
    return os.environ.get("RANKWATCH_CLAIMS_DIR") or "/tmp/rankwatch-claims"


def _path(run: str, index: int) -> str:
    return os.path.join(_folder(), "{}-{}.json".format(run, index))


def look() -> List[shapes.Claim]:
    return _live(sweeps=False)


def _live(sweeps: bool) -> List[shapes.Claim]:
    """With `sweeps`, which needs the lock, those of our user that no longer count are removed."""
    found = []
    with suppress(OSError):
        for name in sorted(os.listdir(_folder())):
            with suppress(OSError, ValueError, KeyError, TypeError):
                path = os.path.join(_folder(), name)
                record = _read(path)
                if _counts(record, time.time() - os.lstat(path).st_mtime):
                    found.append(record["claim"])
                elif sweeps and os.lstat(path).st_uid == os.getuid():
                    os.unlink(path)
    return found


def take(claim: shapes.Claim, index: int, unless_beside: Optional[List[str]] = None) -> bool:
    """Make the claim. With `unless_beside`, only if no run but those holds anything here."""
    with suppress(OSError), _Locked():
        holders = {other["run"] for other in _live(sweeps=False) if not other["is_waiting"]} - {claim["run"]}
        if unless_beside is not None and holders - set(unless_beside):
            return False
        if claim["is_waiting"]:
            _write(claim, index, os.getpid(), _WAITING_S, _KEEPS_PLACE_S)
        else:
            _write(claim, index, os.getpid(), _LAUNCHING_S)
    return True


def hand_over(claim: shapes.Claim, index: int, keeper: int, linger_s: float) -> None:
    """The claim is the keeper's from now on, and outlasts it by `linger_s`, so that a restart finds its GPUs free."""
    with suppress(OSError), _Locked():
        _live(sweeps=True)
        _write(claim, index, keeper, linger_s=linger_s)


def renew(run: str, index: int) -> None:
    with suppress(OSError):
        os.utime(_path(run, index))


def release(run: str, index: int, attempt: int) -> None:
    """Unless a later attempt has made the claim its own."""
    with suppress(OSError, ValueError), _Locked():
        if _read(_path(run, index))["claim"]["attempt"] <= attempt:
            os.unlink(_path(run, index))


def _counts(record: shapes.ClaimFile, age_s: float) -> bool:
    if record["boot_id"] != procs.boot_id() or age_s > (record["until_s"] or age_s):
        return False
    return age_s < record["linger_s"] or _lives(record["pid"], record["started"])


def _lives(pid: int, started: float) -> bool:
    if os.path.exists("/proc/%d" % pid) or not procs.HAS_PROC:
        return procs.find(pid, started) is not None
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)  # /proc may hide other users' processes.
    return False


def _read(path: str) -> shapes.ClaimFile:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        record: shapes.ClaimFile = from_json((file.read(_LARGEST_FILE) or b"").decode())
    return record


def _write(claim: shapes.Claim, index: int, pid: int, until_s: Optional[float] = None, linger_s: float = 0) -> None:
    holder = procs.look(pid)
    if not holder:
        return
    record = {"claim": dict(claim, user=os.environ.get("USER") or str(os.getuid())), "boot_id": procs.boot_id()}
    text = to_json(dict(record, pid=pid, started=holder.started, until_s=until_s, linger_s=linger_s))
    draft = os.path.join(_folder(), "." + os.urandom(8).hex())
    with open(draft, "x") as file:
        os.fchmod(file.fileno(), 0o644)
        file.write(text)
    os.replace(draft, _path(claim["run"], index))


class _Locked:
    def __enter__(self) -> None:
        with suppress(FileExistsError):
            os.mkdir(_folder())
            os.chmod(_folder(), 0o1777)
        self.descriptor = os.open(_folder(), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        deadline = time.monotonic() + _LOCK_S
        while time.monotonic() < deadline:  # Its holder may be frozen.
            try:
                return fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.002)
            except OSError:
                os.close(self.descriptor)
                raise
        return None

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)
