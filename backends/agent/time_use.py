"""Where the ranks' time goes, and what else the host is doing meanwhile.

profiles/inject/rankwatch_sampling.py and rankwatch_tracing.py are the other end.
"""

import contextlib
import json
import os
import pwd
import time
from typing import Dict, List, Optional

from . import gpus, procs, vitals
from .light import shapes
from .part import TOKEN, Part
from .procs import Process

_LATE_S = 4  # A probe looks for requests once a second.
_OTHERS = 20

Document = Dict[str, object]


def set_tracing(part: shapes.Part, is_on: bool) -> None:
    path = Part(**part).path("tracing")
    with open(path + ".new", "w") as file:
        file.write("on" if is_on else "off")
    os.replace(path + ".new", path)


def sample(part: shapes.Part, ranks: List[int], seconds: float) -> Document:
    own = Part(**part)
    folder, name = own.path("sampling"), os.urandom(6).hex()
    os.makedirs(folder, exist_ok=True)
    answers = {rank: os.path.join(folder, "{}.{}.json".format(name, rank)) for rank in ranks}
    request = os.path.join(folder, "{}-{:.2f}.ask".format(name, seconds))
    before, began = procs.table(), time.monotonic()
    open(request, "w").close()
    try:
        time.sleep(seconds / 2)
        clocks = gpus.clocks(seconds / 2)
        time.sleep(max(0, began + seconds - time.monotonic()))
        while not all(map(os.path.exists, answers.values())) and time.monotonic() < began + seconds + _LATE_S:
            time.sleep(0.05)
        found = [dict(answer, rank=rank) for rank, answer in zip(answers, map(_read, answers.values())) if answer]
    finally:
        for path in (request, *answers.values()):
            with contextlib.suppress(OSError):
                os.unlink(path)
    reading, memory = gpus.gpus(2)["gpus"] or [], vitals.memory()
    return {
        "ranks": [dict(answer, gpu=_gpu_of(answer["pid"], reading, clocks, own)) for answer in found],
        "others": _others(own, before, time.monotonic() - began),
        "memory_total": memory.get("MemTotal"),
        "memory_available": memory.get("MemAvailable"),
    }


def _read(path: str) -> Optional[Document]:
    try:
        with open(path) as file:
            answer: Document = json.load(file)
    except (OSError, ValueError):
        return None
    return answer


def _is_the_jobs(pid: int, part: Part) -> bool:
    return procs.environment(pid).get(TOKEN, "").startswith(part.token + ":")


def _others(part: Part, before: Dict[int, Process], seconds: float) -> List[Document]:
    """The busiest and the largest of the processes that are not this job's."""
    now = procs.table()

    def used_s(process: Process) -> float:
        earlier = before.get(process.pid)
        return process.cpu_s - (earlier.cpu_s if earlier and earlier.started == process.started else 0)

    busiest = sorted((process for process in now.values() if used_s(process) > seconds / 50), key=used_s, reverse=True)
    largest = sorted(now.values(), key=lambda process: -process.rss)[:100]
    chosen: Dict[int, Process] = {}
    for candidates in (busiest, largest):
        outside = [process for process in candidates if not _is_the_jobs(process.pid, part)]
        chosen.update((process.pid, process) for process in outside[:_OTHERS])
    return [
        dict(_describe(pid), cpu_pct=round(100 * used_s(process) / seconds), rss=process.rss)
        for pid, process in chosen.items()
        if pid != os.getpid()
    ]


def _describe(pid: int) -> Document:
    """The program and its first argument only: the rest of a stranger's command line may hold a secret."""
    user, cpus = None, []
    with contextlib.suppress(OSError, KeyError, AttributeError):
        cpus = sorted(os.sched_getaffinity(pid))
        user = pwd.getpwuid(os.stat("/proc/%d" % pid).st_uid).pw_name
    words = [os.path.basename(word) for word in procs.arguments(pid)[:2] if not word.startswith("-")]
    name = " ".join(words)[:60] or os.fsdecode(procs.read_proc(pid, "comm")).strip()
    return {"pid": pid, "name": name, "user": user, "cpus": cpus}


def _gpu_of(pid: object, reading: List[shapes.Gpu], clocks: Dict[str, Document], part: Part) -> Optional[Document]:
    """The GPU on which the process holds most memory."""
    held = [(use["memory"] or 0, gpu) for gpu in reading for use in gpu["processes"] or [] if use["pid"] == pid]
    if not held:
        return None
    gpu = max(held, key=lambda pair: pair[0])[1]
    others = [_describe(use["pid"]) for use in gpu["processes"] or [] if not _is_the_jobs(use["pid"], part)]
    return dict(clocks.get(gpu["uuid"] or "", {}), index=gpu["index"], name=gpu["name"], others=others)
