"""One attempt, from its start until its processes are gone and its logs are in."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum

from rankwatch.backends.fleet import Fleet, each
from rankwatch.courtesy import give_way
from rankwatch.execution.killing import end_attempt
from rankwatch.metrics.index import AttemptIndex
from rankwatch.store.attempt import End, Settlement
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.store.run import StoredRun
from rankwatch.store.status import HostStatus
from rankwatch.supervisor import policy
from rankwatch.supervisor.copier import Copier
from rankwatch.supervisor.evidence import diagnose, from_saved, take_stacks
from rankwatch.supervisor.observation import Observation
from rankwatch.supervisor.stall_monitor import StallMonitor
from rankwatch.text import duration
from rankwatch.waiting import within

_POLL_S = 0.03
_LOOK_S = 0.25
_OTHERS_FAIL_S, _FIRST_CAUSE_S = 0.5, 5
_CLEAN_AGAIN_S = 5
_FIRST_RECHECK_S, _RAREST_RECHECK_S = 2, 300


class Power(IntEnum):
    """What a controller may do. Each includes those before it."""

    LOOK = 0
    COPY = 1  # logs, into the store
    TIDY = 2  # record an attempt's end, and end what it left
    ENFORCE = 3  # act on stalls, and restart


class AttemptMonitor:
    def __init__(
        self, run: StoredRun, digest: AttemptIndex, fleet: Fleet, power: Power, changed: Callable[[], None]
    ) -> None:
        self.run, self.attempt, self.digest, self.fleet, self.power = run, digest.attempt, digest, fleet, power
        self.vigil = StallMonitor(self.attempt, digest, fleet, run.job.stall_after, stores=power >= Power.COPY)
        self.unrecorded_end: End | None = None
        """An end that this watch may not, or cannot, store."""
        self._changed = changed
        self._news = asyncio.Event()
        self._has_begun = False
        self._obstacle: str | None = None
        self._recheck_at, self._recheck_s = 0.0, _FIRST_RECHECK_S
        told = [each.kind for each in run.events() if each.attempt == self.attempt.number]
        self._was_stalled = told.count("stalled") > told.count("moving")  # An earlier controller may have seen it.
        parts = range(len(self.attempt.plan.hosts)) if self.attempt.ready() else ()
        self.copiers = [Copier(self.attempt, index, fleet, power >= Power.COPY, self._hear) for index in parts]
        self.sighting = self._sight()

    def _hear(self) -> None:
        self._news.set()
        self._changed()

    @property
    def has_answers(self) -> bool:
        return all(copier.has_answered for copier in self.copiers)

    @property
    def tidies(self) -> bool:
        return self.power >= Power.TIDY

    @property
    def end(self) -> End | None:
        return self.attempt.end() or self.unrecorded_end

    def _sight(self) -> Observation:
        plan = self.attempt.plan
        if not self.copiers:
            return Observation(plan, [None] * len(plan.hosts), [HostStatus(host.label, True) for host in plan.hosts])
        hosts = [HostStatus(copier.host.label, copier.reachable, copier.problem) for copier in self.copiers]
        return Observation(plan, [copier.facts for copier in self.copiers], hosts)

    def tick(self) -> None:
        """Take in what has arrived. The controller calls this after it has read the logs."""
        earlier, self.sighting = self.sighting, self._sight()
        if self.end:
            return
        for before, now in zip(earlier.hosts, self.sighting.hosts, strict=True):
            if before.reachable != now.reachable and False in (before.reachable, now.reachable):
                self._note("host", now.problem or f"{now.name} can be reached again.")
        if self._has_begun:
            self.vigil.tick(self.sighting, sum(copier.unread_bytes for copier in self.copiers))
        # Logs that arrived with the last answer are read on the next round, and are no news.
        if not self._has_begun and self.has_answers:
            self._has_begun = self.digest.read(time.monotonic() + 0.02) or self.digest.is_lagging

    def _note(self, kind: str, text: str) -> None:
        if self.power >= Power.TIDY:
            self.run.note(kind, text, self.attempt.number)

    async def watch(self) -> None:
        async with asyncio.TaskGroup() as group:
            copying = [group.create_task(copier.run()) for copier in self.copiers]
            while not self.attempt.end():
                self.unrecorded_end = self.unrecorded_end or await self._judge()
                if self.unrecorded_end and self._record(self.unrecorded_end):
                    break
                self._news.clear()
                with contextlib.suppress(TimeoutError):
                    await within(self._news.wait(), _LOOK_S)
            self._changed()
            if self.power < Power.TIDY:
                return  # The group stays open, and goes on copying, until it is cancelled.
            while not await self._wind_up():
                await asyncio.sleep(_CLEAN_AGAIN_S)
            for task in copying:
                task.cancel()

    def _record(self, end: End) -> bool:
        with contextlib.suppress(OSError):
            if self.power >= Power.TIDY and self.attempt.conclude(end):
                self._note(end.state, end.reason or "Every worker exited with code 0.")
                return True
        return False

    async def _judge(self) -> End | None:
        if not self.attempt.has_started():
            return End("failed", "The launch was cut short.", self.attempt.record["automatic"], grace=1)
        if end := self.sighting.outcome():
            return await self._explain(end)
        if raised := await self.vigil.look(self.sighting):
            return End("failed", raised.headline, may_retry=True, diagnosis=raised)
        stall = self.vigil.diagnosis
        can_tell = self.vigil.has_looked and any(host.reachable for host in self.sighting.hosts)
        if can_tell and bool(stall) != self._was_stalled:
            self._was_stalled = bool(stall)
            self._note(*(("stalled", "Stalled: " + stall.headline) if stall else ("moving", "It is moving again.")))
            self._changed()
        action = self.run.job.on_stall
        if stall and action != "warn" and self.power == Power.ENFORCE and self.vigil.is_firm(self.sighting):
            if action == "restart" and not await self._can_restart(stall):
                return None
            reason = f"It stalled for {duration(self.vigil.pulse.quiet_s)}, and --on-stall ended it. {stall.headline}"
            return End(
                "killed" if action == "kill" else "failed", reason, action == "restart", None, stall, after_stall=True
            )
        return None

    async def _can_restart(self, stall: Diagnosis) -> bool:
        """A stalled job may yet go on, so it is not ended for a restart that would fail."""
        if time.monotonic() < self._recheck_at:
            return False
        lost = [host.name for host in self.sighting.hosts if host.reachable is False]
        earlier, self._obstacle = self._obstacle, await policy.obstacle_to_restart(self.run, self.fleet, lost, stall)
        if not self._obstacle:
            # The check took time, in which the job may have moved or ended.
            return self.vigil.is_firm(self.sighting) and not self.sighting.outcome()
        if not earlier:
            self._note("policy", f"It is left running, since it could not be restarted: {self._obstacle}")
        self._recheck_at = time.monotonic() + self._recheck_s
        self._recheck_s = min(_RAREST_RECHECK_S, 2 * self._recheck_s)
        return False

    async def _explain(self, end: End) -> End:
        saves = self.power >= Power.TIDY
        if end.state == "timed-out":
            return replace(end, diagnosis=await self._before_timeout())
        if end.state != "failed" or end.reason:
            return end
        # The ranks that a failure takes with it may be heard of first.
        began, stacks = time.monotonic(), None
        while True:
            await asyncio.sleep(_OTHERS_FAIL_S if self.sighting.where("running") else _POLL_S)
            is_late = time.monotonic() - began > _FIRST_CAUSE_S
            if not (is_late or self.has_answers) or (not is_late and self._lacks_last_words()):
                continue
            sighting = self._sight()  # The last tick may not have had every answer, and would blame a sound host.
            if (now := sighting.outcome()) and (now.state != "failed" or now.reason):
                return await self._explain(now)
            stacks = stacks or await take_stacks(self.attempt, self.fleet, sighting)
            found = await diagnose(self.attempt, sighting, stacks, self.digest, saves)
            if is_late or found.suspects or not sighting.where("running"):
                return replace(end, reason=found.headline, diagnosis=found, at=time.time())

    def _lacks_last_words(self) -> bool:
        hosts = {self.attempt.plan.processes[index].host for index in self.sighting.failed}
        return any((self.copiers[host].facts or {}).get("behind") for host in hosts)

    async def _before_timeout(self) -> Diagnosis | None:
        """What the keepers saved, if the job had stalled by then."""

        async def fetch(index: int) -> object:
            return await self.fleet.call(
                self.copiers[index].host, "stacks.saved", wait_s=5, part=self.attempt.part(index)
            )

        sighting, stacks = from_saved(self.attempt, await each(range(len(self.copiers)), fetch))
        found = await diagnose(self.attempt, sighting, stacks, self.digest, self.power >= Power.TIDY)
        quiet_s = min((seen["silent_s"] for seen in sighting.workers if "silent_s" in seen), default=0)
        return found if quiet_s > self.vigil.pulse.limit_s or sighting.where("stopped") else None

    async def _wind_up(self) -> bool:
        """End what is left, fetch the last of the logs, and settle. Returns whether nothing remains to do."""
        while self.run.lock("killing").is_held():
            await asyncio.sleep(_POLL_S)
        cleanup = self.attempt.cleanup()
        if not (cleanup and cleanup.confirmed):
            if cleanup:
                await self._settle(False)  # Nobody should wait a second time for a host that is gone.
            was_unconfirmed, cleanup = bool(cleanup), await end_attempt(self.run, self.attempt, self.fleet)
            if was_unconfirmed and cleanup.confirmed and not self.attempt.assumed_gone():
                self._note("cleanup", f"What attempt {self.attempt.number} had left is gone now.")
        self._changed()
        await give_way()
        reached = [copier for copier in self.copiers if copier.host.label not in cleanup.unreachable]
        for copier in reached:
            copier.resync()
        while not all(copier.has_answered for copier in reached):
            await asyncio.sleep(_POLL_S)
        given_up = self.attempt.assumed_gone()
        has_logs = all(copier.is_current or copier.host.label in given_up for copier in self.copiers)
        return await self._settle(cleanup.confirmed and has_logs)

    async def _settle(self, complete: bool) -> bool:
        earlier = self.attempt.settlement()
        # Only the policy needs to know how far the attempt got.
        while self.run.job.restarts_allowed and not earlier and not self.digest.read(time.monotonic() + 0.02):
            await asyncio.sleep(0)
        settlement: Settlement = earlier or await policy.decide(self.run, self.digest, self.fleet)
        try:
            self.attempt.settle(replace(settlement, complete=complete))
        except OSError:
            return False
        if settlement.note and not earlier:
            self._note("policy", settlement.note)
        self._changed()
        return complete
