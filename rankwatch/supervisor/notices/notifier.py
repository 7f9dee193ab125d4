"""Sending each notice once, and again while it fails. A notice is stored first, so the next supervisor goes on."""

import asyncio
import contextlib
import time
from pathlib import Path

from msgspec import Struct

from rankwatch.errors import RankwatchError
from rankwatch.job.notify_urls import public_name
from rankwatch.store.records import Records
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus
from rankwatch.structs import replace
from rankwatch.supervisor.notices import delivery
from rankwatch.supervisor.notices.choosing import Notice, Situation, for_people, for_the_command
from rankwatch.text import strict_json

_PAUSES_S = (1, 4, 15, 60, 240, 600, 900, 1800)


class Delivery(Struct, frozen=True):
    """One notice to one place."""

    attempt: int
    event: str
    url: int | None  # an index into the job's; None for --notify
    text: str
    document: str
    tries: int = 0
    problem: str = ""
    is_over: bool = False


class _Outbox(Records):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read_all(self) -> dict[str, Delivery]:
        found = {}
        for path in sorted(self.folder.glob("[!.]*.json")):
            with contextlib.suppress(RankwatchError):
                found[path.stem] = self.require(path.stem, Delivery, "A notice")
        return found


class Notifier:
    """Only the holder of the run's `controller` lock calls `see`."""

    def __init__(self, run: StoredRun) -> None:
        self.run, self._outbox = run, _Outbox(run.folder / "notices")
        self._deliveries: dict[str, Delivery] | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._turns: dict[int | None, asyncio.Lock] = {}  # Each place gets its notices in order.
        self._tried = asyncio.Event()
        self._stalled_since: float | None = None
        self._lost_since: float | None = None
        self._slowdowns: tuple[int, tuple[str, ...]] = (0, ())  # with the journal's size when they were read

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    def warnings(self) -> list[str]:
        """For each place, the latest notice that it has not got."""
        deliveries = self._outbox.read_all() if self._deliveries is None else self._deliveries
        failed = {made.url: made for made in deliveries.values() if made.problem}
        return [self._complaint(made) + ("" if made.is_over else " It is tried again.") for made in failed.values()]

    def _complaint(self, made: Delivery) -> str:
        place = "--notify" if made.url is None else f"The notice to {public_name(self.run.job.notify_url[made.url])}"
        return f"{place} failed for the {made.event}: {made.problem}."

    def see(self, status: RunStatus) -> None:
        job = self.run.job
        if not (job.notify or job.notify_url):
            return
        if self._deliveries is None:
            self._deliveries = self._outbox.read_all()
            for name in [name for name, made in self._deliveries.items() if not made.is_over]:
                self._start(name)
        seen = self._situation(status)
        for notice in for_the_command(seen) if job.notify else ():
            if not (self.run.folder / f"attempts/{status.attempt}/told-{notice.name}").exists():  # by the first release
                self._post(notice, status, None)
        for notice in for_people(seen, job) if job.notify_url else ():
            for url in range(len(job.notify_url)):
                self._post(notice, status, url)

    def _situation(self, status: RunStatus) -> Situation:
        if self.run.ticket():
            return Situation(status)
        attempt, now = self.run.attempt(status.attempt), time.monotonic()
        is_stalled, has_lost = status.state == RunState.STALLED, any(host.reachable is False for host in status.hosts)
        self._stalled_since = (self._stalled_since or now) if is_stalled else None
        self._lost_since = (self._lost_since or now) if has_lost else None
        incident = attempt.read("recoveries", int) or 0
        is_well = status.state == RunState.RUNNING and status.caught_up and not (has_lost or attempt.end())
        told = (
            f"{status.attempt}-url-incident-{incident}-0",
            f"{status.attempt}-stall{f'-{incident}' if incident else ''}",
        )
        if is_well and any(name in (self._deliveries or ()) for name in told):
            with contextlib.suppress(OSError):
                attempt.write("recoveries", incident + 1)
        if self._slowdowns[0] != (size := self.run.journal_size()):
            events = (event for event in self.run.events() if event.attempt == attempt.number)
            self._slowdowns = (size, tuple(event.text for event in events if event.kind == "slowdown"))
        waits = (now - (self._stalled_since or now), now - (self._lost_since or now))
        return Situation(status, attempt.end(), attempt.settlement(), incident, *waits, self._slowdowns[1])

    def _post(self, notice: Notice, status: RunStatus, url: int | None) -> None:
        ticket = self.run.ticket()
        name = f"{f'{status.attempt}-queued-{ticket.since:.0f}' if ticket else status.attempt}-{notice.name}" + (
            "" if url is None else f"-{url}"
        )
        if self._deliveries is None or name in self._deliveries:
            return
        added = {"event": notice.event} | ({"text": notice.text} if notice.text else {})
        made = Delivery(status.attempt, notice.event, url, notice.text, strict_json(added | status.to_json()))
        self._store(name, made)
        self._start(name)

    def _store(self, name: str, made: Delivery) -> None:
        assert self._deliveries is not None
        self._deliveries[name] = made
        with contextlib.suppress(OSError):  # A full disk must not keep a notice back.
            self._outbox.folder.mkdir(exist_ok=True)
            self._outbox.write(name, made)

    def _start(self, name: str) -> None:
        self._tasks[name] = asyncio.create_task(self._deliver(name))
        self._tasks[name].add_done_callback(lambda _: self._tasks.pop(name))

    async def _deliver(self, name: str) -> None:
        assert self._deliveries is not None
        made = self._deliveries[name]
        while not made.is_over:
            async with self._turns.setdefault(made.url, asyncio.Lock()):
                made = await asyncio.to_thread(self._try, made)
            self._store(name, replace(made, document="") if made.is_over else made)
            if made.problem and (made.is_over or made.tries == 1):
                self.run.note("notify", self._complaint(made), made.attempt)
            self._tried.set()
            await asyncio.sleep(0 if made.is_over else _PAUSES_S[made.tries - 1])

    def _try(self, made: Delivery) -> Delivery:
        made = replace(made, tries=made.tries + 1)
        try:
            if made.url is None:
                delivery.run_command(self.run.job, made.document)
            else:
                delivery.send(self.run.job.notify_url[made.url], made.document, made.text)
        except delivery.Undelivered as error:
            return replace(made, problem=str(error), is_over=error.is_final or made.tries > len(_PAUSES_S))
        return replace(made, problem="", is_over=True)

    async def await_first_tries(self) -> None:
        while any(not made.tries for made in (self._deliveries or {}).values()):
            self._tried.clear()
            await self._tried.wait()

    async def close(self) -> None:
        """What is left to try again stays in the outbox."""
        await self.await_first_tries()
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        self._deliveries = None
