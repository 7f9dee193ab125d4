"""Watching a live attempt for a stall. Once its steps pause, its ranks are looked at every few seconds."""

import asyncio
import contextlib
import math
import time

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.facts import ProcessState, Sample
from rankwatch.diagnosis.evidence import Evidence
from rankwatch.diagnosis.failures import ends_in_traceback
from rankwatch.diagnosis.stacks import parse_dump
from rankwatch.diagnosis.stalls import StallTimer
from rankwatch.diagnosis.standstill import BRIEF_S, Change, Look, Standstill, holdup, waiters
from rankwatch.diagnosis.suspects import Finding
from rankwatch.diagnosis.waiting import collective_counts
from rankwatch.errors import RankwatchError
from rankwatch.metrics.index import AttemptIndex
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.structs import replace
from rankwatch.supervisor.decide import STOPPED_FIRM_S
from rankwatch.supervisor.evidence import find, gather, save_evidence, take_nccl_counts, take_samples, take_stacks
from rankwatch.supervisor.observation import Observation, Stall

_RAISED_SILENT_S = 1.5
_FIRST_LOOK_S, _SHORTEST_INTERVAL_S = 1.5, 0.7
_LOOK_EVERY_S, _RARE_LOOK_S, _RAREST_LOOK_S = 1.5, 5, 60
_RANKS_A_SECOND = 250  # A large job is looked at less often, so that the cost stays bounded.
_LONGEST_TICK_S = 3
_SAVE_EVERY_S = 10
_TIMER_FILE = "pulse"


