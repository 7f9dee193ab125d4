"""Watching a live attempt for a stall, and weighing whether the evidence is firm enough to act on."""

import contextlib
import math
import time

from rankwatch.backends.fleet import Fleet
from rankwatch.diagnosis.failures import ends_in_traceback
from rankwatch.diagnosis.stacks import Stack, parse_dump
from rankwatch.diagnosis.stalls import StallTimer
from rankwatch.errors import RankwatchError
from rankwatch.metrics.index import AttemptIndex
from rankwatch.store.attempt import Attempt
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.supervisor.evidence import diagnose, take_stacks
from rankwatch.supervisor.observation import Observation

_STOPPED_FIRM_S = 3
_RAISED_SILENT_S = 1.5
_LOOK_EVERY_S, _RAREST_LOOK_S = 5, 60
_IDLE_IO_RATE = 4096  # bytes a second; heartbeats and a repeated warning stay below it
_IDLE_CPU_PCT = 5
_SAVE_EVERY_S = 10


class StallMonitor:
    def __init__(
        self, attempt: Attempt, digest: AttemptIndex, fleet: Fleet, stall_after: float | None, stores: bool
    ) -> None:
        self.attempt, self.digest, self.fleet, self._stores = attempt, digest, fleet, stores
        self.pulse = StallTimer(stall_after)
        with contextlib.suppress(RankwatchError, TypeError):
            self.pulse = StallTimer(**attempt.read("pulse") | {"quiet_s": 0, "excused": True})
        self.diagnosis: Diagnosis | None = None
        """Set while the attempt is stalled."""
        self.is_blind = False
        """The ranks that print cannot be reached, so silence says nothing."""
        self.others_wait = False
        """The ranks in sight are idle, in a known way to wait."""
        self.has_looked = False
        self._signs: tuple[int, int] | None = None
        self._ticked = self._saved = time.monotonic()
        self._watched_s = self._stopped_s = self._still_s = 0.0
        self._looked = -math.inf
        self._looked_at: object = None
        self._stacks: object = None
        self._checked: dict[int, int] = {}  # by rank: the log size at which its last words were looked at

    def tick(self, sighting: Observation, unread_bytes: int) -> None:
        """Call this several times a second. `unread_bytes` grows with output that the digest does not see."""
        now = time.monotonic()
        seconds, self._ticked = min(now - self._ticked, 3), now
        saves = sum(facts.get("saves", 0) for facts in sighting.facts if facts)
        earlier, self._signs = self._signs, (self.digest.steps, self.digest.stirs + saves + unread_bytes)
        live = [seen for seen in sighting.workers if seen["state"] != "exited"]
        printers = [seen for seen in live if seen.get("size", 1)] or live
        self.is_blind = bool(live) and all(seen["state"] == "unreachable" for seen in printers)
        if earlier is None:
            self._begin(sighting)
            return
        is_stopped = bool(sighting.where("stopped"))
        stepped, stirred = self._signs[0] != earlier[0], self._signs[1] != earlier[1]
        self.pulse.tick(seconds, stepped, stirred, excused=is_stopped or bool(sighting.where("unreachable")))
        self._watched_s += seconds
        self._stopped_s = self._stopped_s + seconds if self._is_held_up(sighting) else 0
        is_busy = any((seen.get("io_rate") or 0) > _IDLE_IO_RATE for seen in live if seen["state"] == "running")
        self._still_s = 0 if is_busy or stepped or stirred else self._still_s + seconds
        if self._stores and now - self._saved > _SAVE_EVERY_S:
            self._saved = now
            with contextlib.suppress(OSError):
                self.attempt.write("pulse", vars(self.pulse), durable=False)

    def _begin(self, sighting: Observation) -> None:
        """Take up a job that may have been quiet, or under way, since before anybody watched."""
        silences = [seen["silent_s"] for seen in sighting.workers if "silent_s" in seen]
        self.pulse.quiet_s = min(silences, default=0)
        age_s = max((facts.get("age_s") or 0 for facts in sighting.facts if facts), default=0)
        logged = max((len(series) for reader in self.digest.readers for series in reader.series.values()), default=0)
        if self.pulse.is_starting and logged > 3:
            # The mean gap is all that a backlog tells, and start-up makes it too long rather than too short.
            self.pulse.gaps, self.pulse.steps = [max(0, age_s - self.pulse.quiet_s) / logged], logged

    def _is_held_up(self, sighting: Observation) -> bool:
        has_stopped_child = any(seen.get("stopped_child") for seen in sighting.processes if seen["state"] == "running")
        return bool(sighting.where("stopped")) or (has_stopped_child and self.pulse.quiet_s > _STOPPED_FIRM_S)

    async def look(self, sighting: Observation) -> Diagnosis | None:
        """Update `diagnosis`, taking stacks when they are due. Returns one if a rank has raised and cannot exit."""
        if self._signs is None:
            return None
        stalled = self._is_held_up(sighting) or self.pulse.is_overdue
        states = [seen["state"] for seen in sighting.processes]
        pause = min(_RAREST_LOOK_S, max(_LOOK_EVERY_S, self.pulse.quiet_s / 10))
        is_due = not self.diagnosis or states != self._looked_at or time.monotonic() - self._looked > pause
        if not stalled:
            self.diagnosis = None
        if not any(host.reachable for host in sighting.hosts):
            self.diagnosis = None
        elif (stalled and is_due) or self._has_newly_raised(sighting):
            stacks = await take_stacks(self.attempt, self.fleet, sighting)
            found = await diagnose(self.attempt, sighting, stacks, self.digest, self._stores)
            parsed = {key: parse_dump(dump) for key, dump in stacks.items()}
            exiting = [each for each in self.attempt.plan.processes if parsed.get(each.key, Stack()).main_finished]
            if any(ends_in_traceback(self.attempt.tail(each)) for each in exiting):
                return found
            if (keys := {key: stack.key for key, stack in parsed.items()}) != self._stacks:
                self._stacks, self._still_s = keys, 0
            self.others_wait = _all_wait(sighting, parsed)
            self._looked, self._looked_at = time.monotonic(), states
            self.diagnosis = found if self._is_held_up(sighting) or self.pulse.is_overdue else None
        self.has_looked = True
        return None

    def _has_newly_raised(self, sighting: Observation) -> bool:
        """Whether a live rank has gone quiet behind a traceback that has not been looked into."""
        found = False
        for rank in self.digest.raised:
            seen, offset = sighting.workers[rank], self.digest.offsets[rank]
            is_quiet = seen["state"] == "running" and seen.get("silent_s", 0) > _RAISED_SILENT_S
            if is_quiet and self._checked.get(rank) != offset:
                self._checked[rank] = offset
                found |= ends_in_traceback(self.attempt.tail(self.attempt.plan.workers[rank]))
        return found

    def is_firm(self, sighting: Observation) -> bool:
        """Whether the stall is past doubt, so that --on-stall may act."""
        pulse = self.pulse
        if not self.diagnosis or self._watched_s < _STOPPED_FIRM_S:
            return False
        # All of them stopped is a scheduler's suspension, or the user's own pause.
        if sighting.where("stopped") and not sighting.where("running") and len(sighting.processes) > 1:
            return bool(pulse.stall_after and pulse.is_overdue)
        if self._stopped_s >= _STOPPED_FIRM_S:
            return True
        if not pulse.is_overdue:
            return False
        if self.is_blind:
            return self.others_wait and pulse.quiet_s > pulse.firm_s and self._still_s > pulse.firm_s / 2
        is_dead = any(seen["state"] == "exited" and "exit_code" not in seen for seen in sighting.processes)
        # With no stack to go by, a traceback followed by a stall is taken for the end.
        has_raised = bool(self.diagnosis.failure) and not self.diagnosis.groups
        if pulse.stall_after or is_dead or has_raised:
            return True
        return pulse.quiet_s > pulse.firm_s and self._still_s > pulse.firm_s / 2


def _all_wait(sighting: Observation, stacks: dict[str, Stack]) -> bool:
    running = [(f"worker-{rank}", seen) for rank, seen in enumerate(sighting.workers) if seen["state"] == "running"]
    idle = [key for key, seen in running if (seen.get("cpu_pct") or 0) < _IDLE_CPU_PCT]
    return bool(running) and len(idle) == len(running) and all(key in stacks and stacks[key].waits for key in idle)
