"""A host's live figures. None is unknown."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rankwatch.backends.agent.gpus import ABSENT
from rankwatch.backends.fleet import Fleet
from rankwatch.execution.survey.access import Access
from rankwatch.execution.survey.rounds import Rounds
from rankwatch.hosts.host import Host
from rankwatch.store.abandoned import abandoned_ids


@dataclass(frozen=True)
class GpuProcess:
    pid: int
    user: str | None
    mine: bool | None
    memory: int | None


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str | None
    name: str | None
    use_pct: int | None
    memory_used: int | None
    memory_total: int | None
    temperature: int | None
    processes: tuple[GpuProcess, ...] | None


@dataclass(frozen=True)
class Vitals:
    latency_s: float
    clock_offset_s: float  # how far it is ahead of this machine, give or take half the latency
    load: float | None
    cpus: int | None
    memory_total: int | None
    memory_used: int | None
    disk_free: int | None
    gpus: tuple[Gpu, ...] | None
    gpu_problem: str | None  # None also for a host that has no nvidia-smi
    runs: tuple[str, ...]  # the ids of this user's live runs
    stale: int  # how many processes ended attempts have left


async def read_vitals(fleet: Fleet, host: Host) -> Vitals:
    latency_s, offset_s = min([await _ping(fleet, host) for _ in range(2)])
    seen, census = await asyncio.gather(fleet.call(host, "vitals.read"), ask_for_leftovers(fleet, host, None))
    total, available, gpus = seen["memory_total"], seen["memory_available"], seen["gpus"]
    return Vitals(
        latency_s,
        offset_s,
        seen["load"],
        seen["cpus"],
        total,
        None if None in (total, available) else total - available,
        seen["disk_free"],
        None if gpus["gpus"] is None else tuple(map(_gpu, gpus["gpus"])),
        None if gpus["problem"] == ABSENT else gpus["problem"],
        tuple(sorted({attempt[0] for attempt in census["live"] if attempt})),
        len(census["processes"]),
    )


def watch_vitals(access: Access, hosts: Sequence[Host]) -> Rounds[Vitals]:
    return Rounds(access, hosts, lambda host: read_vitals(access.fleet, host))


async def _ping(fleet: Fleet, host: Host) -> tuple[float, float]:
    began = time.monotonic()
    theirs = await fleet.call(host, "vitals.clock")
    latency_s = time.monotonic() - began
    return latency_s, theirs - (time.time() - latency_s / 2)


def _gpu(row: dict[str, Any]) -> Gpu:
    processes = None if row["processes"] is None else tuple(GpuProcess(**process) for process in row["processes"])
    return replace(Gpu(**row), processes=processes)


async def ask_for_leftovers(fleet: Fleet, host: Host, match: str | None) -> Any:
    return await fleet.call(host, "stale.survey", match=match, abandoned=abandoned_ids())
