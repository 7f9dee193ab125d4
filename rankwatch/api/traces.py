"""Traces, which show the rank that is slow, in which phase, and what it costs."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from rankwatch.api.client import AsyncClient
from rankwatch.api.results import Prompter
from rankwatch.api.run import AsyncRun
from rankwatch.diagnosis.imbalance import charts as charts
from rankwatch.diagnosis.imbalance.charts import Order as Order
from rankwatch.diagnosis.imbalance.figures import SYNC as SYNC
from rankwatch.diagnosis.imbalance.layout import Layout as Layout
from rankwatch.diagnosis.imbalance.layout import from_name
from rankwatch.diagnosis.imbalance.report import Imbalance as Imbalance
from rankwatch.diagnosis.imbalance.report import NoBatches
from rankwatch.errors import InputError
from rankwatch.execution.connect import fleet_over
from rankwatch.external.remote_traces import FetchedTrace, fetch_table
from rankwatch.external.traces import AttemptTrace, TraceFolder
from rankwatch.external.traces import write_charts as write_charts
from rankwatch.hosts.parse import parse_spec
from rankwatch.hosts.ranges import fold

Trace = TraceFolder | FetchedTrace
"""Its `layout` and `last` may be set. `refresh()` reads what is new, and waits for the disk."""

_REMOTE = re.compile(r"((?:[^/:@]+@)?(?:\[[0-9a-fA-F:]+\]|[^/:]+)):(.*)", re.DOTALL)


async def open_trace(
    source: str,
    prompter: Prompter | None = None,
    transport: str = "asyncssh",
    attempt: int | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> Trace:
    """`source` is a folder, HOST:FOLDER or a run."""
    path = Path(os.path.expanduser(source))
    if source and os.path.isdir(path):
        return TraceFolder(path)
    if remote := not os.path.exists(path) and _REMOTE.fullmatch(source):
        async with fleet_over(transport, prompter) as fleet:
            table = await fetch_table(fleet, parse_spec(remote[1], "HOST:DIR"), remote[2])
        return FetchedTrace(table, from_name(PurePosixPath(remote[2]).name or remote[1]))
    try:
        run = AsyncClient(prompter).run(source)
    except InputError as error:
        if os.path.isfile(path):
            raise InputError(f"{source} is a file. Give the folder of the Trace.* files: {path.parent}") from None
        raise InputError(f"There is no folder {source}. {'Check the path.' if '/' in source else error}") from None
    async with run:
        status = await run.logs.fetch()
    if silent := [host.name for host in status.hosts if not host.reachable and not status.finished]:
        warn(f"No answer from {fold(silent)}: the trace may be out of date.")
    return AttemptTrace(run.stored, run.stored.attempt(attempt))


class LatestTrace:
    """The stored trace of whichever attempt is a run's latest."""

    def __init__(self, run: AsyncRun) -> None:
        self._run = run.stored
        self._trace: AttemptTrace | None = None

    def refresh(self) -> Imbalance:
        if (attempt := self._run.latest()) is None:
            raise NoBatches("The run has not started yet.")
        if self._trace is None or self._trace.attempt is not attempt:
            self._trace = AttemptTrace(self._run, attempt)
        return self._trace.refresh()
