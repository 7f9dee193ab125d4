"""Ending the processes that a survey listed, and seeing them gone."""

from collections.abc import Iterable

from msgspec import Struct

from rankwatch.backends.fleet import Fleet, ask_each
from rankwatch.backends.protocol.ending import Survivor
from rankwatch.backends.protocol.stale import Stale
from rankwatch.external.stale.jobs import StaleProcess, by_host, identities
from rankwatch.hosts.host import Host
from rankwatch.structs import replace

GRACE_S = 5.0


class Ending(Struct, frozen=True):
    survivors: tuple[Survivor, ...]
    errors: dict[Host, str]

    @property
    def confirmed(self) -> bool:
        """Whether every process was seen to be gone."""
        return not self.survivors and not self.errors


async def end(fleet: Fleet, processes: Iterable[StaleProcess], grace: float = GRACE_S) -> Ending:
    """End these processes, and any that they have started since the survey, and wait until they are gone."""
    grouped = by_host(processes)

    async def end_on(host: Host) -> list[Survivor]:
        first = grouped[host][0]
        return await Stale(fleet, host, grace + 60).end(identities(grouped[host]), first.machine, first.newest, grace)

    survivors, errors = await ask_each(grouped, end_on)
    return Ending(tuple(replace(left, host=host.label) for host in survivors for left in survivors[host]), errors)
