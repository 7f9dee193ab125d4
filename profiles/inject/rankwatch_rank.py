"""Which rank this process is, and telling the agent when it is not the one that rankwatch started.

A worker may turn out to start ranks of its own. Each of those writes a claim, ranks/KEY.json, where KEY is the
worker's key and a slot, as in worker-1-0. A rank that is started again takes the same slot, and adds to the same log.
Whoever reaps it writes ranks/PID.exit. backends/agent/ranks.py reads both.
"""

import os
import sys
import time

TYPE_CHECKING = False  # `typing` is too slow to import in every Python
if TYPE_CHECKING:
    from typing import Optional, Tuple

# RANK and WORLD_SIZE as rankwatch set them. It is absent where ranks are not looked for, as under mpirun.
_GIVEN = "RANKWATCH_GIVEN"
_KEEPER = "RANKWATCH_KEEPER"  # its pid and its pid namespace
_SETTLED = "RANKWATCH_RANK"  # the key, rank and pid of the rank that this process is, or descends from

_folder = os.environ.get("RANKWATCH_PROBE", "")
_started_in = os.getpid()


def current() -> "Optional[int]":
    """None in a process that is no rank. It is asked before each record, since a fork can change the answer."""
    identity = _identity()
    return identity[1] if identity else None


def key() -> "Optional[str]":
    """What the rank's files are named by."""
    identity = _identity()
    return identity[0] if identity else None


def _identity() -> "Optional[Tuple[str, int]]":
    workers = sys.modules.get("torch.utils.data._utils.worker")
    if workers is not None and workers.get_worker_info() is not None:
        return None
    settled = os.environ.get(_SETTLED, "").split()
    if settled:
        return settled[0], int(settled[1])
    rank = os.environ.get(_GIVEN, "").partition(" ")[0] or os.environ.get("RANK", "")
    return ("worker-" + rank, int(rank)) if rank.isdecimal() else None


def given() -> "Tuple[int, int]":
    """The rank and the world size of the worker that this process is, or descends from."""
    rank, world_size = os.environ[_GIVEN].split()
    return int(rank), int(world_size)


def is_settled() -> bool:
    return _SETTLED in os.environ


def _is_from_launcher() -> bool:
    """torchrun, which accelerate uses too, and deepspeed set these beside RANK. rankwatch does not."""
    return "TORCHELASTIC_RESTART_COUNT" in os.environ or "CROSS_RANK" in os.environ


def note_start() -> None:
    if _is_from_launcher() and not is_settled():
        _claim(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), int(os.environ["LOCAL_RANK"]))


def note_process_group(rank: int, world_size: int) -> None:
    """This process has joined the default process group, which has the last word on its rank."""
    if is_settled():
        name, _, pid = os.environ[_SETTLED].split()
        # A rank's own children may form groups, as an inference server's do. They remain a part of it.
        if int(pid) == os.getpid() and name.count("-") == 2 and world_size > 1:
            _claim(rank, world_size, int(name.rpartition("-")[2]))
        return
    launcher = f"worker-{given()[0]}"
    multiprocessing = sys.modules.get("multiprocessing.process")
    is_spawned = multiprocessing is not None and multiprocessing.current_process()._parent_pid is not None
    if world_size > 1 and (is_spawned or (rank, world_size) != given() or _has_claims(launcher)):
        _claim(rank, world_size, rank)
    elif world_size > 1:
        os.environ[_SETTLED] = f"{launcher} {rank} {os.getpid()}"


def _has_claims(launcher: str) -> bool:
    return os.path.isdir(_path("")) and any(name.startswith(launcher + "-") for name in os.listdir(_path("")))


def _path(name: str) -> str:
    return os.path.join(_folder, "ranks", name)


def _claim(rank: int, world_size: int, slot: int) -> None:
    keeper, _, namespace = os.environ.get(_KEEPER, "").partition(" ")
    if not keeper or os.readlink("/proc/self/ns/pid") != namespace or not 0 <= rank < world_size:
        return  # There is no /proc, or this is a container, whose pids mean nothing to the agent.
    pid, launcher = os.getpid(), f"worker-{given()[0]}"
    is_worker_itself = os.getppid() == int(keeper) and os.getsid(0) == pid
    name = launcher if is_worker_itself else f"{launcher}-{slot}"
    with open("/proc/self/stat", "rb") as stat:
        ticks = int(stat.read().rpartition(b")")[2].split()[19])
    os.makedirs(_path(""), exist_ok=True)
    open(_path(f"{pid}.exit"), "w").close()
    open(os.path.join(_folder, name + ".log"), "a").close()
    fields = {"rank": rank, "world_size": world_size, "slot": slot, "pid": pid, "ticks": ticks, "at": time.monotonic()}
    with open(_path(f"{pid}.new"), "w") as file:
        file.write(repr(fields).replace("'", '"'))  # Importing json would slow down every rank's start.
    os.rename(_path(f"{pid}.new"), _path(name + ".json"))
    is_new = not is_settled()
    os.environ[_SETTLED] = f"{name} {rank} {pid}"
    if is_new and not is_worker_itself:
        __import__("rankwatch_output").divert(*(os.path.join(_folder, one + ".log") for one in (launcher, name)))
        if pid != _started_in and os.environ.get("RANKWATCH_STACKS"):  # A fork leaves the probe's thread behind.
            __import__("rankwatch_probe").install(os.environ["RANKWATCH_STACKS"])


def note_exit(pid: int, code: int) -> None:
    """This process has reaped a child, which may have been a rank."""
    path = _path(f"{pid}.exit")
    if os.path.exists(path) and not os.path.getsize(path):
        with open(path, "w") as file:
            file.write(f"{code} {time.monotonic()}\n")


def log_of(pid: int) -> "Optional[str]":
    """The log of the rank with this pid."""
    for name in os.listdir(_path("")) if os.path.exists(_path(f"{pid}.exit")) else []:
        if name.endswith(".json"):
            with open(_path(name)) as file:
                if f'"pid": {pid},' in file.read():
                    return os.path.join(_folder, name[: -len(".json")] + ".log")
    return None
