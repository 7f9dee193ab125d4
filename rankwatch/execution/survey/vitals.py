"""A host's live figures. None is unknown."""

import asyncio
import time
from collections.abc import Sequence

from msgspec.structs import asdict

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.stale import Census, Stale
from rankwatch.backends.protocol.vitals import Gauges, Readings
from rankwatch.execution.survey.connections import Connections
from rankwatch.execution.survey.rounds import Rounds
from rankwatch.hosts.host import Host
from rankwatch.store.abandoned import abandoned_ids


class Vitals(Readings, frozen=True):
    latency_s: float
    clock_offset_s: float  # how far it is ahead of this machine, give or take half the latency
    runs: tuple[str, ...]  # the ids of this user's live runs
    stale: int  # how many processes ended attempts have left


async def read_vitals(fleet: Fleet, host: Host) -> Vitals:
    latency_s, offset_s = min([await _ping(fleet, host) for _ in range(2)])
    readings, census = await asyncio.gather(Gauges(fleet, host).read(), take_census(fleet, host, None))
    runs, stale = census.live_runs, len(census.processes)
    return Vitals(**asdict(readings), latency_s=latency_s, clock_offset_s=offset_s, runs=runs, stale=stale)


def watch_vitals(connections: Connections, hosts: Sequence[Host]) -> Rounds[Vitals]:
    return Rounds(connections, hosts, lambda host: read_vitals(connections.fleet, host))


async def _ping(fleet: Fleet, host: Host) -> tuple[float, float]:
    began = time.monotonic()
    theirs = await Gauges(fleet, host).clock()
    latency_s = time.monotonic() - began
    return latency_s, theirs - (time.time() - latency_s / 2)


async def take_census(fleet: Fleet, host: Host, match: str | None, with_live: bool = False) -> Census:
    return await Stale(fleet, host).survey(match, abandoned_ids(), with_live)
