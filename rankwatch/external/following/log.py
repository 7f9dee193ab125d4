"""One log that something else writes: its series, in bounded memory, and its text wherever it lies."""

import asyncio
import codecs
import concurrent.futures
import math
import time
from functools import partial
from pathlib import Path

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.files import Files
from rankwatch.backends.protocol.tailing import LogReport, Mark
from rankwatch.diagnosis.failures import explain_log, explain_process
from rankwatch.errors import RankwatchError
from rankwatch.external.following.sources import Location
from rankwatch.files import wide_encoding
from rankwatch.metrics.choices import Choices
from rankwatch.metrics.file_reader import FileReader
from rankwatch.metrics.index import is_complaint
from rankwatch.metrics.logs.log_bytes import LogBytes
from rankwatch.metrics.logs.log_text import FileText, LogText
from rankwatch.metrics.merging import MergedSource
from rankwatch.metrics.names import is_test
from rankwatch.metrics.parsing.formats import Formats
from rankwatch.metrics.series import Series
from rankwatch.metrics.source import Source
from rankwatch.metrics.thinning import thin
from rankwatch.store.diagnosis import Failure

_POINTS_IN_ALL, _FEWEST_POINTS, _MOST_POINTS, _MOST_RESULTS = 400_000, 128, 20_000, 100_000
_KEPT_MARKS = 64
_READ_S = 30
_SETTLED_S = 1  # A traceback comes in several writes.
_TAIL = 256 << 10


class FollowedLog:
    def __init__(self, location: Location, formats: Formats, fleet: Fleet, phase: str = "") -> None:
        self._new_reader = partial(FileReader, location.name, formats, phase=phase)
        self.location, self.reader = location, self._new_reader()
        self.choices: Choices = {}
        self.revision = 0  # grows whenever its series may have changed
        self.text_location = location  # where its text can be read
        self.report = LogReport(location.path)  # the latest
        self.marks: list[Mark] = []
        self.steps = self.signs_of_life = self.read = 0
        self.is_warm = False  # whether what it held at first has been read
        self.has_ended = False  # only a pipe or a packed file says so
        self.grew_at: float | None = None  # by the monotonic clock
        self.stepped_at = -math.inf
        self.problem = ""  # why its text cannot be had
        self.failures: list[Failure] = []  # those that it ends in
        self._explained: object = None
        self._texts: dict[Location, LogText] = {}
        self._fleet, self._loop = fleet, asyncio.get_running_loop()
        self._decoder: codecs.IncrementalDecoder | None = None
        self._is_at_start = True

    def take(self, report: LogReport, data: bytes, share: float) -> None:
        """`share` is its part of the memory for points."""
        if report.fresh and self.read:
            self.reader.finish()
            if (
                not self.reader.is_text or self.reader.refusal
            ):  # Trainers write their tables anew, with all the old rows.
                self.reader = self._new_reader()
            self._is_at_start = True
        self.marks = [*(self.marks if report.fresh else self.marks[:-1]), *report.marks][-_KEPT_MARKS:]
        if data and self.is_warm:
            self.grew_at = time.monotonic()
        elif not self.is_warm and report.age_s is not None:
            self.grew_at = time.monotonic() - report.age_s
        self.report = report
        if data:
            self._feed(data, share)
        self.is_warm |= not self.is_behind

    @property
    def is_behind(self) -> bool:
        """A file that was rotated out, and read to its end, may have another after it."""
        return bool(self.report.left or (self.report.sent and not self.report.is_at_path))

    def _feed(self, data: bytes, share: float) -> None:
        reader = self.reader
        self.read, self.revision = self.read + len(data), self.revision + 1
        if self._is_at_start:
            encoding, self._is_at_start = wide_encoding(data), False
            self._decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
            data = data.removeprefix(codecs.BOM_UTF8)
        progress, novel = reader.progress, reader.text.novel
        # When the lines of a backlog were written is not known.
        reader.feed(
            self._decoder.decode(data).encode() if self._decoder else data, time.time() if self.is_warm else math.nan
        )
        if reader.progress != progress:
            self.steps, self.stepped_at = self.steps + 1, self.grew_at or -math.inf
            if self.failures and self.is_warm and math.isfinite(self.latest("loss") or 0):
                self.failures = []
            most = min(_MOST_POINTS, max(_FEWEST_POINTS, int(_POINTS_IN_ALL * share / max(1, len(reader.series)))))
            for series in reader.series.values():
                if len(series) > (limit := _MOST_RESULTS if is_test(series.name) else most):
                    thin(series, limit, reader.snapshots)
        elif (
            reader.is_text
            and (reader.text.novel != novel or b"\n" not in data)
            and not is_complaint(reader.text.last_line)
        ):
            self.signs_of_life += 1

    @property
    def metrics(self) -> Source:
        return MergedSource([self.reader], None, self.choices)

    def series(self, name: str) -> list[Series]:
        """One for each rank that the log tells apart."""
        return [series for series in self.metrics.series.values() if series.name == name and series]

    def latest(self, name: str) -> float | None:
        """Speed is summed over the ranks unless it is the whole job's; anything else is their mean."""
        ranks = self.series(name)
        values = [series.values[-1] for series in ranks if series.unit == ranks[0].unit]
        if not values:
            return None
        if name == "speed":
            return values[0] if ranks[0].whole_job else sum(values)
        return sum(values) / len(values)

    async def explain(self, has_failed: bool, now: float) -> None:
        """Bring `failures` up to date. Unless the job `has_failed`, a traceback that other lines follow is none."""
        wanted = has_failed, self.report.size, self.grew_at if self.is_warm else None
        is_settled = has_failed or self.has_ended or not self._explained or now - (self.grew_at or 0) >= _SETTLED_S
        if wanted != self._explained and is_settled and self.reader.is_text and not self.reader.is_binary:
            self._explained = wanted
            data = await self.piece(-_TAIL, _TAIL)
            tail = (data.replace(b"\0", b"") if self._decoder else data).decode("utf-8", "replace")
            last_words = await asyncio.to_thread(explain_process, tail, None)
            self.failures = await asyncio.to_thread(explain_log, tail.split("\n")) if has_failed or last_words else []

    async def piece(self, offset: int, count: int) -> bytes:
        """Of the file that is at its path now; a negative offset counts from the end."""
        try:
            host, path, _ = self.text_location
            return await Files(self._fleet, host).read(path, offset, count)
        except RankwatchError:
            return b""

    @property
    def text(self) -> LogText:
        """Read where it lies, a screenful at a time, so its size does not matter."""
        if (place := self.text_location) not in self._texts:
            self._texts[place] = FileText(Path(place.path) if place.host.is_local else _RemoteBytes(self, self._loop))
        return self._texts[place]


class _RemoteBytes(LogBytes):
    """For the thread of a log view."""

    def __init__(self, log: FollowedLog, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(Path(log.location.path))
        self._log, self._loop = log, loop
        self._last = (0, 0)

    def inode_and_size(self) -> tuple[int, int]:
        if (report := self._log.report).is_at_path:
            self._last = (report.marks[0].inode, report.size)
        return self._last

    def read(self, start: int, end: int) -> bytes:
        reading = self._log.piece(start, end - start)
        try:
            return asyncio.run_coroutine_threadsafe(reading, self._loop).result(_READ_S)
        except RuntimeError:  # The app has closed.
            reading.close()
        except (TimeoutError, concurrent.futures.CancelledError):
            pass
        return b""
