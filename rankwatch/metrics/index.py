"""A run's series, kept up with its stored logs a little at a time, in bounded memory."""

import contextlib
import json
import math
import os
import re
import time
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from rankwatch import files
from rankwatch.errors import InputError
from rankwatch.job.plan import Role
from rankwatch.metrics.choices import Choices, stored_choices
from rankwatch.metrics.merging import MergedSource
from rankwatch.metrics.names import is_test
from rankwatch.metrics.own_files import OwnFiles
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.parsing.formats import Formats
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.metrics.parsing.unread import UnreadLines
from rankwatch.metrics.probe import stored as stored_probes
from rankwatch.metrics.probe.reader import ProbeReader
from rankwatch.metrics.series import Series
from rankwatch.metrics.source import Source
from rankwatch.metrics.thinning import thin
from rankwatch.profiles.catalog import load_profile
from rankwatch.store.attempt import ORDER_RECORD, Attempt
from rankwatch.store.run import StoredRun

_PIECE, _SMALLEST_PIECE = 1 << 20, 32 << 10
_SLOW_FEED_S = 0.05
_LAGGING_S = 3
_MOMENTS = 1000  # A backlog is read in at most this many rounds, each with one time for its points.
_POINTS_IN_ALL, _FEWEST_POINTS, _MOST_POINTS = 200_000, 128, 20_000
_CACHE_AFTER_BYTES, _CACHE_EVERY_S = 8 << 20, 60
_COMPLAINT = re.compile(r"(?i)warn|error|retry|retrying|timed? ?out|waiting|stalled|fail|^[WE]\d{4} ")
# A round looks at every probe's file, so each 256 probes add this pause before the next round.
_PROBES_PER_PAUSE, _PAUSE_S = 256, 0.125


def is_complaint(line: str) -> bool:
    """A line that a job may print for ever, with changing numbers, while it gets nowhere."""
    return bool(_COMPLAINT.search(line))


def formats_of(run: StoredRun, profile: str | None = None, patterns: Sequence[str] = ()) -> Formats:
    """A user's own profile may have gone since the launch."""
    with contextlib.suppress(InputError):
        load_profile(run.job.profile)
        profile = profile or run.job.profile
    return log_formats(profile, [*patterns, *run.job.pattern])


def read_logs(attempt: Attempt, formats: Formats, only: frozenset[str] | None = None) -> list[MergedSource]:
    """Every stored point of each worker, by rank. A MetricsIndex is quicker to keep up, but thins long series."""
    return [merged for _, merged in read_ranks([attempt], formats, only=only)]


def read_ranks(
    attempts: Sequence[Attempt], formats: Formats, explains: bool = False, only: frozenset[str] | None = None
) -> list[tuple[LogReader, MergedSource]]:
    """Each worker's whole log, and that log merged with its probe's records and its own files."""
    read: list[tuple[LogReader, MergedSource, ProbeReader]] = []
    for attempt in attempts:
        own_files, choices = OwnFiles(attempt, formats), stored_choices(StoredRun(attempt.folder.parent.parent))
        while own_files.read():
            pass
        if has_ended := attempt.settlement() is not None:
            own_files.finish()
        for process, probe in zip(attempt.plan.workers, _probes_of(attempt), strict=True):
            log = LogReader(formats, process.rank, None if only is None else only | frozenset(choices.values()))
            log.unread = UnreadLines() if explains else None
            with contextlib.suppress(FileNotFoundError), attempt.log_path(process).open("rb") as file:
                while data := file.read(2 * _PIECE):
                    log.feed(data)
            if has_ended:
                log.finish()
            while probe.read():
                pass
            probe.source.log = log
            sources = [probe.source, *own_files.of_rank(probe.rank), log]
            read.append((log, MergedSource(sources, probe.rank, choices), probe))
    if any(("speed", merged.rank) in merged.series for _, merged, _ in read):
        return [(log, merged) for log, merged, _ in read]
    return [(log, MergedSource([merged, probe.counted], probe.rank)) for log, merged, probe in read]


def _probes_of(attempt: Attempt) -> list[ProbeReader]:
    return [ProbeReader(str(attempt.probe_path(process)), process.rank) for process in attempt.plan.workers]


