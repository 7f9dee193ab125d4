"""Ending the processes that a survey listed, and seeing them gone."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.external.stale.finding import sort_out
from rankwatch.external.stale.jobs import StaleProcess, by_host, identities
from rankwatch.hosts.host import Host

GRACE_S = 5.0


@dataclass(frozen=True)
class Survivor:
    host: Host
    pid: int
    state: str
    command: str


@dataclass(frozen=True)
class Ending:
    survivors: tuple[Survivor, ...]
    errors: dict[Host, str]

    @property
    def confirmed(self) -> bool:
        """Whether every process was seen to be gone."""
        return not self.survivors and not self.errors


async def end(fleet: Fleet, processes: Iterable[StaleProcess], grace: float = GRACE_S) -> Ending:
    """End these processes, and any that they have started since the survey, and wait until they are gone."""
    grouped = by_host(processes)

    async def end_on(host: Host) -> Any:
        first = grouped[host][0]
        arguments: dict[str, Any] = {
            "targets": identities(grouped[host]),
            "machine": first.machine,
            "newest": first.newest,
        }
        return await fleet.call(host, "stale.end", grace=grace, wait_s=grace + 60, **arguments)

    reports, errors = sort_out(grouped, await for_all(grouped, end_on))
    return Ending(tuple(Survivor(host, **left) for host, report in reports.items() for left in report), errors)
