"""A trace folder on other hosts, read through the agent."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.protocol.files import Files
from rankwatch.diagnosis.imbalance.layout import Layout
from rankwatch.diagnosis.imbalance.report import Imbalance, analyse
from rankwatch.errors import InputError, RankwatchError
from rankwatch.external.traces import PREFIX
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold
from rankwatch.metrics.traces import Table, TraceReader, tabulate

T = TypeVar("T")
R = TypeVar("R")
_FILES_AT_ONCE = 16


class FetchedTrace:
    """Like a TraceFolder, but it was read once and does not grow."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self.layout = layout
        self.last: int | None = None
        self._table = table
        self._analysis: Imbalance | None = None

    def refresh(self) -> Imbalance:
        self._analysis = self._analysis or analyse(self._table, self.layout, self.last)
        return self._analysis


async def fetch_table(fleet: Fleet, hosts: Sequence[Host], folder: str) -> Table:
    """One trace from the same folder on each host. A relative folder starts at the home folder."""
    start = folder if folder.startswith("~") else str(PurePosixPath("~", folder))
    listings = await _all(hosts, lambda host: Files(fleet, host).glob([PREFIX + "*"], start))
    files = [(host, path) for host, paths in zip(hosts, listings, strict=True) for path in paths]
    if not files:
        where = fold(host.label for host in hosts)
        raise InputError(f"There are no {PREFIX}* files in {start} on {where}. Give the folder that holds them.")
    turns = asyncio.Semaphore(_FILES_AT_ONCE)

    async def read(file: tuple[Host, str]) -> TraceReader:
        host, path = file
        reader = TraceReader(f"{host.name}:{path}")
        async with turns:
            # A live file grows while it is read, so no checksum could match.
            async for piece in fleet.read(host, path, verify=False):
                reader.feed(piece)
        return reader

    return tabulate(await _all(files, read))


async def _all(items: Sequence[T], action: Callable[[T], Awaitable[R]]) -> list[R]:
    results = []
    for result in await for_all(items, action):
        if isinstance(result, RankwatchError):
            raise result
        results.append(result)
    return results