class AttemptIndex:
    """`ranks` has a source for each worker. `steps` and `stirs` grow with progress, and with other signs of life."""

    def __init__(self, attempt: Attempt, formats: Formats, thins: bool = True, choices: Choices | None = None) -> None:
        self.attempt, self._own_files = attempt, OwnFiles(attempt, formats)
        self._logs = [LogReader(formats, process.rank) for process in attempt.plan.workers]
        self.probes = _probes_of(attempt)
        self._next_round_at = 0.0
        self.offsets = [0] * len(self._logs)
        self.raised: set[int] = set()  # ranks that have printed a traceback
        self.steps = self.signs_of_life = self.revision = 0
        self.is_warm = self.is_whole = False
        self._paths = [str(attempt.log_path(process)) for process in attempt.plan.workers]
        self._most_points = min(_MOST_POINTS, max(_FEWEST_POINTS, _POINTS_IN_ALL // len(self._logs)))
        self._pieces = [_SMALLEST_PIECE] * len(self._logs)
        self._behind_since: float | None = None
        self._cursor = 0
        self._pending: dict[int, tuple[int, float]] = {}  # by rank: how far to read, and when that arrived
        self._turns: list[int] = []
        self._probe_turns: deque[ProbeReader] = deque()
        self._is_last_round = False
        self._thins = thins
        if thins:  # The cache holds thinned series.
            self._restore(formats)
        for probe in self.probes:
            probe.source.log = self._logs[probe.rank]
        self.ranks = [MergedSource(self._sources_of(rank), rank, choices) for rank in range(len(self._logs))]
        self.shown = [MergedSource([self.ranks[probe.rank], probe.counted], probe.rank) for probe in self.probes]
        """`ranks`, with the optimizer's pace as the speed of a job that gives none. For figures and plots."""
        self._cached = (self._bytes_read(), time.monotonic())

    def _sources_of(self, rank: int) -> list[Source]:
        """The surest first."""
        return [self.probes[rank].source, *self._own_files.of_rank(rank), self._logs[rank]]

    @property
    def is_lagging(self) -> bool:
        """Whether there has been a backlog for longer than anybody should wait."""
        return self._behind_since is not None and time.monotonic() - self._behind_since > _LAGGING_S

    def series(self, name: str) -> list[Series]:
        """Those of that name, in the order of ranks."""
        return [found for source in self.ranks if (found := source.series.get((name, source.rank)))]

    @property
    def file_problems(self) -> list[str]:
        """Why some of the job's own metrics files are read in part, or not at all."""
        return list(filter(None, (reader.refusal or reader.scalars.problem for reader in self._own_files.readers)))

    def own_rank(self, rank: int) -> int | None:
        """The rank that a worker prints for itself, which under MXNet may differ from ours."""
        return self._logs[rank].own_rank

    def read(self, deadline: float) -> bool:
        """Read until the monotonic deadline. Returns whether nothing is left."""
        was_complete = self.is_whole or self.attempt.is_complete()
        if not self.is_whole and self._behind_since is None:
            self._behind_since = time.monotonic()
        if not self._probe_turns and not self.is_whole and (was_complete or time.monotonic() >= self._next_round_at):
            self._probe_turns.extend(self.probes)
            self._next_round_at = time.monotonic() + len(self.probes) // _PROBES_PER_PAUSE * _PAUSE_S
            self._is_last_round = was_complete
        was_complete &= self._is_last_round  # An earlier round over the probes may have missed their last records.
        while not self.is_whole and time.monotonic() < deadline:
            if self._probe_turns:
                self._read_probe(self._probe_turns.popleft())
            elif self._turns:
                self._feed(self._turns.pop())
            elif self._take_records() or self._pending:
                self._turns = list(self._pending)  # A piece each: one rank's flood delays no other.
            elif not self._read_own_files(was_complete):
                self.is_warm, self.is_whole, self._behind_since = True, was_complete, None
                for reader in self._logs if was_complete else ():
                    reader.finish()
                self.revision += was_complete
                return True
        return self.is_whole

    def _read_own_files(self, have_ended: bool) -> bool:
        """Returns whether there was more to read."""
        own, progress = self._own_files, self._own_files.progress
        if not own.read():
            if have_ended:
                own.finish()
            return False
        self.revision += 1
        self.steps += own.progress != progress
        for rank in own.ranks:
            self.ranks[rank].sources = self._sources_of(rank)
            for source in own.of_rank(rank):
                self._thin(source.series.values(), self.ranks[rank])
        return True

    def _read_probe(self, probe: ProbeReader) -> None:
        progress, active_at = probe.progress, probe.active_at
        if not probe.read():
            return
        self._probe_turns.append(probe)
        self.revision += 1
        self.steps += probe.progress != progress
        self.signs_of_life += probe.active_at != active_at
        self._thin(
            [*probe.source.values.series.values(), probe.source.speed, probe.counted.speed], self.ranks[probe.rank]
        )

    def _thin(self, grown: Iterable[Series], source: Source) -> None:
        for series in grown:
            if len(series) > self._most_points and self._thins and not is_test(series.name):
                thin(series, self._most_points, source.snapshots)

    def _take_records(self) -> bool:
        size = ORDER_RECORD.size
        try:
            left = (os.stat(self.attempt.order_path).st_size - self._cursor) // size
            if left <= 0:
                return False
            with self.attempt.order_path.open("rb", 0) as order:
                count = min(left, max(len(self._logs), (self._cursor // size + left) // _MOMENTS))
                data = os.pread(order.fileno(), count * size, self._cursor)
        except OSError:
            return False
        self._cursor += len(data)
        logs = self.attempt.plan.logs
        for number, length, offset, at in ORDER_RECORD.iter_unpack(data):
            if number < len(logs) and logs[number].role == Role.WORKER:
                rank = logs[number].rank
                if offset + length > self.offsets[rank]:
                    self._pending[rank] = (offset + length, at)
        return True

    def _feed(self, rank: int) -> None:
        reader, (end, at), data = self._logs[rank], self._pending[rank], b""
        with contextlib.suppress(OSError), open(self._paths[rank], "rb", 0) as log:
            data = os.pread(log.fileno(), min(self._pieces[rank], end - self.offsets[rank]), self.offsets[rank])
        self.offsets[rank] += len(data)
        if not data or self.offsets[rank] >= end:
            del self._pending[rank]
        progress, novel, began = reader.progress, reader.novel, time.monotonic()
        reader.feed(data, at)
        # Lines that all differ take a hundred times as long as a trainer's. Pieces shrink so that nobody waits.
        is_slow = time.monotonic() - began > _SLOW_FEED_S
        if is_slow or len(data) == self._pieces[rank]:
            self._pieces[rank] = max(_SMALLEST_PIECE, len(data) // 2) if is_slow else min(_PIECE, 2 * len(data))
        self.revision += 1
        if b"Traceback" in data:
            self.raised.add(rank)
        if reader.progress != progress:
            self.steps += 1
            self._thin(reader.series.values(), reader)
        elif (reader.novel != novel or b"\n" not in data) and not is_complaint(reader.last_line):
            self.signs_of_life += 1

    def _bytes_read(self) -> int:
        return sum(self.offsets) + sum(probe.offset for probe in self.probes)

    def save_cache(self) -> None:
        """Spare the next reader a long backlog."""
        read, (cached, at) = self._bytes_read(), self._cached
        is_due = self.is_whole or time.monotonic() - at > _CACHE_EVERY_S
        if read - cached < _CACHE_AFTER_BYTES or not is_due:
            return
        self._cached = (read, time.monotonic())
        states = [*(reader.state() for reader in self._logs), *map(stored_probes.dump, self.probes)]
        head = [self._cursor, self.offsets, list(self._pending.items()), list(self.raised), list(map(len, states))]
        with contextlib.suppress(OSError):
            files.write_atomically(self.attempt.folder / "cache", b"".join([json.dumps(head).encode(), b"\n", *states]))

    def _restore(self, formats: Formats) -> None:
        with contextlib.suppress(OSError, ValueError):
            head, _, body = (self.attempt.folder / "cache").read_bytes().partition(b"\n")
            cursor, offsets, pending, raised, sizes = json.loads(head)
            states = [body[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
            logs = [LogReader.restore(formats, state) for state in states[: len(self._logs)]]
            of_probes = zip(self.probes, states[len(self._logs) :], strict=True)
            self.probes = [stored_probes.load(probe.path, probe.rank, state) for probe, state in of_probes]
            self._logs = logs
            self._cursor, self.offsets, self._pending, self.raised = cursor, offsets, dict(pending), set(raised)


class MetricsIndex:
    """`attempts` are oldest first. Use it on the event loop's thread, which feeds it."""

    def __init__(self, run: StoredRun, thins: bool = True) -> None:
        self.run, self._thins = run, thins
        self.attempts: list[AttemptIndex] = []
        self._choices: dict[str, str] = {}  # Every rank's source holds this very dictionary.

    @property
    def revision(self) -> int:
        """Changes whenever a series may have."""
        return len(self.attempts) + sum(attempt.revision for attempt in self.attempts)

    @property
    def sources(self) -> list[MergedSource]:
        """Of every rank of every attempt."""
        return [source for attempt in self.attempts for source in attempt.ranks]

    def catch_up(self, seconds: float = math.inf) -> bool:
        """Read for about this long, the latest attempt first. Returns whether nothing is left."""
        attempts = self.run.attempts()
        for at, (known, attempt) in enumerate(zip(self.attempts, attempts, strict=False)):
            if known.attempt is not attempt:  # Ranks have been found, so its logs are other ones.
                self.attempts[at] = AttemptIndex(attempt, formats_of(self.run), self._thins, self._choices)
                self.attempts[at].revision += known.revision + 1
        for attempt in attempts[len(self.attempts) :]:
            self.attempts.append(AttemptIndex(attempt, formats_of(self.run), self._thins, self._choices))
        if self.attempts and (choices := stored_choices(self.run)) != self._choices:
            self._choices.clear()
            self._choices.update(choices)
            self.attempts[-1].revision += 1
        deadline = time.monotonic() + seconds
        is_read = all(attempt.read(deadline) for attempt in reversed(self.attempts))
        self._choose_speed()
        return is_read

    def _choose_speed(self) -> None:
        """One unit for the whole run: the optimizer's pace gives way once any rank has a speed of the job's own."""
        probes = [probe for attempt in self.attempts for probe in attempt.probes if probe.counted.series]
        if probes and any(attempt.series("speed") for attempt in self.attempts):
            for probe in probes:
                probe.counted.is_wanted = False