class StallMonitor:
    def __init__(self, index: AttemptIndex, fleet: Fleet, stall_after: float | None, stores: bool) -> None:
        self.attempt, self.index, self.fleet, self._stores = index.attempt, index, fleet, stores
        self.timer = StallTimer(stall_after)
        with contextlib.suppress(RankwatchError):
            if stored := self.attempt.read(_TIMER_FILE, StallTimer):
                self.timer = replace(stored, quiet_s=0, excused=True)
        self.has_looked = False
        self.raised: Diagnosis | None = None
        self.waiting: dict[int, str] = {}
        """By rank: what it waits in."""
        self.holdup = ""
        """A sentence on a rank that works while others wait."""
        self._standstill = Standstill()
        self._stalled: Finding | None = None
        self._is_blind = self._has_collectives = self._is_held_up = False
        self._sees_main_threads = True  # until a look shows otherwise
        self._steps: float | None = None  # changes with each step
        self._writes = 0  # grows with the job's output
        self._ticked = self._saved = time.monotonic()
        self._watched_s = self._stopped_s = self._still_s = self._since_step_s = 0.0
        self._looked = -math.inf
        self._states_seen: list[ProcessState] = []
        self._checked: dict[int, int] = {}  # by rank: the log's size when its last lines were looked at

    @property
    def stall(self) -> Stall | None:
        if not self._stalled:
            return None
        return Stall(
            self._stalled.diagnosis,
            self.timer.quiet_s,
            self.timer.limit_s,
            self.timer.firm_s,
            self._watched_s,
            self._stopped_s,
            self._still_s,
            is_deadlock=self._stalled.is_deadlock,
            is_blind=self._is_blind,
            others_wait=0 < len(self.waiting) == self._running_workers,
        )

    @property
    def _running_workers(self) -> int:
        return self._states_seen[: len(self.attempt.plan.workers)].count(ProcessState.RUNNING)

    def tick(self, observation: Observation, unread_bytes: int) -> None:
        """Call this several times a second. `unread_bytes` grows with output that the index does not see."""
        now = time.monotonic()
        seconds, self._ticked = min(now - self._ticked, _LONGEST_TICK_S), now
        # A heartbeat may read like a step, so where the probe sees the real ones, the log's are only output.
        steps = sum(probe.active_at or 0 for probe in self.index.probes) or self.index.steps
        saves = sum(facts.saves for facts in observation.facts if facts)
        writes = self.index.steps + self.index.signs_of_life + saves + unread_bytes
        is_first, stepped, wrote = self._steps is None, steps != self._steps, writes != self._writes
        self._steps, self._writes = steps, writes
        live = [seen for seen in observation.workers if seen.state != ProcessState.EXITED]
        printers = [seen for seen in live if seen.size != 0] or live
        self._is_blind = bool(live) and all(seen.state == ProcessState.UNREACHABLE for seen in printers)
        if is_first:
            self._begin(observation)
            return
        # Output counts by itself only where there is nothing better, or no way to tell which thread it came from.
        shows_life = wrote and not ((steps or self._has_collectives) and self._sees_main_threads)
        is_excused = observation.has(ProcessState.STOPPED) or observation.has(ProcessState.UNREACHABLE)
        self.timer.tick(seconds, stepped, shows_life, is_excused)
        self._watched_s += seconds
        self._is_held_up = self._has_stopped_process(observation)
        self._stopped_s = self._stopped_s + seconds if self._is_held_up else 0
        self._still_s = 0 if stepped or shows_life else self._still_s + seconds
        self._since_step_s = 0 if stepped else self._since_step_s + seconds
        if stepped:
            self._standstill.end()
        if (stepped or shows_life) and not self._is_held_up:
            self._stalled, self.waiting, self.holdup = None, {}, ""
        if self._stores and now - self._saved > _SAVE_EVERY_S:
            self._saved = now
            with contextlib.suppress(OSError):
                self.attempt.write(_TIMER_FILE, self.timer, durable=False)

    def _begin(self, observation: Observation) -> None:
        """Take up a job that may have been quiet, or under way, since before anybody watched."""
        self.timer.quiet_s = self._since_step_s = observation.shortest_silence_s
        self._is_held_up = self._has_stopped_process(observation)
        age_s = max((facts.age_s or 0 for facts in observation.facts if facts), default=0)
        logged = max((len(series) for source in self.index.shown for series in source.series.values()), default=0)
        if self.timer.is_starting and logged > 3:
            # The mean gap is all that a backlog tells, and start-up makes it too long rather than too short.
            self.timer.gaps, self.timer.steps = [max(0, age_s - self.timer.quiet_s) / logged], logged

    def _has_stopped_process(self, observation: Observation) -> bool:
        has_stopped_child = any(
            seen.stopped_child for seen in observation.processes if seen.state == ProcessState.RUNNING
        )
        return observation.has(ProcessState.STOPPED) or (has_stopped_child and self.timer.quiet_s > STOPPED_FIRM_S)

    async def look(self, observation: Observation) -> None:
        """Bring `stall`, `raised`, `waiting` and `holdup` up to date, asking the hosts when that is due."""
        if self._steps is None:
            return
        states = [seen.state for seen in observation.processes]
        if not observation.reaches_a_host:
            self._stalled, self.waiting, self.holdup = None, {}, ""
        elif (has_raised := self._has_newly_raised(observation)) or self._is_due(states):
            change = await self._examine(observation, has_raised)
            # Somebody who has just attached should not be told that a hung job is running.
            if not (change or self.has_looked or self._stalled) and self._since_step_s >= BRIEF_S:
                await asyncio.sleep(_SHORTEST_INTERVAL_S)
                await self._examine(observation)
            self._looked = time.monotonic()
        self._states_seen, self.has_looked = states, True

    def _is_due(self, states: list[ProcessState]) -> bool:
        waited = time.monotonic() - self._looked
        if self._stalled:
            has_written = self._standstill.last is not None and self._standstill.last.writes != self._writes
            pause = (
                _RARE_LOOK_S if has_written else min(_RAREST_LOOK_S, max(2 * _LOOK_EVERY_S, self.timer.quiet_s / 10))
            )
            return states != self._states_seen or waited > max(pause, len(states) / _RANKS_A_SECOND)
        if self._is_held_up:
            return True
        if self._since_step_s < _FIRST_LOOK_S and not self.timer.is_overdue:
            return False
        is_doubtful = BRIEF_S <= self.timer.quiet_s < _RARE_LOOK_S or self.timer.is_overdue
        pause = _LOOK_EVERY_S if is_doubtful else min(_RARE_LOOK_S, max(_LOOK_EVERY_S, self._since_step_s / 10))
        return waited > max(pause, len(states) / _RANKS_A_SECOND)

    async def _sample(self, observation: Observation, has_raised: bool) -> dict[str, Sample]:
        samples = await take_samples(self.attempt, self.fleet, observation)
        has_trouble = self._stalled or self._is_held_up or self.timer.is_overdue or has_raised
        if has_trouble and not all(sample.stack for sample in samples.values()):
            stacks = await take_stacks(self.attempt, self.fleet, observation)
            samples = {
                key: replace(sample, stack=sample.stack or stacks.get(key, "")) for key, sample in samples.items()
            }
        return samples

    async def _examine(self, observation: Observation, has_raised: bool = False) -> Change | None:
        steps, writes, at = self._steps, self._writes, time.monotonic()
        samples = await self._sample(observation, has_raised)
        counted = None
        if (self._stalled or self.timer.is_overdue) and not self._has_collectives:
            counted = await take_nccl_counts(self.attempt, self.fleet, observation)
        evidence = await asyncio.to_thread(gather, self.attempt, observation, samples, self.index)
        finding = await asyncio.to_thread(find, evidence, counted)
        if self._cannot_exit(observation, evidence):
            self.raised = finding.diagnosis
            await self._save(finding, evidence)
            return None
        change = None
        if self._steps == steps:
            watched = _watched(observation, samples)
            self._has_collectives |= any(collective_counts(sample.stack) for sample in watched.values())
            self._sees_main_threads = any(sample.main_io is not None for sample in watched.values())
            gpu_pcts = {place: seen.gpu_pct for place, seen in enumerate(observation.processes)}
            look = Look(at, watched, writes, counted, self._since_step_s)
            change = self._standstill.compare(look, finding, gpu_pcts)
        self._judge(finding, change)
        if self._stalled:
            await self._save(finding, evidence)
        return change

    def _cannot_exit(self, observation: Observation, evidence: list[Evidence]) -> bool:
        """Whether a process lives on after a traceback. One that is just slow may be restarted by its launcher."""
        return any(
            parse_dump(seen.stack).main_finished and ends_in_traceback(seen.tail)
            for process, seen in zip(observation.plan.processes, evidence, strict=True)
            if self.timer.is_overdue or (not process.is_found and (seen.silent_s or 0) > _RAISED_SILENT_S)
        )

    def _judge(self, finding: Finding, change: Change | None) -> None:
        if change and change.is_at_work:
            # A short gap would teach the timer the rhythm of our looks, and not the job's.
            is_ours = self.timer.quiet_s < _RARE_LOOK_S + _LOOK_EVERY_S
            self.timer.tick(0, stepped=change.has_communicated, shows_life=True, excused=is_ours)
        if change and (change.is_at_work or change.shows_life):
            self._still_s = 0
        if change and change.has_communicated:
            self._since_step_s = min(self._since_step_s, _FIRST_LOOK_S)
        # Only work ends a stall. A moment of CPU use would make it come and go, with a notice each time.
        goes_on = self._stalled and change and not change.is_at_work and ProcessState.STOPPED not in self._states_seen
        is_stalled = (
            self._is_held_up or (change and self._standstill.is_stalled(finding, change, self.timer)) or goes_on
        )
        self._stalled = finding if is_stalled else None
        self.waiting = waiters(finding, change) if change else dict(finding.waiting if is_stalled else {})
        self.holdup = holdup(finding, change) if change and not is_stalled else ""

    async def _save(self, finding: Finding, evidence: list[Evidence]) -> None:
        if self._stores:
            await asyncio.to_thread(save_evidence, self.attempt, finding.diagnosis, evidence)

    def _has_newly_raised(self, observation: Observation) -> bool:
        """Whether a live rank has gone quiet behind a traceback that has not been looked into."""
        found = False
        for rank in self.index.raised:
            seen, offset = observation.workers[rank], self.index.offsets[rank]
            is_quiet = seen.state == ProcessState.RUNNING and (seen.silent_s or 0) > _RAISED_SILENT_S
            if is_quiet and self._checked.get(rank) != offset:
                self._checked[rank] = offset
                found |= ends_in_traceback(self.attempt.tail(self.attempt.plan.workers[rank]))
        return found


def _watched(observation: Observation, samples: dict[str, Sample]) -> dict[int, Sample]:
    """By place in the plan, which for a worker is its rank. A script is watched while it has no ranks."""
    placed = {
        place: samples[process.key]
        for place, process in enumerate(observation.plan.processes)
        if process.key in samples
    }
    return {rank: sample for rank, sample in placed.items() if rank < len(observation.plan.workers)} or placed
