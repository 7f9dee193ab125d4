"""One attempt, from its start until its processes are gone and its logs are in: observe, decide, act."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import assert_never

from rankwatch.backends.protocol.facts import ProcessState
from rankwatch.errors import RankwatchError
from rankwatch.execution.killing import end_attempt
from rankwatch.execution.launch import claims
from rankwatch.execution.launch.launcher import LaunchError
from rankwatch.execution.resuming import launch_next
from rankwatch.hosts.host import Host
from rankwatch.job.found_ranks import FoundRank
from rankwatch.metrics.index import AttemptIndex, MetricsIndex
from rankwatch.store.attempt import End
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.store.queue import Ticket
from rankwatch.store.state import RunState
from rankwatch.store.status import HostStatus
from rankwatch.structs import replace
from rankwatch.supervisor import decide, retrying
from rankwatch.supervisor.copier import Copier
from rankwatch.supervisor.decide import Action, Authority, RestartCheck, State
from rankwatch.supervisor.evidence import before_timeout, diagnose, take_stacks, warnings_at_start
from rankwatch.supervisor.metrics_copier import MetricsCopier
from rankwatch.supervisor.observation import Observation
from rankwatch.supervisor.pace_monitor import PaceMonitor
from rankwatch.supervisor.queues.queue import Queue
from rankwatch.supervisor.resume_check import ResumeWatch
from rankwatch.supervisor.stall_monitor import StallMonitor
from rankwatch.waiting import within

_POLL_S, _ROUND_S, _READ_S = 0.03, 0.25, 0.02
_OTHERS_FAIL_S, _FIRST_CAUSE_S = 0.5, 5
_TRY_AGAIN_S = 10


class _PlanChanged(Exception):
    """Ranks have been found. A new monitor takes over, as it would from one that died."""


class AttemptMonitor:
    """`changed` is called when there is news for the run's status."""

    def __init__(self, logs: MetricsIndex, index: AttemptIndex, queue: Queue, changed: Callable[[], None]) -> None:
        fleet, authority, self._queue = queue.fleet, queue.authority, queue
        self.run, self.attempt, self.fleet, self.authority = logs.run, index.attempt, fleet, authority
        self._logs, self._index, self._changed = logs, index, changed
        self.stalls = StallMonitor(index, fleet, self.run.job.stall_after, stores=authority >= Authority.COPY)
        self._resume = ResumeWatch(logs, index)
        self.pace = PaceMonitor(self.run, index, self._note)
        self.is_restarting = self._may_restart = False
        self.log_warnings: list[str] | None = None  # None until the job has started to train
        self._unrecorded_end: End | None = None  # one that we may not, or cannot, store
        self._news = asyncio.Event()
        self._has_begun = False
        noted = [event.kind for event in self.run.events() if event.attempt == self.attempt.number]
        self._state = State(
            self.run.job,
            authority,
            is_automatic=self.attempt.record.automatic,
            stall_is_noted=noted.count("stalled") > noted.count("moving"),
        )
        has_parts = self.attempt.ready() and not (self.attempt.is_complete() or self.attempt.is_released())
        parts = range(len(self.attempt.plan.hosts) if has_parts else 0)
        self.copiers = [Copier(self.attempt, part, fleet, authority >= Authority.COPY, self._hear) for part in parts]
        copies_metrics = has_parts and authority >= Authority.COPY
        self._metrics_copier = MetricsCopier(self.attempt, self.run.job.metrics, fleet) if copies_metrics else None
        self.observation = self._observe()

    def _hear(self) -> None:
        self._news.set()
        self._changed()

    def allow_restart(self) -> None:
        """The failure has been in a status, so its notice is not lost to a quick restart."""
        if not self._may_restart:
            self._may_restart = True
            self._news.set()

    @property
    def has_answers(self) -> bool:
        return all(copier.has_answered for copier in self.copiers)

    @property
    def end(self) -> End | None:
        return self.attempt.end() or self._unrecorded_end

    def _observe(self) -> Observation:
        plan, copiers = self.attempt.plan, self.copiers
        if not copiers:
            return Observation(plan, [None] * len(plan.hosts), [HostStatus(host.label, True) for host in plan.hosts])
        hosts = [HostStatus(copier.host.label, copier.reachable, copier.problem) for copier in copiers]
        heard, active_at = [copier.heard for copier in copiers], [probe.active_at for probe in self._index.probes]
        return Observation(plan, [copier.facts for copier in copiers], hosts, heard, active_at)

    def tick(self) -> None:
        """Take in what has arrived. The supervisor calls this after it has read the logs."""
        earlier, self.observation = self.observation, self._observe()
        if self.end:
            return
        for before, now in zip(earlier.hosts, self.observation.hosts, strict=True):
            if before.reachable != now.reachable and False in (before.reachable, now.reachable):
                self._note("host", now.problem or f"{now.name} can be reached again.")
        if self.log_warnings is None and self._has_begun and not self.stalls.timer.is_starting:
            self.log_warnings = warnings_at_start(self.attempt)
        if self._has_begun:
            self.pace.tick()
            self.stalls.tick(self.observation, sum(copier.unread_bytes for copier in self.copiers))
        elif self.has_answers:  # The backlog is no sign of life, so the timer starts only once it is read.
            self._has_begun = self._index.read(time.monotonic() + _READ_S) or self._index.is_lagging

    async def monitor(self) -> None:
        """Returns when nothing is left to do for the attempt."""
        async with asyncio.TaskGroup() as group:
            copying = [group.create_task(copier.run()) for copier in self.copiers]
            if self._metrics_copier:
                copying.append(group.create_task(self._metrics_copier.run()))
            with contextlib.suppress(_PlanChanged):
                while not self.attempt.is_complete():
                    self._take_in_ranks()
                    await self._take_a_turn()
            for task in copying:
                task.cancel()
        while self._awaits_restart():
            await self._take_a_turn()

    def _take_in_ranks(self) -> None:
        """Store the ranks that the hosts have found, before anything is decided without them."""
        found, started = dict(self.attempt.found_ranks), self.attempt.record.plan.by_host
        for copier in self.copiers:
            for key, seen in copier.facts.processes.items() if copier.facts else ():
                if claim := seen.claim:
                    parent = next(worker for worker in started[copier.index] if f"{key}-".startswith(f"{worker.key}-"))
                    found[key] = FoundRank(parent.rank, claim.slot, claim.rank, claim.world_size)
        if found != self.attempt.found_ranks and self.authority >= Authority.COPY:
            with contextlib.suppress(OSError):
                self.attempt.record_ranks(found)
        if self.attempt.is_outdated():
            self._changed()
            raise _PlanChanged

    async def _take_a_turn(self) -> None:
        self._news.clear()
        if self._unrecorded_end and not self.attempt.end():
            self._conclude(self._unrecorded_end)
        if not (self.end or self.observation.outcome()):
            await self.stalls.look(self.observation)
        if self.attempt.end() or not self._unrecorded_end:
            stalls = self.stalls
            seen = replace(self.observation, has_looked=stalls.has_looked, stall=stalls.stall, raised=stalls.raised)
            for action in decide.decide(seen, self._current_state(), time.time()):
                await self._perform(action)
                self._changed()
        if not self.attempt.is_complete() or self._awaits_restart():
            with contextlib.suppress(TimeoutError):
                await within(
                    self._news.wait(), _POLL_S if self.attempt.end() and not self.attempt.settlement() else _ROUND_S
                )

    def _awaits_restart(self) -> bool:
        return self.attempt is self.run.latest() and self.run.awaits_restart()

    def _current_state(self) -> State:
        attempt = self.attempt
        state = replace(self._state, has_started=attempt.has_started(), end=attempt.end())
        if not state.end:
            return replace(state, ignored_snapshot=self._resume.ignored_snapshot())
        may_restart = self._may_restart and self._awaits_restart() and not self.run.lock("launch").is_held()
        return replace(
            state,
            is_being_killed=self.run.lock("killing").is_held(),
            cleanup=attempt.cleanup(),
            settlement=attempt.settlement(),
            next_hosts=retrying.next_hosts(self.run, attempt) if may_restart else None,
        )

    async def _perform(self, action: Action) -> None:
        if isinstance(action, decide.Explain | decide.Conclude) and await self._queue.is_ending_it():
            return
        match action:
            case decide.NoteStall(diagnosis):
                self._state = replace(self._state, stall_is_noted=bool(diagnosis))
                if diagnosis:
                    self._note("stalled", f"Stalled: {diagnosis.headline}")
                else:
                    self._note("moving", "It is moving again.")
            case decide.Explain(end):
                self._conclude(await self._explain(end))
            case decide.Conclude(end):
                self._conclude(end)
            case decide.CheckRestart(diagnosis):
                await self._check_restart(diagnosis)
            case decide.CleanUp():
                await self._clean_up()
            case decide.Settle():
                await self._settle()
            case decide.Restart() if self._queue.takes_restart(self.attempt):
                self.run.write("ticket", Ticket(self.attempt.number + 1, automatic=True))
            case decide.Restart(hosts):
                await self._restart(hosts)
            case _:
                assert_never(action)

    def _note(self, kind: str, text: str) -> None:
        if self.authority >= Authority.TIDY:
            self.run.note(kind, text, self.attempt.number)

    def _conclude(self, end: End) -> None:
        self._unrecorded_end = end
        with contextlib.suppress(OSError):
            if self.authority >= Authority.TIDY and self.attempt.conclude(end):
                self._note(end.state, end.reason or "Every worker exited with code 0.")
                self._news.set()

    async def _check_restart(self, stall: Diagnosis) -> None:
        lost = [host.name for host in self.observation.hosts if host.reachable is False]
        obstacle = await retrying.obstacle_to_restart(self.run, self.fleet, lost, stall)
        refusals = earlier.refusals if (earlier := self._state.restart_check) else 0
        if obstacle and not refusals:
            self._note("policy", f"It is left running, since it could not be restarted: {obstacle}")
        self._state = replace(self._state, restart_check=RestartCheck(time.time(), refusals + 1 if obstacle else 0))
        self._news.set()

    async def _explain(self, end: End) -> End:
        saves = self.authority >= Authority.TIDY
        if end.state == RunState.TIMED_OUT:
            found = await before_timeout(self._index, self.fleet, self.stalls.timer.limit_s, saves)
            return replace(end, diagnosis=found)
        if end.state != RunState.FAILED or end.reason:
            return end
        # The ranks that a failure takes with it may be heard of first.
        began, stacks = time.monotonic(), None
        while True:
            await asyncio.sleep(_OTHERS_FAIL_S if self.observation.has(ProcessState.RUNNING) else _POLL_S)
            is_late = time.monotonic() - began > _FIRST_CAUSE_S
            if not is_late and (not self.has_answers or self._lacks_last_lines()):
                continue
            self._take_in_ranks()
            seen = self._observe()  # The last tick may not have had every answer, and would blame a sound host.
            if (now := seen.outcome()) and (now.state != RunState.FAILED or now.reason):
                return await self._explain(now)
            stacks = stacks or await take_stacks(self.attempt, self.fleet, seen)
            found = await diagnose(self.attempt, seen, stacks, self._index, saves)
            if is_late or found.suspects or not seen.has(ProcessState.RUNNING):
                return replace(end, reason=found.headline, diagnosis=found, at=time.time())

    def _lacks_last_lines(self) -> bool:
        copiers = (self.copiers[self.attempt.plan.processes[index].host] for index in self.observation.failed)
        return any(copier.facts and copier.facts.behind for copier in copiers)

    async def _clean_up(self) -> None:
        was_unconfirmed = self.attempt.cleanup() is not None
        cleanup = await end_attempt(self.run, self.attempt, self.fleet)
        if was_unconfirmed and cleanup.confirmed and not self.attempt.assumed_gone():
            self._note("cleanup", f"What attempt {self.attempt.number} had left is gone now.")
        if self.attempt.cleanup() is None:  # Our own disk is full.
            await asyncio.sleep(_TRY_AGAIN_S / 2)

    async def _settle(self) -> None:
        if not (cleanup := self.attempt.cleanup()):
            return
        reached = [copier for copier in self.copiers if copier.host.label not in cleanup.unreachable]
        for copier in reached:
            copier.resync()
        while not all(copier.has_answered for copier in reached):
            await asyncio.sleep(_POLL_S)
        self._take_in_ranks()
        if self._metrics_copier:
            await self._metrics_copier.look(lost=cleanup.unreachable)
        given_up = self.attempt.assumed_gone()
        has_logs = all(copier.is_current or copier.host.label in given_up for copier in self.copiers)
        earlier = self.attempt.settlement()
        # Only a restart needs to know how far the attempt got.
        while (
            retrying.may_follow(self.run, self.end) and not earlier and not self._index.read(time.monotonic() + _READ_S)
        ):
            await asyncio.sleep(0)
        settlement = earlier or await retrying.settle(self.run, self._index, self.fleet)
        if settlement.retry_at is None or self.run.was_killed:
            await claims.release(self.fleet, self.run.id, self.attempt.number, self.attempt.plan.hosts)
        try:
            self.attempt.write("settled", replace(settlement, complete=cleanup.confirmed and has_logs))
        except OSError:
            await asyncio.sleep(_TRY_AGAIN_S / 2)
            return
        if settlement.note and not earlier:
            self._note("policy", settlement.note)
        if earlier:
            self._state = replace(self._state, cleaned_at=time.time())

    async def _restart(self, hosts: list[Host]) -> None:
        self.is_restarting = True
        try:
            logs = self._logs.sources if self._logs.catch_up(_READ_S) else None
            await launch_next(self.run, self.fleet, self.attempt, hosts, logs)
        except LaunchError as error:
            self.run.note("failed", str(error), self.attempt.number + 1)
        except (RankwatchError, OSError) as error:
            self._note("failed", str(error))
            self._state = replace(self._state, restart_after=time.time() + _TRY_AGAIN_S)
        finally:
            self.is_restarting = False
