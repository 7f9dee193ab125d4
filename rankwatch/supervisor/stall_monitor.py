"""Watching a live attempt for a stall, and gathering the evidence when there is one."""

import contextlib
import math
import time
from dataclasses import replace

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.facts import ProcessState
from rankwatch.diagnosis.failures import ends_in_traceback
from rankwatch.diagnosis.stacks import Stack, parse_dump
from rankwatch.diagnosis.stalls import StallTimer
from rankwatch.errors import RankwatchError
from rankwatch.metrics.index import AttemptIndex
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.supervisor.decide import STOPPED_FIRM_S
from rankwatch.supervisor.evidence import diagnose, take_stacks
from rankwatch.supervisor.observation import Observation, Stall

_RAISED_SILENT_S = 1.5
_LOOK_EVERY_S, _RAREST_LOOK_S = 5, 60
_LONGEST_TICK_S = 3
_IDLE_IO_RATE = 4096  # bytes a second; heartbeats and a repeated warning stay below it
_IDLE_CPU_PCT = 5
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
        self._diagnosis: Diagnosis | None = None
        self._is_blind = self._others_wait = False
        self._signs: tuple[int, int] | None = None  # counts of steps, and of other signs of life
        self._ticked = self._saved = time.monotonic()
        self._watched_s = self._stopped_s = self._still_s = 0.0
        self._looked = -math.inf
        self._states_seen: list[ProcessState] = []
        self._stacks_seen: object = None
        self._checked: dict[int, int] = {}  # by rank: the log's size when its last lines were looked at

    @property
    def stall(self) -> Stall | None:
        if not self._diagnosis:
            return None
        times = (self.timer.quiet_s, self.timer.limit_s, self.timer.firm_s, self._watched_s, self._stopped_s)
        return Stall(self._diagnosis, *times, self._still_s, self._is_blind, self._others_wait)

    def tick(self, observation: Observation, unread_bytes: int) -> None:
        """Call this several times a second. `unread_bytes` grows with output that the index does not see."""
        now = time.monotonic()
        seconds, self._ticked = min(now - self._ticked, _LONGEST_TICK_S), now
        saves = sum(facts.saves for facts in observation.facts if facts)
        earlier, self._signs = self._signs, (self.index.steps, self.index.stirs + saves + unread_bytes)
        live = [seen for seen in observation.workers if seen.state != ProcessState.EXITED]
        printers = [seen for seen in live if seen.size != 0] or live
        self._is_blind = bool(live) and all(seen.state == ProcessState.UNREACHABLE for seen in printers)
        if earlier is None:
            self._begin(observation)
            return
        stepped, stirred = self._signs[0] != earlier[0], self._signs[1] != earlier[1]
        is_excused = observation.has(ProcessState.STOPPED) or observation.has(ProcessState.UNREACHABLE)
        self.timer.tick(seconds, stepped, stirred, is_excused)
        self._watched_s += seconds
        self._stopped_s = self._stopped_s + seconds if self._is_held_up(observation) else 0
        working = live or observation.processes  # A script may go on when its ranks have ended.
        is_busy = any((seen.io_rate or 0) > _IDLE_IO_RATE for seen in working if seen.state == ProcessState.RUNNING)
        self._still_s = 0 if is_busy or stepped or stirred else self._still_s + seconds
        if self._stores and now - self._saved > _SAVE_EVERY_S:
            self._saved = now
            with contextlib.suppress(OSError):
                self.attempt.write(_TIMER_FILE, self.timer, durable=False)

    def _begin(self, observation: Observation) -> None:
        """Take up a job that may have been quiet, or under way, since before anybody watched."""
        self.timer.quiet_s = observation.shortest_silence_s
        age_s = max((facts.age_s or 0 for facts in observation.facts if facts), default=0)
        logged = max((len(series) for source in self.index.shown for series in source.series.values()), default=0)
        if self.timer.is_starting and logged > 3:
            # The mean gap is all that a backlog tells, and start-up makes it too long rather than too short.
            self.timer.gaps, self.timer.steps = [max(0, age_s - self.timer.quiet_s) / logged], logged

    def _is_held_up(self, observation: Observation) -> bool:
        has_stopped_child = any(
            seen.stopped_child for seen in observation.processes if seen.state == ProcessState.RUNNING
        )
        return observation.has(ProcessState.STOPPED) or (has_stopped_child and self.timer.quiet_s > STOPPED_FIRM_S)

    def _is_stalled(self, observation: Observation) -> bool:
        return self._is_held_up(observation) or self.timer.is_overdue

    async def look(self, observation: Observation) -> None:
        """Bring `stall` and `raised` up to date, taking stacks when they are due."""
        if self._signs is None:
            return
        states = [seen.state for seen in observation.processes]
        pause = min(_RAREST_LOOK_S, max(_LOOK_EVERY_S, self.timer.quiet_s / 10))
        is_due = not self._diagnosis or states != self._states_seen or time.monotonic() - self._looked > pause
        is_stalled = self._is_stalled(observation)
        if not (is_stalled and observation.reaches_a_host):
            self._diagnosis = None
        if observation.reaches_a_host and ((is_stalled and is_due) or self._has_newly_raised(observation)):
            await self._examine(observation)
            self._looked, self._states_seen = time.monotonic(), states
        self.has_looked = True

    async def _examine(self, observation: Observation) -> None:
        dumps = await take_stacks(self.attempt, self.fleet, observation)
        found = await diagnose(self.attempt, observation, dumps, self.index, self._stores)
        stacks = {key: parse_dump(dump) for key, dump in dumps.items()}
        exiting = [process for process in self.attempt.plan.processes if stacks.get(process.key, Stack()).main_finished]
        if not self._is_stalled(observation):  # One that is merely slow to exit may be restarted by its launcher.
            exiting = [process for process in exiting if not process.is_found]
        if any(ends_in_traceback(self.attempt.tail(process)) for process in exiting):
            self.raised = found
            return
        if (places := {key: stack.key for key, stack in stacks.items()}) != self._stacks_seen:
            self._stacks_seen, self._still_s = places, 0
        self._others_wait = _all_wait(observation, stacks)
        self._diagnosis = found if self._is_stalled(observation) else None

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


def _all_wait(observation: Observation, stacks: dict[str, Stack]) -> bool:
    workers = zip(observation.plan.workers, observation.workers, strict=True)
    running = [(process.key, seen) for process, seen in workers if seen.state == ProcessState.RUNNING]
    return bool(running) and all(
        (seen.cpu_pct or 0) < _IDLE_CPU_PCT and key in stacks and stacks[key].waits for key, seen in running
    )
