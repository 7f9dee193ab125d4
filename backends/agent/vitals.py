"""How a host is doing: its clock, load, memory, disk and GPUs. None is unknown."""

import os
import threading
import time
from typing import Dict, List, Optional

from . import gpus
from .part import root_folder

_DISK_WAIT_S = 1
_disk_query: List[threading.Thread] = []


def clock() -> float:
    return time.time()


def read() -> Dict[str, object]:
    reading = gpus.latest()
    if reading["gpus"] is None and reading["problem"] == gpus.NOT_YET:
        reading = gpus.gpus(1)
    sizes = memory()
    total, available = sizes.get("MemTotal"), sizes.get("MemAvailable")
    return {
        "load": os.getloadavg()[0],
        "cpus": os.cpu_count(),
        "memory_total": total,
        "memory_used": None if total is None or available is None else total - available,
        "disk_free": _disk_free(),
        "gpus": reading["gpus"],
        "gpu_problem": None if reading["problem"] == gpus.ABSENT else reading["problem"],
    }


def memory() -> Dict[str, int]:
    try:
        with open("/proc/meminfo") as file:
            return {words[0].rstrip(":"): int(words[1]) << 10 for words in map(str.split, file)}
    except OSError:
        return {}


def _disk_free() -> Optional[int]:
    """On the disk that takes the runs' logs. A network disk may hang for good, so it is asked aside, once at a time."""
    answer: List[int] = []
    if not any(query.is_alive() for query in _disk_query):
        query = threading.Thread(target=_ask_disk, args=[answer], daemon=True)
        query.start()
        _disk_query[:] = [query]
        query.join(_DISK_WAIT_S)
    return answer[0] if answer else None


def _ask_disk(answer: List[int]) -> None:
    folder = os.path.abspath(root_folder(None))
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    try:
        disk = os.statvfs(folder)
    except OSError:
        return
    answer.append(disk.f_bavail * disk.f_frsize)
